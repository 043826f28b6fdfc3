//! Jobs that pause, and the topics that they read, over many weeks.

use fastrand::Rng;

use super::job::{Batch, Job};
use super::{DAY, Ends, HOUR, MINUTE, Millis, SECOND};

pub const WEEK: Millis = 7 * DAY;
/// The daemon is installed in the week after this, so that a monthly job has a history.
pub const INSTALL: Millis = 20 * WEEK;

pub struct Kind {
    pub name: &'static str,
    pub runs: Runs,
    pub traffic: Traffic,
    /// The median time in which a missed run must be reported.
    pub within: Millis,
    pub keys: &'static str,
}

#[derive(Clone, Copy)]
pub enum Runs {
    /// At each whole hour for which this holds of the day and the hour, for about so many minutes
    /// and in so many batches.
    At(fn(Millis, Millis) -> bool, Millis, i64),
    /// So many minutes apart, for about so many, and in so many batches.
    Every(Millis, Millis, i64),
    Irregular,
    /// A batch every 10 s, at each time for which this holds.
    While(fn(Millis) -> bool),
    /// The same, but it is stopped in a batch.
    StoppedAfter(fn(Millis) -> bool),
    /// `minOffsetsPerTrigger` is 200.
    WhenEnough,
}

#[derive(Clone, Copy)]
pub enum Traffic {
    Steady,
    /// The mean time between records.
    Sparse(Millis),
    NightlyDump,
    /// 2 records a second by day, and a fortieth of that in the small hours.
    Fading,
}

const fn kind(name: &'static str, runs: Runs, traffic: Traffic, minutes: Millis) -> Kind {
    Kind { name, runs, traffic, within: minutes * MINUTE, keys: "" }
}

fn is_weekday(day: Millis) -> bool {
    day % 7 < 5
}

fn in_office(time: Millis) -> bool {
    let time = time + summer(time);
    is_weekday(time / DAY) && (8 * HOUR..18 * HOUR).contains(&(time % DAY))
}

/// Two outages on days in a row that began at one hour, and another later on.
pub fn has_outage(time: Millis) -> bool {
    let hour = (time - INSTALL) / HOUR - 24 * 24;
    [2..5, 26..30, 400..460].iter().any(|hours| hours.contains(&hour))
}

/// The clocks go forward in the third week, and back in the ninth.
fn summer(time: Millis) -> Millis {
    HOUR * Millis::from(
        (INSTALL + 2 * WEEK + 6 * DAY..INSTALL + 8 * WEEK + 6 * DAY).contains(&time),
    )
}

use Runs::*;
use Traffic::*;

pub const KINDS: [Kind; 29] = [
    kind("always on, with outages", While(|time| !has_outage(time)), Steady, 6),
    kind("always on, sparse topic", While(|_| true), Sparse(HOUR), 6),
    kind("every 5 min", Every(5, 0, 1), Steady, 6),
    kind("every 15 min", Every(15, 2, 1), Steady, 6),
    kind("every 15 min, for 7", Every(15, 7, 1), Steady, 6),
    kind("hourly, 1 batch", Every(60, 3, 1), Steady, 10),
    kind("hourly, 40 batches", Every(60, 12, 40), Steady, 10),
    kind("hourly, for 35 min", Every(60, 35, 40), Steady, 10),
    kind("hourly, sparse topic", Every(60, 3, 1), Sparse(HOUR), 10),
    kind(
        "hourly in office hours",
        At(|day, hour| is_weekday(day) && (8..=18).contains(&hour), 3, 1),
        Steady,
        10,
    ),
    kind("every 5 h", Every(300, 10, 1), Steady, 45),
    kind(
        "at 6, 12 and 18 on weekdays",
        At(|day, hour| is_weekday(day) && [6, 12, 18].contains(&hour), 10, 1),
        Steady,
        60,
    ),
    kind("daily, 1 batch", At(|_, hour| hour == 2, 10, 1), Steady, 135),
    kind("daily, 40 batches", At(|_, hour| hour == 2, 40, 40), Steady, 135),
    kind("daily, 300 batches", At(|_, hour| hour == 2, 60, 300), Steady, 135),
    kind(
        "daily, with reruns",
        At(|day, hour| hour == 2 || hour == 11 && day % 10 == 3, 10, 1),
        Steady,
        135,
    ),
    kind("daily, sparse topic", At(|_, hour| hour == 2, 10, 1), Sparse(DAY), 135),
    kind("a nightly dump, read an hour later", At(|_, hour| hour == 2, 10, 1), NightlyDump, 135),
    kind("weekdays, 1 batch", At(|day, hour| is_weekday(day) && hour == 2, 10, 1), Steady, 135),
    kind("weekdays, 40 batches", At(|day, hour| is_weekday(day) && hour == 2, 40, 40), Steady, 135),
    kind(
        "weekdays, 300 batches",
        At(|day, hour| is_weekday(day) && hour == 2, 60, 300),
        Steady,
        135,
    ),
    kind("always on in office hours", While(in_office), Steady, 135),
    kind("the same, stopped in a batch", StoppedAfter(in_office), Steady, 135),
    kind("weekly", At(|day, hour| day % 7 == 0 && hour == 2, 60, 1), Steady, 15 * 60),
    kind("every 30 days", At(|day, hour| day % 30 == 0 && hour == 2, 60, 1), Steady, 72 * 60),
    kind("traffic that fades under minOffsetsPerTrigger", WhenEnough, Fading, 16),
    kind("irregular, 10 to 60 min apart", Irregular, Steady, 120),
    kind(
        "a schedule that changes from hourly to daily",
        At(|day, hour| hour == 2 || day < INSTALL / DAY + 40, 3, 1),
        Steady,
        135,
    ),
    Kind {
        keys: "schedule = '0 0 * ? * *'\ngrace = '4m'",
        ..kind("hourly, with a schedule and a grace of 4 min", Every(60, 3, 1), Sparse(HOUR), 4)
    },
];

impl Kind {
    pub fn is_always_on(&self) -> bool {
        matches!(self.runs, While(_) | StoppedAfter(_) | WhenEnough)
    }

    pub fn job(&self, end: Millis, rng: &mut Rng) -> Job {
        let is_quick = self.is_always_on() || matches!(self.runs, Every(5, ..));
        let (tick, begin) = if is_quick { (10 * SECOND, INSTALL - 2 * WEEK) } else { (MINUTE, 0) };
        let mut ends = [0; 4];
        // A death near the end needs records for a while after it.
        let ends = (0..(end + 40 * DAY) / tick).map(|step| {
            let (time, hour) = (step * tick, (step * tick + summer(step * tick)) % DAY / HOUR);
            let records = match self.traffic {
                _ if time < begin => 0,
                Steady => rng.i64(50..150),
                Sparse(gap) => i64::from(rng.i64(0..gap) < tick),
                NightlyDump => 1000 * i64::from(hour == 1 && time % HOUR < 5 * MINUTE),
                Fading => {
                    i64::from(rng.bool()) + [0, 2, 19][(hour - 3).abs().clamp(1, 3) as usize - 1]
                }
            };
            let partition = if records == 1 { rng.usize(..4) } else { 0 };
            ends[partition] += records;
            ends[1] += i64::from(records > 50 && rng.i64(0..5 * MINUTE) < tick);
            ends
        });
        let mut job = Job::on(tick, ends.collect());
        let mut start = begin + HOUR;
        while start < end {
            start = self.run(&mut job, start, rng);
        }
        job
    }

    /// Adds the run that is due at `time`, if one is. Returns the next time to try.
    fn run(&self, job: &mut Job, time: Millis, rng: &mut Rng) -> Millis {
        let (last, local) = (job.batches.last().copied(), time + summer(time));
        let from = last.map_or([0; 4], |batch| batch.offsets);
        let waiting = job.ends_at(time).iter().sum::<i64>() - from.iter().sum::<i64>();
        let (is_due, jitter, length, batches, step) = match self.runs {
            At(is_due, minutes, batches) => (
                is_due(local / DAY, local % DAY / HOUR),
                2 * MINUTE,
                minutes * MINUTE,
                batches,
                HOUR,
            ),
            Every(apart, minutes, batches) => {
                (true, apart * 2 * SECOND, (minutes * MINUTE).max(SECOND), batches, apart * MINUTE)
            }
            Irregular => (true, 1, 2 * MINUTE, 1, rng.i64(10 * MINUTE..HOUR)),
            While(is_on) | StoppedAfter(is_on) => (is_on(time), 1, 5 * SECOND, 1, 10 * SECOND),
            WhenEnough => (
                waiting >= 200 || last.is_some_and(|it| time >= it.planned + 15 * MINUTE),
                1,
                5 * SECOND,
                1,
                10 * SECOND,
            ),
        };
        if let (StoppedAfter(is_on), Some(last)) = (self.runs, job.batches.last_mut())
            && is_due
            && !is_on(time - step)
        {
            last.finished = time;
        }
        let (start, length) =
            (time + rng.i64(0..jitter.min(2 * MINUTE)), length * rng.i64(60..140) / 100);
        let to = job.ends_at(start);
        for batch in (1..=batches).filter(|_| is_due && to != from) {
            // Spark gives each partition at least one record a batch, so the small ones finish early.
            let share = |size: i64| (size * batch / batches).max(batch).min(size);
            let offsets: Ends = std::array::from_fn(|p| from[p] + share(to[p] - from[p]));
            let (planned, finished) =
                (start + length * (batch - 1) / batches, start + length * batch / batches);
            job.batches.push(Batch { planned, finished, offsets });
        }
        time + step
    }
}
