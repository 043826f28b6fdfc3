//! Brings one group in line with the verdict: audit if due, decide, spend, commit, delete, and
//! settle the member.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{Span, info};

use super::budget::Urgency;
use super::cadence::{Cadence, Decision, Pace};
use super::destination::Destination;
use super::forget::forget;
use super::group_state::{Audit, GroupState};
use super::guard::{Finding, Guard};
use super::mark::Mark;
use super::member::Wish;
use super::seed::Seed;
use super::sink::{Settled, Sink};
use super::stored::Stored;
use crate::checkpoint::QueryTag;
use crate::clock::{self, seconds};
use crate::job::{Judge, PastBatch, Recalled, Skipped, Verdict};
use crate::kafka::{GroupOffsets, Logs};
use crate::offsets::Offsets;
use crate::problem::{Problem, Reason};
use crate::text::quoted;

/// An audit that is due waits this long for a moment when it delays no new batch.
const AUDIT_SLACK: Duration = Duration::from_secs(10);
/// Straight after our own commit, an audit could only find that commit.
const AUDIT_AFTER_COMMIT: Duration = Duration::from_millis(400);
const REPEAT_PUT_OFF: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Commit,
    /// Checks the group, and logs what it would commit.
    DryRun,
    /// Only recalls the group's mark, and does without it where the ACLs say so.
    Observe,
}

/// When to commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urge {
    /// When the cadence says so.
    Paced,
    /// At once, whatever the group holds.
    Now,
    /// At once, unless the group has the newest batch.
    IfNew,
}

/// What the group should show.
pub struct Order<'a> {
    pub urge: Urge,
    pub verdict: &'a Verdict,
    pub judge: &'a Judge,
    pub logs: &'a Logs,
    pub read_at: Instant,
    /// Whether the checkpoint has a batch. Initial offsets appear source by source, so they prove
    /// nothing about the partitions that they leave out.
    pub is_whole: bool,
    /// A run that has ended may have been followed by one that has not reported to us yet.
    pub may_be_outdated: bool,
    pub has_job_failed: bool,
    pub wants_member: bool,
    /// The judge is waiting for the brokers' answers.
    pub is_asking: bool,
    /// What the mark says beside the judge's memory and the window.
    pub stored: &'a Stored,
    /// How many groups this daemon audits.
    pub group_count: usize,
}

pub struct Writer {
    mode: Mode,
    sink: Sink,
    group: GroupState,
    /// `None` until the group has passed an audit.
    cadence: Option<Cadence>,
    seed: Option<Box<Seed>>,
    /// What the group held at that time, if the guard has not seen it yet.
    unjudged: Option<Box<(GroupOffsets, Instant)>>,
    /// Whether the guard has passed the group in this sync.
    has_audited: bool,
    /// The newest skip that a commit was ordered for.
    skip: Option<Box<Skipped>>,
}

/// Ends a sync early.
pub enum Stop {
    Failed(Problem),
    /// The group is ahead of the reading, so it takes a newer one to tell whose fault that is.
    ReadAgain,
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Failed(problem)
    }
}

impl Writer {
    pub fn new(mode: Mode, name: &str, destination: &Arc<Destination>) -> Self {
        let (sink, group) = (Sink::new(name, destination), GroupState::default());
        Self {
            mode,
            sink,
            group,
            cadence: None,
            seed: None,
            unjudged: None,
            has_audited: false,
            skip: None,
        }
    }

    pub fn guard(&mut self) -> &mut Guard {
        &mut self.group.guard
    }

    /// What the group's mark remembers, if it has one. The same reading serves the first audit.
    pub async fn recall(&mut self, own: &Offsets) -> Result<Option<Recalled>, Problem> {
        let held = self.sink.offsets().await?;
        let recalled = Mark::of_group(&held, own).map(|mark| mark.recall(&held));
        self.unjudged = (self.mode != Mode::Observe).then(|| Box::new((held, Instant::now())));
        Ok(recalled)
    }

    /// What the mark of another group on this cluster remembers.
    pub async fn recall_from(&self, group: &str) -> Option<Recalled> {
        let held = self.sink.destination.groups.open(group).offsets().await.ok()?;
        Some(Mark::of_group(&held, &Offsets::default())?.recall(&held))
    }

    /// A warning, if the group still bears a mark. For a `retired` query only its own mark counts,
    /// and the group is deleted if the mode allows.
    pub async fn what_is_left(
        &self,
        retired: Option<QueryTag>,
    ) -> Result<Option<Problem>, Problem> {
        let (name, destination) = (self.sink.name(), &self.sink.destination);
        let mut group = destination.groups.open(name);
        let held = group.offsets().await?;
        let mark = Mark::newest(held.values().map(|commit| &*commit.metadata));
        if mark.is_none_or(|mark| retired.is_some_and(|query| query != mark.query)) {
            return Ok(None);
        }
        let why = match retired.filter(|_| self.mode == Mode::Commit) {
            None => "no daemon has deleted it yet".into(),
            Some(_) => match forget(&mut *group, name, &held).await {
                Ok(()) => {
                    info!(
                        "deleted the group of a retired job, since every monitor would page for it"
                    );
                    return Ok(None);
                }
                Err(problem) if problem.reason.is_outage() => return Err(problem),
                Err(problem) => problem.what,
            },
        };
        let [cluster, group] = [&*destination.name, name].map(quoted);
        Ok(Some(Problem::new(
            Reason::LeftoverGroup,
            format!(
                "the job is retired, but its group {name} goes on lagging in every monitor: {why}"
            ),
            format!(
                "Give the daemon the Delete ACL on it, or run this with a login that has that ACL: spark-offset-sync forget --cluster {cluster} -- {group}"
            ),
        )))
    }

    /// Says in the mark that the checkpoint is gone. After a restart, a local path that is missing
    /// could otherwise be that of another host's job.
    pub async fn mark_as_gone(&mut self) -> Option<()> {
        (self.mode == Mode::Commit).then_some(())?;
        let held = self.sink.offsets().await.ok().filter(|it| self.group.guard.knows_marks(it))?;
        let mut mark = Mark::newest(held.values().map(|commit| &*commit.metadata))?;
        mark.stored.as_mut().filter(|it| !it.is_gone)?.is_gone = true;
        let (offsets, text) = (mark.recall(&held).position.offsets, mark.to_string());
        self.group.guard.will_send(mark.query, &text);
        self.group.needs_repair = true;
        let answer = self.sink.commit(&offsets, &text).await;
        self.group.guard.answered();
        answer.ok().map(drop)
    }

    /// An empty group may begin with earlier offsets.
    pub fn offer_history(&mut self, history: &[PastBatch]) {
        if self.cadence.is_none() && self.mode == Mode::Commit {
            self.seed = Seed::from_history(history).map(Box::new);
        }
    }

    /// Returns when it must be called again.
    pub async fn sync(&mut self, order: &Order<'_>) -> Result<Option<Instant>, Stop> {
        self.has_audited = false;
        let outcome = self.try_sync(order).await;
        if matches!(&outcome, Err(Stop::Failed(why)) if why.reason == Reason::GroupConflict) {
            self.sink.do_without_member().await;
        }
        outcome
    }

    /// For a job that has retired. Whatever is known of the group will be old when it comes back.
    pub async fn rest(&mut self) {
        (self.cadence, self.seed, self.unjudged, self.group.next_audit) = (None, None, None, None);
        self.sink.do_without_member().await;
    }

    /// Ends when the member has joined or has gone. Never returns while there is none.
    pub fn member_changed(&mut self, span: impl FnOnce() -> Span) -> impl Future<Output = ()> {
        self.sink.member_changed(span)
    }

    /// The batch that the group's mark names. `None` without a mark.
    pub fn marked_batch(&self) -> Option<Option<u64>> {
        self.group.marked.map(|(_, batch)| batch)
    }

    /// A topic that is denied is a failure, even though the others are committed.
    pub fn problem(&self) -> Option<&Problem> {
        self.group.skipped.problem().filter(|problem| problem.reason == Reason::KafkaDenied)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Problem> {
        let GroupState { skipped, undeleted, twin, .. } = &self.group;
        let skipped = skipped.problem().filter(|_| self.problem().is_none());
        [skipped, undeleted.problem(), twin.problem(), self.sink.warning()].into_iter().flatten()
    }

    async fn try_sync(&mut self, order: &Order<'_>) -> Result<Option<Instant>, Stop> {
        let (now, verdict) = (Instant::now(), order.verdict);
        // A group that never got an offset from this task is none of its business.
        if self.mode == Mode::Observe || verdict.counted.is_empty() && self.group.held.is_empty() {
            return Ok(None);
        }
        // An idle group is audited before each repeat, and that is enough once it has proved quiet.
        let is_idle = !verdict.has_records_waiting
            && self.group.holds(&verdict.position)
            && self.group.has_proved_quiet();
        let is_due =
            |group: &GroupState, by| group.next_audit.is_none_or(|due| due <= by && !is_idle);
        if self.unjudged.is_some() || is_due(&self.group, now - AUDIT_SLACK) {
            self.audit(order).await?;
        }
        let mut until = None;
        if self.mode == Mode::Commit {
            if order.may_be_outdated
                && !self.group.has_committed
                && self.group.is_ahead_of(&verdict.position)
            {
                return Ok(None);
            }
            let has_committed;
            (has_committed, until) = self.commit_if_due(order).await?;
            self.delete_dropped(order).await?;
            if is_due(&self.group, now) && has_committed {
                until = until.into_iter().chain([now + AUDIT_AFTER_COMMIT]).min();
            } else if is_due(&self.group, now) {
                self.audit(order).await?;
            }
            self.group.share_memory_with(&verdict.counted);
        }
        Ok(until.into_iter().chain(self.settle_member(order).await?).min())
    }

    async fn audit(&mut self, order: &Order<'_>) -> Result<(), Stop> {
        if self.has_audited {
            return Ok(());
        }
        let (held, read_at) = match self.unjudged.take().filter(|it| it.1.elapsed() < AUDIT_SLACK) {
            Some(unjudged) => *unjudged,
            None => (self.sink.offsets().await?, Instant::now()),
        };
        let position = &order.verdict.position;
        let (group_count, is_fresh) = (order.group_count, order.read_at >= read_at);
        let audit = Audit { group: self.sink.name(), held: &held, group_count, position, is_fresh };
        if self.group.audited(Instant::now(), &audit)? == Finding::ReadAgain {
            self.unjudged = Some(Box::new((held, read_at)));
            return Err(Stop::ReadAgain);
        }
        self.has_audited = true;
        let (now, seed) = (clock::now(), self.seed.take().filter(|_| held.is_empty()));
        self.cadence.get_or_insert_with(|| match Mark::of_group(&held, &position.offsets) {
            Some(mark) => {
                // The group may still hold topics that the job has dropped.
                let mut sent = mark.recall(&held).position;
                sent.offsets.retain(|partition, _| position.offsets.contains_key(partition));
                Cadence::resume(now.steady, seconds(now.wall), &mark, &sent)
            }
            None => Cadence::new(now.steady, seed.map(|seed| *seed)),
        });
        Ok(())
    }

    /// Returns whether it has committed, and when the next commit is due.
    async fn commit_if_due(&mut self, order: &Order<'_>) -> Result<(bool, Option<Instant>), Stop> {
        let Order { urge, verdict, .. } = *order;
        let pace = Pace::new(verdict, order.has_job_failed, seconds(clock::wall()));
        // The mark is all that will be left of a skip, so it cannot wait for an idle job's repeat.
        let skip = verdict.skip.as_ref().map(|it| &it.summary);
        if skip.is_some() && skip != self.skip.as_deref() {
            (self.skip, self.group.needs_repair) = (skip.copied().map(Box::new), true);
        }
        let position = match self.decide(urge, verdict, pace) {
            Decision::Commit(position) => position,
            Decision::Wait(wait) => return Ok((false, Instant::now().checked_add(wait))),
        };
        // An unstarted partition that the group already has is repeated too, or Burrow would read STOP.
        let mut commit = position.clone();
        for (partition, &offset) in &order.judge.coverage.unnamed.unstarted {
            if pace.is_stalled || self.group.held.contains_key(partition) {
                commit.offsets.insert(partition.clone(), offset);
            }
        }
        if commit.offsets.is_empty() {
            return Ok((false, None));
        }
        let is_repeat = urge == Urge::Paced && self.group.holds(&position);
        // A repeat does not queue, or new batches would wait behind those of every stalled job.
        if is_repeat && self.sink.is_crowded() {
            let pause = REPEAT_PUT_OFF.mul_f64(0.5 + fastrand::f64());
            return Ok((false, Some(Instant::now() + pause)));
        }
        let urgency = if is_repeat { Urgency::Repeat } else { Urgency::NewBatch };
        if let Err(until) = self.sink.destination.budget.spend(urgency, urge == Urge::Paced).await {
            return Ok((false, Some(until)));
        }
        // A stale copy of a checkpoint only ever repeats itself, while records wait. If it did not
        // look first, each repeat would overwrite the evidence of the live daemon.
        let is_audit_due = self.group.next_audit <= Some(Instant::now());
        if is_repeat && (pace.has_records_waiting || is_audit_due) || self.group.guard.has_twin() {
            self.audit(order).await?;
        }

        let cadence = self.cadence.as_mut().expect("an audit has passed");
        let now = clock::now();
        let (at, window) = (seconds(now.wall), cadence.window_after_commit(now.steady));
        let stored = Some(Stored { at, window, memory: order.judge.memory(), ..*order.stored });
        let mark = Mark { query: commit.query, batch: commit.batch, stored }.to_string();
        // Before the wait, which a reload can cut short.
        self.group.guard.will_send(commit.query, &mark);
        let answer = self.sink.commit(&commit.offsets, &mark).await;
        self.group.committed(&commit, answer)?;
        cadence.committed(clock::now().steady, &position, pace);
        let wait = match self.decide(Urge::Paced, verdict, pace) {
            Decision::Commit(_) => Duration::ZERO,
            Decision::Wait(wait) => wait,
        };
        Ok((true, Instant::now().checked_add(wait)))
    }

    fn decide(&mut self, urge: Urge, verdict: &Verdict, pace: Pace) -> Decision {
        let cadence = self.cadence.as_mut().expect("an audit has passed");
        match urge {
            Urge::Paced if !self.group.needs_repair => {
                cadence.decide(clock::now().steady, &verdict.position, pace)
            }
            Urge::IfNew if self.group.holds(&verdict.position) => Decision::Wait(Duration::MAX),
            _ => cadence.force(&verdict.position),
        }
    }

    async fn delete_dropped(&mut self, order: &Order<'_>) -> Result<(), Stop> {
        let coverage = &order.judge.coverage;
        let dropped = |held: &Offsets| {
            Vec::from_iter(held.keys().filter(|it| coverage.has_dropped(it, order.logs)).cloned())
        };
        if !order.is_whole
            || self.group.held == coverage.counted
            || dropped(&self.group.held).is_empty()
        {
            return Ok(());
        }
        self.audit(order).await?;
        let dropped = dropped(&self.group.held);
        if !dropped.is_empty() {
            let answer = self.sink.delete_offsets(&dropped).await;
            self.group.deleted(self.sink.name(), &dropped, answer);
        }
        Ok(())
    }

    async fn settle_member(&mut self, order: &Order<'_>) -> Result<Option<Instant>, Stop> {
        loop {
            let wish = match order.urge {
                _ if !order.wants_member || self.mode != Mode::Commit => Wish::NoMember,
                // A single sync would take its member away again at once.
                Urge::Now => Wish::NoMember,
                Urge::Paced
                    if order.judge.coverage.unnamed.undecided.is_empty() || !order.is_asking =>
                {
                    Wish::new(&order.judge.coverage, &self.group, order.logs)
                }
                _ => Wish::Unchanged,
            };
            match self.sink.settle(wish, self.has_audited).await? {
                Settled::Until(due) => return Ok(due),
                Settled::NeedsAudit => self.audit(order).await?,
            }
        }
    }
}
