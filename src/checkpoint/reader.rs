//! Finds the newest finished batch while Spark adds and purges files.

use std::time::SystemTime;

use futures::future::try_join_all;

use super::files::{Files, Log, damaged};
use super::format::{self, OffsetsFile};
use super::{Batch, Checkpoint, Damage, Source, SourceOffset, misplaced};
use crate::problem::{Problem, Reason};
use crate::store::{Location, Store};

/// A purge can take a listed file away, and then a newer one is there.
const LISTINGS: usize = 5;

/// A purged log with fewer batches than this may lose one between two polls.
const SAFE_RETENTION: usize = 20;

pub struct Reader {
    files: Files,
}

/// The times of a finished batch whose file has not been read.
pub struct PastTimes {
    pub id: u64,
    pub planned_at: Option<SystemTime>,
    pub finished_at: SystemTime,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Batch N + 1 follows batch N, and its files stay for long enough to be asked for.
    Regular,
    Irregular,
}

struct Logs {
    offsets: Log,
    finished: Log,
    shape: Shape,
}

impl Reader {
    pub fn new(store: Store, location: Location) -> Self {
        Self { files: Files { store, location } }
    }

    pub async fn read(&self) -> Result<Checkpoint, Problem> {
        Ok(self.read_with_shape().await?.0)
    }

    pub(super) async fn read_with_shape(&self) -> Result<(Checkpoint, Shape), Problem> {
        let mut logs = self.logs().await?;
        for _ in 1..LISTINGS {
            if let Some(checkpoint) = self.read_listed(&logs).await? {
                return Ok((checkpoint, logs.shape));
            }
            let before = std::mem::replace(&mut logs, self.logs().await?);
            if before.finished.last_key_value() == logs.finished.last_key_value() {
                break;
            }
        }
        let checkpoint =
            self.read_listed(&logs).await?.ok_or_else(|| self.commit_without_offsets(&logs))?;
        Ok((checkpoint, logs.shape))
    }

    /// The checkpoint with just this batch, finished or not.
    pub async fn read_batch(&self, id: u64) -> Result<Checkpoint, Problem> {
        let logs = self.logs().await?;
        let checkpoint = self.identity(&logs).await?;
        let Some(batch) = self.checked_batch(id, &logs).await? else {
            let next = match (logs.offsets.first_key_value(), logs.offsets.last_key_value()) {
                (Some((first, _)), Some((last, _))) => {
                    format!("Its batches run from {first} to {last}")
                }
                _ => "It has no batches yet".into(),
            };
            let what = format!("{} has no batch {id}", self.files.location);
            return Err(Problem::new(Reason::CheckpointInvalid, what, next));
        };
        Ok(match batch.finished_at {
            Some(_) => Checkpoint { finished: Some(batch), ..checkpoint },
            None => Checkpoint { planned: Some(batch), ..checkpoint },
        })
    }

    /// Every finished batch that Spark has kept, oldest first, with the sources of the newest
    /// `depth` where they can be read.
    pub async fn history(
        &self,
        depth: usize,
    ) -> Result<Vec<(PastTimes, Option<Vec<Source>>)>, Problem> {
        let logs = self.logs().await?;
        let first_read = logs.finished.len().saturating_sub(depth);
        let mut history = Vec::with_capacity(logs.finished.len());
        for (index, (&id, &finished_at)) in logs.finished.iter().enumerate() {
            let file = if index < first_read { Ok(None) } else { self.offsets_file(id).await };
            let sources = match file {
                Ok(file) => file.map(|(file, _)| file.sources),
                Err(problem) if problem.reason == Reason::CheckpointInvalid => None,
                Err(problem) => return Err(problem),
            };
            let planned_at = logs.offsets.get(&id).copied();
            history.push((PastTimes { id, planned_at, finished_at }, sources));
        }
        Ok(history)
    }

    /// When Spark last wrote a batch, or else started. Works on a damaged checkpoint too.
    pub async fn last_active(&self) -> Result<SystemTime, Problem> {
        let logs = self.logs().await?;
        match logs.offsets.values().chain(logs.finished.values()).max() {
            Some(&written_at) => Ok(written_at),
            None => {
                Ok(self.files.written_at(&["metadata"]).await?.unwrap_or(SystemTime::UNIX_EPOCH))
            }
        }
    }

    /// One offsets file, whether or not its batch has finished.
    pub(super) async fn planned(&self, id: u64) -> Result<Option<Batch>, Problem> {
        Ok(self.offsets_file(id).await?.map(|(file, written_at)| batch(id, file, written_at, None)))
    }

    pub(super) async fn finished_at(&self, id: u64) -> Result<Option<SystemTime>, Problem> {
        self.files.written_at(&["commits", &id.to_string()]).await
    }

    /// Whether this is still the newest finished batch, just as it was read.
    pub(super) async fn is_newest(&self, finished: &Batch) -> Result<bool, Problem> {
        let commits = self.files.log("commits").await?;
        let unfinished = Batch { finished_at: None, ..finished.clone() };
        Ok(commits.keys().next_back() == Some(&finished.id)
            && self.planned(finished.id).await? == Some(unfinished))
    }

    pub(super) fn is_local(&self) -> bool {
        self.files.location.local_path().is_some()
    }

    /// Commits come first: Spark writes them second, so each has its offsets in the later listing.
    async fn logs(&self) -> Result<Logs, Problem> {
        let mut finished = self.files.log("commits").await?;
        let offsets = self.files.log("offsets").await?;
        let shape = shape(&offsets, &finished);
        if finished.is_empty() {
            // Spark's own rule: planning a batch proves that the one before it finished.
            finished = offsets.keys().copied().zip(offsets.values().copied().skip(1)).collect();
        }
        Ok(Logs { offsets, finished, shape })
    }

    /// `None` if the newest finished batch has no offsets file.
    async fn read_listed(&self, logs: &Logs) -> Result<Option<Checkpoint>, Problem> {
        let mut checkpoint = self.identity(logs).await?;
        let finished_id = logs.finished.keys().next_back().copied();
        if let Some(id) = finished_id {
            checkpoint.finished = self.checked_batch(id, logs).await?;
            if checkpoint.finished.is_none() {
                return Ok(None);
            }
        }
        let planned_id =
            logs.offsets.keys().next_back().copied().filter(|id| Some(*id) > finished_id);
        if let Some(id) = planned_id {
            checkpoint.planned = match self.planned(id).await {
                Ok(batch) => batch,
                // On a mount that shows partial files, Spark may still be writing this one.
                Err(problem)
                    if problem.reason == Reason::CheckpointInvalid && finished_id.is_some() =>
                {
                    None
                }
                Err(problem) => return Err(problem),
            };
        }
        match (finished_id, planned_id) {
            (Some(_), _) => {}
            (None, None | Some(0)) => {
                checkpoint.initial = self.initial(checkpoint.planned.as_ref()).await?
            }
            (None, Some(id)) => return Err(self.history_lost(id)),
        }
        Ok(Some(checkpoint))
    }

    /// A checkpoint without batches.
    async fn identity(&self, logs: &Logs) -> Result<Checkpoint, Problem> {
        match self.files.get(&["metadata"]).await? {
            Some(file) => Ok(Checkpoint {
                query_id: Some(file.parse(format::query_id)?),
                created_at: Some(file.written_at),
                ..Checkpoint::default()
            }),
            None if logs.finished.is_empty() && logs.offsets.is_empty() => {
                Err(misplaced::explain(&self.files).await)
            }
            None => Ok(Checkpoint::default()),
        }
    }

    /// A file cut between two lines still parses, so it is compared with the one before it.
    async fn checked_batch(&self, id: u64, logs: &Logs) -> Result<Option<Batch>, Problem> {
        let Some((file, written_at)) = self.offsets_file(id).await? else { return Ok(None) };
        if file.lists_every_source
            && let Some((&before, _)) = logs.offsets.range(..id).next_back()
            && let Ok(Some((earlier, _))) = self.offsets_file(before).await
            && earlier.sources.len() > file.sources.len()
        {
            let (has, had) = (file.sources.len(), earlier.sources.len());
            let cut = Damage::Cut(format!("it has {has} of the {had} sources of batch {before}"));
            return Err(damaged(&self.files.at(&["offsets", &id.to_string()]), &cut));
        }
        Ok(Some(batch(id, file, written_at, logs.finished.get(&id).copied())))
    }

    async fn offsets_file(&self, id: u64) -> Result<Option<(OffsetsFile, SystemTime)>, Problem> {
        let file = self.files.get(&["offsets", &id.to_string()]).await?;
        file.map(|file| Ok((file.parse(format::offsets_file)?, file.written_at))).transpose()
    }

    async fn initial(&self, first_batch: Option<&Batch>) -> Result<Vec<Source>, Problem> {
        let folders = self.files.list(&["sources"]).await?.common_prefixes;
        let reads = folders.iter().filter_map(|folder| folder.filename()).map(async |name| {
            let offset = match self.files.get(&["sources", name, "0"]).await? {
                // A file source lists its input here, at any length.
                Some(file) if file.is_too_large() => SourceOffset::Other,
                Some(file) => file.parse(format::initial_offsets)?,
                None => SourceOffset::None,
            };
            Ok::<_, Problem>(Source { name: name.into(), offset })
        });
        let mut sources = try_join_all(reads).await?;
        sources.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
        if let Some(batch) = first_batch {
            name_as_in_batch(&mut sources, &batch.sources);
        }
        Ok(sources)
    }

    fn commit_without_offsets(&self, logs: &Logs) -> Problem {
        let id = logs.finished.keys().next_back().copied().unwrap_or_default().to_string();
        Problem::new(
            Reason::CheckpointInvalid,
            format!(
                "{} is missing, though batch {id} is committed",
                self.files.at(&["offsets", &id])
            ),
            format!(
                "Restore the file. If it was deleted to rewind the job, commits/{id} must go too"
            ),
        )
    }

    fn history_lost(&self, planned: u64) -> Problem {
        Problem::new(
            Reason::CheckpointInvalid,
            format!(
                "{} has batch {planned} planned, but no finished batch before it",
                self.files.location
            ),
            "Restore the earlier files of offsets/ and commits/, or wait for this batch to finish",
        )
    }
}

fn shape(offsets: &Log, commits: &Log) -> Shape {
    let (Some(&first), Some(&last)) = (commits.keys().next(), commits.keys().next_back()) else {
        return Shape::Irregular;
    };
    let has_gaps =
        last - first + 1 != commits.len() as u64 || offsets.keys().next_back() > Some(&(last + 1));
    let is_purged_fast = first > 0 && commits.len() < SAFE_RETENTION;
    if has_gaps || is_purged_fast { Shape::Irregular } else { Shape::Regular }
}

fn batch(
    id: u64,
    file: OffsetsFile,
    written_at: SystemTime,
    finished_at: Option<SystemTime>,
) -> Batch {
    Batch {
        id,
        planned_at: file.planned_at.unwrap_or(written_at),
        finished_at,
        sources: file.sources,
    }
}

/// `sources/` counts a source once, but the offsets file has a line for each use of it. Users
/// choose sources by their line, so a folder takes the name of the line that has its topics.
fn name_as_in_batch(folders: &mut [Source], lines: &[Source]) {
    let same_topics = |a: &Source, b: &Source| match (a.offset.kafka(), b.offset.kafka()) {
        (Some(a), Some(b)) => a.keys().any(|partition| b.contains_key(partition)),
        _ => false,
    };
    let mut unclaimed: Vec<_> = lines.iter().collect();
    let mut misnamed = Vec::new();
    for folder in folders {
        match unclaimed
            .iter()
            .position(|line| line.name == folder.name && same_topics(line, folder))
        {
            Some(index) => drop(unclaimed.remove(index)),
            None => misnamed.push(folder),
        }
    }
    for folder in misnamed {
        if let Some(index) = unclaimed.iter().position(|line| same_topics(line, folder)) {
            folder.name.clone_from(&unclaimed.remove(index).name);
        }
    }
}
