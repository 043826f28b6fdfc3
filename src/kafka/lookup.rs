//! Looks up offsets at one leader, many partitions to a request. No record is fetched.

use std::collections::BTreeMap;

use rdkafka::{Offset, TopicPartitionList};

use super::api::{Answer, Answers, Asked, Question};
use super::code::{Code, Known, Named};
use super::connection::Connection;
use super::errors;
use super::ffi::{Isolation, Request};
use crate::offsets::Partition;

/// librdkafka's work for one request grows with the square of its size.
pub const PARTITIONS_PER_REQUEST: usize = 200;

/// A partition may be in a request only once.
pub type Questions = BTreeMap<Partition, Question>;

/// Sends one request at a time, and gives up at the first that fails.
pub async fn ask_leader(connection: &Connection, leader: i32, questions: Vec<Asked>) -> Answers {
    let (stable, others): (Vec<_>, Vec<_>) =
        questions.into_iter().partition(|(_, question)| *question == Question::LastStable);
    let mut answers = Answers::default();
    for request in
        [stable, others].into_iter().flat_map(|it| into_requests(it, PARTITIONS_PER_REQUEST))
    {
        let outcomes = match send(connection, leader, &request).await {
            Ok(outcomes) => outcomes,
            Err(code) => {
                let address =
                    connection.brokers.lock().address(leader).map(|it| format!(" at {it}"));
                let broker = format!("broker {leader}{}", address.unwrap_or_default());
                answers.problem = Some(connection.explain_about_topics(code).within(broker).into());
                break;
            }
        };
        for (asked, outcome) in outcomes {
            match outcome {
                Ok(answer) => _ = answers.found.insert(asked, answer),
                Err(code) if errors::is_wrong_leader(code) => {}
                Err(code) => {
                    let (topic, index) = (&asked.0.topic, asked.0.index);
                    let problem = || errors::about_topic(code, topic, index, connection.context());
                    answers.problem.get_or_insert_with(|| problem().into());
                }
            }
        }
    }
    answers
}

/// One request. Either all of its questions are for the last stable offset, or none is.
pub async fn send(
    connection: &Connection,
    leader: i32,
    request: &Questions,
) -> Result<Vec<(Asked, Result<Answer, Code>)>, Code> {
    let isolation = match request.values().next() {
        Some(Question::LastStable) => Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED,
        _ => Isolation::RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED,
    };
    connection.reach().await.map_err(|_| Known(Named::AllBrokersDown))?;
    let list = partition_list(request);
    let reply = connection.ask(leader, &Request::ListOffsets(&list, isolation)).await?;
    let outcomes = reply.rows.into_iter().filter_map(|row| {
        let question = *request.get(&row.partition)?;
        let answer = Answer { offset: row.offset, timestamp: row.timestamp };
        Some(((row.partition, question), row.error.map_or(Ok(answer), Err)))
    });
    Ok(outcomes.collect())
}

fn partition_list(request: &Questions) -> TopicPartitionList {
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

/// The questions come sorted.
pub fn into_requests(questions: Vec<Asked>, most: usize) -> Vec<Questions> {
    let mut requests = Vec::<BTreeMap<_, _>>::new();
    let mut first_with_room = 0;
    for about_one in questions.chunk_by(|a, b| a.0 == b.0) {
        while requests.get(first_with_room).is_some_and(|full| full.len() == most) {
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
        let requests = into_requests(questions.clone(), PARTITIONS_PER_REQUEST);
        assert!(requests.len() <= 6);
        assert!(requests.iter().all(|request| request.len() <= PARTITIONS_PER_REQUEST));
        let sent: BTreeSet<_> = requests.into_iter().flatten().collect();
        assert_eq!(Vec::from_iter(sent), questions);
    }
}
