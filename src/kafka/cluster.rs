//! One Kafka cluster, shared by every task that commits to it.

use std::collections::BTreeSet;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::api::{Answers, Asked, ByTopic, Group, Groups, Layout, Question, Topics};
use super::bootstrap::Bootstrap;
use super::by_time::ByTime;
use super::client::Purpose;
use super::connection::Connection;
use super::describe::{describe, retentions};
use super::errors::unavailable;
use super::ffi::Described;
use super::group::BrokerGroup;
use super::lookup;
use super::security::{ClientSettings, Context};
use crate::panics::spawn_vital;
use crate::problem::Problem;

/// Groups and topics each have a lane, so that no number of commits keeps a job from being judged.
pub struct Cluster {
    groups: Arc<Connection>,
    topics: Arc<Connection>,
    by_time: ByTime,
    _upkeep: [AbortOnDropHandle<()>; 4],
}

impl Cluster {
    /// Does not wait for the network. `idle_group` is any group that the ACLs let us describe.
    pub fn new(
        settings: &ClientSettings,
        idle_group: &str,
        connections: NonZeroU8,
    ) -> Result<Self, Problem> {
        let bootstrap = Bootstrap::new(settings, idle_group);
        let (groups, of_groups) = Connection::open(&bootstrap, Purpose::Prompt)?;
        let (topics, of_topics) = Connection::open(&bootstrap, Purpose::Prompt)?;
        let by_time = ByTime::new(bootstrap.clone());
        let growing = groups.clone().follow_load(connections.get().into());
        let _upkeep =
            [of_groups, of_topics, spawn_vital(growing), spawn_vital(bootstrap.keep_checking())];
        Ok(Self { groups, topics, by_time, _upkeep })
    }

    /// Waits for the first attempt to reach a broker and log in.
    pub async fn reach(&self) -> Result<(), Problem> {
        self.groups.reach().await?;
        self.topics.reach().await
    }

    pub fn group(&self, name: &str) -> BrokerGroup {
        BrokerGroup::new(self.groups.clone(), name)
    }

    pub fn context(&self) -> &Context {
        self.groups.context()
    }

    /// Each topic's partitions, and what the ACLs let us do to it.
    pub async fn describe_topics(&self, names: &[Arc<str>]) -> Result<ByTopic<Described>, Problem> {
        describe(&self.topics, names, None).await
    }
}

#[async_trait]
impl Groups for Cluster {
    fn open(&self, name: &str) -> Box<dyn Group> {
        Box::new(self.group(name))
    }

    async fn names(&self) -> Result<BTreeSet<String>, Problem> {
        self.groups.reach().await?;
        let explain = |code| unavailable(&format!("not every broker listed its groups: {code}"));
        let names = self.groups.first.group_names().await.map_err(explain)?.into_iter();
        // No group of ours has such a name, and it could not be sent back to the broker.
        Ok(names.filter(|name| !name.contains(char::is_control)).collect())
    }
}

#[async_trait]
impl Topics for Cluster {
    async fn layouts(&self, names: &[Arc<str>]) -> Result<ByTopic<Layout>, Problem> {
        let layout = |Described { id, leaders, .. }| Layout { id, leaders };
        let described = describe(&self.topics, names, None).await?;
        Ok(described.into_iter().map(|(name, topic)| (name, topic.map(layout))).collect())
    }

    async fn look_up(&self, leader: i32, questions: Vec<Asked>) -> Answers {
        let (by_time, prompt): (Vec<_>, Vec<_>) =
            questions.into_iter().partition(|(_, question)| matches!(question, Question::From(_)));
        let mut answers = lookup::ask_leader(&self.topics, leader, prompt).await;
        // A lookup by time would wait out its long deadline on a broker that is down.
        if !by_time.is_empty() && self.topics.brokers.lock().is_answering(leader) {
            answers.found.extend(self.by_time.ask(leader, by_time).await);
        }
        answers
    }

    async fn retentions(&self, names: &[Arc<str>]) -> ByTopic<Option<Duration>> {
        retentions(&self.topics, names).await
    }
}
