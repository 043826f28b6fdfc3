//! Finds the pauses among the batches that Spark has kept, with a bounded number of lookups.

use super::batches::Batch;
use super::pauses::{self, Pause, Pauses};
use super::probe::Probe;
use super::progress::PastBatch;
use super::quantile;
use crate::checkpoint::Timing;
use crate::clock::seconds;
use crate::offsets::Partition;

/// The sizes of this many of the newest batches are read.
const NEWEST_WITH_OFFSETS: usize = 10;

/// The batches whose offsets the judge wants: the newest, and those on both sides of the gaps that
/// may be pauses.
pub fn batches_to_read(timings: &[Timing]) -> Vec<u64> {
    let history = Vec::from_iter(timings.iter().map(|&timing| PastBatch { timing, offsets: None }));
    let edges = gaps(&Batch::all(&history)).into_iter().flat_map(|at| [at - 1, at]);
    let newest = timings.len().saturating_sub(NEWEST_WITH_OFFSETS)..timings.len();
    edges.chain(newest).map(|at| timings[at].id).collect()
}

/// The places of the batches that follow the latest gaps, and the longest.
fn gaps(batches: &[Batch]) -> Vec<usize> {
    let gap =
        |at: usize| Pause { began: batches[at - 1].finished_at(), ended: batches[at].planned_at };
    let long = (1..batches.len()).filter(|at| gap(*at).length() >= pauses::SHORTEST);
    let all = Pauses { known: long.clone().map(gap).collect(), ..Pauses::default() };
    let chosen = all.with_latest(pauses::RECENT).known;
    long.filter(|at| chosen.contains(&gap(*at))).collect()
}

/// What the kept batches have to teach, once the brokers have said when records came.
pub(super) struct Lesson {
    batches: Vec<Batch>,
    /// For each gap: the place of the batch that ends it, and the first record that this batch read.
    first_records: Vec<(usize, Partition, i64)>,
    /// The newest batch that has been learned from before.
    known: Option<u64>,
    /// Since when records had waited at the last look, which may have been at an earlier query.
    inherited_wait: Option<f64>,
    created_at: f64,
}

impl Lesson {
    pub fn new(
        history: &[PastBatch],
        known: Option<u64>,
        inherited_wait: Option<f64>,
        created_at: Option<std::time::SystemTime>,
        pauses: &Pauses,
    ) -> Self {
        let batches = Batch::all(history);
        // The latest pauses are remembered, so any other gap among them was idle time.
        let oldest_remembered = pauses.known.iter().nth_back(pauses::REMEMBERED - 1);
        let is_news = |&at: &usize| {
            let is_forgotten =
                oldest_remembered.is_some_and(|it| batches[at].planned_at < it.ended);
            pauses.ending_at(batches[at].planned_at).is_none()
                && (Some(batches[at].id) > known || is_forgotten)
        };
        let first_records = gaps(&batches).into_iter().filter(is_news).filter_map(|at| {
            let (before, after) =
                (history[at - 1].offsets.as_ref()?, history[at].offsets.as_ref()?);
            let sizes = before
                .iter()
                .filter_map(|(it, &from)| Some((after.get(it)?.checked_sub(from)?, it, from)));
            let (_, partition, offset) = sizes.max().filter(|(size, ..)| *size > 0)?;
            Some((at, partition.clone(), offset))
        });
        let first_records = first_records.collect();
        let created_at = created_at.map_or(f64::INFINITY, seconds);
        Self { batches, first_records, known, inherited_wait, created_at }
    }

    /// False while a lookup is open. A gap that no lookup can date counts as a pause, which errs
    /// toward no false page. `batch_limit` tells a batch that was stopped from one that was slow.
    pub fn teach(
        &self,
        pauses: &mut Pauses,
        now: f64,
        batch_limit: f64,
        probe: &mut Probe,
    ) -> bool {
        let known_start = |at: usize| Some(pauses.ending_at(self.batches[at].planned_at)?.began);
        let mut waited_since = vec![f64::INFINITY; self.batches.len()];
        gaps(&self.batches)
            .into_iter()
            .for_each(|at| waited_since[at] = known_start(at).unwrap_or(f64::INFINITY));
        for (at, partition, offset) in &self.first_records {
            let quiet_since = self.batches[at - 1].finished_at();
            let arrival = probe.arrival(partition, *offset, quiet_since, now);
            waited_since[*at] = arrival.unwrap_or(quiet_since);
        }
        if !probe.open.is_empty() {
            return false;
        }
        let is_pause =
            |at: usize| self.batches[at].planned_at - waited_since[at] >= pauses::SHORTEST;
        let pause_count = (0..self.batches.len()).filter(|at| is_pause(*at)).count();
        if let Some(first) = self.batches.first()
            && pauses.known.is_empty()
            && pause_count < 2
            && self.unexplained() == 0.0
        {
            let known = self.batches.iter().rfind(|batch| Some(batch.id) <= self.known);
            pauses.run = pauses.run.max(known.unwrap_or(first).planned_at - self.created_at);
        }
        let mut lengths = Vec::from_iter(pauses.known.iter().map(Pause::length));
        lengths.sort_by(|a, b| b.total_cmp(a));
        let longest_forgotten = lengths.get(pauses::REMEMBERED - 1).map_or(f64::INFINITY, |it| *it);
        self.purged_pause()
            .into_iter()
            .for_each(|it| pauses.note(it.began, it.began, it.ended, it.ended));
        for (at, batch) in self.batches.iter().enumerate() {
            let quiet_since = match (at.checked_sub(1), self.inherited_wait) {
                (Some(before), _) => self.batches[before].finished_at(),
                (None, Some(since)) if batch.id == 0 => since.min(batch.planned_at),
                _ => batch.planned_at,
            };
            if Some(batch.id) > self.known {
                let since = if at == 0 { quiet_since } else { waited_since[at] };
                pauses.note_batch(quiet_since, since, batch.planned_at, batch, batch_limit);
            } else if is_pause(at) {
                // Retention may have taken the record that would date it, but it was none of the longest.
                let began = waited_since[at].max(batch.planned_at - longest_forgotten);
                pauses.insert(
                    pauses
                        .ending_at(batch.planned_at)
                        .unwrap_or(Pause { began, ended: batch.planned_at }),
                );
            }
        }
        true
    }

    /// A pause that ended unwatched, with batches that Spark has since purged. Its end is an
    /// estimate, so it must be longer than those batches took.
    fn purged_pause(&self) -> Option<Pause> {
        let first = self.batches.first()?;
        let purged = first.id.checked_sub(self.known? + 1)? as f64 * self.usual_spacing()?;
        let pause = Pause { began: self.inherited_wait?, ended: first.planned_at - purged };
        Some(pause).filter(|pause| pause.length() > purged)
    }

    fn usual_spacing(&self) -> Option<f64> {
        let spacing = |pair: &[Batch]| {
            (pair[1].planned_at - pair[0].planned_at) / (pair[1].id - pair[0].id) as f64
        };
        quantile(self.batches.windows(2).map(spacing), 0.5)
    }

    /// The part of the job's age that its batches, at their usual spacing, do not cover. It is zero
    /// unless that is most of it.
    pub fn unexplained(&self) -> f64 {
        let Some((usual, newest)) = self.usual_spacing().zip(self.batches.last()) else {
            return 0.0;
        };
        let (age, covered) = (newest.planned_at - self.created_at, (newest.id + 1) as f64 * usual);
        if covered < age / 2.0 { age - covered } else { 0.0 }
    }
}

impl Pauses {
    /// As `note`, for the work that began at `start` and ended with `batch`.
    pub(super) fn note_batch(
        &mut self,
        quiet_since: f64,
        waited_since: f64,
        start: f64,
        batch: &Batch,
        limit: f64,
    ) {
        let finish = batch.finished_at();
        // A job that is stopped for the night is usually stopped in a batch.
        let was_stopped = finish - batch.planned_at > limit.max(super::HOUR);
        let end = if was_stopped { batch.planned_at } else { finish };
        self.note(quiet_since, waited_since, start, end);
        if was_stopped {
            self.note(batch.planned_at, batch.planned_at, finish, finish);
        }
    }

    /// What the kept batches tell without Kafka, for which every long gap is a pause.
    pub fn of(history: &[PastBatch], created_at: Option<std::time::SystemTime>) -> Self {
        let (mut pauses, mut probe) = (Self::default(), Probe::default());
        let lesson = Lesson::new(history, None, None, created_at, &pauses);
        while !lesson.teach(&mut pauses, f64::INFINITY, f64::INFINITY, &mut probe) {
            let asked = std::mem::take(&mut probe.open);
            probe.hear(0.0, asked, &Default::default());
        }
        pauses
    }
}
