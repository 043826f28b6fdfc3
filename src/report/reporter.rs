//! Keeps the ages and histories current in the background, so that a report never waits.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_util::task::AbortOnDropHandle;

use super::ages::{self, Oldest, Pass, Subject};
use super::history::SAMPLE_SECONDS;
use super::overview::Report;
use super::partition::Log;
use super::query::{Facts, Memory, QueryStatus};
use super::search::Point;
use super::time::Millis;
use crate::kafka::Logs;
use crate::logged_problem::LoggedWarnings;
use crate::panics::spawn_vital;
use crate::problem::Reason;
use crate::task::{Registry, Status};

/// By then the tasks have something to say.
const FIRST_PASS_AFTER: Duration = Duration::from_secs(1);
const VIEWED_PASS_EVERY: Duration = Duration::from_secs(SAMPLE_SECONDS as u64);
const UNVIEWED_PASS_EVERY: Duration = Duration::from_secs(30);
/// Bounds the memory of a measurement, and how long its findings wait for each other.
const QUERIES_AT_ONCE: usize = 100;

type ByCluster = BTreeMap<String, Vec<Subject>>;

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
        // Asked first, so that a scan that ends meanwhile cannot vouch for an older list.
        let is_complete = self.registry.is_complete();
        Report { is_complete, ..self.report_on(self.registry.statuses()) }
    }

    /// Measures the ages of these statuses first, and waits for that.
    pub async fn report_once(self: Arc<Self>, statuses: Vec<(u64, Status)>) -> Report {
        let mut subjects = ByCluster::new();
        statuses.iter().for_each(|(id, status)| self.add_subject(&mut subjects, *id, status));
        join_all(subjects.into_values().map(|it| self.clone().measure(it, Pass::Only))).await;
        self.report_on(statuses.into_iter())
    }

    /// For how many queries `report_once` has measured the ages so far.
    pub fn measured(&self) -> usize {
        self.memories.lock().len()
    }

    /// Never returns. Each cluster is measured on its own, so that a slow one holds up no other.
    ///
    /// Without `is_viewed`, it works only for the log: less often, and on jobs for which records wait.
    pub async fn run(self: Arc<Self>, is_viewed: bool) {
        let mut logged = HashMap::new();
        let mut measuring = BTreeMap::<String, AbortOnDropHandle<()>>::new();
        let every = if is_viewed { VIEWED_PASS_EVERY } else { UNVIEWED_PASS_EVERY };
        let mut ticks = interval_at(Instant::now() + FIRST_PASS_AFTER, every);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            ticks.tick().await;
            measuring.retain(|_, measurement| !measurement.is_finished());
            for (cluster, subjects) in self.remember(is_viewed, &mut logged).await {
                let measure = self.clone().measure(subjects, Pass::OneOfMany);
                measuring.entry(cluster).or_insert_with(|| spawn_vital(measure));
            }
        }
    }

    fn report_on(&self, statuses: impl Iterator<Item = (u64, Status)>) -> Report {
        let now = Millis::now();
        let queries = statuses.map(|(id, status)| self.derive(now, id, status)).collect();
        Report { share: self.registry.share.lock().clone(), ..Report::new(now, queries) }
    }

    fn derive(&self, now: Millis, id: u64, published: Status) -> QueryStatus {
        let (logs, is_overdue) = (logs_of(&published), is_overdue(&published));
        let memory = self.memories.lock().get(&id).cloned().unwrap_or_default();
        QueryStatus::derive(Facts { now, published, logs, is_overdue, memory })
    }

    /// Adds a point to every history, and logs what only the figures show. Returns what
    /// there is to measure.
    async fn remember(
        &self,
        is_viewed: bool,
        logged: &mut HashMap<u64, LoggedWarnings>,
    ) -> ByCluster {
        let (mut subjects, mut ids) = (ByCluster::new(), Vec::new());
        for (count, (id, status)) in (1..).zip(self.registry.shared_statuses()) {
            // The threads are shared with the tasks.
            if count % QUERIES_AT_ONCE == 0 {
                tokio::task::yield_now().await;
            }
            let status = status.lock();
            let Status { verdict, problem, .. } = &*status;
            let is_resting =
                !verdict.has_records_waiting && !is_overdue(&status) && !logged.contains_key(&id);
            if is_resting && !is_viewed {
                continue;
            }
            let logs = status.logs.iter().filter(|_| !status.standing.is_retired());
            logs.for_each(Logs::want_retention);
            // Most of a large fleet rests, and then has no age to measure and no figure to warn of.
            let lag = if is_resting && problem.is_none() {
                verdict.lag().map(|lag| lag as i64)
            } else {
                self.add_subject(&mut subjects, id, &status);
                let query = self.derive(Millis::now(), id, status.clone());
                log_figures(id, &query, logged);
                query.figures.lag_records
            };
            if is_viewed {
                let mut memories = self.memories.lock();
                let memory = memories.entry(id).or_default();
                memory.history.push(lag);
                memory.ages.take_if(|_| is_resting);
            }
            ids.push(id);
        }
        self.memories.lock().retain(|id, _| ids.binary_search(id).is_ok());
        logged.retain(|id, _| ids.binary_search(id).is_ok());
        subjects
    }

    fn add_subject(&self, subjects: &mut ByCluster, id: u64, status: &Status) {
        let Some(logs) = status.logs.clone() else { return };
        if status.standing.is_retired() || status.verdict.waits_from.is_empty() {
            return;
        }
        logs.want_retention();
        let before = self.memories.lock().get(&id).and_then(|memory| memory.ages.clone());
        let subject = Subject { id, offsets: status.verdict.waits_from.clone(), logs, before };
        subjects.entry(status.identity.cluster.clone()).or_default().push(subject);
    }

    async fn measure(self: Arc<Self>, mut subjects: Vec<Subject>, pass: Pass) {
        // This brings the retention, so that a new query's first age comes with its margin.
        let is_new = |it: &&Subject| {
            it.before.is_none() && (pass == Pass::Only || !it.logs.knows_retention())
        };
        let (new, now) = (subjects.iter().filter(is_new), Instant::now());
        join_all(new.map(|subject| subject.logs.refresh(now))).await;
        // Queries on one topic share their lookups only within one measurement.
        subjects.sort_by(|a, b| a.offsets.keys().next().cmp(&b.offsets.keys().next()));
        while !subjects.is_empty() {
            let some = subjects.split_off(subjects.len().saturating_sub(QUERIES_AT_ONCE));
            let measured = ages::measure(&some, pass).await;
            let mut memories = self.memories.lock();
            for (subject, ages) in some.iter().zip(measured) {
                memories.entry(subject.id).or_default().ages = Some(Arc::new(ages));
            }
        }
    }
}

/// The task logs every other warning.
fn log_figures(id: u64, query: &QueryStatus, logged: &mut HashMap<u64, LoggedWarnings>) {
    use Reason::{LossNear, MaxLagExceeded, ReadingOverdue};
    let all = query.warnings.iter().chain(&query.problem);
    let ours = Vec::from_iter(
        all.filter(|it| matches!(it.reason, LossNear | MaxLagExceeded | ReadingOverdue)),
    );
    if let Some(mut warnings) =
        logged.remove(&id).or_else(|| ours.first().map(|_| Default::default()))
    {
        query.identity().span().in_scope(|| warnings.update(ours.iter().copied()));
        logged.extend(ours.first().map(|_| (id, warnings)));
    }
}

fn is_overdue(status: &Status) -> bool {
    status.overdue_at.is_some_and(|time| time < Instant::now())
}

fn logs_of(status: &Status) -> Vec<Log> {
    let Some(logs) = &status.logs else { return Vec::new() };
    let all = status.verdict.counted.keys().map(|partition| {
        let (kept, end) = (logs.retention(partition), logs.end(partition));
        let before = end.and_then(|end| end.before);
        let before = before.map(|(offset, at)| Point { offset, time: Millis::ago(at.elapsed()) });
        Log {
            start: kept.start.map(|start| start.offset),
            retention_seconds: kept.time.map(|time| time.as_secs_f64()),
            deletion_speed: kept.start.and_then(|start| Some(start.speed()? as f32)),
            generation: kept.generation,
            oldest: before.map_or(Oldest::Unknown, Oldest::NotYetWritten),
        }
    });
    all.collect()
}
