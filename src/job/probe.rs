//! Lets the judge ask a broker without waiting. A question that has no answer yet is noted, the
//! task looks it up, and the judge runs again.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::MINUTE;
use crate::kafka::{Answer, Asked, Question};
use crate::offsets::Partition;
use crate::rare::usual;

/// How far a producer's clock may differ from the driver's before its records look misplaced.
pub(super) const CLOCK_SLACK: f64 = 5.0;
/// A question that no broker answered is asked again after this long.
const ASK_AGAIN_AFTER: f64 = 15.0;

#[derive(Default, PartialEq)]
pub struct Probe {
    answers: BTreeMap<Asked, Answer>,
    /// With the time at which each may be asked again.
    unanswered: BTreeMap<Asked, f64>,
    pub open: BTreeSet<Asked>,
}

usual!(Probe);

impl Probe {
    pub fn hear(&mut self, now: f64, asked: BTreeSet<Asked>, found: &HashMap<Asked, Answer>) {
        for question in asked {
            match found.get(&question) {
                Some(&answer) => _ = self.answers.insert(question, answer),
                None => _ = self.unanswered.insert(question, now + ASK_AGAIN_AFTER),
            }
        }
    }

    pub(super) fn begin(&mut self, now: f64) {
        self.open.clear();
        self.unanswered.retain(|_, until| now < *until);
    }

    /// An answer is only true of its moment, so it is kept just until the last question has one.
    pub(super) fn end(&mut self) {
        if self.open.is_empty() {
            self.answers = BTreeMap::new();
        }
    }

    /// The first record from `time` on. Its offset is negative if there is none.
    pub fn first_from(&mut self, partition: &Partition, time: f64) -> Option<Answer> {
        self.ask(partition, Question::From((time * 1000.0) as i64))
    }

    pub(super) fn last_stable(&mut self, partition: &Partition) -> Option<i64> {
        Some(self.ask(partition, Question::LastStable)?.offset)
    }

    /// When the record at `offset` came, or `floor` if that was earlier. `None` is "cannot tell".
    pub(super) fn arrival(
        &mut self,
        partition: &Partition,
        offset: i64,
        floor: f64,
        now: f64,
    ) -> Option<f64> {
        let mut from = floor;
        for _ in 0..3 {
            let first = self.first_from(partition, from + CLOCK_SLACK)?;
            let time = first.timestamp as f64 / 1000.0;
            if first.offset < 0 || first.offset > offset {
                return Some(from.min(now));
            } else if time > now + CLOCK_SLACK {
                break;
            } else if first.offset == offset {
                return Some(time.min(now));
            }
            // A finished record that is dated too late hides all that follow it with an earlier time.
            from = time + MINUTE;
        }
        None
    }

    fn ask(&mut self, partition: &Partition, question: Question) -> Option<Answer> {
        let asked = (partition.clone(), question);
        let answer = self.answers.get(&asked).copied();
        if answer.is_none() && !self.unanswered.contains_key(&asked) {
            self.open.insert(asked);
        }
        answer
    }
}
