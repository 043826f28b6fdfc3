//! How far a query has got.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::checkpoint::{
    Checkpoint, KeptBatch, Omission, QueryTag, Selection, Source, SourceOffset, Timing,
};
use crate::clock::seconds;
use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

/// A checkpoint as one group sees it.
#[derive(Debug, Default, PartialEq)]
pub struct Progress {
    pub query_id: Option<Arc<str>>,
    pub created_at: Option<SystemTime>,
    pub finished: Option<Timing>,
    /// When that batch finished, as far as its file's time can be believed.
    pub finished_at: Option<SystemTime>,
    pub planned: Option<Box<Timing>>,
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
    /// How many seconds the newest batch's watermark lies before its timestamp.
    pub watermark_delay: Option<f64>,
    pub is_continuous: bool,
    /// It comes from a listener, which tells of a batch only once that has finished.
    pub is_reported: bool,
    /// See `Checkpoint`.
    pub write_gap: Option<Duration>,
    pub flaw: Option<Box<Problem>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Position {
    pub query: QueryTag,
    /// `None` before the first finished batch, when `offsets` are the initial ones.
    pub batch: Option<u64>,
    pub offsets: Offsets,
}

/// A finished batch that the checkpoint still holds. Lists of them run from oldest to newest.
#[derive(Clone, Debug, PartialEq)]
pub struct PastBatch {
    pub timing: Timing,
    /// Each costs a request, so only some are read.
    pub offsets: Option<Offsets>,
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
        let newest = planned.as_deref().or(finished.as_ref());
        let query = QueryTag::of(checkpoint.query_id.as_deref());
        Self {
            query_id: checkpoint.query_id.clone(),
            created_at: checkpoint.created_at,
            finished: finished.as_ref().map(|batch| batch.timing()),
            finished_at: checkpoint.finished_at(now),
            planned: planned.as_ref().map(|batch| batch.timing().into()),
            position: Position { query, batch: checkpoint.finished_id(), offsets },
            planned_offsets: planned_offsets.unwrap_or_default(),
            omitted,
            first_reads,
            no_offsets: (!has_offsets).then(|| NoOffsets::of(checkpoint)),
            last_active: checkpoint.last_active(),
            watermark_delay: newest
                .and_then(|it| Some(seconds(it.planned_at) - seconds(it.watermark?))),
            is_continuous: newest.is_some_and(|batch| batch.is_continuous),
            is_reported: false,
            write_gap: checkpoint.write_gap,
            flaw: checkpoint.flaw.clone(),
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
        self.finished_at.or(self.last_active)
    }

    /// Whether the job has left out this whole topic and goes on with others. Spark has left out
    /// single partitions, and every one, by mistake.
    pub fn has_left(&self, topic: &str) -> bool {
        let mut named = self.position.offsets.keys().chain(self.planned_offsets.keys());
        self.position.batch.is_some()
            && !self.position.offsets.is_empty()
            && named.all(|it| *it.topic != *topic)
    }
}

impl NoOffsets {
    fn of(checkpoint: &Checkpoint) -> Self {
        let batch = checkpoint.finished.as_ref().or(checkpoint.planned.as_deref());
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

impl PastBatch {
    pub fn all(history: Vec<KeptBatch>, selection: &Selection) -> Vec<Self> {
        let offsets = |it: &KeptBatch| it.sources.as_ref().map(|sources| selection.merge(sources));
        history.iter().map(|it| Self { timing: it.timing, offsets: offsets(it) }).collect()
    }
}
