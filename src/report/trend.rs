//! Whether a job is catching up, and when it will have.

use serde::Serialize;

use super::time::Millis;

/// The trend is taken over one to two times this, or over the last two batches if they are slower.
const WINDOW_SECONDS: f64 = 300.0;
/// The job's position and the log end are sampled up to this far apart.
const JITTER_SECONDS: f64 = 10.0;
/// A job whose pace is this close to that of its producers is steady.
const STEADY_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    CatchingUp,
    Steady,
    FallingBehind,
}

/// In records a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    pub finished: f64,
    pub arriving: f64,
    /// A difference of up to this says nothing.
    pub noise: f64,
}

impl Rates {
    /// For when nothing has been watched yet, and the job is over three batches behind.
    pub fn from_one_look(
        finished: f64,
        batch_seconds: f64,
        lag: i64,
        lag_seconds: f64,
    ) -> Option<Self> {
        let is_limited = finished > 0.0 && lag as f64 > 3.0 * finished * batch_seconds;
        (is_limited && lag_seconds > 0.0).then(|| Self {
            finished,
            arriving: lag as f64 / lag_seconds,
            noise: finished * STEADY_SHARE,
        })
    }

    pub fn direction(self) -> Direction {
        match self.finished - self.arriving {
            gain if gain > self.noise => Direction::CatchingUp,
            gain if gain < -self.noise => Direction::FallingBehind,
            _ => Direction::Steady,
        }
    }

    /// A short window can hide a real difference in its noise.
    pub fn is_conclusive(self) -> bool {
        self.direction() != Direction::Steady || self.noise <= self.finished * STEADY_SHARE
    }

    pub fn catch_up_seconds(self, lag: i64) -> Option<f64> {
        (self.direction() == Direction::CatchingUp)
            .then(|| (lag as f64 / (self.finished - self.arriving)).ceil())
    }
}

/// Old rates say nothing about a job that may have died.
pub fn is_silent_too_long(silent_seconds: f64, usual_seconds: f64) -> bool {
    silent_seconds > 2.0 * usual_seconds + JITTER_SECONDS
}

/// The totals over all partitions at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub at: Millis,
    pub batch: u64,
    pub partitions: usize,
    pub finished: i64,
    pub lag: i64,
}

/// Lag is a sawtooth, so only readings from just after a batch are compared.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trend {
    newest: Option<Reading>,
    /// Where the window starts, and where it will start next.
    anchors: Option<(Reading, Reading)>,
    /// The longest time between two batches since each anchor, in seconds.
    longest_gaps: (f64, f64),
}

impl Trend {
    /// `None` is a gap, after which the first reading may lie anywhere on a tooth.
    pub fn observe(&mut self, reading: Option<Reading>) {
        let follows = |(before, now): &(Reading, Reading)| {
            before.partitions == now.partitions
                && before.batch <= now.batch
                && before.finished <= now.finished
        };
        let Some((before, reading)) = self.newest.zip(reading).filter(follows) else {
            *self = Self { newest: reading, ..Self::default() };
            return;
        };
        if reading.batch == before.batch {
            return;
        }
        self.newest = Some(reading);
        let gap = reading.at.seconds_since(before.at);
        self.longest_gaps = (self.longest_gaps.0.max(gap), self.longest_gaps.1.max(gap));
        self.anchors = Some(match self.anchors {
            None => (reading, reading),
            Some((_, next)) if reading.at.seconds_since(next.at) >= WINDOW_SECONDS => {
                self.longest_gaps = (self.longest_gaps.1, 0.0);
                (next, reading)
            }
            Some(anchors) => anchors,
        });
    }

    pub fn rates(&self, now: Millis) -> Option<Rates> {
        let ((first, _), last) = self.anchors.zip(self.newest)?;
        if is_silent_too_long(now.seconds_since(last.at), self.longest_gaps.0) {
            return None;
        }
        let seconds = last.at.seconds_since(first.at);
        let finished = (last.finished - first.finished) as f64 / seconds;
        let arriving = (finished + (last.lag - first.lag) as f64 / seconds).max(0.0);
        let noise = (finished * STEADY_SHARE).max(arriving * JITTER_SECONDS / seconds);
        (seconds >= 2.0 * JITTER_SECONDS).then_some(Rates { finished, arriving, noise })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Watches a job every 5 s, while 100 records a second arrive. Gives the rates at each look.
    fn watch(backlog: i64, batch_seconds: i64, batch_limit: i64, seconds: i64) -> Vec<Rates> {
        let (mut trend, mut finished) = (Trend::default(), 0);
        let looks = (5..=seconds).step_by(5).filter_map(|second| {
            let end = backlog + 100 * second;
            if second % batch_seconds == 0 {
                finished = (end - 100).min(finished + batch_limit);
            }
            let (at, batch) = (Millis(second * 1000), (second / batch_seconds) as u64);
            trend.observe(Some(Reading {
                at,
                batch,
                partitions: 1,
                finished,
                lag: end - finished,
            }));
            trend.rates(at)
        });
        looks.collect()
    }

    #[test]
    fn the_sawtooth_of_an_hourly_job_is_steady_throughout() {
        let looks = watch(0, 3600, i64::MAX / 2, 86_400);
        assert!(looks.len() > 15_000);
        assert!(looks.iter().all(|rates| rates.direction() == Direction::Steady));
    }

    #[test]
    fn a_job_that_gains_50_a_second_needs_a_second_for_each_50() {
        let rates = watch(360_000, 10, 1500, 1000).pop().unwrap();
        assert_eq!((rates.finished, rates.arriving), (150.0, 100.0));
        assert_eq!(rates.catch_up_seconds(310_000), Some(6200.0));
    }

    #[test]
    fn a_job_that_is_too_slow_never_catches_up() {
        let rates = watch(0, 10, 900, 1000).pop().unwrap();
        assert_eq!(
            (rates.direction(), rates.catch_up_seconds(9)),
            (Direction::FallingBehind, None)
        );
    }

    #[test]
    fn a_rewind_or_a_gap_starts_the_window_anew() {
        let reading = |batch: u64| {
            let (at, finished) = (Millis(batch as i64 * 60_000), batch as i64);
            Some(Reading { at, batch, partitions: 1, finished, lag: 1 })
        };
        for last in [reading(2), None] {
            let mut trend = Trend::default();
            (1..5).for_each(|batch| trend.observe(reading(batch)));
            assert!(trend.rates(Millis(240_000)).is_some());
            assert_eq!(
                trend.rates(Millis(400_000)),
                None,
                "a job that has fallen silent has no rates"
            );
            trend.observe(last);
            assert_eq!(trend.rates(Millis(240_000)), None);
        }
    }
}
