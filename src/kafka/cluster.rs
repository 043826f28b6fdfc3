//! One Kafka cluster, shared by every task that commits to it.

use std::collections::BTreeSet;
use std::num::NonZeroU8;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::task::AbortOnDropHandle;

use super::api::{ByTopic, Group, Groups, Topics};
use super::bootstrap::Bootstrap;
use super::by_time::ByTime;
use super::client::Purpose;
use super::connection::Connection;
use super::describe::describe;
use super::errors::unavailable;
use super::ffi::Described;
use super::group::BrokerGroup;
use super::security::{ClientSettings, Context};
use super::topics::BrokerTopics;
use crate::panics::end_process_on_panic;
use crate::problem::Problem;

/// Groups and topics each have a lane, so that no number of commits keeps a job from being judged.
pub struct Cluster {
    groups: Arc<Connection>,
    topics: Arc<BrokerTopics>,
    _upkeep: [AbortOnDropHandle<()>; 3],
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
        let (connection, of_topics) = Connection::open(&bootstrap, Purpose::Prompt)?;
        let topics = Arc::new(BrokerTopics { connection, by_time: ByTime::new(bootstrap.clone()) });
        let growing = groups.clone().follow_load(connections.get().into());
        let own = async { _ = tokio::join!(bootstrap.keep_checking(), growing) };
        let own = tokio::spawn(end_process_on_panic(own));
        Ok(Self { groups, topics, _upkeep: [of_groups, of_topics, AbortOnDropHandle::new(own)] })
    }

    /// Waits for the first attempt to reach a broker and log in.
    pub async fn reach(&self) -> Result<(), Problem> {
        self.groups.reach().await?;
        self.topics.connection.reach().await
    }

    pub fn group(&self, name: &str) -> BrokerGroup {
        BrokerGroup::new(self.groups.clone(), name)
    }

    pub fn context(&self) -> &Context {
        self.groups.context()
    }

    pub fn topics(&self) -> Arc<dyn Topics> {
        self.topics.clone()
    }

    /// Each topic's partitions, and what the ACLs let us do to it.
    pub async fn describe_topics(&self, names: &[Arc<str>]) -> Result<ByTopic<Described>, Problem> {
        describe(&self.topics.connection, names, None).await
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
