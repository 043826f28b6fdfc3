//! Samples the logs of every followed topic, once for all the queries that read it.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout_at};

use super::api::{Answers, Asked, Layout, Question, Topics};
use crate::offsets::Partition;
use crate::problem::{Problem, Reason};

const ENDS_EVERY: Duration = Duration::from_secs(5);
// These are a little under three and six rounds, so that jitter does not add a round.
const STARTS_EVERY: Duration = Duration::from_secs(14);
const DESCRIBE_EVERY: Duration = Duration::from_secs(29);
/// Brokers log each refusal.
const RETENTION_AFTER_REFUSAL: Duration = Duration::from_secs(3600);

pub struct Sampler {
    pub cluster: Arc<dyn Topics>,
    followed: Mutex<HashMap<Arc<str>, Weak<Topic>>>,
    has_request: Notify,
}

pub struct Topic {
    pub name: Arc<str>,
    pub sample: watch::Sender<Sample>,
    /// Rises whenever a log end moves or a partition comes or goes.
    pub version: watch::Sender<u64>,
}

/// What is known of one topic.
#[derive(Default)]
pub struct Sample {
    /// When the newest finished round began, whether or not it got answers.
    pub tried_at: Option<Instant>,
    /// Someone waits for a round that begins at this time or later.
    pub wanted_since: Option<Instant>,
    /// It has no partition if the cluster lacks the topic.
    pub layout: Option<Layout>,
    pub layout_good_until: Option<Instant>,
    /// Counts how often the topic was seen to be recreated or truncated.
    pub generation: u32,
    has_changed: bool,
    pub ends: BTreeMap<i32, LogEnd>,
    pub starts: BTreeMap<i32, LogStart>,
    starts_good_until: Option<Instant>,
    pub is_retention_wanted: bool,
    pub retention: Option<Duration>,
    retention_good_until: Option<Instant>,
    /// Why the topic could not be described the last time, or a leader did not answer.
    pub problem: Option<Arc<Problem>>,
}

#[derive(Clone, Copy, Debug)]
pub struct LogEnd {
    pub offset: i64,
    /// The log was at least this long from then on.
    pub asked_at: Instant,
    /// When the log was first seen to end here.
    pub since: Instant,
}

/// Where a log starts, and how fast retention moves that.
#[derive(Clone, Copy, Debug)]
pub struct LogStart {
    pub offset: i64,
    /// The offset and time of the two newest moves before the last.
    earlier_moves: [Option<(i64, Instant)>; 2],
    moved_at: Option<Instant>,
}

impl LogStart {
    /// Records deleted a second. Kafka deletes whole segments, so one move alone shows no pace.
    pub fn speed(&self) -> Option<f64> {
        let (from, since) = self.earlier_moves.into_iter().flatten().last()?;
        Some((self.offset - from) as f64 / since.elapsed().as_secs_f64().max(1.0))
    }

    fn hear(&mut self, offset: i64, now: Instant) {
        if offset > self.offset {
            let last_move = self.moved_at.replace(now).map(|at| (self.offset, at));
            self.earlier_moves = [last_move, self.earlier_moves[0]];
        }
        self.offset = offset;
    }
}

type Due = BTreeMap<Arc<str>, Arc<Topic>>;

impl Sampler {
    pub fn new(cluster: Arc<dyn Topics>) -> Arc<Self> {
        Arc::new(Self { cluster, followed: Mutex::default(), has_request: Notify::new() })
    }

    /// The topic is sampled for as long as the result is kept.
    pub(super) fn follow(&self, name: &Arc<str>) -> Arc<Topic> {
        let mut followed = self.followed.lock();
        followed.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let topic = Arc::new(Topic {
                name: name.clone(),
                sample: watch::Sender::default(),
                version: watch::Sender::default(),
            });
            followed.insert(name.clone(), Arc::downgrade(&topic));
            self.sample_soon();
            topic
        })
    }

    /// Starts a round for the topics that are new or wanted.
    pub(super) fn sample_soon(&self) {
        self.has_request.notify_one();
    }

    /// Known for followed topics only.
    pub(super) fn leader(&self, partition: &Partition) -> Option<i32> {
        let topic = self.followed.lock().get(&partition.topic)?.upgrade()?;
        *topic.sample.borrow().layout.as_ref()?.leaders.get(&partition.index)?
    }

    /// Never returns.
    pub async fn run(self: Arc<Self>) {
        let mut next_full_round = Instant::now() + ENDS_EVERY;
        loop {
            let _ = timeout_at(next_full_round, self.has_request.notified()).await;
            let now = Instant::now();
            let is_full_round = now >= next_full_round;
            if is_full_round {
                next_full_round = now + ENDS_EVERY;
            }
            let due = self.due(is_full_round);
            self.describe(&due, now).await;
            tokio::join!(self.sample(&due, now), self.learn_retention(&due, now));
            for topic in due.values() {
                let mut has_changed = false;
                topic.sample.send_modify(|sample| {
                    sample.tried_at = Some(now);
                    has_changed = std::mem::take(&mut sample.has_changed);
                });
                if has_changed {
                    topic.version.send_modify(|version| *version += 1);
                }
            }
        }
    }

    fn due(&self, is_full_round: bool) -> Due {
        let mut due = Due::new();
        self.followed.lock().retain(|name, topic| {
            let Some(topic) = topic.upgrade() else { return false };
            let Sample { tried_at, wanted_since, .. } = *topic.sample.borrow();
            if is_full_round || tried_at.is_none() || tried_at < wanted_since {
                due.insert(name.clone(), topic);
            }
            true
        });
        due
    }

    async fn describe(&self, due: &Due, now: Instant) {
        let names = names_where(due, |sample| sample.layout_good_until < Some(now));
        if names.is_empty() {
            return;
        }
        let layouts = match self.cluster.layouts(&names).await.map_err(Arc::new) {
            Ok(layouts) => layouts,
            Err(problem) => {
                let blame = |sample: &mut Sample| sample.problem = Some(problem.clone());
                return names.iter().for_each(|name| due[name].sample.send_modify(blame));
            }
        };
        for (name, layout) in layouts {
            let Some(topic) = due.get(name.as_str()) else { continue };
            topic.sample.send_modify(|sample| match layout {
                Ok(layout) => sample.learn_layout(layout, now),
                Err(problem) if problem.reason == Reason::TopicMissing => {
                    sample.learn_layout(Layout::default(), now)
                }
                Err(problem) => sample.problem = Some(Arc::new(problem)),
            });
        }
    }

    async fn sample(&self, due: &Due, now: Instant) {
        let mut by_leader = BTreeMap::<i32, Vec<Asked>>::new();
        for topic in due.values() {
            topic.sample.send_modify(|sample| {
                let asks_starts = sample.starts_good_until < Some(now);
                if asks_starts {
                    sample.starts_good_until = Some(now + STARTS_EVERY);
                }
                for (&index, leader) in sample.layout.iter().flat_map(|layout| &layout.leaders) {
                    let Some(leader) = *leader else { continue };
                    let partition = Partition::new(topic.name.clone(), index);
                    let questions = by_leader.entry(leader).or_default();
                    if asks_starts || !sample.starts.contains_key(&index) {
                        questions.push((partition.clone(), Question::Start));
                    }
                    questions.push((partition, Question::End));
                }
            });
        }
        let asks = by_leader.into_iter().map(async |(leader, questions)| {
            let asked_at = Instant::now();
            let answers = self.cluster.look_up(leader, questions.clone()).await;
            for about_one in questions.chunk_by(|a, b| a.0.topic == b.0.topic) {
                let topic = &due[&about_one[0].0.topic];
                topic.sample.send_modify(|sample| sample.hear(about_one, &answers, asked_at));
            }
        });
        join_all(asks).await;
    }

    async fn learn_retention(&self, due: &Due, now: Instant) {
        let names = names_where(due, |sample| {
            sample.is_retention_wanted && sample.retention_good_until < Some(now)
        });
        if names.is_empty() {
            return;
        }
        let mut retentions = self.cluster.retentions(&names).await;
        for name in names {
            let answer = retentions.remove(&*name);
            let is_refused = matches!(&answer, Some(Err(why)) if why.reason == Reason::KafkaDenied);
            let pause = if is_refused { RETENTION_AFTER_REFUSAL } else { DESCRIBE_EVERY };
            due[&name].sample.send_modify(|sample| {
                sample.retention = answer.map_or(sample.retention, |answer| answer.ok().flatten());
                sample.retention_good_until = Some(now + pause);
            });
        }
    }
}

impl Sample {
    fn learn_layout(&mut self, layout: Layout, now: Instant) {
        if self.layout.as_ref().is_some_and(|before| before.id != layout.id) {
            self.begin_generation();
        }
        let leaders = &layout.leaders;
        let is_settled = !leaders.is_empty() && leaders.values().all(Option::is_some);
        self.layout_good_until = is_settled.then_some(now + DESCRIBE_EVERY);
        self.has_changed |= self.layout.as_ref().is_none_or(|it| it.leaders.len() != leaders.len());
        self.ends.retain(|index, _| leaders.contains_key(index));
        self.starts.retain(|index, _| leaders.contains_key(index));
        self.layout = Some(layout);
        self.problem = None;
    }

    fn hear(&mut self, questions: &[Asked], answers: &Answers, asked_at: Instant) {
        let offset = |asked| Some(answers.found.get(asked)?.offset).filter(|offset| *offset >= 0);
        let has_shrunk = questions.iter().filter(|asked| asked.1 == Question::End).any(|asked| {
            let known = self.ends.get(&asked.0.index);
            offset(asked).zip(known).is_some_and(|(offset, known)| offset < known.offset)
        });
        if has_shrunk {
            self.begin_generation();
            self.layout_good_until = None;
        }
        for asked @ (partition, question) in questions {
            match (offset(asked), question) {
                (Some(offset), Question::Start) => {
                    let first = LogStart { offset, earlier_moves: [None; 2], moved_at: None };
                    self.starts.entry(partition.index).or_insert(first).hear(offset, asked_at);
                }
                (Some(offset), _) => {
                    let before = self.ends.get(&partition.index).filter(|it| it.offset == offset);
                    self.has_changed |= before.is_none();
                    let since = before.map_or(asked_at, |before| before.since);
                    self.ends.insert(partition.index, LogEnd { offset, asked_at, since });
                }
                (None, _) => {
                    self.layout_good_until = None;
                    self.problem = answers.problem.clone().map(Arc::new).or(self.problem.take());
                }
            }
        }
    }

    /// Forgets what was true of the log that had this name before.
    fn begin_generation(&mut self) {
        self.generation += 1;
        self.starts.clear();
        (self.retention, self.retention_good_until) = (None, None);
    }
}

fn names_where(due: &Due, is_chosen: impl Fn(&Sample) -> bool) -> Vec<Arc<str>> {
    let chosen = due.values().filter(|topic| is_chosen(&topic.sample.borrow()));
    chosen.map(|topic| topic.name.clone()).collect()
}
