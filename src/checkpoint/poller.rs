//! Follows a checkpoint with as few requests as stay correct.
//!
//! In a regular log the next file's name is known, or can be predicted, so asking for it is enough. That cannot see a
//! gap, a purge that overtook us, a reset or a deletion, so listings are kept for when there is
//! reason to suspect one, and for a slow timer.

use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::prediction::{self, Pace};
use super::reader::{Listed, Reader, Shape};
use super::{Batch, Checkpoint, KeptBatch, Source, Timing};
use crate::problem::{Problem, Reason};

/// A listing waits for the next poll, since a look of its own would cost an idle job a fifth more.
pub(super) const LIST_EVERY: Duration = Duration::from_secs(300);
/// On a disk, a look costs no money.
const CHECK_ON_DISK_EVERY: Duration = Duration::from_secs(24);
const SHORTEST_SUSPICIOUS_SILENCE: Duration = Duration::from_secs(15);

/// A copy or a mount can show a new commit file before its offsets file. NFS does so for a minute.
const OFFSETS_PATIENCE: Duration = Duration::from_secs(60);

const ECHO: Duration = Duration::from_secs(1);

/// What the caller knows that the checkpoint may not show yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// A listener reported a batch, or the caller must be sure to have the newest.
    pub expects_news: bool,
    pub file_arrived: bool,
    pub has_records_waiting: bool,
}

pub struct Poller {
    pub reader: Reader,
    known: Option<Known>,
    /// The first listing has the times of the kept batches, which saves the history its own.
    first_timings: Vec<Timing>,
}

struct Known {
    checkpoint: Checkpoint,
    shape: Shape,
    /// The job finished several batches between the last two polls.
    is_racing: bool,
    pace: Pace,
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
        Self { reader, known: None, first_timings: Vec::new() }
    }

    /// As `Reader::history`, up to the batch of the last poll.
    pub async fn history(
        &mut self,
        choose: impl Fn(&[Timing]) -> Vec<u64>,
    ) -> Result<Vec<KeptBatch>, Problem> {
        match std::mem::take(&mut self.first_timings) {
            timings if timings.is_empty() => {
                self.reader.history(self.last().and_then(Checkpoint::finished_id), choose).await
            }
            timings => self.reader.history_from(timings, choose).await,
        }
    }

    /// What the last poll found, unless it failed.
    pub fn last(&self) -> Option<&Checkpoint> {
        Some(&self.known.as_ref()?.checkpoint)
    }

    /// As at first, after an error, and for a log that is not regular.
    pub fn is_about_to_list(&self) -> bool {
        let is_due = |it: &Known| it.listed_at.elapsed() >= LIST_EVERY;
        self.known.as_ref().is_none_or(|known| known.shape == Shape::Irregular || is_due(known))
    }

    pub async fn poll(&mut self, hints: Hints) -> Result<&Checkpoint, Problem> {
        // Taken, so that nothing is assumed after an error.
        let mut known = self.known.take();
        self.first_timings = Vec::new();
        let probe = match &mut known {
            Some(known) if known.shape != Shape::Irregular => self.probe(known, hints).await?,
            _ => Probe::Unclear,
        };
        let known = match (known, probe) {
            (Some(known), Probe::Nothing) => known,
            (Some(mut known), Probe::Planned(batch)) => {
                known.checkpoint.planned = Some(batch.into());
                known
            }
            (Some(mut known), Probe::Finished(batch, planned)) => {
                known.note_move(Some(batch.id));
                (known.checkpoint.finished, known.checkpoint.planned) =
                    (Some(batch), planned.map(Box::new));
                known.checkpoint.initial.clear();
                known
            }
            (known, _) => self.list(known).await?,
        };
        Ok(&self.known.insert(known).checkpoint)
    }

    async fn probe(&self, known: &mut Known, hints: Hints) -> Result<Probe, Problem> {
        let Some(finished) = &known.checkpoint.finished else { return Ok(Probe::Unclear) };
        if known.listed_at.elapsed() >= LIST_EVERY {
            // Two requests show that an idle checkpoint is as it was, but not that a flaw is mended.
            let is_idle =
                known.moved_at <= known.listed_at && !hints.expects_news && !hints.file_arrived;
            let is_sound = known.checkpoint.flaw.is_none();
            if !is_idle || !is_sound || !self.reader.is_newest(finished).await? {
                return Ok(Probe::Unclear);
            }
            known.listed_at = Instant::now();
            return Ok(Probe::Nothing);
        }
        let probe = match self.next_batch(known, finished).await {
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
        let is_on_disk = self.reader.files.location.is_local();
        let checks = is_on_disk && known.checked_at.elapsed() >= CHECK_ON_DISK_EVERY;
        if checks {
            known.checked_at = Instant::now();
        }
        // A job that was predicted to have one batch, and has none, is asked by name from now on.
        known.is_racing = false;
        // The event may be for a batch that the last poll had already found.
        let is_echo = known.shape == Shape::RegularAndLong && known.moved_at.elapsed() < ECHO;
        if hints.expects_news
            || hints.file_arrived && !is_echo
            || (checks && self.reader.finished_at(finished.id).await? != finished.finished_at)
        {
            return Ok(Probe::Unclear);
        }
        Ok(Probe::Nothing)
    }

    async fn next_batch(&self, known: &Known, finished: &Batch) -> Result<Probe, Problem> {
        let (reader, next) = (&self.reader, finished.id + 1);
        let (id, finished_at) = if known.is_racing {
            let guess = finished.id.saturating_add(known.pace.expected().max(1));
            match prediction::newest_commit(reader, finished.id, guess).await? {
                Some(newest) => newest,
                // The job has paused, or its purge has overtaken us.
                None if known.pace.expected() > 1 => return Ok(Probe::Unclear),
                None => return Ok(Probe::Nothing),
            }
        } else {
            let was_planned = known.checkpoint.planned.is_some();
            let just_planned = if was_planned { None } else { reader.planned(next).await? };
            if !was_planned && just_planned.is_none() {
                return Ok(Probe::Nothing);
            }
            let Some(finished_at) = reader.finished_at(next).await? else {
                return Ok(just_planned.map_or(Probe::Nothing, Probe::Planned));
            };
            (next, finished_at)
        };
        let probe = self.finished_batch(finished, id, finished_at).await?;
        if !known.is_racing
            && matches!(probe, Probe::Finished(_, Some(_)))
            && let Some((id, finished_at)) =
                prediction::newest_commit(reader, next, next + 1).await?
        {
            return self.finished_batch(finished, id, finished_at).await;
        }
        Ok(probe)
    }

    /// It is read again even if it was seen planned, since a restart may have planned it anew.
    async fn finished_batch(
        &self,
        before: &Batch,
        id: u64,
        finished_at: SystemTime,
    ) -> Result<Probe, Problem> {
        let (batch, following) =
            tokio::try_join!(self.reader.planned(id), self.reader.planned(id + 1))?;
        Ok(match batch.filter(|batch| continues(&before.sources, &batch.sources)) {
            Some(batch) => {
                Probe::Finished(Batch { finished_at: Some(finished_at), ..batch }, following)
            }
            None => Probe::Unclear,
        })
    }

    async fn list(&mut self, before: Option<Known>) -> Result<Known, Problem> {
        let listed = self.reader.list(before.as_ref().map(|it| &it.checkpoint)).await?;
        let now = Instant::now();
        let (checkpoint, shape) = match listed {
            Listed::Whole(checkpoint, shape, timings) => {
                self.first_timings = if before.is_none() { timings } else { Vec::new() };
                (*checkpoint, shape)
            }
            Listed::CommitWithoutOffsets(id) => {
                let before = before.filter(|known| known.checkpoint.finished_id() < Some(id));
                let waiting = before.and_then(|mut known| {
                    known.shape = Shape::Irregular;
                    let since = *known.awaits_offsets_since.get_or_insert(now);
                    (now < since + OFFSETS_PATIENCE).then_some(known)
                });
                return waiting.ok_or_else(|| self.reader.commit_without_offsets(id));
            }
        };
        let mut known = before.unwrap_or_else(|| Known {
            checkpoint: checkpoint.clone(),
            shape,
            is_racing: false,
            pace: Pace::at(checkpoint.finished_id().unwrap_or_default()),
            listed_at: now,
            moved_at: now,
            suspicious_silence: SHORTEST_SUSPICIOUS_SILENCE,
            awaits_offsets_since: None,
            checked_at: now,
        });
        known.is_racing = false;
        if known.checkpoint.finished_id() != checkpoint.finished_id() {
            known.note_move(checkpoint.finished_id());
        }
        (known.listed_at, known.awaits_offsets_since) = (Instant::now(), None);
        Ok(Known { checkpoint, shape, ..known })
    }
}

impl Known {
    fn note_move(&mut self, to: Option<u64>) {
        let from = self.checkpoint.finished_id();
        self.is_racing = from.zip(to).is_some_and(|(from, to)| to > from + 1);
        self.pace.note(to.unwrap_or_default());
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
