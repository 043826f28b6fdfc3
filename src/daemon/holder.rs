//! Which of several checkpoints holds a group. Pure.
//!
//! Releases are ordered by Spark's own timestamps, which a copy or a restore does not change.

use std::time::{Duration, SystemTime};

use crate::checkpoint::QueryTag;
use crate::clock::between;
use crate::group::Mark;
use crate::job::PastBatch;

pub const LEAST_PATIENCE: Duration = Duration::from_secs(60);

/// What one checkpoint says of its job's life.
#[derive(Clone, Copy, Debug)]
pub struct Trace {
    pub query: QueryTag,
    /// The newest finished batch, and when it was planned.
    pub finished: Option<(u64, SystemTime)>,
    pub last_active: SystemTime,
    pub is_retired: bool,
}

/// The checkpoint that the group's mark names. Copies share a query id, so among them the batch
/// decides: `has_commit` says whose batch of that number ends at the group's offsets.
pub fn named_by_mark(
    traces: &[Option<Trace>],
    mark: &Mark,
    has_commit: impl Fn(usize) -> bool,
) -> Option<usize> {
    let copies = traces.iter().enumerate().filter_map(|(index, trace)| Some((index, (*trace)?)));
    let best =
        copies.filter(|(_, trace)| trace.query == mark.query).min_by_key(|(index, trace)| {
            let batch = trace.finished.map(|(id, _)| id);
            let distance = batch.unwrap_or_default().abs_diff(mark.batch.unwrap_or_default());
            (!has_commit(*index), batch < mark.batch, distance)
        });
    best.map(|(index, _)| index)
}

/// One that has finished a batch comes before one that has only started.
pub fn most_recently_active(traces: impl Iterator<Item = (usize, Trace)>) -> Option<usize> {
    let ranked =
        traces.max_by_key(|(_, it)| (!it.is_retired, it.finished.is_some(), it.last_active));
    ranked.map(|(index, _)| index)
}

/// A challenger has finished a batch since the holder last did anything.
pub fn challenges(release: &Trace, holder: &Trace) -> bool {
    release.finished.is_some_and(|(_, planned_at)| planned_at > holder.last_active)
}

/// A gap that came three times is a schedule, so this is the third longest. Among a few, it is the median.
fn usual_gap(history: &[PastBatch]) -> Duration {
    let gaps = history
        .windows(2)
        .map(|pair| between(pair[0].timing.planned_at, pair[1].timing.planned_at));
    let mut gaps: Vec<_> = gaps.collect();
    gaps.sort_unstable_by(|a, b| b.cmp(a));
    gaps.get((gaps.len() / 2).min(2)).copied().unwrap_or_default()
}

/// How long the holder may stay silent once it is challenged.
pub fn patience(holder: &[PastBatch], challenger: &[PastBatch]) -> Duration {
    // A holder with a single batch has no usual gap, and the same job's is the best guess.
    let gap = usual_gap(if holder.len() > 1 { holder } else { challenger });
    gap.saturating_mul(2).max(LEAST_PATIENCE)
}

/// When the challenger first finished a batch after the holder's last. Counting from there, and not
/// from the holder's last batch, keeps two live releases from swapping after a lull.
pub fn challenge_start(
    holder: &Trace,
    challenger: &Trace,
    batches: &[PastBatch],
) -> Option<SystemTime> {
    // The history's times may be by the store's clock, so only their differences count.
    let (id, planned_at) = challenger.finished?;
    let newest =
        batches.iter().rfind(|batch| batch.timing.id <= id).map(|batch| batch.timing.planned_at);
    let times = batches
        .iter()
        .filter_map(|batch| planned_at.checked_sub(between(batch.timing.planned_at, newest?)));
    times.chain([planned_at]).find(|time| *time > holder.last_active)
}
