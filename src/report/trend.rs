//! Whether a job is catching up, and when it will have.

use serde::Serialize;

use crate::job::Pace;

/// The job's position and the log end are sampled up to this far apart.
const JITTER_SECONDS: f64 = 10.0;
/// A job whose pace is this close to that of its producers is steady.
const STEADY_SHARE: f64 = 0.05;

/// The numbers are those of the metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    CatchingUp = -1,
    Steady = 0,
    FallingBehind = 1,
}

/// In records a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    pub finished: f64,
    pub arriving: f64,
    /// A difference of up to this says nothing.
    noise: f64,
}

impl Rates {
    pub fn of(pace: Pace, lag: i64, lag_seconds: Option<f64>) -> Option<Self> {
        let finished = pace.records_per_second();
        let least_noise = finished * STEADY_SHARE;
        let growth = pace.growth.filter(|(_, seconds)| *seconds >= 2.0 * JITTER_SECONDS);
        let watched = growth.map(|(records, seconds)| {
            let arriving = (finished + records / seconds).max(0.0);
            Self { finished, arriving, noise: least_noise.max(arriving * JITTER_SECONDS / seconds) }
        });
        // What waits shows how fast records have come. That can be held against the job's pace only
        // if a limit, and not the log end, set the size of its batches.
        let is_limited = pace.records > 0.0 && lag as f64 > 3.0 * pace.records;
        let age = lag_seconds.filter(|age| is_limited && *age > 0.0);
        let estimated =
            age.map(|age| Self { finished, arriving: lag as f64 / age, noise: least_noise });
        // A short watch can hide a real difference in its noise.
        let is_conclusive =
            |it: &Self| it.direction() != Direction::Steady || it.noise <= least_noise;
        watched.filter(is_conclusive).or(estimated).or(watched)
    }

    pub fn direction(self) -> Direction {
        match self.finished - self.arriving {
            gain if gain > self.noise => Direction::CatchingUp,
            gain if gain < -self.noise => Direction::FallingBehind,
            _ => Direction::Steady,
        }
    }

    pub fn catch_up_seconds(self, lag: i64) -> Option<f64> {
        (self.direction() == Direction::CatchingUp)
            .then(|| (lag as f64 / (self.finished - self.arriving)).ceil())
    }
}

/// An old pace says nothing about a job that may have died.
pub fn is_silent_too_long(silent_seconds: f64, pace: Pace) -> bool {
    silent_seconds > 2.0 * pace.seconds + JITTER_SECONDS
}

#[cfg(test)]
mod tests {
    use super::Direction::*;
    use super::*;

    /// For a job that finishes 150 records a second, in batches of 10 s.
    fn trend(growth: Option<(f64, f64)>, lag: i64, age: f64) -> Option<(Direction, Option<f64>)> {
        let rates = Rates::of(Pace { records: 1500.0, seconds: 10.0, growth }, lag, Some(age))?;
        Some((rates.direction(), rates.catch_up_seconds(lag)))
    }

    #[test]
    fn a_job_that_gains_50_a_second_needs_a_second_for_each_50() {
        let expected = Some((CatchingUp, Some(6200.0)));
        assert_eq!(trend(None, 310_000, 3100.0), expected, "at the first look");
        assert_eq!(trend(Some((-15_000.0, 300.0)), 310_000, 60.0), expected, "after a burst");
    }

    #[test]
    fn a_job_that_is_too_slow_never_catches_up() {
        assert_eq!(trend(Some((3000.0, 300.0)), 3000, 20.0), Some((FallingBehind, None)));
    }

    #[test]
    fn a_job_that_keeps_up_has_no_trend_until_it_is_watched_and_jitter_is_none() {
        assert_eq!(trend(None, 1400, 9.0), None);
        assert_eq!(trend(Some((700.0, 30.0)), 1400, 9.0), Some((Steady, None)));
    }
}
