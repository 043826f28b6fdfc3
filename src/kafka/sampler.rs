//! Samples the logs of every followed topic, once for all the queries that read it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};

use super::api::{Asked, Layout, Question, Topics};
use super::sample::{DESCRIBE_EVERY, Sample};
use crate::offsets::Partition;
use crate::problem::Reason;

const ENDS_EVERY: Duration = Duration::from_secs(5);
/// A little under three rounds, so that jitter does not add a round.
const STARTS_EVERY: Duration = Duration::from_secs(14);
/// Brokers log each refusal.
const RETENTION_AFTER_REFUSAL: Duration = Duration::from_secs(3600);

pub struct Sampler {
    pub cluster: Arc<dyn Topics>,
    followed: Mutex<HashMap<Arc<str>, Weak<Topic>>>,
    has_request: Notify,
}

#[derive(Default)]
pub struct Topic {
    pub name: Arc<str>,
    pub sample: watch::Sender<Sample>,
    /// Rises whenever a log end moves or a partition comes or goes.
    pub version: AtomicU64,
    pub has_changed: Notify,
}

/// Each of these runs by itself, so that a broker that hangs holds up no other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Errand {
    Layouts,
    Retentions,
    Leader(i32),
}

impl Sampler {
    pub fn new(cluster: Arc<dyn Topics>) -> Arc<Self> {
        Arc::new(Self { cluster, followed: Mutex::default(), has_request: Notify::new() })
    }

    /// The topic is sampled for as long as the result is kept.
    pub(super) fn follow(&self, name: &Arc<str>) -> Arc<Topic> {
        let mut followed = self.followed.lock();
        followed.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let topic = Arc::new(Topic { name: name.clone(), ..Topic::default() });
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
        let (mut running, mut busy) = (FuturesUnordered::new(), BTreeSet::new());
        // Errands that had work waiting while they were busy.
        let mut wanted_again = BTreeSet::new();
        let mut round = Instant::now();
        loop {
            tokio::select! {
                biased;
                Some(errand) = running.next() => {
                    busy.remove(&errand);
                    // A new layout may name leaders that have not been asked.
                    if !wanted_again.remove(&errand) && errand != Errand::Layouts {
                        continue;
                    }
                }
                () = sleep_until(round + ENDS_EVERY) => round = Instant::now(),
                () = self.has_request.notified() => {}
            }
            for (errand, topics) in self.due(round) {
                if busy.insert(errand) {
                    running.push(self.perform(errand, topics));
                } else {
                    wanted_again.insert(errand);
                }
            }
        }
    }

    /// Whatever has not been asked since this round began.
    fn due(&self, round: Instant) -> BTreeMap<Errand, Vec<Arc<Topic>>> {
        let (mut due, now) = (BTreeMap::<_, Vec<Arc<Topic>>>::new(), Some(Instant::now()));
        self.followed.lock().retain(|_, topic| {
            let Some(topic) = topic.upgrade() else { return false };
            let sample = topic.sample.borrow();
            let since = sample.wanted_since.max(Some(round));
            let layouts = sample.layout_good_until < now && sample.described_at < since;
            let retentions = sample.is_retention_wanted && sample.retention_good_until < now;
            let leaders = sample.leaders().filter(|(_, leader)| sample.last_asked(*leader) < since);
            let errands = leaders.map(|(_, leader)| Errand::Leader(leader));
            for errand in errands
                .chain(layouts.then_some(Errand::Layouts))
                .chain(retentions.then_some(Errand::Retentions))
            {
                let topics = due.entry(errand).or_default();
                if !topics.last().is_some_and(|last| Arc::ptr_eq(last, &topic)) {
                    topics.push(topic.clone());
                }
            }
            true
        });
        due
    }

    async fn perform(&self, errand: Errand, mut topics: Vec<Arc<Topic>>) -> Errand {
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        let (names, now) =
            (Vec::from_iter(topics.iter().map(|it| it.name.clone())), Instant::now());
        match errand {
            Errand::Layouts => self.describe(&topics, &names, now).await,
            Errand::Retentions => self.learn_retention(&topics, &names, now).await,
            Errand::Leader(leader) => self.sample(&topics, leader, now).await,
        }
        errand
    }

    async fn describe(&self, topics: &[Arc<Topic>], names: &[Arc<str>], now: Instant) {
        let mut layouts = self.cluster.layouts(names).await.map_err(Arc::new);
        for topic in topics {
            let layout = match &mut layouts {
                Ok(layouts) => layouts.remove(&*topic.name).map(|it| it.map_err(Arc::new)),
                Err(problem) => Some(Err(problem.clone())),
            };
            topic.update(|sample| {
                (sample.described_at, sample.layout_good_until) = (Some(now), None);
                match layout {
                    Some(Ok(layout)) => sample.learn_layout(layout, now),
                    Some(Err(problem)) if problem.reason == Reason::TopicMissing => {
                        sample.learn_layout(Layout::default(), now)
                    }
                    Some(Err(problem)) => sample.problem = Some(problem),
                    None => {}
                }
            });
        }
    }

    async fn sample(&self, topics: &[Arc<Topic>], leader: i32, now: Instant) {
        let questions_on = |topic: &Arc<Topic>| {
            let (sample, mut questions) = (topic.sample.borrow(), Vec::new());
            for (index, _) in sample.leaders().filter(|(_, led_by)| *led_by == leader) {
                let partition = Partition::new(topic.name.clone(), index);
                if sample.starts.get(&index).is_none_or(|it| it.asked_at + STARTS_EVERY < now) {
                    questions.push((partition.clone(), Question::Start));
                }
                questions.push((partition, Question::End));
            }
            questions
        };
        let questions: Vec<Vec<Asked>> = topics.iter().map(questions_on).collect();
        let answers = self.cluster.look_up(leader, questions.concat()).await;
        for (topic, questions) in topics.iter().zip(questions) {
            topic.update(|sample| sample.hear(leader, &questions, &answers, now));
        }
    }

    async fn learn_retention(&self, topics: &[Arc<Topic>], names: &[Arc<str>], now: Instant) {
        let mut retentions = self.cluster.retentions(names).await;
        for topic in topics {
            // An error that passes must not end a warning that rests on the retention.
            let answer = retentions.remove(&*topic.name);
            let answer = answer.filter(|it| !it.as_ref().is_err_and(|why| why.reason.is_outage()));
            let is_refused = matches!(&answer, Some(Err(why)) if why.reason == Reason::KafkaDenied);
            let pause = if is_refused { RETENTION_AFTER_REFUSAL } else { DESCRIBE_EVERY };
            topic.update(|sample| {
                sample.retention = answer.map_or(sample.retention, |answer| answer.ok().flatten());
                sample.retention_good_until = Some(now + pause);
            });
        }
    }
}

impl Topic {
    fn update(&self, change: impl FnOnce(&mut Sample)) {
        let mut has_changed = false;
        self.sample.send_modify(|sample| {
            change(sample);
            has_changed = std::mem::take(&mut sample.has_changed);
        });
        if has_changed {
            self.version.fetch_add(1, Ordering::SeqCst);
            self.has_changed.notify_waiters();
        }
    }
}
