//! The rule itself.
//!
//! Burrow reads STOP when a group is silent for longer than its window spans, and STALL when the
//! window holds one offset only. While a job may still be healthy, repeats come as late as STOP
//! allows, so each widens the window and few are needed. Once it is not, they fill the window.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use super::mark::Memory;
use super::seed::Seed;
use super::waits::Waits;
use super::window::Window;
use super::{Commit, Decision, Mark, PastBatch, Position, QueryTag, between};
use crate::offsets::Offsets;

const MIN_SILENCE: Duration = Duration::from_secs(1);
/// Well inside the week after which Kafka and Burrow forget a group.
const MAX_SILENCE: Duration = Duration::from_hours(24);
const IDLE_SILENCE: Duration = Duration::from_secs(60);
const STALLED_SILENCE: Duration = Duration::from_secs(30);
/// A stall begins with enough quick repeats to fill a window of up to 20.
const QUICK_REPEATS: u8 = 20;
const QUICK_SILENCE: Duration = Duration::from_secs(5);

impl Mark {
    /// A daemon that wrote this mark and is still at work commits again within this time.
    pub fn longest_silence(&self) -> Duration {
        let span = self.memory.as_ref().map_or(Duration::ZERO, |memory| memory.window.span());
        span.clamp(2 * IDLE_SILENCE, MAX_SILENCE + IDLE_SILENCE)
    }
}

/// Decides when one group gets a commit.
#[derive(Debug)]
pub struct Pacer {
    configured_stall_after: Option<Duration>,
    memory: Memory,
    /// How long records had waited when the checkpoint was last read.
    waited_at_last_look: Duration,
    looked_at: SystemTime,
    /// What the group held at the start, until the first position is there to compare it with.
    found: Option<Box<(Mark, Offsets)>>,
    seed: Option<Box<Seed>>,
    seen: Option<Summary>,
    sent: Option<Summary>,
    stalled_repeats: u8,
    job_failed: bool,
    /// An open transaction keeps the job from the records that wait.
    is_blocked: bool,
    /// The job failed or was blocked in this wait, so its length says nothing about a healthy job.
    wait_is_outage: bool,
    /// The present wait cannot have begun before this. `None` if no daemon was watching.
    earliest_wait_start: Option<SystemTime>,
}

/// Enough of a position to notice a change, at a size that does not grow with its partitions.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Summary {
    query: QueryTag,
    batch: Option<u64>,
    /// A hash of the query and its offsets.
    progress: u64,
}

impl Summary {
    fn of(query: QueryTag, batch: Option<u64>, offsets: &Offsets) -> Self {
        let mut hasher = DefaultHasher::new();
        (query, offsets).hash(&mut hasher);
        Self { query, batch, progress: hasher.finish() }
    }
}

impl Pacer {
    /// `found` is what the group holds, if that is ours. `may_seed` allows the first commits to be
    /// of earlier batches, which is only right for an empty group and a caller that keeps running.
    pub fn start(
        now: SystemTime,
        stall_after: Option<Duration>,
        found: Option<(&Mark, &Offsets)>,
        history: &[PastBatch],
        may_seed: bool,
    ) -> Self {
        let remembered = found.and_then(|(mark, _)| mark.memory.as_deref().copied());
        let memory = remembered.unwrap_or_else(|| Memory {
            as_of: now,
            window: Window::default(),
            waited: None,
            waits: Waits::from_history(history),
        });
        let seed = (may_seed && found.is_none()).then(|| Seed::from_history(history));
        let mut pacer = Self {
            configured_stall_after: stall_after,
            memory,
            waited_at_last_look: memory.waited.unwrap_or_default(),
            looked_at: now,
            found: found.map(|(mark, offsets)| Box::new((mark.clone(), offsets.clone()))),
            seed: seed.flatten().map(Box::new),
            seen: None,
            sent: None,
            stalled_repeats: 0,
            job_failed: false,
            is_blocked: false,
            wait_is_outage: false,
            earliest_wait_start: remembered
                .and_then(|memory| memory.as_of.checked_sub(memory.waited.unwrap_or_default())),
        };
        pacer.looked_at = pacer.memory.as_of;
        pacer.advance_to(now);
        pacer
    }

    /// Call [`Self::observe`] first.
    pub fn decide(&self, position: &Position) -> Decision {
        let wait = self.time_to_commit();
        match &self.seed {
            _ if !wait.is_zero() => Decision::Wait(wait),
            Some(seed) => Decision::Commit(self.commit_of(seed.stand_in(position))),
            None => Decision::Commit(self.commit_of(position.clone())),
        }
    }

    /// A blocked job is not stalled. Once it is free, it gets a whole `stall_after` to move.
    pub fn set_blocked(&mut self, is_blocked: bool) {
        if std::mem::replace(&mut self.is_blocked, is_blocked) && !is_blocked {
            self.memory.waited = self.memory.waited.map(|_| Duration::ZERO);
            self.earliest_wait_start = Some(self.memory.as_of);
        }
        self.wait_is_outage |= is_blocked;
    }

    /// Whether the wait may have begun unwatched, so long ago that it is overdue.
    pub fn may_be_overdue(&self) -> bool {
        let is_long_ago = |start| between(start, self.memory.as_of) >= self.stall_after();
        self.memory.waited.is_some() && self.earliest_wait_start.is_none_or(is_long_ago)
    }

    /// For when other evidence shows that records have waited for `stall_after`.
    pub fn declare_overdue(&mut self) {
        let stall_after = self.stall_after();
        self.memory.waited = self.memory.waited.map(|waited| waited.max(stall_after));
        self.seed = None;
    }

    /// While the job is known to have failed, any record that waits is a stall.
    pub fn set_job_failed(&mut self, failed: bool) {
        self.job_failed = failed;
    }

    /// The broker accepted `commit`.
    pub fn committed(&mut self, now: SystemTime, commit: &Commit) {
        self.advance_to(now);
        self.memory.window.record_commit();
        self.sent = Some(Summary::of(commit.mark.query, commit.mark.batch, &commit.offsets));
        self.stalled_repeats =
            if self.is_stalled() { self.stalled_repeats.saturating_add(1) } else { 0 };
        // A forced commit is of the newest batch, and earlier offsets must not follow it.
        self.seed.take_if(|_| self.sent == self.seen);
        if let Some(seed) = &mut self.seed {
            seed.record_commit();
        }
    }

    /// How long records may wait before the job counts as stalled.
    pub fn stall_after(&self) -> Duration {
        self.configured_stall_after.unwrap_or_else(|| self.memory.waits.stall_after())
    }

    pub fn has_records_waiting(&self) -> bool {
        self.memory.waited.is_some()
    }

    /// Whether records have waited for `stall_after`.
    pub fn is_overdue(&self) -> bool {
        self.memory.waited.is_some_and(|waited| waited >= self.stall_after())
    }

    pub fn is_stalled(&self) -> bool {
        self.job_failed && self.has_records_waiting() || self.is_overdue() && !self.is_blocked
    }

    /// Only ages are kept, so a clock that steps back merely loses the time since the last call.
    fn advance_to(&mut self, now: SystemTime) {
        let memory = &mut self.memory;
        let elapsed = between(std::mem::replace(&mut memory.as_of, now), now);
        memory.window.age(elapsed);
        memory.waits.age(elapsed);
        memory.waited = memory.waited.map(|waited| waited.saturating_add(elapsed));
        if let Some(seed) = &mut self.seed {
            seed.age(elapsed);
        }
    }

    /// Takes in what the caller has just read. `behind` says whether any record waits. While that
    /// is unknown, the last answer stands.
    pub fn observe(&mut self, now: SystemTime, position: &Position, behind: Option<bool>) {
        self.advance_to(now);
        if let Some((mark, mut offsets)) = self.found.take().map(|found| *found) {
            // The group may still hold topics that the job has dropped.
            offsets.retain(|partition, _| position.offsets.contains_key(partition));
            self.sent = Some(Summary::of(mark.query, mark.batch, &offsets));
            // And it lacks those that the broker refuses, which is no sign of progress.
            let mut known = position.offsets.clone();
            known.append(&mut offsets);
            self.seen = Some(Summary::of(mark.query, mark.batch, &known));
        }
        let seen = Summary::of(position.query, position.batch, &position.offsets);
        let before = self.seen.replace(seen).unwrap_or(seen);

        let looked_before = std::mem::replace(&mut self.looked_at, now);
        let has_just_begun =
            self.memory.waited.is_none() && between(looked_before, now) <= 2 * IDLE_SILENCE;
        if before.query != seen.query && behind != Some(false) {
            // No daemon was watching the query that has replaced the last one.
            self.earliest_wait_start = None;
        } else if behind == Some(false)
            || has_just_begun && self.earliest_wait_start == Some(looked_before)
        {
            self.earliest_wait_start = Some(now);
        } else if before.progress != seen.progress {
            self.earliest_wait_start = Some(looked_before);
        }
        let behind = behind.unwrap_or(self.memory.waited.is_some());
        self.is_blocked &= behind && before.progress == seen.progress;
        let wait_ended = before.progress != seen.progress && self.memory.waited.take().is_some();
        if wait_ended && !self.wait_is_outage {
            // Not up to now: the time since the last look may be our own downtime.
            self.memory.waits.record(self.waited_at_last_look);
        }
        self.wait_is_outage = behind && (self.job_failed || self.wait_is_outage && !wait_ended);
        self.memory.waited = behind.then(|| self.memory.waited.unwrap_or_default());
        self.waited_at_last_look = self.memory.waited.unwrap_or_default();

        if let Some(seed) = &self.seed {
            let same_history = before.query == seen.query && seed.leads_to(position);
            let is_over = seed.time_left(self.stall_after()).is_zero();
            if is_over || !behind || !same_history || self.job_failed {
                self.seed = None;
            }
        }
    }

    fn time_to_commit(&self) -> Duration {
        let Memory { window, waited, .. } = &self.memory;
        let (Some(silence), Some(sent), Some(seen)) = (window.silence(), self.sent, self.seen)
        else {
            return Duration::ZERO;
        };
        let after =
            |longest: Duration| longest.clamp(MIN_SILENCE, MAX_SILENCE).saturating_sub(silence);
        let stall_after = self.stall_after();
        // The shortest window that this allows takes over 700 steps to fill with repeats.
        let step = (stall_after / 600).clamp(MIN_SILENCE, MAX_SILENCE);
        let before_stop = after(window.span() / 4 * 3);

        if let Some(seed) = &self.seed {
            return before_stop.min(seed.time_left(stall_after));
        }
        // While records wait, a batch that read none of them would only use up the window.
        if seen.progress != sent.progress || (seen.batch != sent.batch && waited.is_none()) {
            return before_stop.min(window.next_turn(step));
        }
        // Up to a tenth early, by an amount of the group's own, so that groups drift out of step.
        let spread = |silence: Duration| silence - silence / 1000 * (seen.progress % 100) as u32;
        let Some(waited) = *waited else { return after(spread(step.max(IDLE_SILENCE))) };
        if self.is_stalled() {
            let is_filling = self.stalled_repeats < QUICK_REPEATS;
            before_stop.min(after(if is_filling { QUICK_SILENCE } else { spread(STALLED_SILENCE) }))
        } else if window.span().is_zero() {
            // A lone commit is an error however soon it is repeated, unless Burrow is set to wait
            // for a full window. Start wide, so that the window is not full before `stall_after`.
            after((stall_after / 80).min(IDLE_SILENCE))
        } else {
            before_stop.min(if self.is_blocked { Duration::MAX } else { stall_after - waited })
        }
    }

    /// The commit of this position, whether or not one is due.
    pub fn commit_of(&self, Position { query, batch, offsets, .. }: Position) -> Commit {
        let mut memory = Box::new(self.memory);
        memory.window.record_commit();
        Commit { offsets, mark: Mark { query, batch, memory: Some(memory) } }
    }
}
