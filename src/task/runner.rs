//! The loop that performs a machine's steps, and waits between its rounds.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::assignment::Assignment;
use super::destination::Destination;
use super::guard::TakeOverPermit;
use super::logged_problem::LoggedProblem;
use super::machine::{Handover, Machine};
use super::registry::Registry;
use super::scheduling::{self, Gate};
use super::sink::{Settled, Sink};
use super::source::{Activity, Source};
use super::status::Status;
use super::step::{Mode, Outcome, Step, Timing};
use crate::kafka::{Answer, Asked, Logs};
use crate::problem::{Problem, Reason};
use crate::{clock, panics};

/// How long `once` waits for a cluster that is unavailable.
const ONCE_PATIENCE: Duration = Duration::from_secs(15);
/// A lookup by time can take half a minute, and must not hold up a commit for that long.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(1);

type Lookup = AbortOnDropHandle<(BTreeSet<Asked>, HashMap<Asked, Answer>)>;

pub struct Task {
    assignment: Arc<Assignment>,
    mode: Mode,
    machine: Machine,
    source: Source,
    destination: Arc<Destination>,
    sink: Sink,
    logs: Logs,
    /// The logs' version as of the last round.
    logs_version: u64,
    slow_lookup: Option<Lookup>,
    failure: LoggedProblem,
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
            machine: Machine::new(assignment.clone(), mode),
            source,
            sink: Sink::new(assignment.clone(), &destination),
            logs: destination.logs.clone(),
            logs_version: 0,
            slow_lookup: None,
            failure: LoggedProblem::default(),
            assignment,
            destination,
            status,
            registry,
        }
    }

    pub fn take_on(&mut self, handover: Handover, permit: TakeOverPermit) {
        self.machine.take_on(handover);
        self.machine.guard().permit = permit;
    }

    pub fn hand_over(&mut self) -> Handover {
        self.assignment.presence().into_iter().for_each(|presence| presence.set_synced(false));
        self.machine.hand_over()
    }

    /// Never returns. Hints only shorten the wait; the timer alone would be enough.
    pub async fn follow(&mut self, gate: &Gate) {
        let mut pause = gate.pass(|| self.round(Timing::Paced)).await;
        loop {
            let waits_for_kafka =
                self.failure.problem().is_some_and(|it| !it.reason.is_about_checkpoint());
            let waits_for_records =
                self.activity() == Activity::Idle && self.failure.problem().is_none();
            tokio::select! {
                biased;
                () = self.source.hinted(), if !waits_for_kafka => {}
                () = async {
                    self.logs.changed_since(self.logs_version).await;
                    sleep(scheduling::stagger(self.registry.count())).await;
                }, if waits_for_records => {}
                () = self.sink.member_changed() => {}
                answers = answers_of(&mut self.slow_lookup) => {
                    let _in_span = self.assignment.identity.span().entered();
                    let _ = self.machine.hear(clock::now(), answers, &self.logs);
                }
                () = sleep_until(scheduling::end_of(pause)) => {}
            }
            pause = self.round(Timing::Paced).await;
        }
    }

    pub async fn once(&mut self, gate: &Gate) {
        let mut pause = gate.pass(|| self.round(Timing::Now)).await;
        let deadline = Instant::now() + ONCE_PATIENCE;
        while self
            .failure
            .problem()
            .is_some_and(|problem| problem.reason == Reason::KafkaUnavailable)
            && Instant::now() + pause <= deadline
        {
            sleep(pause).await;
            pause = self.round(Timing::Now).await;
        }
    }

    /// As the daemon stops: a job that has just ended leaves its last batch here.
    pub async fn finish(&mut self) {
        if self.mode == Mode::Commit && !self.machine.is_retired() {
            self.round(Timing::IfNew).await;
        }
    }

    /// Returns how long to wait for the next one.
    async fn round(&mut self, timing: Timing) -> Duration {
        let span = self.assignment.identity.span();
        // Boxed, so that a waiting task does not hold the memory of a working one.
        Box::pin(self.work_and_publish(timing).instrument(span)).await
    }

    async fn work_and_publish(&mut self, timing: Timing) -> Duration {
        let started = Instant::now();
        self.machine.begin_round(timing);
        // A round that ends early must not be woken again by the same change.
        self.logs_version = self.logs.version();
        let outcome = panics::contain(self.take_steps(timing)).await;
        self.registry.sync_seconds.observe(started.elapsed().as_secs_f64());
        if outcome.as_ref().is_err_and(|problem| problem.reason == Reason::Internal) {
            self.machine.start_afresh();
        }
        if outcome.as_ref().is_err_and(|problem| problem.reason == Reason::GroupConflict) {
            self.sink.do_without_member().await;
        }
        self.machine.end_round(outcome.is_ok());
        let pause = match outcome {
            Ok(due) => {
                self.failure.clear();
                let next_look = started + self.source.time_to_next_look(self.activity());
                due.map_or(next_look, |due| due.min(next_look)) - Instant::now()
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

    async fn take_steps(&mut self, timing: Timing) -> Result<Option<Instant>, Problem> {
        loop {
            let outcome = match self.machine.next_step(clock::now()) {
                Step::Rest(until) => {
                    let wish = self.machine.member_wish(&self.logs);
                    match self.sink.settle(wish, self.machine.has_audited()).await? {
                        Settled::Until(due) => return Ok(until.into_iter().chain(due).min()),
                        Settled::NeedsAudit => self.audit().await?,
                    }
                }
                Step::Read(hints) => Outcome::Read(self.source.read(hints).await?),
                Step::Follow(partitions) => {
                    let read_at = Instant::now();
                    self.logs.follow(&partitions).await;
                    // There will be no later round to judge the offsets by a later sample.
                    if timing == Timing::Now {
                        self.logs.refresh(read_at).await;
                    }
                    self.logs_version = self.logs.version();
                    Outcome::Followed
                }
                Step::ReadHistory(depth) => Outcome::History(self.source.history(depth).await?),
                Step::LookUp(questions) => self.look_up(questions, timing).await,
                Step::Spend(urgency) => {
                    match self.destination.budget.spend(urgency, timing == Timing::Paced).await {
                        Ok(()) => Outcome::Spent,
                        Err(until) => Outcome::OutOfBudget { until },
                    }
                }
                Step::Audit => self.audit().await?,
                Step::Commit(commit) => {
                    // Before the wait, which a reload can cut short.
                    self.machine.guard().will_send(&commit.mark);
                    let answer = self.sink.commit(&commit.offsets, &commit.mark.to_string()).await;
                    Outcome::Committed(commit, answer)
                }
                Step::Pretend(commit) => Outcome::Pretended(commit),
                Step::Delete(dropped) => {
                    let answer = self.sink.delete_offsets(&dropped).await;
                    Outcome::Deleted(dropped, answer)
                }
            };
            self.machine.hear(clock::now(), outcome, &self.logs)?;
        }
    }

    async fn audit(&mut self) -> Result<Outcome, Problem> {
        Ok(Outcome::Audited {
            held: self.sink.offsets().await?,
            group_count: self.registry.count(),
        })
    }

    async fn look_up(&mut self, questions: BTreeSet<Asked>, timing: Timing) -> Outcome {
        let logs = self.logs.clone();
        let ask = async move { (questions.clone(), logs.look_up(questions).await) };
        self.slow_lookup =
            Some(AbortOnDropHandle::new(tokio::spawn(panics::end_process_on_panic(ask))));
        let answers = answers_of(&mut self.slow_lookup);
        match timing {
            Timing::Now => answers.await,
            _ => timeout(LOOKUP_PATIENCE, answers).await.unwrap_or(Outcome::StillAsking),
        }
    }

    fn activity(&self) -> Activity {
        match self.machine.is_retired() {
            true => Activity::Retired,
            false if self.machine.is_idle() && self.assignment.rules.poll_interval.is_none() => {
                Activity::Idle
            }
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
        let mut status = self.status.lock();
        self.machine.publish(&mut status);
        status.warnings.extend(self.sink.warning().cloned());
        status.syncs += 1;
        match self.failure.problem() {
            Some(problem) => {
                *status.failures.entry(problem.reason).or_default() += 1;
                status.problem = Some(Box::new(problem.clone()));
            }
            None => status.last_success = Some(clock::wall()),
        }
        (status.spark_name, status.spark_rates) = self.source.reported();
        status.logs = Some(self.logs.clone());
        if let Some(presence) = self.assignment.presence() {
            presence.set_unreadable(
                self.failure.problem().is_some_and(|it| it.reason.is_about_checkpoint()),
            );
            presence.set_synced(status.progress.is_some() && !self.machine.is_retired());
        }
    }
}

/// Never returns while no lookup is under way.
async fn answers_of(lookup: &mut Option<Lookup>) -> Outcome {
    let Some(running) = lookup else { return std::future::pending().await };
    let (asked, found) = running.await.unwrap_or_default();
    *lookup = None;
    Outcome::Answers(asked, found)
}
