//! Looks up offsets at one leader, many partitions to a request. No record is fetched.

use std::collections::BTreeMap;

use rdkafka::{Offset, TopicPartitionList};

use super::api::{Answer, Answers, Asked, Question};
use super::client::Client;
use super::connection::Connection;
use super::ffi::{Isolation, Request};
use crate::offsets::Partition;

/// librdkafka's work for one request grows with the square of its size.
pub const PARTITIONS_PER_REQUEST: usize = 200;

/// Sends one request at a time, and gives up at the first that fails.
pub async fn ask_leader(connection: &Connection, leader: i32, questions: Vec<Asked>) -> Answers {
    let (stable, others): (Vec<_>, Vec<_>) =
        questions.into_iter().partition(|(_, question)| *question == Question::LastStable);
    let mut answers = Answers::default();
    for (questions, isolation) in
        [(stable, Isolation::ReadCommitted), (others, Isolation::ReadUncommitted)]
    {
        for request in into_requests(questions) {
            let send = |client: &Client| {
                client.send(&Request::ListOffsets(&partition_list(&request), isolation), leader)
            };
            let rows = match connection.ask(leader, send).await {
                Ok(reply) => reply.rows,
                Err(code) => {
                    answers.problem = Some(connection.explain_about_topics(code));
                    return answers;
                }
            };
            for row in rows.into_iter().filter(|row| row.error.is_none()) {
                if let Some(&question) = request.get(&row.partition) {
                    let answer = Answer { offset: row.offset, timestamp: row.timestamp };
                    answers.found.insert((row.partition, question), answer);
                }
            }
        }
    }
    answers
}

fn partition_list(request: &BTreeMap<Partition, Question>) -> TopicPartitionList {
    let mut list = TopicPartitionList::with_capacity(request.len());
    for (partition, question) in request {
        let offset = match *question {
            Question::Start => Offset::Beginning,
            Question::End | Question::LastStable => Offset::End,
            Question::From(time) => Offset::Offset(time.max(0)),
        };
        let mut item = list.add_partition(&partition.topic, partition.index);
        item.set_offset(offset).expect("times are not negative");
    }
    list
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
    use std::collections::BTreeSet;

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
