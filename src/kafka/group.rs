//! One consumer group, and the search for the broker that coordinates it.

use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rdkafka::{Offset, TopicPartitionList};
use tokio::time::{Instant, sleep};

use super::api::{Committed, Group, GroupOffsets, Refused};
use super::client::Client;
use super::code::Code;
use super::connection::Connection;
use super::errors;
use super::ffi::{Described, Reply, Request, Row};
use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

/// Long enough for a coordinator to move or load, which is routine and not worth a warning.
const SEARCH_FOR: Duration = Duration::from_secs(6);
const SEARCH_PAUSE: Duration = Duration::from_millis(200);
/// The coordinator writes a commit as one batch, of 1 MB at most by default. With the longest
/// names, a partition takes 1.5 KB of it.
const PARTITIONS_PER_COMMIT: usize = 500;

/// A group that is reached through admin requests, which join nothing.
pub struct MemberlessGroup {
    connection: Arc<Connection>,
    name: CString,
    coordinator: Option<i32>,
}

impl MemberlessGroup {
    pub(super) fn new(connection: Arc<Connection>, name: &str) -> Self {
        let name = CString::new(name).expect("group names are checked for control characters");
        Self { connection, name, coordinator: None }
    }

    pub async fn delete(&mut self) -> Result<(), Problem> {
        let send =
            |client: &Client, name: &CStr, broker| client.send(&Request::DeleteGroup(name), broker);
        self.ask(send).await.map(drop).map_err(|code| self.explain(code, "Delete"))
    }

    /// Its members, and what the ACLs let us do to it.
    pub async fn describe(&mut self) -> Result<Described, Problem> {
        let send = |client: &Client, name: &CStr, broker| {
            client.send(&Request::DescribeGroup(name), broker)
        };
        match self.ask(send).await {
            Ok(mut reply) => Ok(reply.described.pop().unwrap_or_default()),
            Err(Code::GROUP_ID_NOT_FOUND) => Ok(Described::default()),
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
impl Group for MemberlessGroup {
    async fn commit(&mut self, offsets: &Offsets, metadata: &str) -> Result<Refused, Problem> {
        let mut rows = Vec::new();
        for offsets in Vec::from_iter(offsets).chunks(PARTITIONS_PER_COMMIT) {
            let send = |client: &Client, name: &CStr, broker| {
                let mut list = TopicPartitionList::with_capacity(offsets.len());
                for &(partition, &offset) in offsets {
                    let mut item = list.add_partition(&partition.topic, partition.index);
                    item.set_offset(Offset::Offset(offset))
                        .expect("checkpoints give no negative offset");
                    item.set_metadata(metadata);
                }
                client.send(&Request::Commit(name, &list), broker)
            };
            rows.extend(self.ask(send).await.map_err(|code| self.explain(code, "Read"))?.rows);
        }
        Ok(refused(rows, &self.connection))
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
            let mut list = TopicPartitionList::with_capacity(partitions.len());
            for partition in partitions {
                list.add_partition(&partition.topic, partition.index);
            }
            client.send(&Request::DeleteOffsets(name, &list), broker)
        };
        let mut rows = self.ask(send).await.map_err(|code| self.explain(code, "Delete"))?.rows;
        // Kafka deleted these offsets together with their topic.
        rows.retain(|row| !row.error.is_some_and(errors::is_missing_topic));
        refused(rows, &self.connection).problems.into_iter().next().map_or(Ok(()), Err)
    }
}

/// Kafka reports the group's errors on each partition, among those of the topics.
fn group_error(reply: Reply) -> Result<Reply, Code> {
    let is_about_topic =
        |code| errors::is_missing_topic(code) || code == Code::TOPIC_AUTHORIZATION_FAILED;
    let error = reply.rows.iter().filter_map(|row| row.error).find(|code| !is_about_topic(*code));
    error.map_or(Ok(reply), Err)
}

fn refused(mut rows: Vec<Row>, connection: &Connection) -> Refused {
    rows.retain(|row| row.error.is_some());
    rows.sort_by(|a, b| a.partition.cmp(&b.partition));
    let topics = rows.chunk_by(|a, b| a.partition.topic == b.partition.topic);
    let problems = topics.filter_map(|rows| {
        let Row { partition, error, .. } = rows.first()?;
        Some(errors::about_topic(
            (*error)?,
            &partition.topic,
            partition.index,
            connection.context(),
        ))
    });
    Refused {
        problems: problems.collect(),
        partitions: rows.into_iter().map(|row| row.partition).collect(),
    }
}
