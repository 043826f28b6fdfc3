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
    pub start: Option<i64>,
    pub retention_seconds: Option<f64>,
    /// In records a second.
    pub deletion_speed: Option<f32>,
    pub generation: u32,
    /// What the last growth of the log tells, until the ages have been measured.
    pub oldest: Oldest,
}

pub struct PartitionFacts<'a> {
    pub partition: &'a Partition,
    pub finished: i64,
    /// Past `finished` where only transaction markers lie between.
    pub waits_from: i64,
    pub planned: Option<i64>,
    /// The log end that the job was judged by, or else the newest sample.
    pub latest: Option<i64>,
    pub lost: i64,
    pub log: Log,
    pub shown: Shown,
    pub oldest: Oldest,
    pub found_at: Millis,
    /// When a job that is running will have finished its oldest waiting record, in seconds from now.
    pub reached_in: Option<f64>,
    /// How long the job needs for all that waits now.
    pub backlog_seconds: Option<f64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    All,
    /// The job is retired.
    Lag,
    /// The job was stalled when it could last be read, and its records are as much at risk as before.
    Losses,
    /// `finished` may be out of date, or belong to another log.
    Nothing,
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
            latest: self.latest,
            figures: match (self.shown, self.figures(now)) {
                (Shown::All, all) => all,
                (Shown::Lag, all) => Figures { lag_records: all.lag_records, ..Figures::default() },
                (Shown::Losses, all) => Figures { lag_records: None, lag_seconds: None, ..all },
                (Shown::Nothing, _) => Figures {
                    lost_records: Some(self.lost).filter(|it| *it > 0),
                    ..Figures::default()
                },
            },
        }
    }

    fn figures(&self, now: Millis) -> Figures {
        let (earliest, latest) = (self.log.start, self.latest);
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
            && margin_records.is_some_and(|margin| margin < waiting / 3);
        // A replay of old events is far behind in time, yet gets to each record long before Kafka does.
        let time_to_loss = by_age.into_iter().chain(by_size).reduce(f64::min);
        let is_in_time =
            self.reached_in.zip(time_to_loss).is_some_and(|(needs, has)| 4.0 * needs < has);
        // A job that works through the log more slowly than it was written will not stay ahead.
        let is_losing_ground =
            self.backlog_seconds.zip(age).is_some_and(|(needs, age)| needs > age);
        Figures {
            // A fast job is often ahead of the last sample of the log end.
            lag_records: latest.map(|latest| past(self.finished, latest)),
            lag_seconds,
            retention_margin_records: margin_records,
            retention_margin_seconds: margin_seconds,
            lost_records: earliest.map(|_| self.lost),
            time_to_loss_seconds: time_to_loss,
            is_loss_near: (is_near_by_age || is_near_by_size) && (!is_in_time || is_losing_ground),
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
    /// A query's figures: sums of records and the worst of the rest. Parts that are unknown are left
    /// out, so these are then lower bounds.
    pub fn of_all(parts: &[Self]) -> Self {
        let sum = |get: fn(&Self) -> Option<i64>| {
            parts.iter().filter_map(get).reduce(i64::saturating_add)
        };
        let least = |get: fn(&Self) -> Option<f64>| parts.iter().filter_map(get).reduce(f64::min);
        // The partitions on which nothing waits say nothing about the age of those on which something does.
        let has_waiting = parts.iter().any(|part| part.has_records_waiting);
        let telling = parts.iter().filter(|part| part.has_records_waiting == has_waiting);
        // Retention cannot overtake a job where nothing waits, however little the log holds.
        let waiting = parts.iter().filter(|part| part.has_records_waiting);
        Self {
            lag_records: sum(|part| part.lag_records),
            lag_seconds: telling.filter_map(|part| part.lag_seconds).reduce(f64::max),
            retention_margin_records: waiting.filter_map(|it| it.retention_margin_records).min(),
            retention_margin_seconds: least(|part| part.retention_margin_seconds),
            lost_records: sum(|part| part.lost_records),
            time_to_loss_seconds: least(|part| part.time_to_loss_seconds),
            is_loss_near: parts.iter().any(|part| part.is_loss_near),
            has_records_waiting: has_waiting,
        }
    }
}
