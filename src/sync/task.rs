//! One checkpoint to one group: wake, read, decide, commit, publish.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tracing::info;

use super::complaint::Complaint;
use super::desired::Assignment;
use super::guard::Guard;
use super::log_end_check::LogEndCheck;
use super::pacing::{Commit, Decision, HISTORY_DEPTH, Pacer, PastBatch, Position};
use super::progress::{Progress, RewindFilter};
use super::sink::Sink;
use super::status::{Board, Pace, Status};
use crate::checkpoint::{Checkpoint, Reader, SourceOffset};
use crate::kafka::{Cluster, Logs};
use crate::offsets::{Offsets, by_topic};
use crate::problem::{Problem, Reason};
use crate::store::Watch;

/// How long `once` waits for a cluster that is unavailable.
const ONCE_PATIENCE: Duration = Duration::from_secs(15);
/// An audit that is due waits this long for a moment when it delays no commit.
const AUDIT_SLACK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Commit,
    /// Checks the group, and logs what it would commit.
    DryRun,
    /// Leaves the group alone, so it needs no permission on it.
    Observe,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    Paced,
    /// The newest position, whatever the group holds.
    Now,
    /// The newest position, unless the group has it.
    IfNew,
}

pub struct Task {
    assignment: Arc<Assignment>,
    effect: Effect,
    reader: Reader,
    rewinds: RewindFilter,
    progress: Option<Arc<Progress>>,
    is_retired: bool,
    logs: Logs,
    log_end_check: LogEndCheck,
    pacer: Option<Pacer>,
    sink: Sink,
    has_announced: bool,
    failure: Complaint,
    status: Arc<Mutex<Status>>,
    board: Arc<Board>,
}

impl Task {
    pub fn new(
        assignment: Arc<Assignment>,
        effect: Effect,
        reader: Reader,
        cluster: &Cluster,
        status: Arc<Mutex<Status>>,
        board: Arc<Board>,
    ) -> Self {
        Self {
            effect,
            reader,
            rewinds: RewindFilter::default(),
            progress: None,
            is_retired: false,
            logs: cluster.logs(),
            log_end_check: LogEndCheck::default(),
            pacer: None,
            sink: Sink::new(assignment.clone(), cluster),
            has_announced: false,
            failure: Complaint::default(),
            assignment,
            status,
            board,
        }
    }

    pub fn guard(&mut self) -> &mut Guard {
        &mut self.sink.guard
    }

    /// Never returns. Events only shorten the wait; the timer alone would be enough.
    pub async fn follow(&mut self, watch: &Watch, wake: &Notify) {
        loop {
            watch.renew();
            let pause = self.round(Timing::Paced).await;
            let waits_for_kafka =
                self.failure.problem().is_some_and(|problem| !problem.reason.is_about_checkpoint());
            tokio::select! {
                () = sleep(pause) => {}
                () = wake.notified(), if !waits_for_kafka => {}
            }
        }
    }

    pub async fn once(&mut self) {
        let deadline = Instant::now() + ONCE_PATIENCE;
        loop {
            let pause = self.round(Timing::Now).await;
            let may_pass = self
                .failure
                .problem()
                .is_some_and(|problem| problem.reason == Reason::KafkaUnavailable);
            if !may_pass || Instant::now() + pause > deadline {
                return;
            }
            sleep(pause).await;
        }
    }

    /// As the daemon stops: a job that has just ended leaves its last batch here.
    pub async fn finish(&mut self) {
        if self.effect == Effect::Commit && !self.is_retired {
            self.round(Timing::IfNew).await;
        }
    }

    /// Returns how long to wait for the next one.
    async fn round(&mut self, timing: Timing) -> Duration {
        let started = Instant::now();
        // Boxed, so that a waiting task does not hold the memory of a working one.
        let outcome = Box::pin(self.sync(timing)).await;
        self.board.sync_seconds.observe(started.elapsed().as_secs_f64());
        let pause = match outcome {
            Ok(pause) => {
                self.failure.clear();
                pause
            }
            Err(problem) => {
                let pause = self.backoff(problem.reason);
                self.failure.fail(problem);
                pause
            }
        };
        self.publish();
        pause
    }

    async fn sync(&mut self, timing: Timing) -> Result<Duration, Problem> {
        let query = self.assignment.query.clone();
        let Some(progress) = self.read().await? else {
            return Ok(RewindFilter::HOLD.min(query.poll_interval));
        };
        let (position, read_at) = (&progress.position, Instant::now());
        if self.is_retired {
            self.pacer = None;
            self.logs.follow(&Offsets::new()).await;
            return Ok(spread(query.rescan_interval.max(query.poll_interval)));
        }
        if position.offsets.is_empty() {
            return Ok(spread(query.poll_interval));
        }

        self.logs.follow(&position.offsets).await;
        self.log_end_check.run(&progress, read_at, &self.logs);
        let behind = self.logs.have_records_past(&position.offsets);
        if self.effect != Effect::Observe {
            self.sink.audit(position, AUDIT_SLACK).await?;
        }
        let pacer = match &mut self.pacer {
            Some(pacer) => pacer,
            None => self.pacer.insert(self.start_pacer(timing).await?),
        };
        let poll = Decision::Wait(query.poll_interval);
        let decision = match timing {
            Timing::IfNew if self.sink.holds(position) => poll,
            Timing::Now | Timing::IfNew => Decision::Commit(pacer.force(now(), position, behind)),
            Timing::Paced => pacer.decide(now(), position, behind),
        };
        let wait = match decision {
            Decision::Commit(commit) => self.commit(&commit, position, behind).await?,
            Decision::Wait(wait) if self.effect == Effect::Observe => wait,
            Decision::Wait(wait) => {
                self.sink.audit(position, Duration::ZERO).await.map(|()| wait)?
            }
        };
        if self.effect == Effect::Commit && !std::mem::replace(&mut self.has_announced, true) {
            let verb = if timing == Timing::Paced { "syncing" } else { "synced" };
            info!(checkpoint = %self.assignment.location, batch = position.batch, partitions = position.offsets.len(), "{verb}");
        }
        Ok(wait.min(spread(query.poll_interval)))
    }

    /// `None` while a step back is in doubt.
    async fn read(&mut self) -> Result<Option<Arc<Progress>>, Problem> {
        let checkpoint = self.reader.read().await?;
        let progress = Progress::new(&checkpoint, &self.assignment.query.selection);
        if !self.rewinds.believes(Instant::now(), &progress.position) {
            return Ok(None);
        }
        let is_retired = progress
            .last_active
            .is_some_and(|last| self.assignment.is_retired(last, SystemTime::now()));
        match (std::mem::replace(&mut self.is_retired, is_retired), is_retired) {
            (false, true) => {
                info!(checkpoint = %self.assignment.location, "retired: it has had no batch for longer than retire_after")
            }
            (true, false) => info!("no longer retired"),
            _ => {}
        }
        if self.progress.as_deref() != Some(&progress) {
            if !is_retired {
                self.log_news(&checkpoint, &progress.position);
            }
            self.progress = Some(Arc::new(progress));
        }
        Ok(self.progress.clone())
    }

    fn log_news(&self, checkpoint: &Checkpoint, position: &Position) {
        let before = self.progress.as_ref().map(|progress| &progress.position);
        if !position.offsets.is_empty() {
            if self.effect == Effect::DryRun && before != Some(position) {
                let offsets = serde_json::json!(by_topic(&position.offsets));
                info!(batch = position.batch, %offsets, "dry run: would commit");
            }
        } else if before.is_none_or(|before| {
            !before.offsets.is_empty() || before.batch.is_some() != position.batch.is_some()
        }) {
            let sources = checkpoint.position();
            if sources.iter().any(|source| source.offset.kafka().is_some()) {
                tracing::warn!(
                    "nothing to commit: the source and topic filters leave no partition"
                );
            } else if position.batch.is_some()
                && sources.iter().all(|source| source.offset == SourceOffset::Other)
            {
                info!("nothing to commit: the query has no Kafka source");
            } else {
                info!("waiting for the query's first Kafka offsets");
            }
        }
    }

    async fn start_pacer(&self, timing: Timing) -> Result<Pacer, Problem> {
        let query = &self.assignment.query;
        let found = self.sink.mark.as_ref().map(|mark| (mark, &self.sink.held));
        let may_seed =
            timing == Timing::Paced && self.effect == Effect::Commit && self.sink.held.is_empty();
        let history = match found {
            Some(_) => Vec::new(),
            None => self.reader.history(if may_seed { HISTORY_DEPTH } else { 0 }).await?,
        };
        let history = history.into_iter().map(|(times, sources)| PastBatch {
            id: times.id,
            planned_at: times.planned_at,
            finished_at: times.finished_at,
            offsets: sources.map(|sources| query.selection.merge(&sources)),
        });
        Ok(Pacer::start(now(), query.stall_after, found, &history.collect::<Vec<_>>(), may_seed))
    }

    /// Returns how long the pacer wants to wait after it.
    async fn commit(
        &mut self,
        commit: &Commit,
        position: &Position,
        behind: Option<bool>,
    ) -> Result<Duration, Problem> {
        if self.effect == Effect::Commit {
            self.sink.commit(commit).await?;
        }
        let pacer = self.pacer.as_mut().expect("a commit comes from the pacer");
        pacer.committed(now(), commit);
        let wait = match pacer.decide(now(), position, behind) {
            Decision::Wait(wait) => wait,
            Decision::Commit(_) => Duration::ZERO,
        };
        if self.effect == Effect::Commit {
            self.sink.delete_dropped(position).await;
        }
        Ok(wait)
    }

    fn backoff(&self, reason: Reason) -> Duration {
        let longest = match reason {
            // Brokers' windows already bound the load of these retries.
            Reason::KafkaUnavailable => Duration::from_secs(2),
            _ if reason.is_about_checkpoint() => self.assignment.query.poll_interval,
            _ => Duration::from_secs(15),
        };
        let doubled = Duration::from_millis(250) * (1 << self.failure.count().min(16));
        doubled.min(longest).mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    fn publish(&self) {
        let mut status = self.status.lock();
        status.syncs += 1;
        match self.failure.problem() {
            Some(problem) => *status.failures.entry(problem.reason).or_default() += 1,
            None => status.last_success = Some(SystemTime::now()),
        }
        // A topic that is denied is a failure, even though the others are committed.
        let denied =
            self.sink.skipped.problem().filter(|problem| problem.reason == Reason::KafkaDenied);
        let skipped = self.sink.skipped.problem().filter(|_| denied.is_none());
        let past_end = self.log_end_check.complaint.problem();
        status.problem = self.failure.problem().or(denied).cloned();
        status.warnings = [skipped, past_end, self.sink.undeleted.problem()]
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        status.is_past_log_end = past_end.is_some();
        status.progress.clone_from(&self.progress);
        status.logs = Some(self.logs.clone());
        status.is_retired = self.is_retired;
        status.committed_batch = self.sink.mark.as_ref().and_then(|mark| mark.batch);
        status.pace = self.pacer.as_ref().map(|pacer| Pace {
            stall_after: pacer.stall_after(now()),
            waiting_since: pacer.waiting_since(),
            is_stalled: pacer.is_stalled(now()),
        });
    }
}

/// Keeps many tasks from polling in step, at the same rate on average.
fn spread(interval: Duration) -> Duration {
    interval.mul_f64(0.9 + fastrand::f64() / 5.0)
}

/// The wall clock without its steps, which pacing would take for a long wait.
fn now() -> SystemTime {
    static START: LazyLock<(SystemTime, Instant)> =
        LazyLock::new(|| (SystemTime::now(), Instant::now()));
    START.0 + START.1.elapsed()
}
