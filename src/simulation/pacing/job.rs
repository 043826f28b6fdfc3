//! Spark jobs of many shapes, and the topics that they read.

use fastrand::Rng;

use super::{DAY, Ends, HOUR, MINUTE, Millis, SECOND};

/// Spark's default `minBatchesToRetain`.
pub const RETAINED: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    EverySecond,
    Bursts,
    Backlog,
    IdleNights,
    HourLongBatches,
    Hourly,
    HourlyDozen,
    OftenSlow,
    RarelySlow,
    LogNormal,
    LongPauses,
}

#[derive(Clone, Copy)]
pub struct Batch {
    pub planned: Millis,
    pub finished: Millis,
    pub offsets: Ends,
}

pub struct Job {
    tick: Millis,
    /// The log ends at each tick.
    ends: Vec<Ends>,
    pub batches: Vec<Batch>,
}

impl Shape {
    /// Long enough for the checkpoint to hold a history.
    pub fn warm_up(self) -> Millis {
        match self {
            Self::HourLongBatches | Self::Hourly | Self::HourlyDozen | Self::Backlog => 12 * HOUR,
            _ => 2 * HOUR,
        }
    }

    fn has_traffic(self, at: Millis) -> bool {
        match self {
            Self::Bursts => at % (20 * MINUTE) < 2 * MINUTE,
            Self::IdleNights => at % DAY < 14 * HOUR,
            _ => true,
        }
    }

    /// A batch starts at the next multiple of this.
    fn trigger(self) -> Millis {
        match self {
            Self::EverySecond | Self::Bursts | Self::LongPauses => SECOND,
            Self::Backlog | Self::IdleNights | Self::OftenSlow | Self::RarelySlow => 10 * SECOND,
            Self::Hourly | Self::HourlyDozen => HOUR,
            Self::HourLongBatches | Self::LogNormal => 1,
        }
    }

    fn batch_duration(self, rng: &mut Rng) -> Millis {
        match self {
            Self::OftenSlow if rng.f64() < 0.03 => 10 * MINUTE,
            Self::RarelySlow if rng.f64() < 0.001 => 10 * MINUTE,
            Self::HourLongBatches => rng.i64(54 * MINUTE..66 * MINUTE),
            Self::Hourly => rng.i64(MINUTE..5 * MINUTE),
            Self::HourlyDozen => rng.i64(SECOND..5 * SECOND),
            Self::LogNormal => {
                let radius = (-2.0 * (1.0 - rng.f64()).ln()).sqrt();
                let normal = radius * (std::f64::consts::TAU * rng.f64()).cos();
                (30_000.0 * normal.exp()) as Millis
            }
            _ => self.trigger() * rng.i64(30..95) / 100,
        }
    }
}

impl Job {
    pub fn on(tick: Millis, ends: Vec<Ends>) -> Self {
        Self { tick, ends, batches: Vec::new() }
    }

    /// A job that runs until `death`, on a topic that has steady traffic from then until `end`.
    pub fn generate(shape: Shape, death: Millis, end: Millis, rng: &mut Rng) -> Self {
        let mut ends = [0; 4];
        let ends = (0..end / SECOND + 60).map(|second| {
            if second * SECOND >= death || shape.has_traffic(second * SECOND) {
                // About 100 and 3 records a second, 3 a minute, and one in 5 minutes.
                let dice = rng.i64(0..i64::MAX);
                ends[0] += dice % 201;
                ends[1] += (dice >> 12) % 7;
                ends[2] += i64::from((dice >> 24) % 20 == 0);
                ends[3] += i64::from((dice >> 40) % 300 == 0);
            }
            ends
        });
        let mut job = Self::on(SECOND, ends.collect());
        job.run(shape, death, rng);
        job
    }

    pub fn ends_at(&self, at: Millis) -> Ends {
        self.ends[(at / self.tick) as usize]
    }

    /// When the record at this offset came.
    pub fn arrival(&self, partition: usize, offset: i64) -> Millis {
        self.ends.partition_point(|ends| ends[partition] <= offset) as Millis * self.tick
    }

    /// The dead job comes back for one batch.
    pub fn revive(&mut self, at: Millis) {
        let planned = at - MINUTE;
        self.batches.push(Batch { planned, finished: at, offsets: self.ends_at(planned) });
    }

    /// When records began to wait behind `batch`.
    pub fn behind_from(&self, batch: &Batch) -> Millis {
        let ticks = self.ends.partition_point(|ends| *ends <= batch.offsets);
        batch.finished.max(ticks as Millis * self.tick)
    }

    fn run(&mut self, shape: Shape, death: Millis, rng: &mut Rng) {
        let trigger = shape.trigger();
        let mut next_pause = rng.i64(0..4 * HOUR);
        let mut now = if shape == Shape::Backlog { 10 * HOUR } else { 0 };
        let mut offsets = [0; 4];
        while now < death {
            now = (now / trigger + 1) * trigger;
            let available = self.ends_at(now.min(death));
            let limit = match shape {
                // A fifth more than arrives, so it catches up after two days.
                Shape::Backlog => Some(1240),
                Shape::HourlyDozen => Some(32_000),
                _ => None,
            };
            // Spark runs no batch without new records.
            while offsets != available {
                let mut duration = shape.batch_duration(rng);
                if shape == Shape::LongPauses && now >= next_pause {
                    duration = 30 * MINUTE;
                    next_pause = now + rng.i64(3 * HOUR..5 * HOUR);
                }
                if now + duration >= death {
                    return;
                }
                offsets = limit.map_or(available, |limit| rate_limited(offsets, available, limit));
                self.batches.push(Batch { planned: now, finished: now + duration, offsets });
                now += duration;
                // Only `AvailableNow` goes on to the end of what it found.
                if shape != Shape::HourlyDozen {
                    break;
                }
            }
        }
    }
}

/// `maxOffsetsPerTrigger`: each partition gets its share of the limit, and at least one record.
fn rate_limited(from: Ends, available: Ends, limit: i64) -> Ends {
    let waiting: Ends = std::array::from_fn(|p| available[p] - from[p]);
    let total: i64 = waiting.iter().sum();
    std::array::from_fn(|p| from[p] + (limit * waiting[p] / total).max(1).min(waiting[p]))
}
