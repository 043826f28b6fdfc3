//! The loop of one task. Each pass is a round, which the metrics call a sync.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{Instrument, info};

use super::assignment::Assignment;
use super::observer::Observer;
use super::registry::Registry;
use super::role::{Duty, Role};
use super::scheduling::{self, Gate};
use super::source::{Activity, Reading, Source};
use super::status::{Standing, Status};
use crate::clock;
use crate::group::{Destination, Guard, Mode, Order, Stop, TakeOverPermit, Urge, Writer};
use crate::job::{Health, Judge, NoOffsets, Verdict};
use crate::logged_problem::{LoggedProblem, LoggedWarnings};
use crate::panics;
use crate::problem::{Problem, Reason};
use crate::text::printable;

/// How long `once` waits for a cluster that is unavailable.
const ONCE_PATIENCE: Duration = Duration::from_secs(15);
/// The first reading gets this long before it is overdue, since thousands of tasks start in turns.
const FIRST_READING_PATIENCE: Duration = Duration::from_mins(5);
const TENDING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Task {
    pub(super) assignment: Arc<Assignment>,
    pub(super) mode: Mode,
    pub(super) observer: Observer,
    pub(super) writer: Writer,
    /// `None` after a reading that failed, or that was not believed.
    pub(super) reading: Option<Reading>,
    pub(super) verdict: Arc<Verdict>,
    pub(super) standing: Standing,
    pub(super) mark: Recall,
    /// When the next look is due, and from when a round takes it along.
    pub(super) next_look: (Instant, Instant),
    /// Set while the group fails. The job is judged all the same.
    next_attempt: Option<Instant>,
    next_tending: Option<Instant>,
    leftover: Option<Box<Problem>>,
    failure: LoggedProblem,
    warnings: LoggedWarnings,
    pub(super) has_announced: bool,
    pub(super) status: Arc<Mutex<Status>>,
    pub(super) registry: Arc<Registry>,
}

/// What the group's mark has told of the job.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Recall {
    #[default]
    Unread,
    /// No daemon is known to have followed it.
    Unmarked,
    Followed,
}

/// What outlives a task, when another takes its place after a reload.
#[derive(Default)]
pub struct Handover {
    guard: Guard,
    /// Of no use to a task that follows another checkpoint, or reads this one differently.
    pub job: Option<(Judge, Arc<Verdict>, Recall)>,
}

impl Task {
    pub fn new(
        assignment: Arc<Assignment>,
        mode: Mode,
        source: Source,
        destination: &Arc<Destination>,
        status: Arc<Mutex<Status>>,
        registry: Arc<Registry>,
    ) -> Self {
        let now = Instant::now();
        status.lock().overdue_at = Some(now + FIRST_READING_PATIENCE);
        let Role { duty, is_gone, ref standing, .. } = *assignment.role;
        let mode = if matches!(duty, Duty::Feed | Duty::Clear) { mode } else { Mode::Observe };
        // The successor needs the mark, and another replica may take two scans to find both.
        let first_tending_after =
            Duration::from_secs(if registry.share.lock().is_some() { 150 } else { 5 });
        let tends_group = duty == Duty::Clear || is_gone && duty.has_group();
        static UNJUDGED: LazyLock<Arc<Verdict>> = LazyLock::new(Arc::default);
        Self {
            mode,
            observer: Observer::new(source, destination.logs.clone()),
            writer: Writer::new(mode, assignment.group(), destination),
            reading: None,
            verdict: UNJUDGED.clone(),
            standing: standing.clone(),
            mark: if duty.is_judging() { Recall::Unread } else { Recall::Unmarked },
            next_look: (now, now),
            next_attempt: None,
            next_tending: tends_group.then_some(now + first_tending_after),
            leftover: None,
            failure: LoggedProblem::default(),
            warnings: LoggedWarnings::default(),
            has_announced: false,
            assignment,
            status,
            registry,
        }
    }

    pub fn take_on(&mut self, handover: Box<Handover>, permit: TakeOverPermit) {
        let Handover { guard, job } = *handover;
        *self.writer.guard() = guard;
        self.writer.guard().permit = permit;
        let role = &self.assignment.role;
        if let Some(job) = job.filter(|_| role.duty.is_judging()) {
            (self.observer.judge, self.verdict, self.mark) = job;
        }
        role.predecessor.iter().for_each(|it| self.observer.judge.succeed((**it).clone()));
        if !role.duty.is_judging() {
            let _in_span = self.assignment.identity.span().entered();
            self.status.lock().progress = None;
            if let (Standing::Superseded(by), false) = (&role.standing, role.is_hidden) {
                let checkpoint = &self.assignment.identity.checkpoint;
                info!(checkpoint, "retired: it is superseded by {}", printable(by));
            }
            self.publish();
        }
    }

    pub fn hand_over(&mut self) -> Handover {
        self.writer.guard().stop();
        let job = (std::mem::take(&mut self.observer.judge), self.verdict.clone(), self.mark);
        let job = self.assignment.role.duty.is_judging().then_some(job);
        // Another replica may have written to the group since.
        let is_writer = self.assignment.role.duty == Duty::Feed;
        Handover {
            guard: if is_writer { std::mem::take(self.writer.guard()) } else { Guard::default() },
            job,
        }
    }

    /// Never returns. Hints only shorten the wait; the timer alone would be enough.
    pub async fn follow(&mut self, gate: &Gate) {
        let mut pause = gate.pass(|| self.round(Urge::Paced)).await;
        loop {
            let waits_for_records = self.activity() == Activity::Idle && self.reading.is_some();
            let stagger = || scheduling::stagger(self.registry.count());
            tokio::select! {
                biased;
                () = self.observer.news(self.next_attempt.is_none(), waits_for_records, stagger) => {
                    self.next_look.1 = Instant::now();
                }
                () = self.writer.member_changed(|| self.assignment.identity.span()) => {}
                () = sleep_until(scheduling::end_of(pause)) => {}
            }
            pause = self.round(Urge::Paced).await;
        }
    }

    pub async fn once(&mut self, gate: &Gate) {
        let mut pause = gate.pass(|| self.round(Urge::Now)).await;
        let deadline = Instant::now() + ONCE_PATIENCE;
        while self.failure.problem().is_some_and(|it| it.reason == Reason::KafkaUnavailable)
            && Instant::now() + pause <= deadline
        {
            sleep(pause).await;
            pause = self.round(Urge::Now).await;
        }
        self.status.lock().overdue_at = None;
    }

    /// As the daemon stops: a job that has just ended leaves its last batch here.
    pub async fn finish(&mut self) {
        if self.mode == Mode::Commit && !self.standing.is_retired() {
            self.round(Urge::IfNew).await;
        }
    }

    /// Returns how long to wait for the next one.
    async fn round(&mut self, urge: Urge) -> Duration {
        let span = self.assignment.identity.span();
        // Boxed, so that a waiting task does not hold the memory of a working one.
        Box::pin(self.work_and_publish(urge).instrument(span)).await
    }

    async fn work_and_publish(&mut self, urge: Urge) -> Duration {
        let started = Instant::now();
        let outcome = panics::contain(self.work(urge)).await;
        self.registry.sync_seconds.observe(started.elapsed().as_secs_f64());
        let due = match outcome {
            Ok(due) if self.next_attempt > Some(started) && urge == Urge::Paced => {
                due.or(self.next_attempt)
            }
            Ok(due) => {
                self.next_attempt = None;
                // Log ends can be missing before commits fail, and after. That is one outage.
                match self.verdict.problem.as_deref().filter(|it| it.reason.is_outage()) {
                    Some(outage) if urge == Urge::Paced => self.failure.fail(outage.clone()),
                    _ => self.failure.clear(),
                }
                self.status.lock().last_success = Some(clock::wall());
                due
            }
            Err(problem) => {
                let retry_at = Instant::now() + self.backoff(problem.reason);
                if problem.reason == Reason::Internal {
                    (self.observer.judge, self.mark) = Default::default();
                }
                self.next_attempt = Some(retry_at);
                if problem.reason.is_about_checkpoint() || problem.reason == Reason::Internal {
                    (self.reading, self.next_attempt, self.next_look) =
                        (None, None, (retry_at, retry_at));
                    self.tell_of_failure(&problem).await;
                }
                // About once a minute. A checkpoint that is only being replaced is back by then.
                if problem.reason == Reason::CheckpointMissing && self.failure.count() % 12 == 11 {
                    self.writer.mark_as_gone().await;
                }
                // Nobody is to hear of a retired job, whatever becomes of its checkpoint.
                if self.assignment.role.standing.is_retired() {
                    self.status.lock().overdue_at = None;
                } else {
                    *self.status.lock().failures.entry(problem.reason).or_default() += 1;
                    self.failure.fail(problem);
                }
                Some(retry_at)
            }
        };
        let due = due.into_iter().chain(self.tend_group(urge).await).min();
        self.publish();
        self.status.lock().syncs += 1;
        due.map_or(self.next_look.0, |due| due.min(self.next_look.0)) - Instant::now()
    }

    /// Returns when the writer must be called again.
    async fn work(&mut self, urge: Urge) -> Result<Option<Instant>, Problem> {
        let may_write = urge != Urge::Paced || self.next_attempt <= Some(Instant::now());
        let mut expects_news = urge == Urge::IfNew;
        for _ in 0..2 {
            let is_due = self.reading.is_none() || self.next_look.1 <= Instant::now();
            if is_due
                || urge != Urge::Paced
                || expects_news
                || self.mark == Recall::Unread && may_write
            {
                self.look(urge, expects_news, may_write).await?;
            }
            let Some(reading) = self.reading.as_ref().filter(|_| may_write) else {
                return Ok(None);
            };
            let is_judging = self.assignment.role.duty.is_judging();
            if !is_judging || self.standing.is_retired() || self.may_be_abandoned(&reading.progress)
            {
                self.writer.rest().await;
                return Ok(None);
            }
            let (progress, rules) = (&reading.progress, &self.assignment.rules);
            let order = Order {
                urge,
                verdict: &self.verdict,
                judge: &self.observer.judge,
                logs: &self.observer.logs,
                read_at: reading.at,
                is_whole: progress.finished.is_some() || progress.planned.is_some(),
                may_be_outdated: reading.may_be_outdated,
                has_job_failed: reading.job_failure.is_some(),
                wants_member: rules.member,
                is_asking: self.observer.is_asking(),
                stored: &self.assignment.stored(),
                group_count: self.registry.count(),
            };
            match self.writer.sync(&order).await {
                Err(Stop::ReadAgain) => expects_news = true,
                Err(Stop::Failed(problem)) => return Err(problem),
                Ok(due) => {
                    self.announce(urge);
                    return Ok(due);
                }
            }
        }
        Ok(None)
    }

    /// Looks whether the group of a retired job or a lost checkpoint is still there. Returns when to
    /// look again.
    async fn tend_group(&mut self, urge: Urge) -> Option<Instant> {
        let due = self.next_tending?;
        if due > Instant::now() && urge == Urge::Paced {
            return Some(due);
        }
        let (assignment, query) = (&self.assignment, self.assignment.presence()?.lock().query);
        let retired = query.map(|it| it.0).filter(|_| assignment.role.duty == Duty::Clear);
        self.next_tending = Some(Instant::now() + TENDING_INTERVAL);
        let left = match self.writer.what_is_left(retired).await {
            Err(problem) if problem.reason.is_outage() => return self.next_tending,
            left => left.ok().flatten(),
        };
        let is_over = left.is_none();
        self.leftover = left.filter(|_| retired.is_some()).map(Box::new);
        self.tell(|trace| trace.has_group &= !is_over);
        self.next_tending.take_if(|_| is_over);
        self.next_tending
    }

    fn announce(&mut self, urge: Urge) {
        let is_in_sync = self.mode == Mode::Commit && self.writer.marked_batch().is_some();
        if is_in_sync && !std::mem::replace(&mut self.has_announced, true) {
            let (verb, position) =
                (if urge == Urge::Paced { "syncing" } else { "synced" }, &self.verdict.position);
            info!(checkpoint = %self.assignment.origin, batch = position.batch, partitions = position.offsets.len(), "{verb}");
        }
    }

    pub(super) fn activity(&self) -> Activity {
        // A job whose offsets equal the log ends has nothing to finish, until a log end moves.
        let is_idle = self.reading.as_ref().is_some_and(|Reading { progress, .. }| {
            let has_no_log = progress.no_offsets.is_some_and(|why| why != NoOffsets::NotYet);
            (self.verdict.health == Health::CaughtUp || has_no_log)
                && progress.planned.is_none()
                && progress.omitted.is_empty()
        });
        let has_offsets = self.reading.as_ref().is_some_and(|it| it.progress.no_offsets.is_none());
        match self.standing.is_retired() || has_offsets && !self.assignment.role.duty.is_judging() {
            true => Activity::Watched,
            false if is_idle && self.assignment.rules.poll_interval.is_none() => Activity::Idle,
            false => Activity::Busy,
        }
    }

    fn backoff(&self, reason: Reason) -> Duration {
        let (role, rules) = (&self.assignment.role, &self.assignment.rules);
        if role.standing.is_retired() {
            return rules.rescan_interval();
        }
        let longest = match reason {
            // Brokers' windows already bound the load of these retries.
            Reason::KafkaUnavailable => Duration::from_secs(2),
            Reason::Internal => Duration::from_secs(300),
            _ if reason.is_about_checkpoint() => rules.busy_poll_interval(),
            _ => Duration::from_secs(15),
        };
        let doubled = Duration::from_millis(250) * (1 << self.failure.count().min(16));
        doubled.min(longest).mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    pub(super) fn publish(&mut self) {
        let job_failure = self.reading.as_ref().and_then(|reading| reading.job_failure.as_deref());
        let failure = self.failure.problem();
        // An outage is the round's failure, which may yet find a better name for it.
        let is_untold = |reason| failure.is_none_or(|told| told.reason != reason);
        let of_logs = self.verdict.problem.as_deref();
        let of_logs = of_logs.filter(|it| !it.reason.is_outage() && is_untold(it.reason));
        let role = &self.assignment.role;
        let trouble = role.trouble.as_deref().filter(|_| !role.is_gone);
        let ours = trouble.into_iter().chain(self.leftover.as_deref());
        let all =
            self.verdict.warnings.iter().chain(of_logs).chain(job_failure).chain(ours.clone());
        self.warnings.update(all.filter(|_| !role.is_hidden));

        let mut status = self.status.lock();
        let trouble = trouble.filter(|it| it.reason != Reason::Challenger);
        let problem = failure.or(job_failure).or(trouble).or(self.writer.problem());
        status.problem = problem.cloned().map(Box::new);
        status.warnings = self.writer.warnings().chain(ours).cloned().collect();
        (status.verdict, status.standing) = (self.verdict.clone(), self.standing.clone());
        status.committed_batch_id = self.writer.marked_batch().flatten();
        (status.spark_name, status.spark_rates) = self.observer.source.reported();
        status.logs = Some(self.observer.logs.clone());
    }
}
