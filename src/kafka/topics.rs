//! Questions about topics, none of which creates one or reads a record.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;

use rdkafka::types::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::cluster::{Cluster, Link};
use super::errors;
use super::ffi::{Described, Request, Row};
use crate::offsets::Partition;
use crate::problem::Problem;

/// librdkafka's work for one request grows with the square of its size.
pub const PARTITIONS_PER_REQUEST: usize = 200;

pub type Topics = BTreeMap<String, Result<Described, Problem>>;

impl Cluster {
    /// Each topic's partitions, and what the ACLs let us do to it.
    pub async fn describe_topics(&self, names: &[Arc<str>]) -> Result<Topics, Problem> {
        self.link.describe_topics(names).await
    }
}

impl Link {
    /// Also tells librdkafka the leaders, which it does not look up again by itself.
    pub async fn describe_topics(&self, names: &[Arc<str>]) -> Result<Topics, Problem> {
        self.reach().await?;
        let names: Vec<_> = names.iter().filter_map(|name| CString::new(&**name).ok()).collect();
        let brokers = self.brokers.lock().in_order(&[]);
        let mut reply = Err(Code::AllBrokersDown);
        for &broker in brokers.iter().take(2) {
            reply = self
                .ask(broker, |client| client.send(&Request::DescribeTopics(&names), broker))
                .await;
            if reply.is_ok() || self.refuses_login() {
                break;
            }
        }
        let topics = reply.map_err(|code| self.explain_about_topics(code))?.described;
        let checked = topics.into_iter().map(|topic| match topic.error {
            Some(code) => {
                (topic.name.clone(), Err(errors::about_topic(code, &topic.name, 0, self.context())))
            }
            None => (topic.name.clone(), Ok(topic)),
        });
        Ok(checked.collect())
    }

    /// Asks one leader, so that a dead one spoils no other's answer. An offset here is a
    /// question: `Beginning`, `End` (the high watermark) or a time in milliseconds.
    pub async fn list_offsets(
        &self,
        leader: i32,
        questions: &[(Partition, Offset)],
    ) -> Result<Vec<Row>, Problem> {
        let reply = self.ask(leader, |client| {
            let mut list = TopicPartitionList::with_capacity(questions.len());
            for (partition, question) in questions {
                let mut item = list.add_partition(&partition.topic, partition.index);
                item.set_offset(*question).expect("times are not negative");
            }
            client.send(&Request::ListOffsets(&list), leader)
        });
        reply.await.map(|reply| reply.rows).map_err(|code| self.explain_about_topics(code))
    }

    fn explain_about_topics(&self, code: Code) -> Problem {
        if errors::is_silence(code) {
            self.silence()
        } else {
            errors::unavailable(&format!("Kafka cannot tell about its topics: {code}"))
        }
    }
}
