//! Looks up offsets in followed logs, many partitions to a request. No record is fetched.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::join_all;
use rdkafka::Offset;

use super::logs::Logs;
use super::topics::PARTITIONS_PER_REQUEST;
use crate::offsets::Partition;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Question {
    Start,
    End,
    /// The first record whose timestamp is at least this, in milliseconds.
    From(i64),
}

/// Both are negative where no record fits the question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    pub offset: i64,
    pub timestamp: i64,
}

type Asked = (Partition, Question);

impl Logs {
    /// About any topic that a query on this cluster follows. What no broker answered is left out.
    /// Each leader gets one request at a time.
    pub async fn look_up(&self, questions: BTreeSet<Asked>) -> HashMap<Asked, Answer> {
        let mut by_leader = BTreeMap::<i32, Vec<Asked>>::new();
        for asked in questions {
            if let Some(leader) = self.sampler.leader(&asked.0) {
                by_leader.entry(leader).or_default().push(asked);
            }
        }
        let asks = by_leader.into_iter().map(|(leader, asked)| self.ask_leader(leader, asked));
        join_all(asks).await.into_iter().flatten().collect()
    }

    async fn ask_leader(&self, leader: i32, questions: Vec<Asked>) -> Vec<(Asked, Answer)> {
        let mut answers = Vec::new();
        for request in into_requests(questions) {
            let spelled = request.iter().map(|(partition, question)| {
                let offset = match *question {
                    Question::Start => Offset::Beginning,
                    Question::End => Offset::End,
                    Question::From(time) => Offset::Offset(time.max(0)),
                };
                (partition.clone(), offset)
            });
            let spelled: Vec<_> = spelled.collect();
            let Ok(rows) = self.sampler.link.list_offsets(leader, &spelled).await else { break };
            for row in rows.into_iter().filter(|row| row.error.is_none()) {
                if let Some(&question) = request.get(&row.partition) {
                    let answer = Answer { offset: row.offset, timestamp: row.timestamp };
                    answers.push(((row.partition, question), answer));
                }
            }
        }
        answers
    }
}

/// A request may name a partition only once. The questions come sorted.
fn into_requests(questions: Vec<Asked>) -> Vec<BTreeMap<Partition, Question>> {
    let mut requests = Vec::<BTreeMap<_, _>>::new();
    let mut first_with_room = 0;
    for about_one in questions.chunk_by(|a, b| a.0 == b.0) {
        while requests.get(first_with_room).is_some_and(|full| full.len() == PARTITIONS_PER_REQUEST)
        {
            first_with_room += 1;
        }
        requests.resize_with(requests.len().max(first_with_room + about_one.len()), BTreeMap::new);
        for (request, (partition, question)) in
            requests[first_with_room..].iter_mut().zip(about_one)
        {
            request.insert(partition.clone(), *question);
        }
    }
    requests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_question_goes_into_a_request_of_bounded_size() {
        let about = |index: i32| {
            let times = 0..=i64::from(index % 3);
            times.map(move |time| (Partition::new("orders", index), Question::From(time)))
        };
        let questions: Vec<_> = (0..450).flat_map(about).collect();
        let requests = into_requests(questions.clone());
        assert!(requests.len() <= 6);
        assert!(requests.iter().all(|request| request.len() <= PARTITIONS_PER_REQUEST));
        let sent: BTreeSet<_> = requests.into_iter().flatten().collect();
        assert_eq!(Vec::from_iter(sent), questions);
    }
}
