//! Follows a checkpoint with as few requests as stay correct.
//!
//! In a regular log the next file's name is known, so asking for it is enough. That cannot see a
//! gap, a purge that overtook us, a reset or a deletion, so listings are kept for when there is
//! reason to suspect one, and for a slow timer.

use std::time::Duration;

use tokio::time::Instant;

use super::reader::{Listed, Reader, Shape};
use super::{Batch, Checkpoint, Source};
use crate::problem::{Problem, Reason};

pub const LIST_EVERY: Duration = Duration::from_secs(300);
/// On a disk, a look costs no money.
const CHECK_ON_DISK_EVERY: Duration = Duration::from_secs(24);
const SHORTEST_SUSPICIOUS_SILENCE: Duration = Duration::from_secs(15);

/// A copy or a mount can show a new commit file before its offsets file. NFS does so for a minute.
const OFFSETS_PATIENCE: Duration = Duration::from_secs(60);

/// What the caller knows that the checkpoint may not show yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// A file was seen to arrive, or a listener reported a batch.
    pub expects_news: bool,
    pub has_records_waiting: bool,
}

pub struct Poller {
    pub reader: Reader,
    known: Option<Known>,
}

struct Known {
    checkpoint: Checkpoint,
    is_regular: bool,
    listed_at: Instant,
    moved_at: Instant,
    /// With records waiting, a silence of this length calls for a listing.
    suspicious_silence: Duration,
    checked_at: Instant,
    awaits_offsets_since: Option<Instant>,
}

enum Probe {
    Nothing,
    Planned(Batch),
    Finished(Batch, Option<Batch>),
    Unclear,
}

impl Poller {
    pub fn new(reader: Reader) -> Self {
        Self { reader, known: None }
    }

    /// As at first, after an error, and for a log that is not regular.
    pub fn is_about_to_list(&self) -> bool {
        !self.known.as_ref().is_some_and(|known| known.is_regular)
            || self.time_to_listing().is_zero()
    }

    pub fn time_to_listing(&self) -> Duration {
        self.known
            .as_ref()
            .map_or(LIST_EVERY, |known| LIST_EVERY.saturating_sub(known.listed_at.elapsed()))
    }

    pub async fn poll(&mut self, hints: Hints) -> Result<&Checkpoint, Problem> {
        // Taken, so that nothing is assumed after an error.
        let mut known = self.known.take();
        let probe = match &mut known {
            Some(known) if known.is_regular => self.probe(known, hints).await?,
            _ => Probe::Unclear,
        };
        let known = match (known, probe) {
            (Some(known), Probe::Nothing) => known,
            (Some(mut known), Probe::Planned(batch)) => {
                known.checkpoint.planned = Some(batch);
                known
            }
            (Some(mut known), Probe::Finished(batch, planned)) => {
                (known.checkpoint.finished, known.checkpoint.planned) = (Some(batch), planned);
                known.checkpoint.initial.clear();
                known.note_move();
                known
            }
            (known, _) => self.list(known).await?,
        };
        Ok(&self.known.insert(known).checkpoint)
    }

    async fn probe(&self, known: &mut Known, hints: Hints) -> Result<Probe, Problem> {
        let Some(finished) = &known.checkpoint.finished else { return Ok(Probe::Unclear) };
        if known.listed_at.elapsed() >= LIST_EVERY {
            // Two requests show that an idle checkpoint is as it was.
            let is_idle = known.moved_at <= known.listed_at && !hints.expects_news;
            if !is_idle || !self.reader.is_newest(finished).await? {
                return Ok(Probe::Unclear);
            }
            known.listed_at = Instant::now();
            return Ok(Probe::Nothing);
        }
        let probe = match self.next_batch(finished, known.checkpoint.planned.is_some()).await {
            Err(problem) if problem.reason == Reason::CheckpointInvalid => Probe::Unclear,
            probe => probe?,
        };
        // Only a listing finds where a source starts.
        let starts_a_source = |last: &Batch, next| last.sources_started_by(next).next().is_some();
        match &probe {
            Probe::Planned(next) if starts_a_source(finished, next) => return Ok(Probe::Unclear),
            Probe::Finished(last, Some(next)) if starts_a_source(last, next) => {
                return Ok(Probe::Unclear);
            }
            _ => {}
        }
        if !matches!(probe, Probe::Nothing) {
            return Ok(probe);
        }
        if hints.has_records_waiting && known.moved_at.elapsed() >= known.suspicious_silence {
            known.suspicious_silence = known.moved_at.elapsed() * 2;
            return Ok(Probe::Unclear);
        }
        let checks = self.reader.is_local() && known.checked_at.elapsed() >= CHECK_ON_DISK_EVERY;
        if checks {
            known.checked_at = Instant::now();
        }
        if hints.expects_news
            || (checks && self.reader.finished_at(finished.id).await? != finished.finished_at)
        {
            return Ok(Probe::Unclear);
        }
        Ok(Probe::Nothing)
    }

    async fn next_batch(&self, finished: &Batch, was_planned: bool) -> Result<Probe, Problem> {
        let (reader, next) = (&self.reader, finished.id + 1);
        let just_planned = if was_planned { None } else { reader.planned(next).await? };
        if !was_planned && just_planned.is_none() {
            return Ok(Probe::Nothing);
        }
        let Some(finished_at) = reader.finished_at(next).await? else {
            return Ok(just_planned.map_or(Probe::Nothing, Probe::Planned));
        };
        // Read again, since a restart may have planned the batch anew.
        let (batch, following) = tokio::try_join!(reader.planned(next), reader.planned(next + 1))?;
        let Some(batch) = batch.filter(|batch| continues(&finished.sources, &batch.sources)) else {
            return Ok(Probe::Unclear);
        };
        if following.is_some() && reader.finished_at(next + 1).await?.is_some() {
            return Ok(Probe::Unclear);
        }
        Ok(Probe::Finished(Batch { finished_at: Some(finished_at), ..batch }, following))
    }

    async fn list(&self, before: Option<Known>) -> Result<Known, Problem> {
        let listed = self.reader.list(before.as_ref().map(|it| &it.checkpoint)).await?;
        let now = Instant::now();
        let (checkpoint, shape) = match listed {
            Listed::Whole(checkpoint, shape) => (*checkpoint, shape),
            Listed::CommitWithoutOffsets(id) => {
                let before = before.filter(|known| known.checkpoint.finished_id() < Some(id));
                let waiting = before.and_then(|mut known| {
                    known.is_regular = false;
                    let since = *known.awaits_offsets_since.get_or_insert(now);
                    (now < since + OFFSETS_PATIENCE).then_some(known)
                });
                return waiting.ok_or_else(|| self.reader.commit_without_offsets(id));
            }
        };
        let mut known = before.unwrap_or_else(|| Known {
            checkpoint: checkpoint.clone(),
            is_regular: false,
            listed_at: now,
            moved_at: now,
            suspicious_silence: SHORTEST_SUSPICIOUS_SILENCE,
            awaits_offsets_since: None,
            checked_at: now,
        });
        let (from, to) = (known.checkpoint.finished_id(), checkpoint.finished_id());
        if from != to {
            known.note_move();
        }
        // A job that runs several batches a poll is cheaper to list, and may outrun its purge.
        let is_racing = from.zip(to).is_some_and(|(from, to)| to > from + 1);
        Ok(Known {
            checkpoint,
            is_regular: shape == Shape::Regular && !is_racing,
            listed_at: Instant::now(),
            awaits_offsets_since: None,
            ..known
        })
    }
}

impl Known {
    fn note_move(&mut self) {
        self.suspicious_silence =
            (self.moved_at.elapsed() * 2).max(SHORTEST_SUSPICIOUS_SILENCE).min(LIST_EVERY);
        self.moved_at = Instant::now();
    }
}

/// Fewer sources or lower offsets may mean a cut file or another query.
fn continues(before: &[Source], after: &[Source]) -> bool {
    let keeps_up =
        |(before, after): (&Source, &Source)| match (before.offset.kafka(), after.offset.kafka()) {
            (Some(before), Some(after)) => {
                before.iter().all(|(partition, offset)| after.get(partition) >= Some(offset))
            }
            (before, _) => before.is_none(),
        };
    before.len() == after.len() && before.iter().zip(after).all(keeps_up)
}
