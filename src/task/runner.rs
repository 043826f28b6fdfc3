//! The loop of one task. Each pass is a round, which the metrics call a sync.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{Instrument, info};

use super::assignment::Assignment;
use super::job_log;
use super::observer::Observer;
use super::registry::Registry;
use super::scheduling::{self, Gate};
use super::source::{Activity, Reading, Source};
use super::status::{Standing, Status};
use crate::checkpoint::Hints;
use crate::clock::{self, length_of, seconds};
use crate::group::{Destination, Guard, Mode, Order, Synced, TakeOverPermit, Urge, Writer};
use crate::job::{Health, Judge, NoOffsets, Progress, Verdict};
use crate::logged_problem::{LoggedProblem, LoggedWarnings};
use crate::offsets::Offsets;
use crate::panics;
use crate::problem::{Problem, Reason};

/// How long `once` waits for a cluster that is unavailable.
const ONCE_PATIENCE: Duration = Duration::from_secs(15);
/// A reading that comes this much later than it should is overdue. The first gets longer, since
/// thousands of tasks start in turns.
const READING_PATIENCE: Duration = Duration::from_secs(60);
const FIRST_READING_PATIENCE: Duration = Duration::from_mins(5);

pub struct Task {
    assignment: Arc<Assignment>,
    mode: Mode,
    observer: Observer,
    writer: Writer,
    /// `None` after a reading that failed, or that was not believed.
    reading: Option<Reading>,
    verdict: Arc<Verdict>,
    standing: Standing,
    mark: Recall,
    /// When the next look is due, and from when a round takes it along.
    next_look: (Instant, Instant),
    /// Set while the group fails. The job is judged all the same.
    next_attempt: Option<Instant>,
    failure: LoggedProblem,
    warnings: LoggedWarnings,
    has_announced: bool,
    status: Arc<Mutex<Status>>,
    registry: Arc<Registry>,
}

/// What the group's mark has told of the job.
#[derive(Clone, Copy, Default, PartialEq)]
enum Recall {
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
    job: Option<Box<(Judge, Arc<Verdict>, Recall)>>,
}

impl Handover {
    /// For a task that follows another checkpoint, or reads this one differently.
    pub fn of_group_only(self) -> Self {
        Self { job: None, ..self }
    }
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
        Self {
            mode,
            observer: Observer::new(source, destination.logs.clone()),
            writer: Writer::new(mode, assignment.group(), destination),
            reading: None,
            verdict: Arc::default(),
            standing: Standing::Current,
            mark: Recall::Unread,
            next_look: (now, now),
            next_attempt: None,
            failure: LoggedProblem::default(),
            warnings: LoggedWarnings::default(),
            has_announced: false,
            assignment,
            status,
            registry,
        }
    }

    pub fn take_on(&mut self, Handover { guard, job }: Handover, permit: TakeOverPermit) {
        *self.writer.guard() = guard;
        self.writer.guard().permit = permit;
        if let Some(job) = job {
            (self.observer.judge, self.verdict, self.mark) = *job;
        }
    }

    pub fn hand_over(&mut self) -> Handover {
        self.assignment.presence().into_iter().for_each(|presence| presence.set_synced(false));
        self.writer.guard().stop();
        let job = (std::mem::take(&mut self.observer.judge), self.verdict.clone(), self.mark);
        Handover { guard: std::mem::take(self.writer.guard()), job: Some(Box::new(job)) }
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
                }
                *self.status.lock().failures.entry(problem.reason).or_default() += 1;
                self.failure.fail(problem);
                Some(retry_at)
            }
        };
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
            if self.standing.is_retired() || self.may_be_abandoned(&reading.progress) {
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
                is_whole: progress.finished.or(progress.planned).is_some(),
                may_be_outdated: reading.may_be_outdated,
                has_job_failed: reading.job_failure.is_some(),
                wants_member: rules.member,
                is_asking: self.observer.is_asking(),
                stored: &self.assignment.stored(),
                group_count: self.registry.count(),
            };
            match self.writer.sync(&order).await? {
                Synced::ReadAgain => expects_news = true,
                Synced::Until(due) => {
                    self.announce(urge);
                    return Ok(due);
                }
            }
        }
        Ok(None)
    }

    /// Reads the checkpoint, and publishes the verdict. Fails afterwards if the group cannot be read.
    async fn look(
        &mut self,
        urge: Urge,
        expects_news: bool,
        may_recall: bool,
    ) -> Result<(), Problem> {
        let started = Instant::now();
        // A look that ends early must not be woken again by the same change.
        self.observer.logs_version = self.observer.logs.version();
        let hints = Hints {
            expects_news,
            file_arrived: false,
            has_records_waiting: self.verdict.has_records_waiting,
        };
        let read = self.observer.source.read(hints).await;
        let progress = read.as_ref().ok().and_then(|reading| Some(&*reading.as_ref()?.progress));
        let has_offsets = read.is_err() || progress.is_some_and(|it| it.no_offsets.is_none());
        let recalled = match self.mark == Recall::Unread && may_recall && has_offsets {
            true => self.recall(progress).await,
            false => Ok(()),
        };
        let before = std::mem::replace(&mut self.reading, read?);
        if let Some(reading) = self.reading.clone() {
            let (rules, is_first) =
                (&self.assignment.rules, before.is_none() && !self.has_announced);
            let verdict = self
                .observer
                .judge(&reading, rules, urge, Some(&mut self.writer), is_first)
                .await?;
            self.conclude(&reading.progress, verdict);
        }
        let interval = self.observer.source.time_to_next_look(self.activity());
        // A user who sets the interval wants no other looks.
        let deadline =
            self.verdict.stalls_at.filter(|_| self.assignment.rules.poll_interval.is_none());
        let until_stall = deadline
            .map(|time| length_of(time - seconds(clock::wall())))
            .filter(|it| !it.is_zero());
        let due = until_stall
            .map_or(started + interval, |wait| (Instant::now() + wait).min(started + interval));
        self.next_look = (due, due.min(started + interval / 8 * 7));
        self.status.lock().overdue_at = Some(due + READING_PATIENCE);
        self.publish();
        recalled
    }

    async fn recall(&mut self, progress: Option<&Progress>) -> Result<(), Problem> {
        let none = Offsets::default();
        let recalled =
            match self.writer.recall(progress.map_or(&none, |it| &it.position.offsets)).await {
                // Without the mark, nothing shows that the job may retire.
                Err(problem) if self.mode == Mode::Observe && !problem.reason.is_outage() => {
                    self.mark = Recall::Followed;
                    return Ok(());
                }
                Err(_) if self.mode == Mode::Observe => return Ok(()),
                recalled => recalled?,
            };
        match (recalled, progress) {
            (Some(recalled), Some(progress)) => {
                self.observer.judge.recall(recalled, progress, seconds(clock::wall()));
                self.mark = Recall::Followed;
            }
            (Some(recalled), None) if self.verdict.health == Health::Unknown => {
                self.verdict = Arc::new(Verdict::recalled(&recalled).unwrap_or_default());
            }
            (None, Some(_)) => self.mark = Recall::Unmarked,
            _ => {}
        }
        Ok(())
    }

    /// A job that was long silent before any daemon saw it gets no group until it proves to be alive.
    fn may_be_abandoned(&self, progress: &Progress) -> bool {
        self.mark != Recall::Followed
            && self.assignment.is_retired(progress.last_active, clock::wall())
    }

    fn conclude(&mut self, progress: &Arc<Progress>, mut verdict: Verdict) {
        let silence = seconds(clock::wall()) - progress.last_active.map_or(0.0, seconds);
        let is_decided = verdict.health != Health::Unknown
            || verdict.problem.is_some()
            || progress.no_offsets.is_some();
        let is_unmarked = self.mark == Recall::Unmarked || progress.no_offsets.is_some();
        let is_retired = self.may_be_abandoned(progress)
            && is_unmarked
            && is_decided
            && (verdict.health != Health::Running || silence > 2.0 * verdict.allowed_wait);
        if self.mark == Recall::Unmarked
            && !is_retired
            && (is_decided || !self.may_be_abandoned(progress))
        {
            self.mark = Recall::Followed;
        }
        let standing = match progress.no_offsets {
            _ if is_retired => Standing::Retired,
            Some(NoOffsets::NoKafkaSource) => Standing::NoKafkaSource,
            _ => Standing::Current,
        };
        match (std::mem::replace(&mut self.standing, standing).is_retired(), is_retired) {
            (false, true) => {
                info!(checkpoint = %self.assignment.origin, "retired: it had had no batch for longer than retire_after when it was found")
            }
            (true, false) => info!("no longer retired"),
            _ => {}
        }
        let before = self.status.lock().progress.replace(progress.clone());
        if is_retired {
            verdict = verdict.of_retired_job();
        } else if !before.as_ref().is_some_and(|before| Arc::ptr_eq(before, progress)) {
            job_log::reading(before.as_deref(), progress, self.mode == Mode::DryRun);
        }
        job_log::verdict(&self.verdict, &verdict);
        self.verdict = Arc::new(verdict);
    }

    fn announce(&mut self, urge: Urge) {
        let is_in_sync = self.mode == Mode::Commit && self.writer.marked_batch().is_some();
        if is_in_sync && !std::mem::replace(&mut self.has_announced, true) {
            let (verb, position) =
                (if urge == Urge::Paced { "syncing" } else { "synced" }, &self.verdict.position);
            info!(checkpoint = %self.assignment.origin, batch = position.batch, partitions = position.offsets.len(), "{verb}");
        }
    }

    fn activity(&self) -> Activity {
        // A job whose offsets equal the log ends has nothing to finish, until a log end moves.
        let is_idle = self.reading.as_ref().is_some_and(|Reading { progress, .. }| {
            let has_no_log = progress.no_offsets.is_some_and(|why| why != NoOffsets::NotYet);
            (self.verdict.health == Health::CaughtUp || has_no_log)
                && progress.planned.is_none()
                && progress.omitted.is_empty()
        });
        match self.standing.is_retired() {
            true => Activity::Retired,
            false if is_idle && self.assignment.rules.poll_interval.is_none() => Activity::Idle,
            false => Activity::Busy,
        }
    }

    fn backoff(&self, reason: Reason) -> Duration {
        let longest = match reason {
            // Brokers' windows already bound the load of these retries.
            Reason::KafkaUnavailable => Duration::from_secs(2),
            Reason::Internal => Duration::from_secs(300),
            _ if reason.is_about_checkpoint() => self.assignment.rules.busy_poll_interval(),
            _ => Duration::from_secs(15),
        };
        let doubled = Duration::from_millis(250) * (1 << self.failure.count().min(16));
        doubled.min(longest).mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    fn publish(&mut self) {
        let job_failure = self.reading.as_ref().and_then(|reading| reading.job_failure.as_deref());
        let failure = self.failure.problem();
        // A failed commit has already told of a cluster that is down.
        let of_logs = self
            .verdict
            .problem
            .as_deref()
            .filter(|it| failure.is_none_or(|told| told.reason != it.reason));
        self.warnings.update(self.verdict.warnings.iter().chain(of_logs).chain(job_failure));

        let mut status = self.status.lock();
        status.problem = failure.or(job_failure).or(self.writer.problem()).cloned().map(Box::new);
        status.warnings = self.writer.warnings().cloned().collect();
        (status.verdict, status.standing) = (self.verdict.clone(), self.standing.clone());
        status.committed_batch_id = self.writer.marked_batch().flatten();
        (status.spark_name, status.spark_rates) = self.observer.source.reported();
        status.logs = Some(self.observer.logs.clone());
        if let Some(presence) = self.assignment.presence() {
            presence.set_unreadable(failure.is_some_and(|it| it.reason.is_about_checkpoint()));
            presence.set_synced(status.progress.is_some() && !self.standing.is_retired());
        }
    }
}
