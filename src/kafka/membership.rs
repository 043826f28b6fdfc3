//! Shares groups among replicas through Kafka's own group coordinator.
//!
//! Replicas subscribe to one small topic. A group belongs to the partition that its name hashes
//! to, and so to whichever replica the coordinator gave that partition.

use std::collections::BTreeSet;
use std::num::NonZeroU8;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rdkafka::consumer::{BaseConsumer, Consumer};
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::brokers::partition_for;
use super::client::{self, Purpose};
use super::cluster::Cluster;
use super::code::{Code, Known, Named};
use super::ffi::{Described, Event};
use super::security::{self, ClientSettings, Context};
use super::{errors, ffi};
use crate::panics::spawn_vital;
use crate::problem::{Problem, Reason};

const POLL: Duration = Duration::from_millis(100);
const LEAVE_WITHIN: Duration = Duration::from_secs(4);
/// Short whatever `request.timeout.ms` says, since no loss of partitions is seen meanwhile.
const COUNT_WITHIN: Duration = Duration::from_secs(2);
const REFUSAL_LIFE: Duration = Duration::from_secs(3600);
const RECOUNT_EVERY: Duration = Duration::from_secs(10);

/// This replica's part of the work.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Share {
    pub partitions: BTreeSet<i32>,
    pub of: usize,
    /// The client ids of the other members, as last seen.
    pub others: BTreeSet<String>,
    /// Why the replica may be getting no work.
    pub problem: Option<Problem>,
}

impl Share {
    pub fn has(&self, group: &str) -> bool {
        partition_for(group, self.of)
            .is_some_and(|partition| self.partitions.contains(&(partition as i32)))
    }
}

/// A place among the replicas.
#[async_trait]
pub trait Seat: Send + Sync {
    fn share(&self) -> Share;

    async fn changed(&mut self);

    async fn leave(self: Box<Self>);
}

/// Leaves the group when it is dropped.
pub struct Membership {
    share: watch::Receiver<Share>,
    others: watch::Receiver<BTreeSet<String>>,
    has_left: oneshot::Receiver<()>,
    _roll_call: AbortOnDropHandle<()>,
}

impl Membership {
    pub fn join(
        settings: &ClientSettings,
        group: &str,
        topic: &str,
        name: &str,
    ) -> Result<Self, Problem> {
        let cluster = Cluster::new(settings, group, NonZeroU8::MIN)?;
        let consumer = client::consumer(
            &settings.without_client_id(),
            Purpose::Prompt,
            group,
            &[
                ("client.id", name),
                // Moves only the partitions that must move.
                ("partition.assignment.strategy", "cooperative-sticky"),
                // librdkafka also gives up its partitions after this long without the coordinator.
                ("session.timeout.ms", "8000"),
                ("heartbeat.interval.ms", "500"),
                ("topic.metadata.refresh.interval.ms", "10000"),
            ],
        )?;
        consumer.subscribe(&[topic]).map_err(|error| {
            let what = format!("cannot subscribe to {topic}: {error}");
            Problem::configuration(what, "Check replicas.topic")
        })?;
        let (publisher, share) = watch::channel(Share::default());
        let (left, has_left) = oneshot::channel();
        let member = Member { consumer, group: group.into(), topic: topic.into() };
        let run = move || {
            member.run(&publisher);
            // Closing the consumer tells the coordinator, which hands our partitions on at once.
            drop(member);
            let _ = left.send(());
        };
        client::spawn("kafka-replica", run)?;
        let (roll, others) = watch::channel(BTreeSet::new());
        let call = keep_calling_roll(cluster, [group, name].map(Into::into), share.clone(), roll);
        let _roll_call = spawn_vital(call);
        Ok(Self { share, others, has_left, _roll_call })
    }
}

#[async_trait]
impl Seat for Membership {
    fn share(&self) -> Share {
        Share { others: self.others.borrow().clone(), ..self.share.borrow().clone() }
    }

    async fn changed(&mut self) {
        let changed = tokio::select! {
            changed = self.share.changed() => changed,
            changed = self.others.changed() => changed,
        };
        changed.expect("the member runs for as long as it is watched");
    }

    async fn leave(self: Box<Self>) {
        drop((self.share, self._roll_call));
        let _ = tokio::time::timeout(LEAVE_WITHIN, self.has_left).await;
    }
}

async fn keep_calling_roll(
    cluster: Cluster,
    [group, name]: [String; 2],
    mut share: watch::Receiver<Share>,
    roll: watch::Sender<BTreeSet<String>>,
) {
    let mut group = cluster.group(&group);
    loop {
        // A broker logs each request that it denies.
        let may_ask = share.borrow_and_update().problem.is_none();
        if may_ask && let Ok(Described { client_ids: mut others, .. }) = group.describe().await {
            others.remove(&name);
            roll.send_if_modified(|known| std::mem::replace(known, others) != *known);
        }
        let _ = tokio::time::timeout(RECOUNT_EVERY, share.changed()).await;
    }
}

struct Member {
    consumer: BaseConsumer<Context>,
    group: String,
    topic: String,
}

impl Member {
    fn run(&self, publisher: &watch::Sender<Share>) {
        let mut share = Share::default();
        let (mut refusal, mut uncounted) = (None, None);
        let mut recount_at = Instant::now();
        while !publisher.is_closed() {
            match security::poll(&self.consumer, POLL) {
                Some(Event::Assigned(gained)) => ffi::assign(self.consumer.client(), &gained),
                Some(Event::Revoked(lost)) => ffi::unassign(self.consumer.client(), &lost),
                Some(Event::Error(code)) => {
                    refusal = self.refusal(code).map(|it| (it, Instant::now())).or(refusal);
                }
                Some(Event::Committed(_)) | None => {}
            }
            // A spare gets no partition to show that it has joined since.
            refusal = refusal.filter(|(_, at)| at.elapsed() < REFUSAL_LIFE);
            let assigned = self.consumer.assignment().unwrap_or_default();
            let partitions: BTreeSet<_> =
                assigned.elements().iter().map(|item| item.partition()).collect();
            let has_gained = !partitions.is_subset(&share.partitions);
            if has_gained {
                refusal = None;
                // Only who holds a partition matters, never what is in it.
                let _ = self.consumer.pause(&assigned);
            }
            // Counting can block, and a loss must be told without delay.
            let has_lost = !share.partitions.is_subset(&partitions);
            share.partitions = partitions;
            if has_gained || (!has_lost && Instant::now() >= recount_at) {
                uncounted = self.count_partitions().map(|count| share.of = count).err();
                recount_at = Instant::now() + RECOUNT_EVERY;
            }
            share.problem =
                refusal.clone().map(|(problem, _)| problem).or_else(|| uncounted.clone());
            publisher.send_if_modified(|known| std::mem::replace(known, share.clone()) != share);
        }
    }

    /// The errors that keep a replica out of its group for good.
    fn refusal(&self, code: Code) -> Option<Problem> {
        let Self { consumer, group, .. } = self;
        match code {
            Known(Named::GroupAuthorizationFailed) => {
                Some(consumer.context().access().denied("Read", "group", group))
            }
            Known(Named::InconsistentGroupProtocol | Named::InvalidSessionTimeout) => {
                Some(Problem::new(
                    Reason::GroupConflict,
                    format!("the replicas cannot join group {group}: {code}"),
                    "Set replicas.group to a group that nothing else uses. Brokers must allow a session.timeout.ms of 8000",
                ))
            }
            _ => None,
        }
    }

    fn count_partitions(&self) -> Result<usize, Problem> {
        let Self { consumer, group, topic } = self;
        let unknown = || errors::unavailable("the replicas' cluster did not answer in time");
        let silence = || consumer.context().diagnosis().unwrap_or_else(unknown);
        let metadata = ffi::metadata(consumer.client(), topic, COUNT_WITHIN).ok_or_else(silence)?;
        consumer.context().connected();
        match metadata.leaders {
            Ok(leaders) => Ok(leaders.len()),
            Err(code) if errors::is_missing_topic(code) => Err(Problem::new(
                Reason::TopicMissing,
                format!(
                    "the cluster has no topic {topic}, so the replicas of {group} cannot share their work"
                ),
                format!(
                    "Create it: kafka-topics.sh --bootstrap-server BROKER --create --topic {topic} --partitions 12"
                ),
            )),
            Err(code) => Err(errors::about_topic(code, topic, 0, consumer.context())),
        }
    }
}
