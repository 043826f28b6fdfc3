//! When to commit, so that a monitor that judges a group by its last ten commits tells the truth.
//!
//! Everything here is pure: the caller brings the time and does the I/O. `docs/pacing.md` gives
//! the rule and its limits.

mod mark;
mod pacer;
mod seed;
#[cfg(test)]
mod tests;
mod waits;
mod window;

use std::time::{Duration, SystemTime};

pub use mark::{Mark, QueryTag};
pub use pacer::Pacer;
pub use waits::usual_gap;

use crate::offsets::Offsets;

/// How many of the newest batches [`Pacer::start`] wants offsets for.
pub const HISTORY_DEPTH: usize = 10;

/// How far the job has got.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub query: QueryTag,
    /// `None` before the first finished batch, when `offsets` are the initial ones.
    pub batch: Option<u64>,
    pub offsets: Offsets,
}

/// A finished batch that the checkpoint still holds. Lists of them run from oldest to newest.
/// Its times are by another clock, so pacing never compares them with ours.
#[derive(Clone, Debug, PartialEq)]
pub struct PastBatch {
    pub id: u64,
    pub planned_at: SystemTime,
    pub finished_at: SystemTime,
    /// Known for the newest [`HISTORY_DEPTH`] batches only.
    pub offsets: Option<Offsets>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Send this, and call [`Pacer::committed`] if the broker accepts it.
    Commit(Commit),
    /// Ask again after this long at the latest.
    Wait(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub offsets: Offsets,
    /// The metadata for every partition.
    pub mark: Mark,
}

/// Zero if `later` is not later: clocks differ, and they step.
pub fn between(earlier: SystemTime, later: SystemTime) -> Duration {
    later.duration_since(earlier).unwrap_or_default()
}
