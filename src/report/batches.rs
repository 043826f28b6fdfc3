//! A job's recent batches, as every view shows them.

use serde::Serialize;

use super::time::Millis;
use crate::job::{Batch, Load};

#[derive(Clone, Copy, Serialize)]
pub struct BatchStatus {
    pub id: u64,
    pub started_at: Millis,
    pub duration_seconds: Option<f64>,
    pub records: Option<u32>,
    /// The idle time before it.
    pub pause_seconds: Option<f64>,
}

/// Oldest first.
#[derive(Clone, Copy)]
pub struct RecentBatches<'a> {
    pub all: &'a [Batch],
    /// Continuous mode writes both files of an epoch at its end, so their times tell no duration.
    pub are_timed: bool,
}

impl RecentBatches<'_> {
    pub fn load(self) -> Load {
        if self.are_timed { Load::of(self.all) } else { Load::default() }
    }

    pub fn statuses(self) -> impl DoubleEndedIterator<Item = BatchStatus> {
        self.all.iter().enumerate().map(move |(place, batch)| {
            let before = self.all[..place].last().filter(|_| self.are_timed);
            BatchStatus {
                id: batch.id,
                started_at: Millis::of(batch.planned_at),
                duration_seconds: batch.duration().filter(|_| self.are_timed),
                records: batch.records,
                pause_seconds: before.and_then(|before| before.pause_until(batch)),
            }
        })
    }
}
