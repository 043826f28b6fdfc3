//! The time, which a simulation can replace.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

/// One moment by each of the daemon's clocks. Decisions take it as an argument.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// For timers.
    pub instant: Instant,
    /// For comparisons with the times that Spark, stores and producers write.
    pub wall: SystemTime,
    /// The wall clock without its steps, which pacing would take for a long wait.
    pub steady: SystemTime,
}

pub fn now() -> Now {
    static START: LazyLock<(SystemTime, Instant)> =
        LazyLock::new(|| (SystemTime::now(), Instant::now()));
    let instant = Instant::now();
    #[cfg(test)]
    if let Some((wall, start)) = SIMULATED_START.get() {
        let wall = wall + (instant - start);
        return Now { instant, wall, steady: wall };
    }
    Now { instant, wall: SystemTime::now(), steady: START.0 + (instant - START.1) }
}

pub fn wall() -> SystemTime {
    now().wall
}

/// Zero if `later` is not later: clocks differ, and they step.
pub fn between(earlier: SystemTime, later: SystemTime) -> Duration {
    later.duration_since(earlier).unwrap_or_default()
}

pub fn since_1970(time: SystemTime) -> Duration {
    between(UNIX_EPOCH, time)
}

/// Since 1970. The judge counts in these, since no sum of them can overflow.
pub fn seconds(time: SystemTime) -> f64 {
    since_1970(time).as_secs_f64()
}

/// The reverse of `seconds`, within the years that RFC 3339 can spell.
pub fn time_of(seconds: f64) -> SystemTime {
    UNIX_EPOCH + length_of(seconds)
}

/// Zero for a negative length.
pub fn length_of(seconds: f64) -> Duration {
    const END_OF_YEAR_9999: f64 = 253_402_300_799.0;
    Duration::try_from_secs_f64(seconds.min(END_OF_YEAR_9999)).unwrap_or_default()
}

#[cfg(test)]
thread_local! {
    static SIMULATED_START: std::cell::Cell<Option<(SystemTime, Instant)>> = Default::default();
}

/// From here on, this thread's wall clock follows tokio's, which a test can pause.
#[cfg(test)]
pub fn simulate() {
    let start = UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    SIMULATED_START.set(Some((start, Instant::now())));
}
