//! Where a job stands on one partition. `None` always means unknown.

use std::sync::Arc;

use serde::Serialize;

use super::ages::Oldest;
use super::time::Millis;
use crate::offsets::Partition;

/// For this long, a measured age stands in for that of the record that the job has since reached.
const AGE_LIFE_SECONDS: f64 = 300.0;

/// Deletion by size counts as near when it would reach a waiting record within this time.
const NEAR_BY_SIZE_SECONDS: f64 = 4.0 * 3600.0;

/// What the samples say of one partition's log.
#[derive(Clone, Copy, Debug, Default)]
pub struct Log {
    pub end: LogEnd,
    /// Whether the end was sampled after the job last moved.
    pub is_end_fresh: bool,
    pub start: Option<i64>,
    pub retention_seconds: Option<f64>,
    /// In records a second.
    pub deletion_speed: Option<f32>,
    pub generation: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LogEnd {
    At(i64),
    /// The cluster has no such partition, so it is left out of the totals.
    Absent,
    #[default]
    Unknown,
}

pub struct PartitionFacts<'a> {
    pub partition: &'a Partition,
    pub finished: i64,
    /// Past `finished` where only transaction markers lie between.
    pub waits_from: i64,
    pub planned: Option<i64>,
    pub log: Log,
    /// Otherwise `finished` may be out of date, or belong to another log.
    pub is_comparable: bool,
    pub oldest: Oldest,
    pub found_at: Millis,
    /// A wait that is shorter than this is part of the job's routine.
    pub routine_wait_seconds: f64,
}

impl LogEnd {
    pub fn offset(self) -> Option<i64> {
        if let Self::At(offset) = self { Some(offset) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PartitionStatus {
    pub topic: Arc<str>,
    pub partition: i32,
    pub earliest: Option<i64>,
    pub finished: i64,
    pub planned: Option<i64>,
    pub latest: Option<i64>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures {
    pub lag_records: Option<i64>,
    /// The age of the oldest unfinished record.
    pub lag_seconds: Option<f64>,
    /// Finished records that retention will delete before any unfinished one.
    pub retention_margin_records: Option<i64>,
    /// Until the oldest unfinished record is due for deletion by its age.
    pub retention_margin_seconds: Option<f64>,
    pub lost_records: Option<i64>,
    /// Until Kafka deletes a record that waits, by its age or at the log start's present speed.
    pub time_to_loss_seconds: Option<f64>,
    #[serde(skip)]
    pub is_loss_near: bool,
    /// Lag that is only transaction markers is no waiting record.
    #[serde(skip)]
    pub has_records_waiting: bool,
}

impl PartitionFacts<'_> {
    pub fn status(&self, now: Millis) -> PartitionStatus {
        PartitionStatus {
            topic: self.partition.topic.clone(),
            partition: self.partition.index,
            earliest: self.log.start,
            finished: self.finished,
            planned: self.planned,
            latest: self.log.end.offset(),
            figures: if self.is_comparable { self.figures(now) } else { Figures::default() },
        }
    }

    fn figures(&self, now: Millis) -> Figures {
        let (earliest, latest) = (self.log.start, self.log.end.offset());
        let past = |from: i64, to: i64| to.saturating_sub(from).max(0);
        let next = self.waits_from.max(earliest.unwrap_or(0));
        let waiting = latest.map_or(0, |latest| past(next, latest));
        let has_records_waiting = latest > Some(self.waits_from);
        // If retention took all that waited, its age went with it.
        let age = self.age(next, now).filter(|_| waiting > 0);
        let lag_seconds = latest.and(if has_records_waiting { age } else { Some(0.0) });
        let margin_records = earliest.map(|earliest| past(earliest, self.finished));
        let margin_seconds = self.log.retention_seconds.zip(lag_seconds);
        let margin_seconds =
            margin_seconds.map(|(kept, age)| ((kept - age).max(0.0) * 1000.0).round() / 1000.0);

        let by_age = margin_seconds.filter(|_| waiting > 0);
        let by_size = margin_records.zip(self.log.deletion_speed).filter(|_| waiting > 0);
        let by_size = by_size.map(|(margin, speed)| (margin as f64 / f64::from(speed)).round());
        // Both kinds of loss are near in the last quarter of what the log keeps.
        let is_near_by_age = by_age.zip(age).is_some_and(|(left, age)| 3.0 * left < age);
        let is_near_by_size = by_size.is_some_and(|left| left < NEAR_BY_SIZE_SECONDS)
            && margin_records.is_some_and(|margin| margin < waiting / 3)
            && age.is_none_or(|age| age > self.routine_wait_seconds);
        Figures {
            // A fast job is often ahead of the last sample of the log end.
            lag_records: latest.map(|latest| past(self.finished, latest)),
            lag_seconds,
            retention_margin_records: margin_records,
            retention_margin_seconds: margin_seconds,
            lost_records: earliest.map(|earliest| past(self.waits_from, earliest)),
            time_to_loss_seconds: by_age.into_iter().chain(by_size).reduce(f64::min),
            is_loss_near: is_near_by_age || is_near_by_size,
            has_records_waiting,
        }
    }

    fn age(&self, offset: i64, now: Millis) -> Option<f64> {
        let is_recent = now.seconds_since(self.found_at) < AGE_LIFE_SECONDS;
        match self.oldest {
            Oldest::Dated(record) if record.offset == offset => {
                Some(now.seconds_since(record.time))
            }
            Oldest::Dated(record) if record.offset < offset && is_recent => {
                Some(self.found_at.seconds_since(record.time))
            }
            Oldest::NotYetWritten(end) if end.offset <= offset && is_recent => {
                Some(now.seconds_since(end.time))
            }
            _ => None,
        }
    }
}

impl Figures {
    /// A query's figures: sums of records and the worst of the rest. One unknown part makes the
    /// whole unknown, except for a margin, which a topic that keeps everything does not have.
    pub fn of_all(parts: &[Self]) -> Self {
        if parts.is_empty() {
            return Self::default();
        }
        let sum = |get: fn(&Self) -> Option<i64>| {
            parts.iter().try_fold(0, |sum: i64, part| Some(sum.saturating_add(get(part)?)))
        };
        // Retention cannot overtake a job where nothing waits, however little the log holds.
        let waiting = parts.iter().filter(|part| part.has_records_waiting);
        Self {
            lag_records: sum(|part| part.lag_records),
            lag_seconds: parts.iter().try_fold(0.0, |most, part| Some(part.lag_seconds?.max(most))),
            retention_margin_records: waiting
                .filter_map(|part| part.retention_margin_records)
                .min(),
            retention_margin_seconds: parts
                .iter()
                .filter_map(|part| part.retention_margin_seconds)
                .reduce(f64::min),
            lost_records: sum(|part| part.lost_records),
            time_to_loss_seconds: parts
                .iter()
                .filter_map(|part| part.time_to_loss_seconds)
                .reduce(f64::min),
            is_loss_near: parts.iter().any(|part| part.is_loss_near),
            has_records_waiting: parts.iter().any(|part| part.has_records_waiting),
        }
    }
}
