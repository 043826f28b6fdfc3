//! Times, and what the kernel says about a process.

use std::fmt;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use crate::support::process::{cpu_seconds, peak_mb, resident_mb, threads};
use crate::table::time;

pub struct Percentiles {
    pub p50: Duration,
    pub p99: Duration,
}

impl Percentiles {
    pub fn of(samples: impl IntoIterator<Item = Duration>) -> Self {
        let mut samples = Vec::from_iter(samples);
        samples.sort_unstable();
        let at = |percent: usize| samples[(samples.len() * percent).div_ceil(100) - 1];
        Self { p50: at(50), p99: at(99) }
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "p50 {}, p99 {}", time(self.p50), time(self.p99))
    }
}

#[track_caller]
pub fn between(earlier: SystemTime, later: SystemTime) -> Duration {
    later.duration_since(earlier).expect("the clock does not step back")
}

pub fn sleep_until(moment: Instant) {
    sleep(moment.saturating_duration_since(Instant::now()));
}

#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub resident_mb: f64,
    /// Since the process started.
    pub peak_mb: f64,
    /// The most that were seen.
    pub threads: usize,
    pub percent_of_core: f64,
}

/// Watches several processes over one stretch of time.
pub fn footprints(pids: &[u32], window: Duration) -> Vec<Footprint> {
    let started = Instant::now();
    let before: Vec<_> = pids.iter().map(|&pid| cpu_seconds(pid)).collect();
    let mut all = vec![Footprint::default(); pids.len()];
    while started.elapsed() < window {
        sleep(Duration::from_millis(500));
        for (footprint, &pid) in all.iter_mut().zip(pids) {
            footprint.threads = footprint.threads.max(threads(pid));
        }
    }
    for ((footprint, &pid), before) in all.iter_mut().zip(pids).zip(before) {
        let used = cpu_seconds(pid) - before;
        footprint.percent_of_core = 100.0 * used / started.elapsed().as_secs_f64();
        footprint.resident_mb = resident_mb(pid);
        footprint.peak_mb = peak_mb(pid);
    }
    all
}
