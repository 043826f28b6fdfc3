//! Lets a decision ask a broker without waiting. A question that has no answer yet is noted, the
//! task looks it up, and the decision runs again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::kafka::{Answer, Asked, Question};
use crate::offsets::Partition;
use crate::pacing::between;

#[derive(Default)]
pub struct Probe {
    /// `None` where no broker answered.
    answers: BTreeMap<Asked, Option<Answer>>,
    pub wanted: BTreeSet<Asked>,
}

impl Probe {
    /// The offset of the first record from `time` on, which is negative if there is none.
    pub fn first_from(&mut self, partition: &Partition, time: SystemTime) -> Option<i64> {
        let millis = between(UNIX_EPOCH, time).as_millis().try_into().unwrap_or(i64::MAX);
        self.ask(partition, Question::From(millis))
    }

    pub fn last_stable(&mut self, partition: &Partition) -> Option<i64> {
        self.ask(partition, Question::LastStable)
    }

    pub fn hear(&mut self, asked: BTreeSet<Asked>, found: &HashMap<Asked, Answer>) {
        for question in asked {
            let answer = found.get(&question).copied();
            self.answers.insert(question, answer);
        }
    }

    fn ask(&mut self, partition: &Partition, question: Question) -> Option<i64> {
        let asked = (partition.clone(), question);
        let Some(answer) = self.answers.get(&asked) else {
            self.wanted.insert(asked);
            return None;
        };
        answer.map(|answer| answer.offset)
    }
}
