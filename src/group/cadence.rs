//! When to commit, given the verdict, so that Burrow comes to the same one. Pure.
//!
//! Burrow reads STOP when a group is silent for longer than its window spans, and STALL when the
//! window holds one offset only. While a job may still be healthy, repeats come as late as STOP
//! allows, so each widens the window and few are needed. Once it is not, they fill the window.

use std::time::{Duration, SystemTime};

use super::mark::Mark;
use super::seed::Seed;
use super::stored::Stored;
use super::window::Window;
use crate::checkpoint::QueryTag;
use crate::clock::{between, length_of};
use crate::job::{Health, Position, Verdict};
use crate::text::hash;

const MIN_SILENCE: Duration = Duration::from_secs(1);
/// Both are inside the week after which Kafka and Burrow forget a group. Only a wait of weeks
/// needs more than the first.
const MAX_SILENCE: [Duration; 2] = [Duration::from_hours(24), Duration::from_hours(5 * 24)];
/// A caught-up job's repeats start at the first, and double up to the second.
const IDLE_SILENCE: [Duration; 2] = [Duration::from_secs(60), Duration::from_mins(10)];
/// A repeat comes a quarter of the span before STOP would, but no sooner than this.
const TIME_TO_RESTART: Duration = Duration::from_mins(5);
const STALLED_SILENCE: Duration = Duration::from_secs(30);
/// A stall begins with enough quick repeats to fill a window of up to 20.
const QUICK_REPEATS: u8 = 20;
const QUICK_SILENCE: Duration = Duration::from_secs(5);

impl Mark {
    /// A daemon that wrote this mark and is still at work commits again within this time.
    pub fn longest_silence(&self) -> Duration {
        let span = self.stored.as_ref().map_or(Duration::ZERO, |stored| stored.window.span());
        let when_idle = (span * 2).clamp(IDLE_SILENCE[0], IDLE_SILENCE[1]) + IDLE_SILENCE[0];
        span.min(MAX_SILENCE[1] + IDLE_SILENCE[0]).max(when_idle)
    }

    /// Whether its writer has stopped. A dead job must be known to be so before its page ends.
    pub fn is_left_alone(&self, now: f64) -> bool {
        self.stored.as_ref().is_some_and(|Stored { at, memory, is_gone, .. }| {
            let longest =
                if memory.is_stalled { STALLED_SILENCE * 4 } else { self.longest_silence() };
            *is_gone || length_of(now - at) > longest
        })
    }
}

/// What the cadence takes from a verdict.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub has_records_waiting: bool,
    pub is_stalled: bool,
    pub allowed_wait: Duration,
    pub time_to_next_batch: Duration,
    /// For how long a new batch should wait for the end of its run.
    pub hold: Duration,
}

impl Pace {
    /// While the job is known to have failed, any record that waits is a stall.
    pub fn new(verdict: &Verdict, has_job_failed: bool, now: f64) -> Self {
        Self {
            has_records_waiting: verdict.has_records_waiting,
            is_stalled: verdict.health == Health::Stalled
                || has_job_failed && verdict.has_records_waiting,
            allowed_wait: length_of(verdict.allowed_wait),
            hold: length_of(verdict.passes_over_until - now),
            time_to_next_batch: length_of(verdict.next_batch_at - now),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Send this, and call [`Cadence::committed`] if the broker accepts it.
    Commit(Position),
    /// Ask again after this long at the latest.
    Wait(Duration),
}

#[derive(Debug)]
pub struct Cadence {
    /// The time that the window's ages are counted back from.
    as_of: SystemTime,
    window: Window,
    seed: Option<Box<Seed>>,
    sent: Option<Summary>,
    stalled_repeats: u8,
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
    fn of(Position { query, batch, offsets }: &Position) -> Self {
        Self { query: *query, batch: *batch, progress: hash((query, offsets)) }
    }
}

impl Cadence {
    /// For an empty group. With a seed, the first commits are of earlier batches.
    pub fn new(now: SystemTime, seed: Option<Seed>) -> Self {
        let seed = seed.map(Box::new);
        Self { as_of: now, window: Window::default(), seed, sent: None, stalled_repeats: 0 }
    }

    /// For a group that got `held` with this mark. `wall` is the present by the mark's clock.
    pub fn resume(now: SystemTime, wall: f64, mark: &Mark, held: &Position) -> Self {
        let mut window = mark.stored.as_ref().map(|stored| stored.window).unwrap_or_default();
        window.age(length_of(wall - mark.written_at().unwrap_or(wall)));
        Self { window, sent: Some(Summary::of(held)), ..Self::new(now, None) }
    }

    pub fn decide(&mut self, now: SystemTime, position: &Position, pace: Pace) -> Decision {
        self.advance_to(now);
        let is_of_use = |seed: &Seed| {
            pace.has_records_waiting
                && !pace.is_stalled
                && Seed::carries(pace.time_to_next_batch)
                && self.sent.is_none_or(|sent| sent.query == position.query)
                && seed.leads_to(position)
                && !seed.time_left(pace.allowed_wait).is_zero()
        };
        self.seed = self.seed.take().filter(|seed| is_of_use(seed));
        match (self.time_to_commit(Summary::of(position), pace), &self.seed) {
            (Duration::ZERO, Some(seed)) => Decision::Commit(seed.stand_in(position)),
            (Duration::ZERO, None) => Decision::Commit(position.clone()),
            (wait, _) => Decision::Wait(wait),
        }
    }

    /// For a commit of the newest batch out of turn, which earlier offsets must not follow.
    pub fn force(&mut self, position: &Position) -> Decision {
        self.seed = None;
        Decision::Commit(position.clone())
    }

    /// The window as a commit at this moment leaves it.
    pub fn window_after_commit(&mut self, now: SystemTime) -> Window {
        self.advance_to(now);
        let mut window = self.window;
        window.record_commit();
        window
    }

    /// The broker accepted `position`.
    pub fn committed(&mut self, now: SystemTime, position: &Position, pace: Pace) {
        self.window = self.window_after_commit(now);
        self.sent = Some(Summary::of(position));
        self.stalled_repeats =
            if pace.is_stalled { self.stalled_repeats.saturating_add(1) } else { 0 };
        self.seed.iter_mut().for_each(|seed| seed.record_commit());
    }

    /// Only ages are kept, so a clock that steps back merely loses the time since the last call.
    fn advance_to(&mut self, now: SystemTime) {
        let elapsed = between(std::mem::replace(&mut self.as_of, now), now);
        self.window.age(elapsed);
        self.seed.iter_mut().for_each(|seed| seed.age(elapsed));
    }

    fn time_to_commit(&self, seen: Summary, pace: Pace) -> Duration {
        let (window, allowed) = (&self.window, pace.allowed_wait);
        let Some((silence, sent)) = window.silence().zip(self.sent) else { return Duration::ZERO };
        let most = (allowed / 6).clamp(MAX_SILENCE[0], MAX_SILENCE[1]);
        let after = |longest: Duration| longest.clamp(MIN_SILENCE, most).saturating_sub(silence);
        // The shortest window that this allows takes over 700 steps to fill with repeats.
        let step = (allowed / 500).clamp(MIN_SILENCE, most);
        let before_stop = after(window.span() - (window.span() / 4).min(TIME_TO_RESTART));

        if let Some(seed) = &self.seed {
            return before_stop.min(seed.time_left(allowed));
        }
        // While records wait, a batch that read none of them would only use up the window.
        if seen.progress != sent.progress || (seen.batch != sent.batch && !pace.has_records_waiting)
        {
            // A run's batches would use it up for a partition that waits for the next run.
            return before_stop.min(window.next_turn(step).max(pace.hold));
        }
        // Up to a tenth early, by an amount of the group's own, so that groups drift out of step.
        let spread = |silence: Duration| silence - silence / 1000 * (seen.progress % 100) as u32;
        if !pace.has_records_waiting {
            after(spread((window.last_gap() * 2).clamp(IDLE_SILENCE[0], IDLE_SILENCE[1]).max(step)))
        } else if pace.is_stalled {
            let is_filling = self.stalled_repeats < QUICK_REPEATS;
            before_stop.min(after(if is_filling { QUICK_SILENCE } else { spread(STALLED_SILENCE) }))
        } else if window.span().is_zero() {
            // A lone commit is an error however soon it is repeated, unless Burrow is set to wait
            // for a full window. Start wide, so that the window is not full before the job is due.
            after(allowed / 80)
        } else {
            before_stop
        }
    }
}
