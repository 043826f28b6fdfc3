//! The one judge. It takes a snapshot, and gives the verdict and its questions to the brokers.

use std::sync::Arc;

use tokio::time::Instant;

use super::batches::{Batch, Batches, records_between};
use super::clocks::Clocks;
use super::coverage::Coverage;
use super::diagnosis::Diagnosis;
use super::lesson::Lesson;
use super::losses::{Losses, Predecessor};
use super::memory::{Memory, Recalled};
use super::past_log_end::PastLogEnd;
use super::pauses::{self, Due, Pauses, Rhythm};
use super::probe::Probe;
use super::progress::{NoOffsets, PastBatch, Position, Progress};
use super::snapshot::{LogView, Snapshot};
use super::verdict::{Health, Totals, Verdict};
use super::waits::{Look, Oldest, Waits};
use super::{DAY, HOUR, LEAST_PATIENCE, MINUTE};
use crate::checkpoint::QueryTag;
use crate::clock::seconds;
use crate::offsets::Offsets;
use crate::problem::{Problem, Reason};
use crate::rare::Rare;
use crate::text::{few, rough};

/// After this long without a look, the batches that finished meanwhile may hide a pause.
const LONGEST_BLINDNESS: f64 = 15.0 * MINUTE;
/// A run that goes on plans its next batch within this time.
const TIME_TO_PLAN: f64 = 10.0;
/// A topic's id is sampled twice a minute.
const TIME_TO_SEE_RECREATION: f64 = 40.0;

#[derive(Default)]
pub struct Judge {
    /// The last look.
    progress: Option<Arc<Progress>>,
    looked_at: f64,
    clock_offset: f64,
    /// The last log ends that were known.
    ends: Offsets,
    moved_at: Option<Instant>,
    /// The planned batch's timestamp, and when it began by our own clock at the latest.
    planned: Option<(f64, f64)>,

    pub coverage: Coverage,
    waits: Rare<Waits>,
    past_log_end: PastLogEnd,
    losses: Rare<Losses>,
    totals: Totals,

    batches: Batches,
    pauses: Pauses,
    /// The newest batch that has taught what it can.
    learned: Option<(QueryTag, Option<u64>)>,
    has_history: bool,
    lesson: Option<Box<Lesson>>,
    unexplained: f64,
    /// A quick job's checkpoint shows only its last minutes, so its first hour gets more patience.
    is_new_until: Option<f64>,

    /// Not yet compared with where this query began.
    predecessor: Option<Box<Predecessor>>,
    /// The query began where its predecessor stopped, so its first batch is no backfill.
    has_resumed: bool,
    has_verdict: bool,
    is_stalled: bool,
}

impl Judge {
    /// For before the first look. `recalled` is the job's own memory, or its last release's.
    pub fn recall(&mut self, recalled: Recalled, progress: &Progress, now: f64) {
        let Recalled { memory, stored_at, position: held } = recalled;
        let is_same_query = held.query == progress.position.query;
        let is_mark_current = is_same_query && held.batch == progress.position.batch;
        let is_new_until = Some(if memory.is_new { stored_at + HOUR } else { 0.0 });
        let (pauses, totals, predecessor) = (memory.pauses, self.totals, self.predecessor.take());
        *self = Self { pauses, is_new_until, totals, predecessor, ..Self::default() };
        (self.batches.slow, self.has_resumed) = (memory.slow, memory.is_stalled);
        self.batches.slow.age(now - stored_at);
        self.learned = Some((held.query, held.batch)).filter(|_| memory.has_learned);
        memory.skipped.into_iter().for_each(|skipped| self.losses.recall(skipped));
        self.losses.note_step(&held.offsets, &progress.position.offsets);
        if !is_same_query {
            self.succeed(Predecessor { offsets: held.offsets.clone(), is_final: false });
        } else {
            self.coverage.recall(&held.offsets, progress);
        }
        if memory.is_past_log_end && is_mark_current {
            self.past_log_end.recall(&progress.position.offsets);
        }
        let past = self.waits.past.get_or_insert_default();
        (past.held, past.marked_at, past.is_mark_current) =
            (held.offsets, stored_at, is_mark_current);
        (past.waiting_since, past.was_stalled) = (memory.waiting_since, memory.is_stalled);
    }

    pub fn memory(&self) -> Memory {
        Memory {
            waiting_since: self.waits.oldest_start(),
            pauses: self.pauses.with_latest(pauses::REMEMBERED),
            slow: self.batches.slow,
            has_learned: self.lesson.is_none(),
            is_new: self.is_new_until > Some(self.looked_at),
            is_stalled: self.is_stalled,
            is_past_log_end: self.past_log_end.has_any(),
            skipped: self.losses.skip.as_ref().map(|skip| skip.summary),
        }
    }

    /// The usual time from one run to the next. A job that is always on has none.
    pub fn usual_pause(&self) -> f64 {
        match self.pauses.rhythm() {
            Rhythm::Beat { every, .. } => every,
            Rhythm::Irregular { longest } if self.pauses.known.len() >= 3 => longest,
            _ => 0.0,
        }
    }

    /// Whether `learn` must be given the kept batches before this reading is judged.
    pub fn wants_history(&self, progress: &Progress, now: f64) -> bool {
        let Position { query, batch, offsets } = &progress.position;
        let (Some(batch), Some(before)) = (batch, self.progress.as_deref()) else {
            return batch.is_some();
        };
        let Some(known) =
            before.position.batch.filter(|_| before.position.query == *query && self.has_history)
        else {
            return true;
        };
        let has_gone_back = || records_between(offsets, &before.position.offsets) > 0;
        *batch < known
            || *batch > known + 1 && (now - self.looked_at > LONGEST_BLINDNESS || has_gone_back())
    }

    pub fn learn(&mut self, history: &[PastBatch], progress: &Progress, read_at: Instant) {
        let (query, batch) = (progress.position.query, progress.position.batch);
        let known = self.learned.filter(|learned| learned.0 == query).and_then(|learned| learned.1);
        let recalled_wait = self.waits.past.as_ref().and_then(|past| past.waiting_since);
        let inherited_wait = recalled_wait.or(self.waits.oldest_start());
        let lesson = Lesson::new(history, known, inherited_wait, progress.created_at, &self.pauses);
        self.unexplained = lesson.unexplained();
        self.batches.replace(&Batch::all(history), known);
        (self.lesson, self.learned, self.has_history) =
            (Some(lesson.into()), Some((query, batch)), true);

        for offsets in history.iter().filter_map(|batch| batch.offsets.as_ref()) {
            self.losses.note_step(offsets, &progress.position.offsets);
        }
        match self.progress.as_deref() {
            None => {
                let two_back = history.iter().nth_back(2).and_then(|batch| batch.offsets.clone());
                self.waits.past.get_or_insert_default().two_back = two_back.unwrap_or_default();
            }
            Some(before) if before.position.query == query && before.position.batch < batch => {
                let next = history.iter().find(|it| Some(it.timing.id) > before.position.batch);
                let next = next.and_then(|next| next.offsets.as_ref());
                let offsets = next.unwrap_or(&progress.position.offsets);
                self.past_log_end.note_step(before, offsets, next.is_some(), read_at);
            }
            Some(_) => {}
        }
    }

    /// The job carries on the work of an earlier query.
    pub fn succeed(&mut self, predecessor: Predecessor) {
        if predecessor.is_final || !self.predecessor.as_ref().is_some_and(|known| known.is_final) {
            self.predecessor = Some(predecessor.into());
        }
    }

    /// Whether `note_start` must be given the query's initial offsets before this reading is judged.
    pub fn wants_start(&mut self, progress: &Progress, now: f64) -> bool {
        if let Some(before) =
            self.progress.clone().filter(|it| it.position.query != progress.position.query)
            && before.position.batch.is_some()
        {
            // A continuous job stops short of the transaction markers that its successor passes.
            let is_final = now - self.looked_at < LONGEST_BLINDNESS && !before.is_continuous;
            self.predecessor =
                Some(Box::new(Predecessor { offsets: before.position.offsets.clone(), is_final }));
        }
        // Spark takes a new id without a new start if only `metadata` was lost.
        self.predecessor
            .take_if(|_| progress.created_at.is_none_or(|time| now - seconds(time) > DAY));
        self.predecessor.is_some()
    }

    pub fn note_start(&mut self, start: &Offsets, progress: &Progress) {
        let Some((predecessor, began_at)) = self.predecessor.as_deref().zip(progress.created_at)
        else {
            return;
        };
        self.has_resumed |= start.iter().all(|(it, offset)| {
            predecessor.offsets.get(it).is_some_and(|finished| finished <= offset)
        });
        self.losses.note_succession(predecessor, start, seconds(began_at));
        self.losses.note_step(&predecessor.offsets, &progress.position.offsets);
        // Until a batch has finished, the job may start anew again, further on.
        self.predecessor.take_if(|_| progress.position.batch.is_some());
    }

    pub fn judge(&mut self, snapshot: &Snapshot<impl LogView>, probe: &mut Probe) -> Verdict {
        let Snapshot { progress, logs, rules, read_at, .. } = *snapshot;
        let now = seconds(snapshot.now.wall);
        probe.begin(now);
        let has_moved = self.take_in(snapshot);
        self.coverage.review(snapshot, probe);
        let counted = self.coverage.counted.clone();

        let is_resting =
            progress.last_active.is_none_or(|time| now - seconds(time) > TIME_TO_SEE_RECREATION);
        let (skipped, is_certain) =
            self.past_log_end.review(&self.coverage.finished, read_at, is_resting, logs, probe);
        self.losses.note_skip(skipped, is_certain, now, None);
        let known = counted.keys().filter(|it| !self.past_log_end.has(it));
        let known = known.filter_map(|it| Some((it.clone(), logs.end(it)?.offset)));
        let ends = Some(known.collect()).filter(|ends| *ends != counted).unwrap_or(counted.clone());

        let batch_limit = self.batch_limit(snapshot);
        if let Some(lesson) = self.lesson.as_ref().filter(|_| !ends.is_empty())
            && lesson.teach(&mut self.pauses, now, self.batches.usual_limit(), probe)
        {
            self.lesson = None;
        }
        let clocks = Clocks {
            rules,
            pauses: &self.pauses,
            rhythm: self.pauses.rhythm(),
            batches: &self.batches,
            unexplained: self.unexplained,
            may_be_tentative: progress.finished.is_some() && !self.batches.are_empty(),
            are_batches_unseen: progress.is_reported
                || self.batches.back(0).is_some_and(|it| it.is_real_time),
            batch_limit,
        };
        let busy_since = self.planned.map(|(_, since)| since);
        let seen_at = now - (snapshot.now.instant - snapshot.read_from).as_secs_f64();
        let look = Look {
            now,
            seen_at,
            progress,
            counted: &counted,
            ends: &ends,
            ends_before: &self.ends,
            looked_before: self.looked_at,
            has_moved,
            busy_since,
        };
        let grew_at = |it: &_| {
            now - logs.end(it).map_or(0.0, |end| (snapshot.now.instant - end.since).as_secs_f64())
        };
        self.waits.update(&look, grew_at, |it| logs.start(it) > counted.get(it).copied());
        let oldest = match (progress.no_offsets, busy_since, rules.stall_after) {
            // Without a log, only the user can say how long is too long.
            (Some(NoOffsets::NoKafkaSource), Some(since), Some(_)) => {
                let due = Due::at(since + batch_limit, None);
                Some(Oldest { since, due, is_in_batch: true, is_stalled: seen_at >= due.stalls_at })
            }
            _ => self.waits.review(&look, &clocks, probe),
        };
        let waits_from = self.waits.waits_from(&counted);
        self.losses.review(now, &waits_from, logs);

        let (problem, blind_spots) = blind_spots(&counted, &ends, logs);
        let is_asking = !probe.open.is_empty()
            || problem.is_none()
                && blind_spots.is_empty()
                && ends.len() < counted.len()
                && !self.past_log_end.has_any();
        self.has_verdict |= !is_asking && !ends.is_empty();
        let diagnosis = oldest
            .filter(|it| it.is_stalled)
            .map(|it| Box::new(Diagnosis::new(now, progress, &it, &clocks)));
        let has_records_waiting = self.waits.has_records_waiting();
        // A busy job is always level with a sample that is older than its last batch.
        let is_level = ends.iter().all(|(it, end)| {
            counted[it] <= *end && logs.end(it).map(|end| end.asked_at) >= self.moved_at
        });
        let is_partial = blind_spots.iter().any(|it| it.reason == Reason::PartitionsUnknown);
        let health = match diagnosis {
            Some(_) if !is_asking || self.has_verdict => Health::Stalled,
            _ if !self.has_verdict || ends.is_empty() => Health::Unknown,
            _ if has_records_waiting || !is_level || is_partial => Health::Running,
            _ => Health::CaughtUp,
        };
        let diagnosis = diagnosis.filter(|_| health == Health::Stalled);
        self.is_stalled = diagnosis.as_ref().is_some_and(|it| !it.tentative);

        let since = oldest.map_or(now, |it| it.since);
        let run = clocks.for_run(since);
        let stalls_at = oldest.map(|it| it.due.stalls_at);
        let in_batch = oldest.filter(|it| it.is_in_batch);
        let allowed_wait = (run.stalls_at.max(in_batch.map_or(0.0, |it| it.due.stalls_at)) - since)
            .max(batch_limit);
        let next_run = if in_batch.is_some() { clocks.for_run(now) } else { run };
        let work_starts_at = in_batch.and(busy_since).or(run.run_at).unwrap_or(now);

        self.totals.arrived_records =
            self.totals.arrived_records.saturating_add(records_between(&self.ends, &ends));
        let lost = std::mem::take(&mut self.losses.uncounted);
        self.totals.lost_records = self.totals.lost_records.saturating_add(lost);
        self.totals.last_loss_at = Some(now).filter(|_| lost > 0).or(self.totals.last_loss_at);
        if !ends.is_empty() {
            self.ends = ends.clone();
        }
        if self.has_verdict && !is_partial && self.coverage.unnamed.undecided.is_empty() {
            self.waits.past = None;
        }
        self.looked_at = now;
        probe.end();
        self.losses.shrink();
        self.waits.shrink();

        let mut warnings = Vec::from_iter(self.losses.warnings().chain(self.transaction_warning()));
        warnings.extend(self.coverage.warning().into_iter().chain(blind_spots));
        warnings.extend(progress.flaw.as_deref().cloned());
        warnings.extend(watermark_warning(progress).filter(|_| !rules.future_events));
        Verdict {
            health,
            diagnosis,
            problem: self.past_log_end.problem().or(problem).map(Box::new),
            warnings,
            position: Position { offsets: self.coverage.finished.clone(), ..progress.position },
            counted,
            waits_from,
            ends,
            has_records_waiting,
            waiting_since: oldest.map(|it| it.since),
            allowed_wait: (allowed_wait * 1000.0).round() / 1000.0,
            stalls_at,
            next_run_due_at: next_run.run_at,
            next_batch_at: work_starts_at + self.batches.usual_limit() / 2.0,
            passes_over_until: match self.batches.back(0) {
                _ if next_run.run_at.is_none()
                    || !self.waits.is_passed_over_by(progress.position.batch) =>
                {
                    0.0
                }
                Some(batch) if busy_since.is_none() => batch.finished_at().min(now) + TIME_TO_PLAN,
                _ => now + batch_limit,
            },
            lost: self.losses.deleted.clone(),
            skip: self.losses.skip.clone(),
            batches: self.batches.recent.clone(),
            totals: self.totals,
        }
    }

    /// Learns from what has changed since the last look. Returns whether a batch has read anything.
    fn take_in(&mut self, snapshot: &Snapshot<impl LogView>) -> bool {
        let (progress, now) = (snapshot.progress, seconds(snapshot.now.wall));
        let clock_offset = now - seconds(snapshot.now.steady);
        let step = clock_offset - std::mem::replace(&mut self.clock_offset, clock_offset);
        let run_began_at = self.planned.map(|(_, since)| since);
        let stamp = progress.planned.as_ref().map(|batch| seconds(batch.planned_at));
        self.planned = stamp.map(|stamp| {
            self.planned.filter(|it| it.0 == stamp).unwrap_or((stamp, stamp.min(now)))
        });
        self.is_new_until.get_or_insert(now + HOUR);
        let Some(before) = self.progress.replace(progress.clone()) else {
            self.waits.past.get_or_insert_default();
            return false;
        };
        if step.abs() > 1.0 {
            self.looked_at += step;
            self.waits.shift(step);
        }
        self.batches.slow.age(now - self.looked_at);

        let (was, is) = (&before.position, &progress.position);
        if was.offsets != is.offsets {
            self.moved_at = Some(snapshot.now.instant);
        }
        if was.query != is.query {
            (self.coverage, self.past_log_end) = Default::default();
            self.ends = Offsets::default();
            self.waits.past.get_or_insert_default();
            return false;
        }
        self.losses.note_step(&was.offsets, &is.offsets);
        let Some(timing) = progress.finished.filter(|_| was.batch < is.batch) else { return false };
        let records = records_between(&was.offsets, &is.offsets);
        let count = timing.id - was.batch.map_or(0, |id| id + 1) + 1;
        let as_past =
            |timing, it: &Position| PastBatch { timing, offsets: Some(it.offsets.clone()) };
        let batch =
            Batch::new(&as_past(timing, is), before.finished.map(|it| as_past(it, was)).as_ref());
        self.totals.finished_records = self.totals.finished_records.saturating_add(records);
        self.totals.batch_seconds += count as f64 * f64::from(batch.seconds.unwrap_or_default());

        if self.learned.replace((is.query, is.batch)) != Some((is.query, is.batch)) {
            self.past_log_end.note_step(&before, &is.offsets, count == 1, snapshot.read_at);
            // Of several batches that finished between two looks, the first began before this look.
            let seen_at = if count == 1 { now } else { now.min(self.looked_at + MINUTE) };
            let start = run_began_at.unwrap_or(batch.planned_at.min(seen_at));
            let quiet_since = self.batches.back(0).map_or(start, Batch::finished_at);
            let waited_since = self.waits.oldest_start().unwrap_or(start);
            let batch_limit = self.batches.usual_limit();
            self.pauses.note_batch(quiet_since, waited_since, start, &batch, batch_limit);
            if let Some(began_at) = run_began_at.filter(|_| count > 1) {
                self.batches.note_length(self.looked_at - began_at);
            }
            let backlog = records_between(&is.offsets, &self.ends).try_into().ok();
            self.batches
                .push(Batch { backlog: backlog.filter(|_| !self.ends.is_empty()), ..batch });
        }
        records > 0
    }

    fn batch_limit(&self, snapshot: &Snapshot<impl LogView>) -> f64 {
        let Snapshot { progress, rules, now, .. } = *snapshot;
        let size = || records_between(&self.coverage.counted, &progress.planned_offsets);
        let learned = match &progress.planned {
            Some(batch) if batch.id == 0 && self.has_resumed => {
                2.0 * self.batches.slow.longest[1].max(LEAST_PATIENCE)
            }
            Some(batch) => self.batches.limit(batch, size()),
            None => self.batches.usual_limit(),
        };
        let least =
            if self.is_new_until > Some(seconds(now.wall)) { 2.0 * LEAST_PATIENCE } else { 0.0 };
        rules.stall_after.map_or(learned.max(least), |limit| limit.as_secs_f64())
    }

    fn transaction_warning(&self) -> Option<Problem> {
        let places =
            few(self.waits.blocked().map(|(it, offset)| format!("{it} at offset {offset}")));
        (!places.is_empty()).then(|| Problem::new(
            Reason::OpenTransaction,
            format!("an open transaction keeps the job from reading on: {places}"),
            "Look at the producer, not at the job. kafka-transactions.sh describe-producers names it, and find-hanging finds one that will never end",
        ))
    }
}

/// Why some log ends are missing. That is a problem if no end is known, and else a warning.
fn blind_spots(
    counted: &Offsets,
    ends: &Offsets,
    logs: &impl LogView,
) -> (Option<Problem>, Vec<Problem>) {
    let missing = counted.keys().filter(|it| ends.len() < counted.len() && logs.end(it).is_none());
    let reasons = missing.filter_map(|partition| Some((partition, logs.why_no_end(partition)?)));
    let (absent, unknown): (Vec<_>, Vec<_>) =
        reasons.partition(|(_, why)| why.reason == Reason::TopicMissing);
    let gravest = unknown.iter().map(|(_, why)| why).min_by_key(|why| why.reason);
    let absent = absent.into_iter().next().map(|(_, why)| why);
    if ends.is_empty() {
        return (gravest.cloned().or(absent), Vec::new());
    }
    let partial = gravest.map(|why| {
        let left_out = few(unknown.iter().map(|it| it.0));
        let what = format!("the figures are lower bounds, since they leave out {left_out}");
        Problem::new(Reason::PartitionsUnknown, &why.what, &why.next).within(what)
    });
    (None, absent.into_iter().chain(partial).collect())
}

/// An old watermark is no fault, since every backfill has one.
fn watermark_warning(progress: &Progress) -> Option<Problem> {
    let lead = -progress.watermark_delay.filter(|delay| *delay < -HOUR)?;
    Some(Problem::new(
        Reason::WatermarkAhead,
        format!(
            "the watermark is {} ahead of its batch, so the job drops ordinary records as late",
            rough(crate::clock::length_of(lead))
        ),
        "A watermark never moves back. Filter out records that are dated ahead, and start the job on a new checkpoint. If its events are meant to lie in the future, set future_events = true",
    ))
}
