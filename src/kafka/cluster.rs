//! One Kafka cluster, shared by every task that commits to it.

use std::collections::BTreeSet;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use tokio::task::JoinSet;

use super::api::{ByTopic, Group, Groups, Topics};
use super::by_time::ByTime;
use super::client::Purpose;
use super::connection::Connection;
use super::describe::describe;
use super::ffi::Described;
use super::group::BrokerGroup;
use super::security::{ClientSettings, Context};
use super::topics::BrokerTopics;
use crate::problem::Problem;

pub struct Cluster {
    settings: Arc<ClientSettings>,
    /// Groups take turns among these. A broker serves one request at a time on each connection.
    connections: Vec<Arc<Connection>>,
    next_turn: AtomicUsize,
    topics: Arc<BrokerTopics>,
    _upkeep: JoinSet<()>,
}

impl Cluster {
    /// Does not wait for the network. `idle_group` is any group that the ACLs let us describe.
    pub fn new(
        settings: &ClientSettings,
        idle_group: &str,
        connections: NonZeroU8,
    ) -> Result<Self, Problem> {
        let connections =
            (0..connections.get()).map(|_| Connection::new(settings, Purpose::Prompt, idle_group));
        let connections = connections.collect::<Result<Vec<_>, _>>()?;
        let by_time = ByTime::new(settings, idle_group);
        Ok(Self {
            settings: Arc::new(settings.clone()),
            next_turn: AtomicUsize::new(0),
            topics: Arc::new(BrokerTopics::new(connections[0].clone(), by_time)),
            _upkeep: connections.iter().cloned().map(Connection::follow_brokers).collect(),
            connections,
        })
    }

    /// Waits for the first attempt to reach a broker and log in.
    pub async fn reach(&self) -> Result<(), Problem> {
        self.connections[0].reach().await
    }

    pub fn group(&self, name: &str) -> BrokerGroup {
        let turn = self.next_turn.fetch_add(1, Ordering::Relaxed);
        let connection = self.connections[turn % self.connections.len()].clone();
        BrokerGroup::new(connection, self.settings.clone(), name)
    }

    pub fn context(&self) -> &Context {
        self.connections[0].context()
    }

    pub fn topics(&self) -> Arc<dyn Topics> {
        self.topics.clone()
    }

    /// Each topic's partitions, and what the ACLs let us do to it.
    pub async fn describe_topics(&self, names: &[Arc<str>]) -> Result<ByTopic<Described>, Problem> {
        describe(&self.connections[0], names, None).await
    }
}

#[async_trait]
impl Groups for Cluster {
    fn open(&self, name: &str) -> Box<dyn Group> {
        Box::new(self.group(name))
    }

    async fn names(&self) -> Result<BTreeSet<String>, Problem> {
        // No group of ours has such a name, and it could not be sent back to the broker.
        let names = self.connections[0].group_names().await?.into_iter();
        Ok(names.filter(|name| !name.contains(char::is_control)).collect())
    }
}
