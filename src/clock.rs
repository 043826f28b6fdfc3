//! The time, which a simulation can replace.

use std::sync::LazyLock;
use std::time::SystemTime;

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

#[cfg(test)]
thread_local! {
    static SIMULATED_START: std::cell::Cell<Option<(SystemTime, Instant)>> = Default::default();
}

/// From here on, this thread's wall clock follows tokio's, which a test can pause.
#[cfg(test)]
pub fn simulate() {
    let start = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1_800_000_000);
    SIMULATED_START.set(Some((start, Instant::now())));
}
