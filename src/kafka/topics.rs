//! Answers questions about topics by asking real brokers.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::api::{Answers, Asked, ByTopic, Layout, Question, Topics};
use super::by_time::ByTime;
use super::connection::Connection;
use super::describe::describe;
use super::ffi::Described;
use super::leader_outages::{LeaderOutages, News};
use super::lookup::{self, PARTITIONS_PER_REQUEST};
use super::{errors, retention};
use crate::problem::Problem;

pub struct BrokerTopics {
    connection: Arc<Connection>,
    by_time: ByTime,
    outages: Mutex<LeaderOutages>,
}

impl BrokerTopics {
    pub fn new(connection: Arc<Connection>, by_time: ByTime) -> Self {
        Self { connection, by_time, outages: Mutex::default() }
    }

    /// A leader that coordinates none of our groups fails no commit, so only this tells of it.
    fn report_outage(&self, leader: i32, answers: &mut Answers) {
        let (is_answering, name) = {
            let brokers = self.connection.brokers.lock();
            let at = brokers.address(leader).map(|address| format!(" at {address}"));
            (brokers.is_answering(leader), format!("broker {leader}{}", at.unwrap_or_default()))
        };
        let problem = || {
            errors::unavailable(&format!(
                "{name} does not answer, so the partitions that it leads have no lag"
            ))
        };
        match self.outages.lock().observe(leader, is_answering, Instant::now()) {
            News::None => {}
            News::Began => {
                let problem = answers.problem.insert(problem());
                tracing::warn!(reason = problem.reason.as_str(), "{problem}");
            }
            News::Lasts => answers.problem = Some(problem()),
            News::Ended => tracing::info!("{name} answers again"),
        }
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
            let described = describe(&self.connection, names, None).await;
            self.outages.lock().observe_cluster(described.is_ok(), Instant::now());
            layouts.extend(described?.into_iter().map(|(name, topic)| (name, topic.map(layout))));
        }
        Ok(layouts)
    }

    async fn look_up(&self, leader: i32, questions: Vec<Asked>) -> Answers {
        let (by_time, prompt): (Vec<_>, Vec<_>) =
            questions.into_iter().partition(|(_, question)| matches!(question, Question::From(_)));
        let mut answers = Answers::default();
        if !prompt.is_empty() {
            answers = lookup::ask_leader(&self.connection, leader, prompt).await;
            self.report_outage(leader, &mut answers);
        }
        // A lookup by time would wait out its long deadline on a broker that is down.
        if !by_time.is_empty() && self.connection.brokers.lock().is_answering(leader) {
            answers.found.extend(self.by_time.ask(leader, by_time).await);
        }
        answers
    }

    async fn retentions(&self, names: &[Arc<str>]) -> ByTopic<Option<Duration>> {
        retention::ask(&self.connection, names).await
    }
}
