//! One checkpoint to one group: wake, read, decide, commit, publish.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::info;

use super::Destination;
use super::assignment::Assignment;
use super::budget::Urgency;
use super::complaint::LoggedProblem;
use super::crowd::{self, Gate};
use super::guard::Guard;
use super::log_end_check::LogEndCheck;
use super::sink::Sink;
use super::source::Source;
use super::status::{Pace, Registry, Status};
use crate::kafka::Logs;
use crate::offsets::{Offsets, by_topic};
use crate::pacing::{Commit, Decision, HISTORY_DEPTH, Pacer, Position};
use crate::problem::{Problem, Reason};

/// How long `once` waits for a cluster that is unavailable.
const ONCE_PATIENCE: Duration = Duration::from_secs(15);
/// An audit that is due waits this long for a moment when it delays no commit.
const AUDIT_SLACK: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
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
    mode: Mode,
    source: Source,
    destination: Arc<Destination>,
    logs: Logs,
    log_end_check: LogEndCheck,
    pacer: Option<Pacer>,
    sink: Sink,
    has_announced: bool,
    failure: LoggedProblem,
    job_failure: LoggedProblem,
    status: Arc<Mutex<Status>>,
    registry: Arc<Registry>,
}

impl Task {
    pub fn new(
        assignment: Arc<Assignment>,
        mode: Mode,
        source: Source,
        destination: Arc<Destination>,
        status: Arc<Mutex<Status>>,
        registry: Arc<Registry>,
    ) -> Self {
        Self {
            mode,
            source,
            logs: destination.logs.clone(),
            log_end_check: LogEndCheck::default(),
            pacer: None,
            sink: Sink::new(assignment.clone(), &*destination.groups),
            has_announced: false,
            failure: LoggedProblem::default(),
            job_failure: LoggedProblem::default(),
            assignment,
            destination,
            status,
            registry,
        }
    }

    pub fn guard(&mut self) -> &mut Guard {
        &mut self.sink.guard
    }

    /// Never returns. Hints only shorten the wait; the timer alone would be enough.
    pub async fn follow(&mut self, gate: &Gate) {
        let mut pause = gate.pass(|| self.round(Timing::Paced)).await;
        loop {
            let waits_for_kafka =
                self.failure.problem().is_some_and(|problem| !problem.reason.is_about_checkpoint());
            tokio::select! {
                biased;
                () = self.source.hinted(), if !waits_for_kafka => {}
                () = sleep_until(crowd::end_of(pause)) => {}
            }
            pause = self.round(Timing::Paced).await;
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
        if self.mode == Mode::Commit && !self.source.is_retired {
            self.source.expect_news();
            self.round(Timing::IfNew).await;
        }
    }

    /// Returns how long to wait for the next one.
    async fn round(&mut self, timing: Timing) -> Duration {
        let started = Instant::now();
        // Boxed, so that a waiting task does not hold the memory of a working one.
        let outcome = Box::pin(self.sync(timing)).await;
        self.registry.sync_seconds.observe(started.elapsed().as_secs_f64());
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
        let before = self.source.progress.clone();
        let was_waiting = self.pacer.as_ref().is_some_and(|pacer| pacer.waiting_since().is_some());
        let progress = self.source.read(was_waiting).await?;
        self.job_failure.warn(self.source.job_failure());
        let (read_at, next_look) = (Instant::now(), self.source.time_to_next_look());
        let Some(progress) = progress else { return Ok(next_look) };
        let position = &progress.position;
        if self.source.is_retired {
            self.pacer = None;
            self.logs.follow(&Offsets::default()).await;
            return Ok(next_look);
        }
        if position.offsets.is_empty() {
            self.tidy(position).await;
            return Ok(next_look);
        }
        if self.mode == Mode::DryRun && before.is_none_or(|before| before.position != *position) {
            let offsets = serde_json::json!(by_topic(&position.offsets));
            info!(batch = position.batch, %offsets, "dry run: would commit");
        }

        self.logs.follow(&position.offsets).await;
        self.log_end_check.run(&progress, read_at, &self.logs);
        self.audit(position, AUDIT_SLACK).await?;
        if self.pacer.is_none() && self.source.may_be_outdated() && self.sink.is_ahead_of(position)
        {
            return Ok(next_look);
        }
        let next_commit = self.commit_if_due(timing, position).await?;
        self.audit(position, Duration::ZERO).await?;
        if self.sink.needs_repair {
            self.commit_if_due(timing, position).await?;
        }
        self.sink.slim_down(position);
        Ok(next_commit.min(read_at + next_look) - Instant::now())
    }

    async fn audit(&mut self, position: &Position, slack: Duration) -> Result<(), Problem> {
        self.sink.guard.work_for(position.query);
        if self.mode == Mode::Observe || !self.sink.is_audit_due(slack) {
            return Ok(());
        }
        self.sink.audit(position, self.registry.count()).await
    }

    /// Returns when to ask again.
    async fn commit_if_due(
        &mut self,
        timing: Timing,
        position: &Position,
    ) -> Result<Instant, Problem> {
        let behind = have_records_past(&self.logs, &position.offsets);
        let pacer = match &mut self.pacer {
            Some(pacer) => pacer,
            None => self.pacer.insert(self.start_pacer(timing, behind).await?),
        };
        pacer.set_job_failed(self.job_failure.problem().is_some());
        let must_repair = self.sink.needs_repair && self.mode == Mode::Commit;
        let commit = match (timing, pacer.decide(now(), position, behind)) {
            (Timing::IfNew, _) if self.sink.holds(position) => return Ok(Instant::now()),
            (Timing::Paced, Decision::Commit(commit)) if !must_repair => commit,
            (Timing::Paced, Decision::Wait(wait)) if !must_repair => {
                self.announce(timing, position);
                return Ok(Instant::now() + wait);
            }
            _ => pacer.force(now(), position, behind),
        };
        if self.mode == Mode::Commit {
            if let Some(retry_at) = self.spend_budget(timing, &commit).await {
                return Ok(retry_at);
            }
            self.sink.commit(&commit).await?;
        }
        let pacer = self.pacer.as_mut().expect("it was started above");
        pacer.committed(now(), &commit);
        let next = match pacer.decide(now(), position, behind) {
            Decision::Wait(wait) => Instant::now() + wait,
            Decision::Commit(_) => Instant::now(),
        };
        self.announce(timing, position);
        self.tidy(position).await;
        Ok(next)
    }

    /// Returns when to come back, if the commit has to wait and can.
    async fn spend_budget(&self, timing: Timing, commit: &Commit) -> Option<Instant> {
        let is_repeat = timing == Timing::Paced
            && self.sink.mark.as_ref().is_some_and(|mark| mark.batch == commit.mark.batch);
        let urgency = if is_repeat { Urgency::Repeat } else { Urgency::NewBatch };
        while !self.destination.budget.allows(urgency, Instant::now()) {
            let pause = Duration::from_secs_f64(0.5 + fastrand::f64());
            if timing == Timing::Paced {
                return Some(Instant::now() + pause);
            }
            sleep(pause).await;
        }
        None
    }

    async fn start_pacer(&self, timing: Timing, behind: Option<bool>) -> Result<Pacer, Problem> {
        let found = self.sink.mark.as_ref().map(|mark| (mark, &self.sink.held));
        let may_seed = timing == Timing::Paced
            && self.mode == Mode::Commit
            && self.sink.held.is_empty()
            && behind == Some(true);
        let history = match found {
            Some(_) => Vec::new(),
            None => self.source.history(if may_seed { HISTORY_DEPTH } else { 0 }).await?,
        };
        Ok(Pacer::start(now(), self.assignment.rules.stall_after, found, &history, may_seed))
    }

    async fn tidy(&mut self, position: &Position) {
        if self.mode == Mode::Commit {
            self.sink.delete_dropped(position).await;
        }
    }

    fn announce(&mut self, timing: Timing, position: &Position) {
        if self.mode == Mode::Commit && !std::mem::replace(&mut self.has_announced, true) {
            let verb = if timing == Timing::Paced { "syncing" } else { "synced" };
            info!(checkpoint = %self.assignment.origin, batch = position.batch, partitions = position.offsets.len(), "{verb}");
        }
    }

    fn backoff(&self, reason: Reason) -> Duration {
        let longest = match reason {
            // Brokers' windows already bound the load of these retries.
            Reason::KafkaUnavailable => Duration::from_secs(2),
            _ if reason.is_about_checkpoint() => self.assignment.rules.poll_interval,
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
        status.problem = self.failure.problem().or(self.job_failure.problem()).or(denied).cloned();
        (status.spark_name, status.spark_rates) = self.source.reported();
        status.warnings = [skipped, past_end, self.sink.undeleted.problem()]
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        status.is_past_log_end = past_end.is_some();
        status.progress.clone_from(&self.source.progress);
        status.logs = Some(self.logs.clone());
        status.is_retired = self.source.is_retired;
        status.committed_batch_id = self.sink.mark.as_ref().and_then(|mark| mark.batch);
        status.pace = self.pacer.as_ref().map(|pacer| Pace {
            stall_after: pacer.stall_after(now()),
            is_stalled: pacer.is_stalled(now()),
        });
    }
}

/// The wall clock without its steps, which pacing would take for a long wait.
fn now() -> SystemTime {
    static START: LazyLock<(SystemTime, Instant)> =
        LazyLock::new(|| (SystemTime::now(), Instant::now()));
    START.0 + START.1.elapsed()
}

/// Whether any record waits past these offsets; `None` where that is not known.
fn have_records_past(logs: &Logs, offsets: &Offsets) -> Option<bool> {
    let mut answer = Some(false);
    for (partition, &offset) in offsets {
        match logs.end(partition) {
            Some(end) if end.offset > offset => return Some(true),
            None if !logs.is_absent(partition) => answer = None,
            _ => {}
        }
    }
    answer
}
