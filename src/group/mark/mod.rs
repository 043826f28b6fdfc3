//! The metadata of every commit. This is a stored format: groups outlive the daemon's versions.
//!
//! `spark-offset-sync/2 q=5f3a9c1e b=42 STORED [gone]`. Later versions must keep the first three words.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::stored::{SKIP_BYTES, Stored};
use crate::checkpoint::QueryTag;
use crate::job::{Position, Recalled};
use crate::kafka::GroupOffsets;
use crate::offsets::Offsets;

const PREFIX: &str = "spark-offset-sync/";
/// Burrow 1.9.5 loses a group whose metadata is longer than 126 bytes.
const LONGEST: usize = 125;

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub query: QueryTag,
    /// `None` for the offsets that the query started from.
    pub batch: Option<u64>,
    /// `None` in the mark of a later version.
    pub stored: Option<Stored>,
}

impl Mark {
    #[cfg(test)]
    pub fn bare(position: &Position) -> Self {
        Self { query: position.query, batch: position.batch, stored: None }
    }

    /// Whether any version of this program wrote `metadata`.
    pub fn is_ours(metadata: &str) -> bool {
        let version = metadata.strip_prefix(PREFIX).and_then(|rest| rest.split(' ').next());
        version.is_some_and(|version| version.parse::<u32>().is_ok())
    }

    /// When the commit was made, by its writer's clock.
    pub fn written_at(&self) -> Option<f64> {
        Some(self.stored.as_ref()?.at)
    }

    /// Partitions that the job dropped, or that the broker refuses, keep an older mark.
    pub fn newest<'a>(metadata: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut distinct: Vec<_> = metadata.collect();
        distinct.dedup();
        let marks = distinct.into_iter().filter_map(Self::decode);
        marks.max_by_key(|mark| (mark.written_at().map(|time| time as u64), mark.batch))
    }

    /// The newest on the job's own partitions, or else on any.
    pub fn of_group(held: &GroupOffsets, own: &Offsets) -> Option<Self> {
        let of_job = own.keys().filter_map(|partition| held.get(partition));
        Self::newest(of_job.map(|commit| &*commit.metadata))
            .or_else(|| Self::newest(held.values().map(|commit| &*commit.metadata)))
    }

    /// What the judge can take from a group that bears this mark.
    pub fn recall(&self, held: &GroupOffsets) -> Recalled {
        let marked = held.iter().filter(|(_, commit)| Self::is_ours(&commit.metadata));
        let offsets =
            marked.map(|(partition, commit)| (partition.clone(), commit.offset)).collect();
        let Stored { at, memory, .. } = self.stored.clone().unwrap_or_default();
        let position = Position { query: self.query, batch: self.batch, offsets };
        Recalled { memory, stored_at: at, position }
    }

    pub fn decode(metadata: &str) -> Option<Self> {
        let mut words =
            metadata.strip_prefix(PREFIX).filter(|_| Self::is_ours(metadata))?.split(' ');
        let version = words.next()?;
        let query = QueryTag::parse(words.next()?.strip_prefix("q=")?)?;
        let batch = match words.next()?.strip_prefix("b=")? {
            "-" => None,
            id => Some(id.parse().ok()?),
        };
        let bytes = words.next().and_then(|word| URL_SAFE_NO_PAD.decode(word).ok());
        let (stored, is_gone) =
            (bytes.and_then(|bytes| Stored::decode(version, &bytes)), words.next() == Some("gone"));
        Some(Self { query, batch, stored: stored.map(|it| Stored { is_gone, ..it }) })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let batch = self.batch.map_or("-".into(), |id| id.to_string());
        let words = format!("{PREFIX}2 q={} b={batch}", self.query);
        let Some(stored) = &self.stored else { return f.write_str(&words) };
        let (mut bytes, end) = (stored.encode(), if stored.is_gone { " gone" } else { "" });
        let length = words.len() + 1 + bytes.len() * 4 / 3 + end.len();
        if stored.memory.skipped.is_some() && length > LONGEST {
            bytes.truncate(bytes.len() - SKIP_BYTES);
        }
        write!(f, "{words} {}{end}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

#[cfg(test)]
mod tests;
