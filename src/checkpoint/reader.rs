//! Finds the newest finished batch while Spark adds and purges files.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use futures::future::try_join_all;

use super::files::{Files, Log, damaged};
use super::format::{self, OffsetsFile};
use super::omissions::{Omission, missing_from};
use super::{Batch, Checkpoint, Damage, Source, SourceOffset, Timing, flaws, misplaced};
use crate::clock;
use crate::problem::{Problem, Reason};
use crate::store::{Location, Store};

/// A purge can take a listed file away, and then a newer one is there.
const LISTINGS: usize = 5;

/// A purged log with fewer batches than this may lose one between two polls.
const SAFE_RETENTION: usize = 20;
const LONG_LOG: usize = 1000;

/// Bounds the search for the last batch that named a partition.
const MOST_BATCHES_BACK: usize = 100;
const FEW_BATCHES: usize = 10;

const SOURCES_AT_ONCE: usize = 8;

pub struct Reader {
    pub(super) files: Files,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    /// Batch N + 1 follows batch N, and its files stay for long enough to be asked for.
    Regular,
    /// Listing it takes long enough to matter.
    RegularAndLong,
    Irregular,
}

pub(super) enum Listed {
    /// With the times of its kept batches.
    Whole(Box<Checkpoint>, Shape, Vec<Timing>),
    CommitWithoutOffsets(u64),
}

pub(super) struct Logs {
    pub offsets: Log,
    pub finished: Log,
    is_newest_commit_empty: bool,
    shape: Shape,
}

impl Listed {
    fn whole(checkpoint: Checkpoint, logs: &Logs) -> Self {
        // Only a listing shows that a damaged file has been moved aside.
        let is_damaged =
            checkpoint.flaw.as_ref().is_some_and(|it| it.reason == Reason::CheckpointDamaged);
        let shape = if is_damaged { Shape::Irregular } else { logs.shape };
        Self::Whole(checkpoint.into(), shape, logs.timings(None))
    }
}

impl Reader {
    pub fn new(store: Store, location: Location) -> Self {
        Self { files: Files { store, location } }
    }

    pub async fn read(&self) -> Result<Checkpoint, Problem> {
        match self.list(None).await? {
            Listed::Whole(checkpoint, ..) => Ok(*checkpoint),
            Listed::CommitWithoutOffsets(id) => Err(self.commit_without_offsets(id)),
        }
    }

    /// What was `known` of the checkpoint before only saves requests.
    pub(super) async fn list(&self, known: Option<&Checkpoint>) -> Result<Listed, Problem> {
        let mut logs = self.logs().await?;
        for _ in 1..LISTINGS {
            if let Some(checkpoint) = self.read_listed(&logs, known).await? {
                return Ok(Listed::whole(checkpoint, &logs));
            }
            let before = std::mem::replace(&mut logs, self.logs().await?);
            if before.finished.last_key_value() == logs.finished.last_key_value() {
                break;
            }
        }
        Ok(match self.read_listed(&logs, known).await? {
            Some(checkpoint) => Listed::whole(checkpoint, &logs),
            None => {
                Listed::CommitWithoutOffsets(logs.finished.into_keys().max().unwrap_or_default())
            }
        })
    }

    /// The checkpoint with just this batch, finished or not.
    pub async fn read_batch(&self, id: u64) -> Result<Checkpoint, Problem> {
        let logs = self.logs().await?;
        let checkpoint = self.identity(&logs).await?;
        let Some((batch, _)) = self.checked_batch(id, &logs, None).await? else {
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
            None => Checkpoint { planned: Some(batch.into()), ..checkpoint },
        })
    }

    /// One request tells whose checkpoint this is. `None` without a `metadata` file.
    pub async fn query_id(&self) -> Result<Option<String>, Problem> {
        self.files.get(&["metadata"]).await?.map(|file| file.parse(format::query_id)).transpose()
    }

    /// What can be told of a damaged checkpoint: its id, and when Spark last wrote to it.
    pub async fn read_despite_damage(&self) -> Result<Checkpoint, Problem> {
        let logs = self.logs().await?;
        let identity = self.identity(&logs).await.unwrap_or_default();
        let written_at = logs.offsets.values().next_back().copied();
        Ok(Checkpoint { created_at: written_at.or(identity.created_at), ..identity })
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
        let (commits, _) = self.files.log("commits").await?;
        let unfinished = Batch { finished_at: None, ..finished.clone() };
        Ok(commits.keys().next_back() == Some(&finished.id)
            && self.planned(finished.id).await? == Some(unfinished))
    }

    /// Commits come first: Spark writes them second, so each has its offsets in the later listing.
    pub(super) async fn logs(&self) -> Result<Logs, Problem> {
        let (mut finished, is_newest_commit_empty) = self.files.log("commits").await?;
        let (offsets, _) = self.files.log("offsets").await?;
        let shape = shape(&offsets, &finished);
        if finished.is_empty() {
            // Spark's own rule: planning a batch proves that the one before it finished.
            finished = offsets.keys().copied().zip(offsets.values().copied().skip(1)).collect();
        }
        Ok(Logs { offsets, finished, is_newest_commit_empty, shape })
    }

    /// `None` if the newest finished batch has no offsets file.
    async fn read_listed(
        &self,
        logs: &Logs,
        known: Option<&Checkpoint>,
    ) -> Result<Option<Checkpoint>, Problem> {
        let mut checkpoint = self.identity(logs).await?;
        let finished_id = logs.finished.keys().next_back().copied();
        checkpoint.write_gap = write_gap(logs);
        let mut damage =
            logs.finished.last_key_value().filter(|_| logs.is_newest_commit_empty).and_then(
                |(id, time)| {
                    flaws::damaged(&self.files.at(&["commits", &id.to_string()]), *time, "is empty")
                },
            );
        if let Some(id) = finished_id {
            let Some((batch, previous)) = self.checked_batch(id, logs, known).await? else {
                return Ok(None);
            };
            let lost_nothing = known.is_some_and(|known| {
                let is_kept = |before| missing_from(&batch, before).is_empty();
                known.omissions.is_empty() && known.finished.as_ref().is_some_and(is_kept)
            });
            if !lost_nothing {
                checkpoint.omissions = self.omissions(&batch, previous, logs).await?;
            }
            checkpoint.finished = Some(batch);
        }
        let planned_id =
            logs.offsets.keys().next_back().copied().filter(|id| Some(*id) > finished_id);
        if let Some(id) = planned_id {
            checkpoint.planned = match self.planned(id).await {
                Ok(batch) => batch.map(Box::new),
                // On a mount that shows partial files, Spark may still be writing this one.
                Err(problem)
                    if problem.reason == Reason::CheckpointInvalid && finished_id.is_some() =>
                {
                    let file = self.files.at(&["offsets", &id.to_string()]);
                    damage =
                        flaws::damaged(&file, logs.offsets[&id], "is empty or damaged").or(damage);
                    None
                }
                Err(problem) => return Err(problem),
            };
        }
        let no_metadata = || flaws::no_metadata(&self.files.at(&["metadata"]));
        checkpoint.flaw =
            damage.or_else(|| checkpoint.query_id.is_none().then(no_metadata)).map(Box::new);
        match (finished_id, planned_id) {
            (Some(_), _) => checkpoint.initial = self.initial_of_late_sources(&checkpoint).await?,
            (None, None | Some(0)) => {
                checkpoint.initial = self.initial(checkpoint.planned.as_deref()).await?
            }
            (None, Some(id)) => return Err(self.history_lost(id)),
        }
        Ok(Some(checkpoint))
    }

    /// A checkpoint without batches.
    async fn identity(&self, logs: &Logs) -> Result<Checkpoint, Problem> {
        match self.files.get(&["metadata"]).await? {
            Some(file) => Ok(Checkpoint {
                query_id: Some(file.parse(format::query_id)?.into()),
                created_at: Some(file.written_at),
                ..Checkpoint::default()
            }),
            None if logs.finished.is_empty() && logs.offsets.is_empty() => {
                Err(misplaced::explain(&self.files).await)
            }
            None => Ok(Checkpoint::default()),
        }
    }

    /// The batch, and the one before it if that can be read. A file cut between two lines still
    /// parses, so the two are compared, unless the batch is `known` already.
    async fn checked_batch(
        &self,
        id: u64,
        logs: &Logs,
        known: Option<&Checkpoint>,
    ) -> Result<Option<(Batch, Option<Batch>)>, Problem> {
        let Some((file, written_at)) = self.offsets_file(id).await? else { return Ok(None) };
        let mut read = BTreeMap::new();
        let before = logs.offsets.range(..id).next_back().map(|(before, _)| *before);
        let known = known.and_then(|it| it.finished.as_ref());
        if !known.is_some_and(|it| it.id == id && it.sources == file.sources) {
            self.read_into(&mut read, Vec::from_iter(before)).await?;
        }
        let previous = read.into_values().next();
        if let Some(previous) = previous.as_ref().filter(|_| file.lists_every_source)
            && previous.sources.len() > file.sources.len()
        {
            let (has, had, before) = (file.sources.len(), previous.sources.len(), previous.id);
            let cut = Damage::Cut(format!("it has {has} of the {had} sources of batch {before}"));
            return Err(damaged(&self.files.at(&["offsets", &id.to_string()]), &cut));
        }
        Ok(Some((batch(id, file, written_at, logs.finished.get(&id).copied()), previous)))
    }

    /// Looks back over the batches whose partitions still count. If there are many, those between
    /// the two ends are read only if an end shows that something is missing.
    async fn omissions(
        &self,
        newest: &Batch,
        previous: Option<Batch>,
        logs: &Logs,
    ) -> Result<Vec<Omission>, Problem> {
        let earlier = logs.finished.range(..newest.id).rev().take(MOST_BATCHES_BACK);
        let mut ids = Vec::new();
        for (&id, &finished_at) in earlier {
            ids.push(id);
            if finished_at <= clock::wall() - Omission::GRACE {
                break;
            }
        }
        let previous = previous.filter(|previous| logs.finished.contains_key(&previous.id));
        let mut read: BTreeMap<_, _> = previous.map(|it| (it.id, it)).into_iter().collect();
        let first_read = if ids.len() <= FEW_BATCHES { 0 } else { ids.len() - 1 };
        self.read_into(&mut read, ids[first_read..].to_vec()).await?;
        if read.values().all(|earlier| missing_from(newest, earlier).is_empty()) {
            return Ok(Vec::new());
        }
        self.read_into(&mut read, ids).await?;
        Ok(Omission::among(&Vec::from_iter([newest].into_iter().chain(read.values().rev()))))
    }

    /// A source can get its first offsets in a later batch than the others.
    async fn initial_of_late_sources(&self, it: &Checkpoint) -> Result<Vec<Source>, Problem> {
        let (Some(finished), Some(planned)) = (&it.finished, &it.planned) else {
            return Ok(Vec::new());
        };
        let late: Vec<_> = finished.sources_started_by(planned).map(|it| &it.name).collect();
        if late.is_empty() {
            return Ok(Vec::new());
        }
        let mut initial = self.initial(Some(planned)).await?;
        initial.retain(|source| late.contains(&&source.name));
        Ok(initial)
    }

    async fn offsets_file(&self, id: u64) -> Result<Option<(OffsetsFile, SystemTime)>, Problem> {
        let file = self.files.get(&["offsets", &id.to_string()]).await?;
        file.map(|file| Ok((file.parse(format::offsets_file)?, file.written_at))).transpose()
    }

    /// Where the sources started. They are named as in `first_batch`, or in any later one.
    pub async fn initial(&self, first_batch: Option<&Batch>) -> Result<Vec<Source>, Problem> {
        let folders = self.files.list(&["sources"]).await?.common_prefixes;
        let names: Vec<_> = folders.iter().filter_map(|folder| folder.filename()).collect();
        let read = async |&name: &&str| {
            let offset = match self.files.get(&["sources", name, "0"]).await? {
                // A file source lists its input here, at any length.
                Some(file) if file.is_too_large() => SourceOffset::Other,
                Some(file) => file.parse(format::initial_offsets)?,
                None => SourceOffset::None,
            };
            Ok::<_, Problem>(Source { name: name.into(), offset })
        };
        let mut sources = Vec::new();
        for some in names.chunks(SOURCES_AT_ONCE) {
            for source in try_join_all(some.iter().map(&read)).await? {
                let too_many = |damage| damaged(&self.files.at(&["sources"]), &damage);
                source.add_to(&mut sources).map_err(too_many)?;
            }
        }
        sources.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
        if let Some(batch) = first_batch {
            name_as_in_batch(&mut sources, &batch.sources);
        }
        Ok(sources)
    }

    pub(super) fn commit_without_offsets(&self, id: u64) -> Problem {
        let id = id.to_string();
        let file = self.files.at(&["offsets", &id]);
        Problem::new(
            Reason::CheckpointInvalid,
            format!("{file} is missing, though batch {id} is committed"),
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
    // Offsets are listed after commits, so a quick job may be a few batches further there.
    let is_planned_in_a_row = offsets
        .range(last..)
        .map(|(id, _)| *id)
        .eq(last..=offsets.keys().next_back().map_or(last, |id| last.max(*id)));
    let has_gaps = last - first + 1 != commits.len() as u64 || !is_planned_in_a_row;
    let is_purged_fast = first > 0 && commits.len() < SAFE_RETENTION;
    match commits.len() {
        _ if has_gaps || is_purged_fast => Shape::Irregular,
        ..LONG_LOG => Shape::Regular,
        _ => Shape::RegularAndLong,
    }
}

/// With asynchronous progress tracking, the ids of the kept batches have holes.
fn write_gap(logs: &Logs) -> Option<Duration> {
    // A purge leaves holes for a moment too, but only among the oldest.
    let newest = Vec::from_iter(logs.finished.iter().rev().take(SAFE_RETENTION));
    // Spark spaces the offsets files. A commit file follows each whenever its batch ends.
    let planned = Vec::from_iter(logs.offsets.values().rev().take(SAFE_RETENTION));
    let gaps = planned.windows(2).map(|pair| clock::between(*pair[1], *pair[0]));
    gaps.min().filter(|_| newest.windows(2).any(|pair| pair[0].0 - pair[1].0 > 1))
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
        written_at,
        finished_at,
        watermark: file.watermark,
        is_continuous: file.is_continuous,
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
