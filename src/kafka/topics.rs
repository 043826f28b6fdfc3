//! Answers questions about topics by asking real brokers.

use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rdkafka::types::RDKafkaErrorCode as Code;

use super::api::{Answers, Asked, ByTopic, Layout, Topics};
use super::connection::Connection;
use super::ffi::{Described, Request};
use super::lookup::{self, PARTITIONS_PER_REQUEST};
use super::{errors, retention};
use crate::problem::Problem;

pub struct BrokerTopics {
    connection: Arc<Connection>,
}

impl BrokerTopics {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { connection }
    }
}

#[async_trait]
impl Topics for BrokerTopics {
    async fn layouts(&self, names: &[Arc<str>]) -> Result<ByTopic<Layout>, Problem> {
        let layout = |topic: Described| Layout {
            id: topic.id,
            leaders: topic.leaders.into_iter().collect(),
        };
        let mut layouts = ByTopic::new();
        for names in names.chunks(PARTITIONS_PER_REQUEST) {
            let described = describe(&self.connection, names).await?;
            layouts.extend(described.into_iter().map(|(name, topic)| (name, topic.map(layout))));
        }
        Ok(layouts)
    }

    async fn look_up(&self, leader: i32, questions: Vec<Asked>) -> Answers {
        lookup::ask_leader(&self.connection, leader, questions).await
    }

    async fn retentions(&self, names: &[Arc<str>]) -> ByTopic<Option<Duration>> {
        retention::ask(&self.connection, names).await
    }
}

/// Also tells librdkafka the leaders, which it does not look up again by itself.
pub async fn describe(
    connection: &Connection,
    names: &[Arc<str>],
) -> Result<ByTopic<Described>, Problem> {
    connection.reach().await?;
    let names: Vec<_> = names.iter().filter_map(|name| CString::new(&**name).ok()).collect();
    let brokers = connection.brokers.lock().in_order(&[]);
    let mut reply = Err(Code::AllBrokersDown);
    for &broker in brokers.iter().take(2) {
        let request = Request::DescribeTopics(&names);
        reply = connection.ask(broker, |client| client.send(&request, broker)).await;
        if reply.is_ok() || connection.refuses_login() {
            break;
        }
    }
    let topics = reply.map_err(|code| connection.explain_about_topics(code))?.described;
    let checked = topics.into_iter().map(|topic| {
        let problem = |code| errors::about_topic(code, &topic.name, 0, connection.context());
        (topic.name.clone(), topic.error.map(problem).map_or(Ok(topic), Err))
    });
    Ok(checked.collect())
}
