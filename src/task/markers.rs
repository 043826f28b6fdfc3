//! Gaps at the end of a log that a live job will never read.
//!
//! A transaction ends in a marker, which takes an offset and holds no record. Continuous and
//! real-time jobs stop just past their last record, and so stay short of the log end. No record is
//! fetched, so the evidence is a batch that was planned after the gap was there, and left it unread.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::log_view::LogView;
use super::probe::Probe;
use crate::clock::Now;
use crate::offsets::{Offsets, Partition};

/// One for each producer whose transaction ends after the last record.
const MOST_MARKERS: i64 = 16;
/// A wider gap is made of aborted records. Since it could also be real ones, it takes this many
/// batches in a row that read nothing at all.
const EMPTY_BATCHES_FOR_WIDE_GAP: u8 = 3;

#[derive(Default)]
pub struct Markers {
    gaps: BTreeMap<Partition, Gap>,
    empty_batches: u8,
}

#[derive(Clone, Copy)]
struct Gap {
    from: i64,
    to: i64,
    doubt: Option<Doubt>,
}

#[derive(Clone, Copy)]
enum Doubt {
    /// The gap was not watched, so it may have been written after this time.
    MayBeNewerThan(SystemTime),
    MayBeOpenTransaction,
}

impl Markers {
    /// A batch that was planned at `planned_at` has finished at `after`.
    pub fn note_batch(
        &mut self,
        now: Now,
        [before, after]: [&Offsets; 2],
        planned_at: SystemTime,
        was_watched: bool,
        logs: &impl LogView,
    ) {
        self.empty_batches = if before == after { self.empty_batches.saturating_add(1) } else { 0 };
        self.gaps.retain(|_, gap| gap.doubt.is_none());
        let unmoved =
            after.iter().filter(|(partition, offset)| before.get(partition) == Some(offset));
        for (partition, &from) in unmoved {
            let Some(end) = logs.end_past(partition, from) else { continue };
            let is_known = self
                .gaps
                .get(partition)
                .is_some_and(|gap| (gap.from, gap.to) == (from, end.offset));
            let may_be_gap = end.offset - from <= MOST_MARKERS
                || self.empty_batches >= EMPTY_BATCHES_FOR_WIDE_GAP;
            let doubt = match now.wall - (now.instant - end.since) <= planned_at {
                _ if is_known || !may_be_gap => continue,
                true => Doubt::MayBeOpenTransaction,
                false if was_watched => continue,
                false => Doubt::MayBeNewerThan(planned_at),
            };
            self.gaps.insert(partition.clone(), Gap { from, to: end.offset, doubt: Some(doubt) });
        }
    }

    /// Returns `counted`, moved past each gap that is certain.
    pub fn review(&mut self, counted: &Offsets, logs: &impl LogView, probe: &mut Probe) -> Offsets {
        let mut waits_from = counted.clone();
        self.gaps.retain(|partition, gap| {
            let is_narrow = gap.to - gap.from <= MOST_MARKERS;
            let has_grown = logs.end_past(partition, gap.to).is_some();
            if counted.get(partition) != Some(&gap.from) || has_grown && !is_narrow {
                return false;
            }
            if let Some(doubt) = gap.doubt {
                let is_old = match doubt {
                    Doubt::MayBeNewerThan(time) => {
                        probe.first_from(partition, time).map(|first| first < 0)
                    }
                    Doubt::MayBeOpenTransaction => Some(true),
                };
                match is_old.zip(probe.last_stable(partition)) {
                    Some((true, stable)) if stable >= gap.to => gap.doubt = None,
                    verdict => return verdict.is_none(),
                }
            }
            waits_from.insert(partition.clone(), gap.to);
            true
        });
        waits_from
    }
}
