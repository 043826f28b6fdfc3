//! Which of several checkpoints holds a group. Pure.
//!
//! Releases are ordered by Spark's own timestamps, which a copy or a restore does not change.

use std::time::{Duration, SystemTime};

use crate::pacing::{Mark, PastBatch, QueryTag, between, usual_gap};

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
    let newest = batches.iter().rfind(|batch| batch.id <= id).map(|batch| batch.planned_at);
    let times = batches
        .iter()
        .filter_map(|batch| planned_at.checked_sub(between(batch.planned_at, newest?)));
    times.chain([planned_at]).find(|time| *time > holder.last_active)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offsets::Offsets;
    use crate::pacing::{Pacer, Position};

    fn at(second: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(second)
    }

    fn trace(query: &str, batch: u64, second: u64) -> Trace {
        Trace {
            query: QueryTag::of(Some(query)),
            finished: Some((batch, at(second))),
            last_active: at(second),
            is_retired: false,
        }
    }

    fn history(seconds: &[u64]) -> Vec<PastBatch> {
        let batch = |(id, &second)| PastBatch {
            id,
            planned_at: at(second),
            finished_at: at(second),
            offsets: None,
        };
        (0..).zip(seconds).map(batch).collect()
    }

    #[test]
    fn the_mark_names_the_holder_and_its_batch_tells_copies_apart() {
        let position = Position {
            query: QueryTag::of(Some("a")),
            batch: Some(50),
            offsets: Offsets::default(),
        };
        let mark = Pacer::start(at(0), None, None, &[], false).commit_of(position).mark;
        let traces =
            [trace("b", 50, 9), trace("a", 49, 1), trace("a", 80, 1), trace("a", 52, 1)].map(Some);
        assert_eq!(named_by_mark(&traces, &mark, |_| false), Some(3));
        assert_eq!(named_by_mark(&traces, &mark, |index| index == 2), Some(2));
        assert_eq!(named_by_mark(&traces[..1], &mark, |_| true), None);
    }

    #[test]
    fn a_challenge_starts_with_the_first_batch_after_the_holders_last() {
        let (holder, challenger) = (trace("a", 9, 1000), trace("b", 3, 9060));
        // By a store's clock that is 500 s ahead.
        let batches = history(&[1400, 9500, 9530, 9560]);
        assert!(challenges(&challenger, &holder) && !challenges(&holder, &challenger));
        assert_eq!(challenge_start(&holder, &challenger, &batches), Some(at(9000)));
    }

    #[test]
    fn patience_is_twice_the_usual_gap_and_at_least_a_minute() {
        let hourly = history(&[0, 3600, 7200]);
        assert_eq!(patience(&hourly, &[]), Duration::from_secs(7200));
        assert_eq!(patience(&history(&[0, 1, 2]), &hourly), LEAST_PATIENCE);
        assert_eq!(patience(&history(&[0]), &hourly), Duration::from_secs(7200));
    }
}
