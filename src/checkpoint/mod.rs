//! Spark's checkpoint formats, and finding the newest finished batch.

mod files;
mod format;
mod misplaced;
mod poller;
mod reader;
mod selection;
mod source_offset;
#[cfg(test)]
mod tests;

use std::time::SystemTime;

pub use poller::{Hints, LIST_EVERY, Poller};
pub use reader::Reader;
pub use selection::{Selection, TopicPatterns};
pub use source_offset::SourceOffset;

/// What a checkpoint says at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    pub query_id: Option<String>,
    /// When Spark wrote `metadata`.
    pub created_at: Option<SystemTime>,
    pub finished: Option<Batch>,
    /// The newest batch that is not finished.
    pub planned: Option<Batch>,
    /// Where batch 0 starts. Empty once a batch has finished.
    pub initial: Vec<Source>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub id: u64,
    /// By the driver's clock, or by the store's where Spark leaves it out.
    pub planned_at: SystemTime,
    /// By the store's clock.
    pub finished_at: Option<SystemTime>,
    /// Where the batch ends.
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The source's name or, if it has none, its place in the offsets file, from 0.
    pub name: String,
    pub offset: SourceOffset,
}

impl Checkpoint {
    /// How far the job has got with finished work.
    pub fn position(&self) -> &[Source] {
        self.finished.as_ref().map_or(&self.initial, |batch| &batch.sources)
    }

    pub fn finished_id(&self) -> Option<u64> {
        self.finished.as_ref().map(|batch| batch.id)
    }

    /// When the job last left a trace.
    pub fn last_active(&self) -> Option<SystemTime> {
        let finished = self.finished.as_ref().and_then(|batch| batch.finished_at);
        let planned = self.planned.as_ref().map(|batch| batch.planned_at);
        finished.max(planned).or(self.created_at)
    }
}

/// Why a file cannot be read as Spark wrote it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("the file is empty")]
    Empty,
    #[error("the file is not UTF-8 text")]
    NotText,
    #[error("the file is cut short: {0}")]
    Cut(String),
    #[error("the first line is not a version such as v1")]
    NoVersion,
    #[error("format version {0} is unknown")]
    UnknownVersion(String),
    #[error("{0}")]
    Invalid(String),
}
