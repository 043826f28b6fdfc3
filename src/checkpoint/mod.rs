//! Spark's checkpoint formats, and finding the newest finished batch.

mod files;
mod flaws;
pub mod format;
mod history;
mod misplaced;
mod omissions;
mod poller;
mod prediction;
mod query_tag;
mod reader;
mod selection;
mod source_offset;
#[cfg(test)]
mod tests;
mod timing;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use history::KeptBatch;
pub use omissions::Omission;
pub use poller::{Hints, Poller};
pub use query_tag::QueryTag;
pub use reader::Reader;
pub use selection::{Selection, TopicPatterns};
pub use source_offset::SourceOffset;
pub use timing::Timing;

use crate::clock::between;
use crate::offsets::Offsets;
use crate::problem::Problem;

/// Between a store and this machine, if nothing is wrong with either clock.
const MOST_CLOCK_SKEW: Duration = Duration::from_secs(5);

/// What a checkpoint says at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub query_id: Option<Arc<str>>,
    /// When Spark wrote `metadata`.
    pub created_at: Option<SystemTime>,
    pub finished: Option<Batch>,
    /// The newest batch that is not finished.
    pub planned: Option<Box<Batch>>,
    /// Where sources start that no finished batch has read yet.
    pub initial: Vec<Source>,
    /// Partitions that recent batches name and the newest finished one does not.
    pub omissions: Vec<Omission>,
    /// Set if Spark writes only some of its batches: the shortest time between two that it wrote.
    pub write_gap: Option<Duration>,
    /// What would keep Spark from starting on this checkpoint, though we can read it.
    pub flaw: Option<Box<Problem>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub id: u64,
    /// By the driver's clock, or by the store's where Spark leaves it out.
    pub planned_at: SystemTime,
    /// The times of its two files, by the store's clock.
    pub written_at: SystemTime,
    pub finished_at: Option<SystemTime>,
    pub watermark: Option<SystemTime>,
    /// Spark's continuous mode wrote it.
    pub is_continuous: bool,
    /// Where the batch ends.
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The source's name or, if it has none, its place in the offsets file, from 0.
    pub name: String,
    pub offset: SourceOffset,
}

impl Batch {
    pub fn timing(&self) -> Timing {
        let Self { id, planned_at, written_at, finished_at, .. } = *self;
        Timing { id, planned_at, written_at, committed_at: finished_at }
    }

    pub fn kafka_source(&self, name: &str) -> Option<&Offsets> {
        self.sources.iter().find(|source| source.name == name)?.offset.kafka()
    }

    /// The Kafka sources of `next` for which this batch has no offsets.
    fn sources_started_by<'a>(&self, next: &'a Self) -> impl Iterator<Item = &'a Source> {
        let sources = next.sources.iter().filter(|source| source.offset.kafka().is_some());
        sources.filter(|source| self.kafka_source(&source.name).is_none())
    }
}

impl Checkpoint {
    /// How far the job has got with finished work.
    pub fn position(&self) -> &[Source] {
        self.finished.as_ref().map_or(&self.initial, |batch| &batch.sources)
    }

    pub fn finished_id(&self) -> Option<u64> {
        self.finished.as_ref().map(|batch| batch.id)
    }

    /// When the job last planned a batch, or else started. A copy or restore does not change that.
    pub fn last_active(&self) -> Option<SystemTime> {
        let batches = self.finished.iter().chain(self.planned.as_deref());
        batches.map(|batch| batch.planned_at).max().or(self.created_at)
    }

    /// When the newest finished batch finished. A file's time changes with every copy, so it counts
    /// only between the batch's own timestamp and the next batch's, or the present.
    pub fn finished_at(&self, now: SystemTime) -> Option<SystemTime> {
        let Batch { planned_at, written_at, finished_at, .. } = *self.finished.as_ref()?;
        // Cut off at the present, a date that is ahead would make a dead job seem to have just
        // finished. The two files' dates still tell how long the batch took.
        let took = between(written_at, finished_at?);
        let is_credible = written_at > now || planned_at + took <= now + MOST_CLOCK_SKEW;
        let by_length = if is_credible { planned_at + took } else { planned_at };
        let file_time =
            finished_at.filter(|time| *time <= now + MOST_CLOCK_SKEW).unwrap_or(by_length);
        let next = self.planned.as_ref().map_or(now, |next| next.planned_at);
        Some(file_time.min(next).max(planned_at).min(now))
    }
}

/// Why a file cannot be read as Spark wrote it.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Damage {
    #[display("the file is empty")]
    Empty,
    #[display("the file is not UTF-8 text")]
    NotText,
    #[display("the file is cut short: {_0}")]
    Cut(String),
    #[display("the first line is not a version such as v1")]
    NoVersion,
    #[display("format version {_0} is unknown")]
    UnknownVersion(String),
    Invalid(String),
}
