//! One consumer group, and the search for the broker that coordinates it.

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::api::{Committed, Group, GroupOffsets, Member, Members, Refused};
use super::client::Client;
use super::code::Code;
use super::commit::{self, group_error, refused};
use super::connection::Connection;
use super::errors;
use super::ffi::{Described, Reply, Request, Row, list_of};
use super::member::BrokerMember;
use super::security::ClientSettings;
use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

/// Long enough for a coordinator to move or load, which is routine and not worth a warning.
const SEARCH_FOR: Duration = Duration::from_secs(6);
const SEARCH_PAUSE: Duration = Duration::from_millis(200);

/// Everything but `join` is an admin request, which needs no member.
pub struct BrokerGroup {
    connection: Arc<Connection>,
    settings: Arc<ClientSettings>,
    name: CString,
    coordinator: Option<i32>,
}

impl BrokerGroup {
    pub(super) fn new(
        connection: Arc<Connection>,
        settings: Arc<ClientSettings>,
        name: &str,
    ) -> Self {
        let name = CString::new(name).expect("group names are checked for control characters");
        Self { connection, settings, name, coordinator: None }
    }

    /// Its members, and what the ACLs let us do to it.
    pub async fn describe(&mut self) -> Result<Described, Problem> {
        let send = |client: &Client, name: &CStr, broker| {
            client.send(&Request::DescribeGroup(name), broker)
        };
        match self.ask(send).await {
            Ok(mut reply) => Ok(reply.described.pop().unwrap_or_default()),
            Err(Code::GROUP_ID_NOT_FOUND) => Ok(Described::default()),
            // This is how librdkafka answers for a group of another protocol, such as Kafka Connect's.
            Err(Code::INVALID_ARGUMENT) => Err(self.explain(Code::GROUP_ID_NOT_FOUND, "Read")),
            Err(code) => Err(self.explain(code, "Read")),
        }
    }

    /// Tries broker after broker until one does not send us on.
    async fn ask<F>(&mut self, send: impl Fn(&Client, &CStr, i32) -> F) -> Result<Reply, Code>
    where
        F: Future<Output = Result<Reply, Code>>,
    {
        self.connection.reach().await.map_err(|_| Code::ALL_BROKERS_DOWN)?;
        let deadline = Instant::now() + SEARCH_FOR;
        let mut failure = Code::ALL_BROKERS_DOWN;
        loop {
            let order = {
                let brokers = self.connection.brokers.lock();
                brokers.in_order(&[
                    self.coordinator,
                    brokers.usual_coordinator(&self.name.to_string_lossy()),
                ])
            };
            for broker in order {
                let reply =
                    self.connection.ask(broker, |client| send(client, &self.name, broker)).await;
                match reply.and_then(group_error) {
                    Err(code) if errors::is_silence(code) || errors::is_moving(code) => {
                        failure = code
                    }
                    answer => {
                        self.coordinator = Some(broker);
                        return answer;
                    }
                }
                if errors::is_silence(failure)
                    && (self.connection.refuses_login() || Instant::now() > deadline)
                {
                    return Err(failure);
                }
                if failure == Code::COORDINATOR_LOAD_IN_PROGRESS {
                    self.coordinator = Some(broker);
                    break;
                }
            }
            if Instant::now() > deadline {
                return Err(failure);
            }
            self.connection.refresh_soon();
            sleep(SEARCH_PAUSE.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    fn explain(&self, code: Code, operation: &str) -> Problem {
        if errors::is_silence(code) {
            self.connection.silence()
        } else {
            errors::about_group(
                code,
                &self.name.to_string_lossy(),
                operation,
                self.connection.context(),
            )
        }
    }
}

#[async_trait]
impl Group for BrokerGroup {
    async fn commit(&mut self, offsets: &Offsets, metadata: &str) -> Result<Refused, Problem> {
        let mut rows = Vec::new();
        for list in commit::lists(offsets, metadata) {
            let send = |client: &Client, name: &CStr, broker| {
                client.send(&Request::Commit(name, &list), broker)
            };
            rows.extend(self.ask(send).await.map_err(|code| self.explain(code, "Read"))?.rows);
        }
        Ok(refused(rows, self.connection.context()))
    }

    async fn offsets(&mut self) -> Result<GroupOffsets, Problem> {
        let send = |client: &Client, name: &CStr, broker| {
            client.send(&Request::FetchOffsets(name), broker)
        };
        let reply = self.ask(send).await.map_err(|code| self.explain(code, "Read"))?;
        let stored = reply.rows.into_iter().filter(|row| row.error.is_none() && row.offset >= 0);
        let commits = stored.map(|Row { partition, offset, metadata, .. }| {
            (partition, Committed { offset, metadata: metadata.into() })
        });
        Ok(commits.collect())
    }

    async fn delete_offsets(&mut self, partitions: &[Partition]) -> Result<(), Problem> {
        let send = |client: &Client, name: &CStr, broker| {
            client.send(&Request::DeleteOffsets(name, &list_of(partitions)), broker)
        };
        let mut rows = self.ask(send).await.map_err(|code| self.explain(code, "Delete"))?.rows;
        // Kafka deleted these offsets together with their topic.
        rows.retain(|row| !row.error.is_some_and(errors::is_missing_topic));
        refused(rows, self.connection.context()).problems.into_iter().next().map_or(Ok(()), Err)
    }

    async fn delete(&mut self) -> Result<(), Problem> {
        let send =
            |client: &Client, name: &CStr, broker| client.send(&Request::DeleteGroup(name), broker);
        self.ask(send).await.map(drop).map_err(|code| self.explain(code, "Delete"))
    }

    async fn members(&mut self) -> Result<Members, Problem> {
        let Described { members, our_members, .. } = self.describe().await?;
        Ok(Members { ours: our_members, strangers: members })
    }

    fn join(&self, topics: &[Arc<str>]) -> Box<dyn Member> {
        let (connection, name) = (self.connection.clone(), self.name.to_string_lossy());
        let outside = Box::new(Self::new(connection.clone(), self.settings.clone(), &name));
        Box::new(BrokerMember::join(connection, self.settings.clone(), &name, outside, topics))
    }
}
