//! One consumer group, and the search for the broker that coordinates it.

use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::api::{Committed, Group, GroupOffsets, Member, Members, Refused};
use super::code::{Code, Known, Named};
use super::commit::{self, group_error, refused};
use super::connection::Connection;
use super::errors;
use super::ffi::{Described, Reply, Request, Row, list_of};
use super::member::BrokerMember;
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};

/// Long enough for a coordinator to move or load, which is routine and not worth a warning.
const SEARCH_FOR: Duration = Duration::from_secs(6);
const SEARCH_PAUSE: Duration = Duration::from_millis(200);

/// Everything but `join` is an admin request, which needs no member.
pub struct BrokerGroup {
    connection: Arc<Connection>,
    name: CString,
    coordinator: Mutex<Option<i32>>,
}

impl BrokerGroup {
    pub(super) fn new(connection: Arc<Connection>, name: &str) -> Self {
        let name = CString::new(name).expect("group names are checked for control characters");
        Self { connection, name, coordinator: Mutex::default() }
    }

    /// Its members, and what the ACLs let us do to it.
    pub async fn describe(&mut self) -> Result<Described, Problem> {
        match self.search(&Request::DescribeGroup(&self.name)).await {
            Ok(mut reply) => Ok(reply.described.pop().unwrap_or_default()),
            Err(Known(Named::GroupIdNotFound)) => Ok(Described::default()),
            // This is how librdkafka answers for a group of another protocol, such as Kafka Connect's.
            Err(Known(Named::InvalidArgument)) => {
                Err(self.explain(Known(Named::GroupIdNotFound), "Read"))
            }
            Err(code) => Err(self.explain(code, "Read")),
        }
    }

    /// `operation` is the one that the ACLs must allow.
    async fn ask(&self, request: Request<'_>, operation: &str) -> Result<Vec<Row>, Problem> {
        Ok(self.search(&request).await.map_err(|code| self.explain(code, operation))?.rows)
    }

    /// Tries broker after broker until one does not send us on.
    async fn search(&self, request: &Request<'_>) -> Result<Reply, Code> {
        self.connection.reach().await.map_err(|_| Known(Named::AllBrokersDown))?;
        // It counts from the first failure, which may itself have taken a long time-out.
        let mut deadline = None;
        let mut is_late = || Instant::now() > *deadline.get_or_insert(Instant::now() + SEARCH_FOR);
        let mut failure = Known(Named::AllBrokersDown);
        loop {
            let order = {
                let brokers = self.connection.brokers.lock();
                let usual = brokers.usual_coordinator(self.name());
                brokers.in_order(&[*self.coordinator.lock(), usual])
            };
            for broker in order {
                match self.connection.ask(broker, request).await.and_then(group_error) {
                    Err(code) if errors::is_silence(code) || errors::is_moving(code) => {
                        failure = code
                    }
                    Err(code) if errors::is_busy(code) => {
                        (failure, *self.coordinator.lock()) = (code, Some(broker));
                        break;
                    }
                    answer => {
                        *self.coordinator.lock() = Some(broker);
                        return answer;
                    }
                }
                let is_refused = || self.connection.silence().reason == Reason::KafkaLogin;
                if errors::is_silence(failure) && (is_refused() || is_late()) {
                    return Err(failure);
                }
            }
            if is_late() {
                return Err(failure);
            }
            self.connection.refresh_soon();
            sleep(SEARCH_PAUSE.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    fn explain(&self, code: Code, operation: &str) -> Problem {
        if errors::is_silence(code) {
            return self.connection.silence();
        }
        let brokers = self.connection.brokers.lock();
        if errors::is_moving(code) && brokers.lack_offsets_topic {
            return errors::no_offsets_topic(brokers.count());
        }
        errors::about_group(code, self.name(), operation, self.connection.context())
    }
}

#[async_trait]
impl Group for BrokerGroup {
    fn name(&self) -> &str {
        self.name.to_str().expect("it was made from a string")
    }

    fn is_crowded(&self) -> bool {
        let coordinator = *self.coordinator.lock();
        coordinator.is_some_and(|broker| self.connection.brokers.lock().is_crowded(broker))
    }

    async fn commit(&mut self, offsets: &Offsets, metadata: &str) -> Result<Refused, Problem> {
        let mut rows = Vec::new();
        for list in commit::lists(offsets, metadata) {
            rows.extend(self.ask(Request::Commit(&self.name, &list), "Read").await?);
        }
        Ok(refused(rows, self.connection.context()))
    }

    async fn offsets(&mut self) -> Result<GroupOffsets, Problem> {
        let rows = self.ask(Request::FetchOffsets(&self.name), "Read").await?;
        let stored = rows.into_iter().filter(|row| row.error.is_none() && row.offset >= 0);
        let commits = stored.map(|Row { partition, offset, metadata, .. }| {
            (partition, Committed { offset, metadata: metadata.into() })
        });
        Ok(commits.collect())
    }

    async fn delete_offsets(&mut self, partitions: &[Partition]) -> Result<(), Problem> {
        let list = list_of(partitions);
        let mut rows = self.ask(Request::DeleteOffsets(&self.name, &list), "Delete").await?;
        // Kafka deleted these offsets together with their topic.
        rows.retain(|row| !row.error.is_some_and(errors::is_missing_topic));
        refused(rows, self.connection.context()).problems.into_iter().next().map_or(Ok(()), Err)
    }

    async fn delete(&mut self) -> Result<(), Problem> {
        self.ask(Request::DeleteGroup(&self.name), "Delete").await.map(drop)
    }

    async fn members(&mut self) -> Result<Members, Problem> {
        let Described { members, our_members, .. } = self.describe().await?;
        Ok(Members { ours: our_members, strangers: members })
    }

    fn join(&self, topics: &[Arc<str>]) -> Box<dyn Member> {
        Box::new(BrokerMember::join(&self.connection, self.name(), topics))
    }
}
