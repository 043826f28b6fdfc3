//! Bounds a cluster's commits a second, with new batches ahead of repeats.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::warn;

/// How many seconds' worth may be spent at once, as after a start.
const BURST_SECONDS: f64 = 10.0;
const WARN_EVERY: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    NewBatch,
    Repeat,
}

/// A token bucket whose lower half is kept for new batches.
pub struct Budget {
    per_second: f64,
    bucket: Mutex<Bucket>,
}

struct Bucket {
    tokens: f64,
    filled_at: Instant,
    warned_at: Option<Instant>,
}

impl Budget {
    pub fn new(per_second: u32, now: Instant) -> Self {
        let per_second = f64::from(per_second);
        let bucket = Bucket { tokens: per_second * BURST_SECONDS, filled_at: now, warned_at: None };
        Self { per_second, bucket: Mutex::new(bucket) }
    }

    /// Nothing queues. A caller that can come back later, with whatever is newest by then, is told
    /// when. Any other is kept waiting.
    pub async fn spend(&self, urgency: Urgency, can_come_back: bool) -> Result<(), Instant> {
        while !self.allows(urgency, Instant::now()) {
            let pause = Duration::from_secs_f64(0.5 + fastrand::f64());
            if can_come_back {
                return Err(Instant::now() + pause);
            }
            sleep(pause).await;
        }
        Ok(())
    }

    fn allows(&self, urgency: Urgency, now: Instant) -> bool {
        let capacity = self.per_second * BURST_SECONDS;
        let mut bucket = self.bucket.lock();
        bucket.tokens =
            capacity.min(bucket.tokens + (now - bucket.filled_at).as_secs_f64() * self.per_second);
        bucket.filled_at = bucket.filled_at.max(now);
        let reserve = if urgency == Urgency::Repeat { capacity / 2.0 } else { 0.0 };
        if bucket.tokens >= reserve + 1.0 {
            bucket.tokens -= 1.0;
            return true;
        }
        if bucket.warned_at.is_none_or(|at| now >= at + WARN_EVERY) {
            bucket.warned_at = Some(now);
            warn!(
                max_commits_per_second = self.per_second,
                "the cluster's commit budget is used up, so commits are late and monitors may show \
                 false lag. If this lasts, raise max_commits_per_second"
            );
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(budget: &Budget, urgency: Urgency, now: Instant) -> usize {
        std::iter::repeat_with(|| budget.allows(urgency, now))
            .take_while(|allowed| *allowed)
            .count()
    }

    #[test]
    fn repeats_leave_half_the_burst_to_new_batches() {
        let now = Instant::now();
        let budget = Budget::new(10, now);
        assert_eq!(granted(&budget, Urgency::Repeat, now), 50);
        assert_eq!(granted(&budget, Urgency::NewBatch, now), 50);
    }

    #[test]
    fn under_overload_new_batches_get_the_whole_rate() {
        let start = Instant::now();
        let budget = Budget::new(10, start);
        granted(&budget, Urgency::NewBatch, start);
        for second in 1..100 {
            let now = start + Duration::from_secs(second);
            assert_eq!(granted(&budget, Urgency::Repeat, now), 0);
            assert_eq!(granted(&budget, Urgency::NewBatch, now), 10);
        }
    }
}
