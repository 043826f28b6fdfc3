//! Where each partition's log ends, sampled for all queries together.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use rdkafka::Offset;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::client::REQUEST_TIMEOUT;
use super::cluster::Link;
use super::errors;
use super::retention::Retention;
use super::topics::PARTITIONS_PER_REQUEST;
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};

const SAMPLE_EVERY: Duration = Duration::from_secs(5);
const DESCRIBE_EVERY: Duration = Duration::from_secs(60);
/// An older sample counts as none.
const SAMPLE_LIFE: Duration = Duration::from_secs(30);

/// The log ends of one query's topics. Topics that no one follows are not sampled.
#[derive(Clone)]
pub struct Logs {
    pub(super) sampler: Arc<Sampler>,
    pub(super) topics: Vec<Arc<Topic>>,
}

#[derive(Clone, Copy, Debug)]
pub struct LogEnd {
    pub offset: i64,
    /// The log was at least this long from then on.
    pub asked_at: Instant,
}

impl Logs {
    pub(super) fn new(sampler: Arc<Sampler>) -> Self {
        Self { sampler, topics: Vec::new() }
    }

    /// Follows just these topics from now on, and waits briefly for the first sample of new ones.
    pub async fn follow(&mut self, offsets: &Offsets) {
        let mut names: Vec<_> = offsets.keys().map(|partition| &partition.topic).collect();
        names.dedup();
        if names.iter().copied().eq(self.topics.iter().map(|topic| &topic.name)) {
            // The job can find a new partition before we do.
            let absent = offsets.keys().filter(|partition| self.is_absent(partition));
            for topic in absent.filter_map(|partition| self.topic(partition)) {
                topic.state.send_modify(|state| state.leaders_good_until = None);
            }
            return;
        }
        self.topics = names.into_iter().map(|name| self.sampler.topic(name)).collect();
        let first_samples = self.topics.iter().map(async |topic| {
            let _ = topic.state.subscribe().wait_for(|state| state.was_tried).await;
        });
        let _ = timeout(REQUEST_TIMEOUT, join_all(first_samples)).await;
    }

    pub fn end(&self, partition: &Partition) -> Option<LogEnd> {
        let end = *self.topic(partition)?.state.borrow().ends.get(&partition.index)?;
        (end.asked_at.elapsed() < SAMPLE_LIFE).then_some(end)
    }

    /// Whether any record waits past these offsets; `None` where that is not known.
    pub fn have_records_past(&self, offsets: &Offsets) -> Option<bool> {
        let mut answer = Some(false);
        for (partition, &offset) in offsets {
            match self.end(partition) {
                Some(end) if end.offset > offset => return Some(true),
                None if !self.is_absent(partition) => answer = None,
                _ => {}
            }
        }
        answer
    }

    /// Why `end` has no answer. `None` until the cluster has been asked.
    pub fn why_no_end(&self, partition: &Partition) -> Option<Problem> {
        let state = self.topic(partition)?.state.borrow();
        match &state.leaders {
            Some(leaders) if !leaders.contains_key(&partition.index) => {
                Some(errors::missing_partition(&partition.topic, leaders.len() as i32))
            }
            _ if !state.was_tried => None,
            _ => state.problem.as_deref().cloned().or_else(|| {
                Some(errors::unavailable(&format!("no leader tells where {partition} ends")))
            }),
        }
    }

    /// The cluster has said that it has no such partition.
    fn is_absent(&self, partition: &Partition) -> bool {
        self.topic(partition).is_some_and(|topic| {
            topic
                .state
                .borrow()
                .leaders
                .as_ref()
                .is_some_and(|leaders| !leaders.contains_key(&partition.index))
        })
    }

    pub(super) fn topic(&self, partition: &Partition) -> Option<&Topic> {
        let index = self.topics.binary_search_by(|topic| topic.name.cmp(&partition.topic)).ok()?;
        Some(&self.topics[index])
    }
}

pub(super) struct Topic {
    pub name: Arc<str>,
    pub retention: Mutex<Retention>,
    state: watch::Sender<TopicState>,
}

#[derive(Default)]
struct TopicState {
    was_tried: bool,
    /// Empty for a topic that the cluster lacks.
    leaders: Option<BTreeMap<i32, Option<i32>>>,
    leaders_good_until: Option<Instant>,
    ends: BTreeMap<i32, LogEnd>,
    /// Why the topic could not be described the last time.
    problem: Option<Arc<Problem>>,
}

pub(super) struct Sampler {
    pub link: Arc<Link>,
    topics: Mutex<HashMap<Arc<str>, Weak<Topic>>>,
    has_new_topic: Notify,
}

impl Sampler {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, topics: Mutex::default(), has_new_topic: Notify::new() }
    }

    fn topic(&self, name: &Arc<str>) -> Arc<Topic> {
        let mut topics = self.topics.lock();
        topics.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let topic = Arc::new(Topic {
                name: name.clone(),
                retention: Mutex::default(),
                state: watch::Sender::default(),
            });
            topics.insert(name.clone(), Arc::downgrade(&topic));
            self.has_new_topic.notify_one();
            topic
        })
    }

    /// Known for followed topics only.
    pub fn leader(&self, partition: &Partition) -> Option<i32> {
        let topic = self.topics.lock().get(&partition.topic)?.upgrade()?;
        *topic.state.borrow().leaders.as_ref()?.get(&partition.index)?
    }

    pub async fn run(self: Arc<Self>) {
        let mut next_round = Instant::now() + SAMPLE_EVERY;
        loop {
            let _ = timeout_at(next_round, self.has_new_topic.notified()).await;
            let is_round = Instant::now() >= next_round;
            if is_round {
                next_round = Instant::now() + SAMPLE_EVERY;
            }
            let mut due = BTreeMap::new();
            self.topics.lock().retain(|name, topic| {
                let Some(topic) = topic.upgrade() else { return false };
                if is_round || !topic.state.borrow().was_tried {
                    due.insert(name.clone(), topic);
                }
                true
            });
            self.find_leaders(&due).await;
            self.sample(&due).await;
            due.values().for_each(|topic| topic.state.send_modify(|state| state.was_tried = true));
        }
    }

    async fn find_leaders(&self, topics: &BTreeMap<Arc<str>, Arc<Topic>>) {
        let now = Instant::now();
        let is_stale = |topic: &&Arc<Topic>| topic.state.borrow().leaders_good_until < Some(now);
        let names: Vec<_> =
            topics.values().filter(is_stale).map(|topic| topic.name.clone()).collect();
        let blame = |topic: &Topic, problem: &Arc<Problem>| {
            topic.state.send_modify(|state| state.problem = Some(problem.clone()));
        };
        for names in names.chunks(PARTITIONS_PER_REQUEST) {
            let described = match self.link.describe_topics(names).await.map_err(Arc::new) {
                Ok(described) => described,
                Err(problem) => {
                    return topics
                        .values()
                        .filter(is_stale)
                        .for_each(|topic| blame(topic, &problem));
                }
            };
            for (name, found) in described {
                let Some(topic) = topics.get(name.as_str()) else { continue };
                let leaders: BTreeMap<_, _> = match found {
                    Ok(found) => found.leaders.into_iter().collect(),
                    Err(problem) if problem.reason == Reason::TopicMissing => BTreeMap::new(),
                    Err(problem) => {
                        blame(topic, &Arc::new(problem));
                        continue;
                    }
                };
                topic.state.send_modify(|state| {
                    let is_settled = !leaders.is_empty() && leaders.values().all(Option::is_some);
                    state.leaders_good_until = is_settled.then_some(now + DESCRIBE_EVERY);
                    state.ends.retain(|index, _| leaders.contains_key(index));
                    state.leaders = Some(leaders);
                    state.problem = None;
                });
            }
        }
    }

    async fn sample(&self, topics: &BTreeMap<Arc<str>, Arc<Topic>>) {
        let mut by_leader = BTreeMap::<i32, Vec<_>>::new();
        for topic in topics.values() {
            for (&index, leader) in topic.state.borrow().leaders.iter().flatten() {
                let question = (Partition::new(topic.name.clone(), index), Offset::End);
                leader.iter().for_each(|&leader| {
                    by_leader.entry(leader).or_default().push(question.clone())
                });
            }
        }
        let asks = by_leader.iter().map(async |(&leader, questions)| {
            let mut is_answering = true;
            for questions in questions.chunks(PARTITIONS_PER_REQUEST) {
                let asked_at = Instant::now();
                let mut ends = HashMap::new();
                if is_answering {
                    let rows = self.link.list_offsets(leader, questions).await;
                    is_answering = rows.is_ok();
                    let rows = rows
                        .into_iter()
                        .flatten()
                        .filter(|row| row.error.is_none() && row.offset >= 0);
                    ends.extend(
                        rows.map(|row| (row.partition, LogEnd { offset: row.offset, asked_at })),
                    );
                }
                for (partition, _) in questions {
                    topics[&partition.topic].state.send_modify(|state| match ends.get(partition) {
                        Some(&end) => drop(state.ends.insert(partition.index, end)),
                        None => state.leaders_good_until = None,
                    });
                }
            }
        });
        join_all(asks).await;
    }
}
