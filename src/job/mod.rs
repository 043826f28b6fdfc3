//! Is the job healthy? Everything here is pure: it has no I/O, clock, randomness or log, and knows
//! nothing of groups. Times and lengths are in seconds, with times counted from 1970.

mod batches;
mod clocks;
mod coverage;
mod diagnosis;
mod judge;
mod lesson;
mod load;
mod losses;
mod memory;
mod past_log_end;
mod pauses;
mod placement;
mod probe;
mod progress;
mod snapshot;
mod succession;
#[cfg(test)]
mod tests;
mod verdict;
mod waits;

pub use batches::{Batch, SlowBatches};
pub use coverage::{Coverage, beyond_the_last, finished_offsets};
pub use diagnosis::Diagnosis;
pub use judge::Judge;
pub use lesson::batches_to_read;
pub use load::{Bottleneck, Load, Pace};
pub use losses::{Predecessor, Skipped, spell_range};
pub use memory::{Memory, Recalled};
pub use past_log_end::is_past_log_end;
pub use pauses::{Pause, Pauses};
pub use placement::{Fit, choose_cluster};
pub use probe::Probe;
pub use progress::{NoOffsets, PastBatch, Position, Progress};
pub use snapshot::{LogView, Snapshot};
pub use succession::{Career, Feeds, Kin, Life, successors};
pub use verdict::{Health, Verdict};

const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;
const WEEK: f64 = 7.0 * DAY;

/// No job is called stalled sooner than this, unless `stall_after` says so.
const LEAST_PATIENCE: f64 = 5.0 * MINUTE;

/// The value that this share of the others does not exceed.
fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get((values.len().checked_sub(1)? as f64 * share) as usize).copied()
}
