//! Where a job stands on one partition. `None` always means unknown.

use std::sync::Arc;

use serde::Serialize;

use super::ages::Oldest;
use super::time::Millis;
use crate::offsets::Partition;

/// For this long, a measured age stands in for that of the record that the job has since reached.
const AGE_LIFE_SECONDS: f64 = 300.0;

/// What Kafka has said of a partition, apart from where it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Finding {
    pub earliest: Option<i64>,
    pub retention_seconds: Option<f64>,
    pub oldest: Oldest,
}

pub struct PartitionFacts<'a> {
    pub partition: &'a Partition,
    pub finished: i64,
    pub planned: Option<i64>,
    pub latest: Option<i64>,
    /// Otherwise `finished` may be out of date, or belong to another log.
    pub is_comparable: bool,
    pub finding: Finding,
    pub found_at: Millis,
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
}

impl PartitionFacts<'_> {
    pub fn status(&self, now: Millis) -> PartitionStatus {
        PartitionStatus {
            topic: self.partition.topic.clone(),
            partition: self.partition.index,
            earliest: self.finding.earliest,
            finished: self.finished,
            planned: self.planned,
            latest: self.latest,
            figures: if self.is_comparable { self.figures(now) } else { Figures::default() },
        }
    }

    fn figures(&self, now: Millis) -> Figures {
        let earliest = self.finding.earliest;
        let next = self.finished.max(earliest.unwrap_or(0));
        let lag_seconds = self.latest.and_then(|latest| {
            // If retention took all that waited, its age went with it.
            if latest <= self.finished {
                Some(0.0)
            } else {
                self.age(next, now).filter(|_| latest > next)
            }
        });
        let past = |from: i64, to: i64| to.saturating_sub(from).max(0);
        Figures {
            // A fast job is often ahead of the last sample of the log end.
            lag_records: self.latest.map(|latest| past(self.finished, latest)),
            lag_seconds,
            retention_margin_records: earliest.map(|earliest| past(earliest, self.finished)),
            retention_margin_seconds: self
                .finding
                .retention_seconds
                .zip(lag_seconds)
                .map(|(kept, age)| ((kept - age).max(0.0) * 1000.0).round() / 1000.0),
            lost_records: earliest.map(|earliest| past(self.finished, earliest)),
        }
    }

    fn age(&self, offset: i64, now: Millis) -> Option<f64> {
        let is_recent = now.seconds_since(self.found_at) < AGE_LIFE_SECONDS;
        match self.finding.oldest {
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
        let waiting = parts.iter().filter(|part| part.lag_records > Some(0));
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
        }
    }
}
