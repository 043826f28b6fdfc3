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
    /// For when nothing has been watched yet. The planned batch gives the job's pace only if a
    /// limit, and not the log end, set its size.
    pub fn from_one_look(
        planned: i64,
        batch_seconds: f64,
        lag: i64,
        lag_seconds: f64,
    ) -> Option<Self> {
        let is_limited = planned > 0 && lag / 3 > planned;
        let finished = planned as f64 / batch_seconds;
        (is_limited && batch_seconds > 0.0 && lag_seconds > 0.0).then(|| Self {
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

    pub fn catch_up_seconds(self, lag: i64) -> Option<f64> {
        (self.direction() == Direction::CatchingUp)
            .then(|| (lag as f64 / (self.finished - self.arriving)).ceil())
    }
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
            *self = Self { newest: reading, anchors: None };
            return;
        };
        if reading.batch == before.batch {
            return;
        }
        self.newest = Some(reading);
        self.anchors = Some(match self.anchors {
            None => (reading, reading),
            Some((_, next)) if reading.at.seconds_since(next.at) >= WINDOW_SECONDS => {
                (next, reading)
            }
            Some(anchors) => anchors,
        });
    }

    pub fn rates(&self) -> Option<Rates> {
        let ((first, _), last) = self.anchors.zip(self.newest)?;
        let seconds = last.at.seconds_since(first.at);
        let finished = (last.finished - first.finished) as f64 / seconds;
        let arriving = (finished + (last.lag - first.lag) as f64 / seconds).max(0.0);
        let noise = (finished * STEADY_SHARE).max(arriving * JITTER_SECONDS / seconds);
        (seconds >= 2.0 * JITTER_SECONDS).then_some(Rates { finished, arriving, noise })
    }
}
