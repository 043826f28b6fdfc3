//! Partitions that a finished batch leaves out. Spark has done so by mistake, during a reassignment,
//! so a partition counts as dropped only once it has stayed away.

use std::time::{Duration, SystemTime};

use super::{Batch, Source, SourceOffset};
use crate::offsets::Offsets;

#[derive(Clone, Debug, PartialEq)]
pub struct Omission {
    /// Just the missing partitions, at their last finished offsets.
    pub source: Source,
    /// The first finished batch without them, and when it was planned.
    pub first_batch: u64,
    pub since: SystemTime,
}

impl Omission {
    pub const GRACE: Duration = Duration::from_secs(60);

    pub fn is_drop(&self, newest_batch: u64, now: SystemTime) -> bool {
        newest_batch > self.first_batch && now >= self.since + Self::GRACE
    }

    /// `batches` are finished ones, newest first.
    pub(super) fn among(batches: &[&Batch]) -> Vec<Self> {
        let Some(newest) = batches.first() else { return Vec::new() };
        let mut omissions = Vec::<Self>::new();
        for pair in batches.windows(2) {
            for mut source in missing_from(newest, pair[1]) {
                let SourceOffset::Kafka(offsets) = &mut source.offset else { continue };
                let later = omissions.iter().filter(|later| later.source.name == source.name);
                for later in later.filter_map(|later| later.source.offset.kafka()) {
                    offsets.retain(|partition, _| !later.contains_key(partition));
                }
                if !offsets.is_empty() {
                    let (first_batch, since) = (pair[0].id, pair[0].planned_at);
                    omissions.push(Self { source, first_batch, since });
                }
            }
        }
        omissions
    }
}

/// For each source, the partitions that `earlier` has and `newest` lacks.
pub(super) fn missing_from(newest: &Batch, earlier: &Batch) -> Vec<Source> {
    let missing = earlier.sources.iter().filter_map(|source| {
        let kept = newest.kafka_source(&source.name);
        let rows = source.offset.kafka()?.iter();
        let rows = rows.filter(|(partition, _)| !kept.is_some_and(|it| it.contains_key(partition)));
        let offsets: Offsets =
            rows.map(|(partition, offset)| (partition.clone(), *offset)).collect();
        let name = || source.name.clone();
        (!offsets.is_empty()).then(|| Source { name: name(), offset: SourceOffset::Kafka(offsets) })
    });
    missing.collect()
}
