//! One query's view of its topics' logs. Reading it never waits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::api::{Answer, Asked};
use super::errors;
use super::sample::{LogEnd, LogStart, Sample};
use super::sampler::{Sampler, Topic};
use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

/// An older sample counts as none.
const SAMPLE_LIFE: Duration = Duration::from_secs(30);
/// A leader that is down must not hold up the commits, which go to another broker.
const SAMPLE_PATIENCE: Duration = Duration::from_secs(4);

/// Topics that no one follows are not sampled.
#[derive(Clone)]
pub struct Logs {
    sampler: Arc<Sampler>,
    /// In order of name.
    topics: Arc<[Arc<Topic>]>,
    may_search_by_time: bool,
}

/// What one partition's log still holds, and for how long.
#[derive(Default)]
pub struct Retention {
    pub start: Option<LogStart>,
    /// `None` where it is unknown, or where age deletes nothing.
    pub time: Option<Duration>,
    pub generation: u32,
}

impl Logs {
    /// Follows no topic at first.
    pub fn new(sampler: Arc<Sampler>, may_search_by_time: bool) -> Self {
        Self { sampler, topics: Arc::default(), may_search_by_time }
    }

    /// Follows just the topics of these partitions from now on, and waits briefly for the first
    /// sample of new ones.
    pub async fn follow(&mut self, offsets: &Offsets) {
        let mut highest: Vec<_> = offsets.keys().rev().collect();
        highest.dedup_by_key(|partition| &partition.topic);
        let names = || highest.iter().rev().map(|partition| &partition.topic);
        let is_new = !names().eq(self.topics.iter().map(|topic| &topic.name));
        if is_new {
            self.topics = names().map(|name| self.sampler.follow(name)).collect();
        }
        for (topic, partition) in self.topics.iter().zip(highest.iter().rev()) {
            if topic.sample.send_if_modified(|sample| sample.expect(partition.index)) {
                self.sampler.sample_soon();
            }
        }
        if is_new {
            self.wait_for(|sample| sample.tried_at().is_some()).await;
        }
    }

    /// Waits briefly for a sample that was asked for at `since` or later.
    pub async fn refresh(&self, since: Instant) {
        let since = Some(since);
        for topic in &*self.topics {
            topic.sample.send_modify(|sample| sample.wanted_since = sample.wanted_since.max(since));
        }
        self.sampler.sample_soon();
        let has_retention =
            |it: &Sample| !it.is_retention_wanted || it.retention_good_until.is_some();
        self.wait_for(|sample| sample.tried_at() >= since && has_retention(sample)).await;
    }

    /// Rises whenever one of the logs changes.
    pub fn version(&self) -> u64 {
        self.topics.iter().map(|topic| topic.version.load(Ordering::SeqCst)).sum()
    }

    pub fn changed_since(&self, version: u64) -> impl Future {
        let changes = self.topics.iter().map(|it| Box::pin(it.has_changed.notified()));
        let mut changes = Box::<[_]>::from_iter(changes);
        poll_fn(move |context| {
            let is_woken = changes.iter_mut().any(|it| it.as_mut().poll(context).is_ready());
            if is_woken || self.version() != version { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    /// Makes the samples from now on include retention, which only reports need.
    pub fn want_retention(&self) {
        for topic in &*self.topics {
            topic
                .sample
                .send_if_modified(|it| !std::mem::replace(&mut it.is_retention_wanted, true));
        }
    }

    /// Whether the brokers have been asked for it, whatever they said.
    pub fn knows_retention(&self) -> bool {
        self.topics.iter().all(|topic| topic.sample.borrow().retention_good_until.is_some())
    }

    pub fn end(&self, partition: &Partition) -> Option<LogEnd> {
        let end = self.read(&partition.topic, |it| it.ends.get(&partition.index).copied())?;
        (end.asked_at.elapsed() < SAMPLE_LIFE).then_some(end)
    }

    pub fn start(&self, partition: &Partition) -> Option<i64> {
        self.read(&partition.topic, |sample| Some(sample.starts.get(&partition.index)?.offset))
    }

    /// All in one reading, since a report asks for every partition of a fleet.
    pub fn retention(&self, Partition { topic, index }: &Partition) -> Retention {
        let get = |Sample { starts, retention, generation, .. }: &Sample| {
            let start = starts.get(index).copied();
            Some(Retention { start, time: *retention, generation: *generation })
        };
        self.read(topic, get).unwrap_or_default()
    }

    /// Zero for a topic that the cluster lacks, and `None` until the cluster has answered.
    pub fn partition_count(&self, topic: &str) -> Option<i32> {
        self.read(topic, |sample| Some(sample.layout.as_ref()?.leaders.len() as i32))
    }

    /// The cluster has said that it has no such partition.
    pub fn is_absent(&self, partition: &Partition) -> bool {
        self.partition_count(&partition.topic).is_some_and(|count| partition.index >= count)
    }

    /// `None` while the topic is missing, and on brokers that give none.
    pub fn topic_id(&self, topic: &str) -> Option<u128> {
        self.read(topic, |sample| Some(sample.layout.as_ref()?.id).filter(|id| *id != 0))
    }

    /// Changes when the topic is recreated or truncated, which voids what was known of its records.
    pub fn generation(&self, topic: &str) -> u32 {
        self.read(topic, |sample| Some(sample.generation)).unwrap_or_default()
    }

    /// Whether the user allows the search that finds lag in time.
    pub fn may_search_by_time(&self) -> bool {
        self.may_search_by_time
    }

    /// Why `end` has no answer. `None` until the cluster has been asked.
    pub fn why_no_end(&self, partition: &Partition) -> Option<Problem> {
        self.read(&partition.topic, Sample::tried_at)?;
        if self.is_absent(partition) {
            let count = self.partition_count(&partition.topic)?;
            return Some(errors::missing_partition(&partition.topic, count));
        }
        let known = self.read(&partition.topic, |it| it.problem_of(partition.index).cloned());
        known.or_else(|| {
            Some(errors::unavailable(&format!("no leader tells where {partition} ends")))
        })
    }

    /// About any topic that a query on this cluster follows. What no broker answered is left out.
    pub async fn look_up(&self, questions: BTreeSet<Asked>) -> HashMap<Asked, Answer> {
        let mut by_leader = BTreeMap::<i32, Vec<Asked>>::new();
        for asked in questions {
            if let Some(leader) = self.sampler.leader(&asked.0) {
                by_leader.entry(leader).or_default().push(asked);
            }
        }
        let cluster = &self.sampler.cluster;
        let asks = by_leader.into_iter().map(|(leader, asked)| cluster.look_up(leader, asked));
        join_all(asks).await.into_iter().flat_map(|answers| answers.found).collect()
    }

    async fn wait_for(&self, is_ready: impl Fn(&Sample) -> bool) {
        let waits = self.topics.iter().map(async |topic| {
            let _ = topic.sample.subscribe().wait_for(&is_ready).await;
        });
        let _ = timeout(SAMPLE_PATIENCE, join_all(waits)).await;
    }

    fn read<T>(&self, topic: &str, get: impl FnOnce(&Sample) -> Option<T>) -> Option<T> {
        get(&self.topic(topic)?.sample.borrow())
    }

    fn topic(&self, name: &str) -> Option<&Topic> {
        let index = self.topics.binary_search_by(|topic| (*topic.name).cmp(name)).ok()?;
        Some(&self.topics[index])
    }
}
