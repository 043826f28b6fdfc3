//! Learns how long a healthy job leaves records waiting.

use std::time::Duration;

use super::{PastBatch, between};

const DAY: Duration = Duration::from_hours(24);
const MIN_STALL_AFTER: Duration = Duration::from_mins(5);
/// A quick job's checkpoint shows only its last minutes, so the first hour gets more patience.
const LEAST_GUESS: Provisional =
    Provisional { length: MIN_STALL_AFTER, expires_in: Duration::from_hours(1) };

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Waits {
    /// The two longest, longest first. They shrink as they age.
    pub longest: [Duration; 2],
    /// A wait that outlasted `stall_after`. It was an outage, unless one like it follows soon.
    pub overrun: Provisional,
    /// A long gap between the checkpoint's batches. It may have been idle time, so it only stands
    /// in until real waits have been seen.
    pub guess: Provisional,
}

/// A length that is forgotten after a time. Zero is none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Provisional {
    pub length: Duration,
    pub expires_in: Duration,
}

/// The time between a job's batches. A gap that came three times is a schedule, so this is the
/// third longest. Among a few gaps, it is the median.
pub fn usual_gap(history: &[PastBatch]) -> Duration {
    let gaps = history.windows(2).map(|pair| between(pair[0].planned_at, pair[1].planned_at));
    let mut gaps: Vec<_> = gaps.collect();
    gaps.sort_unstable_by(|a, b| b.cmp(a));
    gaps.get((gaps.len() / 2).min(2)).copied().unwrap_or_default()
}

impl Waits {
    pub fn from_history(history: &[PastBatch]) -> Self {
        let mut waits = Self::default();
        let mut previous = None;
        for batch in history {
            waits.age(between(previous.unwrap_or(batch.planned_at), batch.planned_at));
            previous = Some(batch.planned_at);
            waits.record(between(batch.planned_at, batch.finished_at).min(DAY));
        }
        let gap = usual_gap(history);
        waits.guess = Provisional {
            length: gap.max(LEAST_GUESS.length),
            expires_in: gap.saturating_mul(4).max(LEAST_GUESS.expires_in),
        };
        waits
    }

    pub fn stall_after(&self) -> Duration {
        self.longest[1].max(self.guess.length).saturating_mul(2).max(MIN_STALL_AFTER)
    }

    pub fn record(&mut self, wait: Duration) {
        let (shorter, longer) = (wait.min(self.overrun.length), wait.max(self.overrun.length));
        if wait <= self.stall_after() {
            self.rank(wait);
        } else if shorter >= longer / 4 {
            // Two overruns of a kind are a habit of the job's.
            self.overrun = Provisional::default();
            self.rank(shorter);
            self.rank(shorter);
        } else {
            let expires_in = wait.max(DAY).saturating_mul(2);
            self.overrun = Provisional { length: wait, expires_in };
        }
    }

    pub fn age(&mut self, elapsed: Duration) {
        for wait in &mut self.longest {
            // Slow enough that a wait which comes once a day, or back to back, stays covered.
            let half_life = wait.saturating_mul(4).max(3 * DAY);
            let kept = (-elapsed.div_duration_f64(half_life)).exp2();
            *wait = Duration::try_from_secs_f64(wait.as_secs_f64() * kept).unwrap_or(*wait);
        }
        self.overrun.age(elapsed);
        self.guess.age(elapsed);
    }

    fn rank(&mut self, wait: Duration) {
        let [first, second] = self.longest;
        self.longest = [first.max(wait), second.max(first.min(wait))];
    }
}

impl Provisional {
    fn age(&mut self, elapsed: Duration) {
        self.expires_in = self.expires_in.saturating_sub(elapsed);
        if self.expires_in.is_zero() {
            self.length = Duration::ZERO;
        }
    }
}
