//! The job's recent batches, and how long one may take.

use std::sync::Arc;

use super::progress::PastBatch;
use super::{DAY, HOUR, LEAST_PATIENCE, quantile};
use crate::checkpoint::Timing;
use crate::clock::seconds;
use crate::offsets::Offsets;

/// Enough for a chart and for the usual duration. Thousands of queries each hold this many.
const KEPT: usize = 40;
/// For a batch with nothing to compare it with. It is often a backfill.
const UNKNOWN_LIMIT: f64 = HOUR;
/// However large a batch is.
const LONGEST_FOR_SIZE: f64 = 6.0 * HOUR;

/// A finished batch. A quick job finishes several between two looks, and only the newest is seen.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Batch {
    pub id: u64,
    pub planned_at: f64,
    pub(super) seconds: Option<f32>,
    /// The mean since the batch before it in the list.
    pub records: Option<u32>,
    /// How many records it left waiting, if the daemon saw it finish.
    pub backlog: Option<u32>,
    pub(super) has_whole_seconds: bool,
    pub(super) is_real_time: bool,
}

impl Batch {
    pub fn all(history: &[PastBatch]) -> Vec<Self> {
        let befores = [None].into_iter().chain(history.iter().map(Some));
        let mut all = Vec::from_iter(history.iter().zip(befores).map(|it| Self::new(it.0, it.1)));
        // Real-time mode shows only beside an earlier batch.
        if let [oldest, Self { is_real_time: true, .. }, ..] = &mut all[..] {
            oldest.seconds = history[0].timing.duration(true).map(|seconds| seconds as f32);
        }
        all
    }

    pub(super) fn new(
        PastBatch { timing, offsets }: &PastBatch,
        before: Option<&PastBatch>,
    ) -> Self {
        let is_real_time = before.is_some_and(|before| timing.is_real_time(&before.timing));
        let records = before.and_then(|before| {
            let batches = timing.id.checked_sub(before.timing.id).filter(|count| *count > 0)?;
            // Without Kafka offsets, nothing tells how much the batch read.
            let from = before.offsets.as_ref().filter(|offsets| !offsets.is_empty())?;
            records_between(from, offsets.as_ref()?).div_ceil(batches).try_into().ok()
        });
        Self {
            id: timing.id,
            planned_at: seconds(timing.planned_at),
            seconds: timing.duration(is_real_time).map(|seconds| seconds as f32),
            records,
            backlog: None,
            has_whole_seconds: timing.has_whole_seconds(),
            is_real_time,
        }
    }

    pub fn duration(&self) -> Option<f64> {
        self.if_precise(self.seconds?.into())
    }

    /// The idle time between this batch and the very next one.
    pub fn pause_until(&self, next: &Self) -> Option<f64> {
        self.seconds.filter(|_| next.id == self.id + 1)?;
        self.if_precise((next.planned_at - self.finished_at()).max(0.0))
    }

    /// Unless the store's times are too coarse to tell this length within a fifth.
    fn if_precise(&self, seconds: f64) -> Option<f64> {
        (!self.has_whole_seconds || seconds >= 5.0).then(|| (seconds * 1000.0).round() / 1000.0)
    }

    pub fn finished_at(&self) -> f64 {
        self.planned_at + f64::from(self.seconds.unwrap_or_default())
    }
}

/// Partitions that went back, or that only one of the two names, add nothing.
pub(super) fn records_between(from: &Offsets, to: &Offsets) -> u64 {
    // Those of a job at rest share their memory, and so are compared at once.
    let moved = (from != to).then_some(to).into_iter().flatten();
    let sizes = moved.filter_map(|(partition, to)| to.checked_sub(*from.get(partition)?));
    sizes.fold(0, |sum, size| sum.saturating_add(size.max(0).unsigned_abs()))
}

/// What is remembered of batches that are too rare to be among the recent ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SlowBatches {
    /// The two longest, longest first. They shrink as they age.
    pub longest: [f64; 2],
    /// A batch that outlasted the limit. It was an outage, unless one like it follows soon.
    pub overrun: f64,
}

impl SlowBatches {
    pub(super) fn age(&mut self, elapsed: f64) {
        let kept = |half_life: f64| (-elapsed.max(0.0) / half_life).exp2();
        self.longest = self.longest.map(|length| length * kept(3.0 * DAY));
        self.overrun *= kept(DAY);
    }

    fn record(&mut self, length: f64, limit: f64) {
        let (shorter, longer) = (length.min(self.overrun), length.max(self.overrun));
        if length <= limit {
            let [first, second] = self.longest;
            self.longest = [first.max(length), second.max(first.min(length))];
        } else if length < HOUR && shorter >= longer / 4.0 {
            // Two overruns of a kind are a habit of the job's.
            let habit = length.min(2.0 * self.overrun);
            *self = Self { longest: self.longest.map(|it| it.max(habit)), overrun: 0.0 };
        } else if length < HOUR {
            self.overrun = length;
        }
    }
}

#[derive(Default)]
pub(super) struct Batches {
    /// Oldest first.
    pub recent: Arc<Vec<Batch>>,
    pub slow: SlowBatches,
    /// The duration that nine in ten of the recent ones stay under.
    usual: Option<f64>,
}

impl Batches {
    /// Those up to `known` have taught what they can before.
    pub fn replace(&mut self, batches: &[Batch], known: Option<u64>) {
        self.recent = Arc::new(batches[batches.len().saturating_sub(KEPT)..].to_vec());
        self.note_usual();
        let news = batches.iter().filter(|batch| Some(batch.id) > known);
        let newest = batches.last().map_or(0.0, |batch| batch.planned_at);
        for batch in news {
            let mut aged = SlowBatches {
                longest: [batch.seconds.unwrap_or_default().into(); 2],
                overrun: 0.0,
            };
            aged.age(newest - batch.planned_at);
            self.slow.record(aged.longest[0], self.usual_limit());
        }
    }

    /// Also for a batch that was only seen running, since quick ones followed before the next look.
    pub fn note_length(&mut self, seconds: f64) {
        self.slow.record(seconds, self.usual_limit());
    }

    pub fn push(&mut self, batch: Batch) {
        self.note_length(batch.seconds.unwrap_or_default().into());
        let kept = &self.recent[self.recent.len().saturating_sub(KEPT - 1)..];
        self.recent = Arc::new([kept, &[batch]].concat());
        self.note_usual();
    }

    /// The newest is 0.
    pub fn back(&self, steps: usize) -> Option<&Batch> {
        self.recent.iter().nth_back(steps)
    }

    /// Twice what the job's slow batches take.
    pub fn usual_limit(&self) -> f64 {
        self.usual.map_or(UNKNOWN_LIMIT, |usual| {
            (2.0 * usual.max(self.slow.longest[1])).max(LEAST_PATIENCE)
        })
    }

    /// How long this batch of so many records may take.
    pub fn limit(&self, planned: &Timing, records: u64) -> f64 {
        let largest = self.recent.iter().filter_map(|batch| batch.records).max();
        let factor = largest.map_or(1.0, |largest| records as f64 / f64::from(largest.max(1)));
        let longer = match self.usual {
            _ if planned.id == 0 => UNKNOWN_LIMIT,
            Some(usual) if factor > 2.0 => (2.0 * usual * factor).min(LONGEST_FOR_SIZE),
            _ => 0.0,
        };
        self.usual_limit().max(longer)
    }

    /// The fewest records that one of the last ten batches took, if it took any.
    pub fn smallest(&self) -> Option<u32> {
        self.recent.iter().rev().take(10).filter_map(|it| it.records).filter(|it| *it > 0).min()
    }

    /// Whether the last two batches read nothing. A run that ends has just one such batch.
    pub fn are_empty(&self) -> bool {
        [0, 1].into_iter().all(|steps| self.back(steps).is_some_and(|it| it.records == Some(0)))
    }

    fn note_usual(&mut self) {
        let durations = self.recent.iter().filter_map(|it| it.seconds).map(f64::from);
        // Where the files' times tell no duration, each batch still ended before the next began.
        let gaps = self.recent.windows(2).map(|pair| pair[1].planned_at - pair[0].planned_at);
        let bound = || Some(quantile(gaps, 0.9)?.min(UNKNOWN_LIMIT / 2.0));
        self.usual = quantile(durations, 0.9).or_else(bound);
    }
}
