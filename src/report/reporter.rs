//! Keeps the surveys and histories current in the background, so that a report never waits.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::task::AbortOnDropHandle;

use super::ages::{self, Subject};
use super::history::SAMPLE_SECONDS;
use super::query::{Facts, Log, LogEnd, Memory, QueryStatus};
use super::report::Report;
use super::time::Millis;
use crate::kafka::Question;
use crate::problem::{Problem, Reason};
use crate::task::{Registry, Status};

const TICK: Duration = Duration::from_secs(1);
/// A little under five ticks.
const SURVEY_EVERY_SECONDS: f64 = 4.5;
/// Bounds a survey's memory, and how long its findings wait for each other.
const QUERIES_PER_SURVEY: usize = 100;

pub struct Reporter {
    registry: Arc<Registry>,
    memories: Mutex<HashMap<u64, Memory>>,
}

impl Reporter {
    pub fn new(registry: Arc<Registry>) -> Arc<Self> {
        Arc::new(Self { registry, memories: Mutex::default() })
    }

    /// Asks no one.
    pub fn report(&self) -> Report {
        self.report_on(self.registry.statuses())
    }

    /// Surveys these statuses, and waits for it.
    pub async fn report_once(self: Arc<Self>, mut statuses: Vec<(u64, Status)>) -> Report {
        for (_, status) in &mut statuses {
            status.is_past_log_end = is_past_log_end(status).await;
        }
        let due = self.due(&statuses).into_values();
        let now = tokio::time::Instant::now();
        join_all(statuses.iter().filter_map(|(_, it)| Some(it.logs.as_ref()?.refresh(now)))).await;
        join_all(due.map(|subjects| self.clone().survey(subjects))).await;
        self.report_on(statuses)
    }

    /// Never returns. Each cluster is surveyed on its own, so that a slow one holds up no other.
    pub async fn run(self: Arc<Self>) {
        let mut surveying = BTreeMap::<String, AbortOnDropHandle<()>>::new();
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        for second in (0..SAMPLE_SECONDS).cycle() {
            ticks.tick().await;
            let statuses = self.registry.statuses();
            surveying.retain(|_, survey| !survey.is_finished());
            for (cluster, subjects) in self.due(&statuses) {
                let start = || AbortOnDropHandle::new(tokio::spawn(self.clone().survey(subjects)));
                surveying.entry(cluster).or_insert_with(start);
            }
            // Not at the very start, when tasks have nothing to say yet.
            if second == 1 {
                let reporter = self.clone();
                let _ = tokio::task::spawn_blocking(move || reporter.remember(statuses)).await;
            }
        }
    }

    fn report_on(&self, statuses: Vec<(u64, Status)>) -> Report {
        let now = Millis::now();
        let queries = statuses.into_iter().map(|(id, status)| self.derive(now, id, status));
        Report::new(now, queries.collect())
    }

    fn derive(&self, now: Millis, id: u64, published: Status) -> QueryStatus {
        let (ends, log_problem) = log_ends(&published);
        let memory = self.memories.lock().get(&id).cloned().unwrap_or_default();
        let partitions = published.progress.iter().flat_map(|it| it.position.offsets.keys());
        let log = |partition: &crate::offsets::Partition| {
            published.logs.as_ref().map(|logs| Log {
                start: logs.start(partition),
                retention_seconds: logs.retention(&partition.topic).map(|kept| kept.as_secs_f64()),
                generation: logs.generation(&partition.topic),
            })
        };
        let logs = partitions.filter_map(log).collect();
        QueryStatus::derive(Facts { now, published, ends, logs, log_problem, memory })
    }

    /// The statuses are sorted by id.
    fn remember(&self, statuses: Vec<(u64, Status)>) {
        let is_listed = |id: &u64| statuses.binary_search_by_key(id, |(id, _)| *id).is_ok();
        self.memories.lock().retain(|id, _| is_listed(id));
        let now = Millis::now();
        for (id, status) in statuses {
            let query = self.derive(now, id, status);
            let mut memories = self.memories.lock();
            let memory = memories.entry(id).or_default();
            memory.history.push(query.figures.lag_records);
            memory.trend.observe(query.reading());
            if query.figures.lag_records == Some(0) {
                memory.caught_up_at = Some(now);
            }
        }
    }

    /// By cluster.
    fn due(&self, statuses: &[(u64, Status)]) -> BTreeMap<String, Vec<Subject>> {
        let (now, memories) = (Millis::now(), self.memories.lock());
        let mut due = BTreeMap::<String, Vec<_>>::new();
        for (id, status) in statuses.iter().filter(|(_, status)| !status.is_retired) {
            let (Some(progress), Some(logs)) = (&status.progress, &status.logs) else { continue };
            logs.want_retention();
            let before = memories.get(id).and_then(|memory| memory.ages.clone());
            let is_fresh = before.as_ref().is_some_and(|survey| {
                survey.taken_at <= now && now.seconds_since(survey.taken_at) < SURVEY_EVERY_SECONDS
            });
            if !is_fresh && !progress.position.offsets.is_empty() {
                let subject = Subject {
                    id: *id,
                    offsets: progress.position.offsets.clone(),
                    logs: logs.clone(),
                    before,
                };
                due.entry(status.cluster.clone()).or_default().push(subject);
            }
        }
        due
    }

    async fn survey(self: Arc<Self>, mut subjects: Vec<Subject>) {
        while !subjects.is_empty() {
            let some = subjects.split_off(subjects.len().saturating_sub(QUERIES_PER_SURVEY));
            let surveys = ages::measure(&some).await;
            let mut memories = self.memories.lock();
            for (subject, survey) in some.iter().zip(surveys) {
                memories.entry(subject.id).or_default().ages = Some(Arc::new(survey));
            }
        }
    }
}

fn log_ends(status: &Status) -> (Vec<LogEnd>, Option<Problem>) {
    let (Some(progress), Some(logs)) = (&status.progress, &status.logs) else {
        return Default::default();
    };
    let mut gravest = None::<Problem>;
    let ends = progress.position.offsets.keys().map(|partition| {
        if let Some(end) = logs.end(partition) {
            return LogEnd::At(end.offset);
        }
        let why = logs.why_no_end(partition);
        let is_absent = why.as_ref().is_some_and(|why| why.reason == Reason::TopicMissing);
        gravest = gravest.take().into_iter().chain(why).min_by_key(|problem| problem.reason);
        if is_absent { LogEnd::Absent } else { LogEnd::Unknown }
    });
    (ends.collect(), gravest)
}

/// A task that ran once may have compared its position with an older sample, which proves nothing.
async fn is_past_log_end(status: &Status) -> bool {
    let (Some(progress), Some(logs)) = (&status.progress, &status.logs) else { return false };
    let offsets = &progress.position.offsets;
    let ahead = offsets
        .iter()
        .filter(|&(partition, &offset)| logs.end(partition).is_some_and(|end| end.offset < offset));
    let questions = ahead.map(|(partition, _)| (partition.clone(), Question::End));
    let ends = logs.look_up(questions.collect()).await;
    ends.iter().any(|((partition, _), end)| end.offset < offsets[partition])
}
