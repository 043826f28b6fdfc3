//! Our member of one query's group: a librdkafka consumer of its own, and a thread that serves it.
//!
//! It is a static member, so that a successor takes its place without a rebalance. It never hands
//! its partitions to librdkafka's fetcher, so no Fetch can be sent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::api::{Group, Member, MemberState, Refused};
use super::client::{self, Purpose};
use super::code::{Code, Known, Named};
use super::commit::{self, group_error, refused};
use super::connection::Connection;
use super::errors;
use super::ffi::{self, Event, MEMBER_NAME, Reply, Row};
use super::group::BrokerGroup;
use super::open_files::Reservation;
use super::security::{self, ClientSettings, Context};
use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

/// How long the group keeps a member whose process has gone. A restart should fit into it.
const SESSION_TIMEOUT_MS: &str = "30000";
/// How soon the thread notices that it should stop.
const POLL: Duration = Duration::from_millis(500);
const JOIN_WITHIN: Duration = Duration::from_secs(20);
/// Long enough for librdkafka to follow a coordinator that moves.
const COMMIT_WITHIN: Duration = Duration::from_secs(10);
const LEAVE_WITHIN: Duration = Duration::from_secs(4);

pub struct BrokerMember {
    group: String,
    /// The cluster's shared client, which knows best why brokers do not answer.
    connection: Arc<Connection>,
    /// The same group, as the shared client reads it.
    outside: BrokerGroup,
    /// Of the last commit, in order.
    refused_before: Vec<Partition>,
    commit_within: Duration,
    state: watch::Receiver<MemberState>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    should_leave: AtomicBool,
    /// Set while the member is in its group.
    joined: Mutex<Option<Joined>>,
}

struct Joined {
    consumer: Arc<BaseConsumer<Context>>,
    /// Those who wait for a commit, oldest first.
    waiting: VecDeque<oneshot::Sender<Result<Reply, Code>>>,
}

impl BrokerMember {
    pub fn join(connection: &Arc<Connection>, group: &str, topics: &[Arc<str>]) -> Self {
        let (publisher, state) = watch::channel(MemberState::Joining);
        let (shared, brokers) = (Arc::<Shared>::default(), connection.brokers.lock().count());
        let bootstrap = connection.bootstrap.clone();
        let commit_within = Purpose::Prompt.timeout(&bootstrap.settings).max(COMMIT_WITHIN);
        let session = Session { group: group.into(), shared: shared.clone(), publisher };
        let (publisher, topics) = (session.publisher.clone(), topics.to_vec());
        let run = move || {
            let end = session.run(&bootstrap.settings, &topics, brokers);
            session.publisher.send_replace(end.unwrap_or_else(MemberState::Failed));
        };
        if let Err(problem) = client::spawn("kafka-member", run) {
            publisher.send_replace(MemberState::Failed(problem));
        }
        let outside = BrokerGroup::new(connection.clone(), group);
        let (group, connection, refused_before) = (group.into(), connection.clone(), Vec::new());
        Self { group, connection, outside, refused_before, commit_within, state, shared }
    }

    async fn send(&self, list: TopicPartitionList) -> Result<Reply, Code> {
        self.connection.reach().await.map_err(|_| Known(Named::AllBrokersDown))?;
        let (sender, reply) = oneshot::channel();
        {
            let mut joined = self.shared.joined.lock();
            let joined = joined.as_mut().ok_or(Known(Named::UnknownMemberId))?;
            ffi::commit(joined.consumer.client(), &list)?;
            joined.waiting.push_back(sender);
        }
        let reply = timeout(self.commit_within, reply)
            .await
            .map_err(|_| Known(Named::OperationTimedOut))?;
        reply.unwrap_or(Err(Known(Named::UnknownMemberId))).and_then(group_error)
    }

    /// librdkafka gives one partition's error to all others in a member's request, though the
    /// broker has stored those. Only the group can tell which were refused.
    async fn really_refused(
        &mut self,
        mut rows: Vec<Row>,
        offsets: &Offsets,
        metadata: &str,
    ) -> Result<Refused, Problem> {
        if rows.iter().any(|row| row.error.is_some()) {
            let held = self.outside.offsets().await?;
            rows.retain(|Row { partition, .. }| {
                held.get(partition).is_none_or(|held| {
                    (Some(&held.offset), &*held.metadata) != (offsets.get(partition), metadata)
                })
            });
        }
        let refused = refused(rows, self.connection.context());
        self.refused_before.clone_from(&refused.partitions);
        Ok(refused)
    }
}

#[async_trait]
impl Member for BrokerMember {
    fn state(&mut self) -> &mut watch::Receiver<MemberState> {
        &mut self.state
    }

    async fn commit(
        &mut self,
        offsets: &Offsets,
        metadata: &str,
    ) -> Option<Result<Refused, Problem>> {
        let (mut rows, client) = (Vec::new(), self.connection.context());
        // librdkafka repeats a request that has an unknown topic. Repeats of the other topics'
        // offsets would upset the pacing, so what was refused before is sent on its own.
        let lists = [false, true].into_iter().flat_map(|was_refused| {
            let part = offsets.iter().filter(|(partition, _)| {
                self.refused_before.binary_search(partition).is_ok() == was_refused
            });
            commit::lists(&part.map(|(it, offset)| (it.clone(), *offset)).collect(), metadata)
        });
        for list in Vec::from_iter(lists) {
            match self.send(list).await {
                Ok(reply) => rows.extend(reply.rows),
                Err(code) if errors::is_lost_member(code) => return None,
                Err(code) if errors::is_silence(code) => {
                    return Some(Err(self.connection.silence()));
                }
                Err(code) => {
                    return Some(Err(errors::about_group(code, &self.group, "Read", client)));
                }
            }
        }
        Some(self.really_refused(rows, offsets, metadata).await)
    }

    async fn leave(mut self: Box<Self>) {
        self.shared.should_leave.store(true, Ordering::Relaxed);
        let is_over = |it: &_| !matches!(it, MemberState::Joining | MemberState::Joined(_));
        let _ = timeout(LEAVE_WITHIN, self.state.wait_for(is_over)).await;
    }
}

/// The thread's side of a member.
struct Session {
    group: String,
    shared: Arc<Shared>,
    publisher: watch::Sender<MemberState>,
}

impl Session {
    /// Returns how the member ended, once the group has been told.
    fn run(
        &self,
        settings: &ClientSettings,
        topics: &[Arc<str>],
        brokers: usize,
    ) -> Result<MemberState, Problem> {
        let _files = Reservation::for_client(settings, brokers)?;
        let more = [
            ("client.id", MEMBER_NAME),
            ("group.instance.id", MEMBER_NAME),
            // The monitors that need a member do not see one of the newer protocol.
            ("group.protocol", "classic"),
            ("session.timeout.ms", SESSION_TIMEOUT_MS),
        ];
        let consumer = Arc::new(client::consumer(settings, Purpose::Prompt, &self.group, &more)?);
        let topics: Vec<_> = topics.iter().map(|topic| &**topic).collect();
        let subscribed = consumer.subscribe(&topics);
        subscribed.map_err(|error| errors::unavailable(&format!("cannot subscribe: {error}")))?;
        let end = self.join(&consumer).map(|()| self.stay(&consumer));
        *self.shared.joined.lock() = None;
        ffi::close(consumer.client());
        end
    }

    fn join(&self, consumer: &Arc<BaseConsumer<Context>>) -> Result<(), Problem> {
        let (group, deadline) = (&self.group, Instant::now() + JOIN_WITHIN);
        while Instant::now() < deadline && !self.is_abandoned() {
            match security::poll(consumer, POLL) {
                Some(Event::Assigned(mut partitions)) => {
                    ffi::assign(consumer.client(), &[]);
                    let joined = Joined { consumer: consumer.clone(), waiting: VecDeque::new() };
                    *self.shared.joined.lock() = Some(joined);
                    partitions.sort();
                    self.publisher.send_replace(MemberState::Joined(partitions.into()));
                    return Ok(());
                }
                Some(Event::Error(Known(Named::InvalidSessionTimeout))) => {
                    return Err(Problem::configuration(
                        format!("the brokers refuse a session.timeout.ms of {SESSION_TIMEOUT_MS}"),
                        "Allow it with their group.min.session.timeout.ms and group.max.session.timeout.ms",
                    ));
                }
                Some(Event::Error(Known(Named::Fatal | Named::FencedInstanceId))) => {
                    return Err(errors::taken_place(group));
                }
                // One broker or topic may be missing, and librdkafka goes on with the others.
                Some(Event::Error(code))
                    if !errors::is_silence(code) && !errors::is_about_topic(code) =>
                {
                    return Err(errors::about_group(code, group, "Read", consumer.context()));
                }
                _ => {}
            }
        }
        Err(consumer.context().diagnosis().unwrap_or_else(|| {
            errors::unavailable(&format!("the coordinator of group {group} did not answer in time"))
        }))
    }

    fn stay(&self, consumer: &BaseConsumer<Context>) -> MemberState {
        let mut leave_by = None;
        while !self.is_abandoned() && leave_by.is_none_or(|by| Instant::now() < by) {
            if leave_by.is_none() && self.shared.should_leave.load(Ordering::Relaxed) {
                consumer.unsubscribe();
                leave_by = Some(Instant::now() + LEAVE_WITHIN);
            }
            match security::poll(consumer, POLL) {
                Some(Event::Committed(reply)) => {
                    let mut joined = self.shared.joined.lock();
                    if let Some(sender) = joined.as_mut().and_then(|it| it.waiting.pop_front()) {
                        let _ = sender.send(reply);
                    }
                }
                Some(Event::Revoked(_)) => {
                    // A static member leaves only by unsubscribing. It does so before it answers,
                    // or librdkafka would join again and share the partitions with a newcomer.
                    consumer.unsubscribe();
                    ffi::unassign(consumer.client(), &[]);
                    // Closing would cancel a LeaveGroup request that has not been sent yet.
                    security::poll(consumer, Duration::from_millis(100));
                    break;
                }
                Some(Event::Error(Known(Named::Fatal | Named::FencedInstanceId))) => {
                    return MemberState::Replaced;
                }
                _ => {}
            }
        }
        MemberState::Left
    }

    /// The task has dropped the member without asking it to leave.
    fn is_abandoned(&self) -> bool {
        self.publisher.is_closed() && !self.shared.should_leave.load(Ordering::Relaxed)
    }
}
