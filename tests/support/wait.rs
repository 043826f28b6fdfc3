//! Waiting on conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a busy machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `probe` gives a value, or panics naming `what` was awaited.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, probe)
}

#[track_caller]
pub fn eventually_within<T>(limit: Duration, what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(limit, probe) else { panic!("waited {limit:?} for {what}") };
    value
}

/// For what takes minutes with default settings, or shares Spark with other tests. It polls slowly.
#[track_caller]
pub fn patiently<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    eventually_within(5 * PATIENCE, what, || {
        probe().or_else(|| {
            sleep(Duration::from_secs(1));
            None
        })
    })
}

/// Polls until `probe` gives `expected`, or panics with the last value that it gave.
#[track_caller]
pub fn eventually_eq<T: Debug + PartialEq>(what: &str, expected: &T, mut probe: impl FnMut() -> T) {
    if poll(PATIENCE, || (probe() == *expected).then_some(())).is_none() {
        assert_eq!(&probe(), expected, "waited {PATIENCE:?} for {what}");
    }
}

fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let value = probe();
        if value.is_some() || started.elapsed() > limit {
            return value;
        }
        sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)),
        );
    }
}
