//! How far a query has got, and when to believe that it went back.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::checkpoint::{Checkpoint, KeptBatch, Omission, Selection, Source, SourceOffset};
use crate::offsets::{Offsets, Partition};
use crate::pacing::{PastBatch, Position, QueryTag};

/// A checkpoint as one group sees it.
#[derive(Debug, PartialEq)]
pub struct Progress {
    pub query_id: Option<String>,
    pub finished: Option<BatchTimes>,
    pub planned: Option<BatchTimes>,
    /// Where the newest finished batch ends or, before the first, where the sources start.
    pub position: Position,
    /// Where the planned batch ends.
    pub planned_offsets: Offsets,
    /// Partitions that earlier batches name and the newest finished one does not.
    pub omitted: Vec<(Omission, Offsets)>,
    /// Partitions that only the planned batch names, and where it starts on each. `None` is the
    /// log start.
    pub first_reads: BTreeMap<Partition, Option<i64>>,
    pub no_offsets: Option<NoOffsets>,
    pub last_active: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchTimes {
    pub id: u64,
    pub planned_at: SystemTime,
    pub finished_at: Option<SystemTime>,
}

/// Why a checkpoint gives its group nothing to commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoOffsets {
    FilteredOut,
    NoKafkaSource,
    NotYet,
}

impl Progress {
    pub fn new(checkpoint: &Checkpoint, selection: &Selection, now: SystemTime) -> Self {
        let Checkpoint { finished, planned, .. } = checkpoint;
        let offsets = selection.merge(checkpoint.position());
        let omitted = checkpoint.omissions.iter().map(|omission| {
            (omission.clone(), selection.merge(std::slice::from_ref(&omission.source)))
        });
        let omitted: Vec<_> = omitted.filter(|(_, offsets)| !offsets.is_empty()).collect();
        let planned_offsets = planned.as_ref().map(|batch| selection.merge(&batch.sources));
        let mut first_reads = first_reads(checkpoint, selection);
        first_reads.retain(|partition, _| !offsets.contains_key(partition));
        let has_offsets = !(offsets.is_empty() && omitted.is_empty() && first_reads.is_empty());
        Self {
            query_id: checkpoint.query_id.clone(),
            finished: finished.as_ref().map(|batch| BatchTimes {
                id: batch.id,
                planned_at: batch.planned_at,
                finished_at: checkpoint.finished_at(now),
            }),
            planned: planned.as_ref().map(|batch| BatchTimes {
                id: batch.id,
                planned_at: batch.planned_at,
                finished_at: None,
            }),
            position: Position {
                query: QueryTag::of(checkpoint.query_id.as_deref()),
                batch: checkpoint.finished_id(),
                offsets,
            },
            planned_offsets: planned_offsets.unwrap_or_default(),
            omitted,
            first_reads,
            no_offsets: (!has_offsets).then(|| NoOffsets::of(checkpoint)),
            last_active: checkpoint.last_active(),
        }
    }

    /// Every partition that a recent batch names. One that no finished batch names is at 0.
    pub fn named_offsets(&self) -> Offsets {
        let mut offsets = self.position.offsets.clone();
        let omitted =
            self.omitted.iter().flat_map(|(_, offsets)| offsets).map(|(it, offset)| (it, *offset));
        for (partition, offset) in
            omitted.chain(self.first_reads.keys().map(|partition| (partition, 0)))
        {
            offsets.entry(partition.clone()).or_insert(offset);
        }
        offsets
    }

    /// Since when no batch has finished.
    pub fn quiet_since(&self) -> Option<SystemTime> {
        self.finished.and_then(|batch| batch.finished_at).or(self.last_active)
    }

    /// Whether the planned batch reaches past these offsets.
    pub fn plans_past(&self, offsets: &Offsets) -> bool {
        let mut planned = self.planned_offsets.iter();
        planned.any(|(partition, to)| offsets.get(partition).is_some_and(|from| from < to))
    }
}

impl NoOffsets {
    fn of(checkpoint: &Checkpoint) -> Self {
        let batch = checkpoint.finished.as_ref().or(checkpoint.planned.as_ref());
        let is_other = |source: &Source| source.offset == SourceOffset::Other;
        if checkpoint.position().iter().any(|source| source.offset.kafka().is_some()) {
            Self::FilteredOut
        } else if batch.is_some_and(|batch| batch.sources.iter().all(is_other)) {
            Self::NoKafkaSource
        } else {
            Self::NotYet
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::FilteredOut => "the source and topic filters leave no partition to commit",
            Self::NoKafkaSource => "nothing to commit: the query has no Kafka source",
            Self::NotYet => "waiting for the query's first Kafka offsets",
        }
    }
}

/// Spark starts a partition that is new to a source at the log start, whatever `startingOffsets`
/// says. A source that has not finished a batch yet starts at its initial offsets.
fn first_reads(checkpoint: &Checkpoint, selection: &Selection) -> BTreeMap<Partition, Option<i64>> {
    let mut first_reads = BTreeMap::new();
    let (Some(finished), Some(planned)) = (&checkpoint.finished, &checkpoint.planned) else {
        return first_reads;
    };
    for source in &planned.sources {
        let has_read = finished.kafka_source(&source.name);
        let has_started = has_read.is_some()
            || checkpoint.omissions.iter().any(|omission| omission.source.name == source.name);
        let initial = checkpoint.initial.iter().find(|initial| initial.name == source.name);
        let initial = initial.and_then(|initial| initial.offset.kafka());
        for partition in selection.merge(std::slice::from_ref(source)).keys() {
            let start = initial.and_then(|initial| initial.get(partition).copied());
            let is_new = !has_read.is_some_and(|read| read.contains_key(partition));
            if is_new && (has_started || start.is_some()) {
                first_reads.insert(partition.clone(), start.filter(|_| !has_started));
            }
        }
    }
    first_reads
}

pub fn past_batches(history: Vec<KeptBatch>, selection: &Selection) -> Vec<PastBatch> {
    let batches = history.into_iter().map(|KeptBatch { id, planned_at, finished_at, sources }| {
        PastBatch { id, planned_at, finished_at, offsets: sources.map(|it| selection.merge(&it)) }
    });
    batches.collect()
}

/// A checkpoint that is being deleted or copied passes through states that look like a rewind.
/// So a step back counts only once it has held for a while.
#[derive(Default)]
pub struct RewindFilter {
    believed: Option<Place>,
    doubted: Option<(Place, Instant)>,
}

type Place = (QueryTag, Option<u64>);

impl RewindFilter {
    pub const HOLD: Duration = Duration::from_secs(2);

    pub fn is_in_doubt(&self) -> bool {
        self.doubted.is_some()
    }

    pub fn believes(&mut self, now: Instant, position: &Position) -> bool {
        let place = (position.query, position.batch);
        let follows = |(query, batch): Place| query == place.0 && batch <= place.1;
        let since = self
            .doubted
            .take()
            .filter(|(doubted, _)| follows(*doubted))
            .map_or(now, |(_, since)| since);
        if self.believed.is_none_or(follows) || now >= since + Self::HOLD {
            self.believed = Some(place);
            return true;
        }
        self.doubted = Some((place, since));
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reading is a second, a query and a batch.
    fn believed(readings: &[(u64, Option<&str>, Option<u64>)]) -> Vec<bool> {
        let (mut filter, start) = (RewindFilter::default(), Instant::now());
        let answers = readings.iter().map(|&(second, id, batch)| {
            let position = Position { query: QueryTag::of(id), batch, offsets: Offsets::default() };
            filter.believes(start + Duration::from_secs(second), &position)
        });
        answers.collect()
    }

    const QUERY: Option<&str> = Some("aaaaaaaa-0000-4000-8000-000000000000");

    #[test]
    fn a_rewind_is_believed_once_it_holds_even_if_the_job_runs_on() {
        let readings =
            [(0, QUERY, Some(9)), (1, QUERY, Some(4)), (2, QUERY, Some(4)), (3, QUERY, Some(5))];
        assert_eq!(believed(&readings), [true, false, false, true]);
    }

    #[test]
    fn a_slow_deletion_is_never_believed() {
        let readings = [
            (0, QUERY, Some(9)),
            (2, QUERY, Some(7)),
            (4, QUERY, Some(3)),
            (6, QUERY, None),
            (8, None, None),
        ];
        assert_eq!(believed(&readings), [true, false, false, false, false]);
    }
}
