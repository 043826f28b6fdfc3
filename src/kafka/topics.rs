//! Answers questions about topics by asking real brokers.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::api::{Answers, Asked, ByTopic, Layout, Question, Topics};
use super::by_time::ByTime;
use super::connection::Connection;
use super::describe::{describe, retentions};
use super::ffi::Described;
use super::lookup;
use crate::problem::Problem;

pub struct BrokerTopics {
    pub connection: Arc<Connection>,
    pub by_time: ByTime,
}

#[async_trait]
impl Topics for BrokerTopics {
    async fn layouts(&self, names: &[Arc<str>]) -> Result<ByTopic<Layout>, Problem> {
        let layout = |topic: Described| Layout {
            id: topic.id,
            leaders: topic.leaders.into_iter().collect(),
        };
        let described = describe(&self.connection, names, None).await?;
        Ok(described.into_iter().map(|(name, topic)| (name, topic.map(layout))).collect())
    }

    async fn look_up(&self, leader: i32, questions: Vec<Asked>) -> Answers {
        let (by_time, prompt): (Vec<_>, Vec<_>) =
            questions.into_iter().partition(|(_, question)| matches!(question, Question::From(_)));
        let mut answers = lookup::ask_leader(&self.connection, leader, prompt).await;
        // A lookup by time would wait out its long deadline on a broker that is down.
        if !by_time.is_empty() && self.connection.brokers.lock().is_answering(leader) {
            answers.found.extend(self.by_time.ask(leader, by_time).await);
        }
        answers
    }

    async fn retentions(&self, names: &[Arc<str>]) -> ByTopic<Option<Duration>> {
        retentions(&self.connection, names).await
    }
}
