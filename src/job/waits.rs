//! How long records have waited on each partition, and what excuses that.
//!
//! Only a finished offset that rises ends a partition's wait. A new query id does not, nor does
//! another partition's progress.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::MINUTE;
use super::batches::records_between;
use super::clocks::Clocks;
use super::pauses::{Due, MIN_OFFSETS_PATIENCE};
use super::probe::{CLOCK_SLACK, Probe};
use super::progress::Progress;
use crate::clock::seconds;
use crate::offsets::{Offsets, Partition};
use crate::rare::usual;

/// One for each producer whose transaction ends after the last record.
const MOST_MARKERS: i64 = 16;
/// Of a wide query, only the partitions that lag most are dated.
const MOST_DATED: usize = 100;
/// What no lookup has dated by then is left to the daemon's own count.
const DATING_PATIENCE: f64 = 2.0 * MINUTE;
/// A wait that shows up after a longer time without a look may have begun long before.
const LONGEST_BLINK: f64 = 2.0 * MINUTE;
/// A hole in a slow job's batches may have another cause than asynchronous progress tracking.
const LONGEST_WRITE_GAP: f64 = 10.0 * MINUTE;

#[derive(Default, PartialEq)]
pub(super) struct Waits {
    open: BTreeMap<Partition, Wait>,
    /// What is known of the time before the first look, until every partition has been seen.
    pub past: Option<Box<Past>>,
    /// The last time that fewer records waited than any recent batch took.
    few_waited_at: f64,
}

#[derive(Default, PartialEq)]
pub(super) struct Past {
    /// Where the job stood before its last two batches.
    pub two_back: Offsets,
    /// The mark's offsets, its time, and its oldest wait.
    pub held: Offsets,
    pub marked_at: f64,
    pub waiting_since: Option<f64>,
    pub was_stalled: bool,
    /// No batch has finished since the mark.
    pub is_mark_current: bool,
}

#[derive(Default, PartialEq)]
struct Wait {
    offset: i64,
    end: i64,
    /// When the log was first seen to end there.
    grew_at: f64,
    /// It may have ended there before, unwatched.
    is_first_sight: bool,
    since: f64,
    /// Set while the wait may have begun before `since`: the earliest that it can have.
    undated_from: Option<f64>,
    /// The newest finished batch, and the planned one, when the wait began.
    last_batch: Option<u64>,
    running_batch: Option<u64>,
    /// The sum of the job's offsets once it has read all that the other partitions then held.
    backlog_end: f64,
    /// The last stable offset, as last heard.
    stable: Option<i64>,
    is_blocked: bool,
    is_excused: bool,
    is_stalled: bool,
}

/// One look at the job and its logs.
pub(super) struct Look<'a> {
    pub now: f64,
    /// The job is only known to have stood still until then, which with a slow store is long ago.
    pub seen_at: f64,
    pub progress: &'a Progress,
    pub counted: &'a Offsets,
    /// The log ends that are known now, and those that were at the look before.
    pub ends: &'a Offsets,
    pub ends_before: &'a Offsets,
    pub looked_before: f64,
    /// A batch that read something has finished since then.
    pub has_moved: bool,
    /// When the planned batch began.
    pub busy_since: Option<f64>,
}

/// The wait that runs out first.
#[derive(Clone, Copy)]
pub(super) struct Oldest {
    pub since: f64,
    pub due: Due,
    pub is_in_batch: bool,
    pub is_stalled: bool,
}

fn sum(offsets: &Offsets) -> f64 {
    offsets.values().map(|offset| *offset as f64).sum()
}

impl Look<'_> {
    fn quiet_since(&self) -> f64 {
        self.progress.quiet_since().map_or(self.now, seconds).min(self.now)
    }

    fn plans_past(&self, partition: &Partition, offset: i64) -> bool {
        self.progress.planned_offsets.get(partition) > Some(&offset)
    }
}

usual!(Waits);

impl Waits {
    /// For when the wall clock has stepped.
    pub fn shift(&mut self, seconds: f64) {
        for wait in self.open.values_mut() {
            (wait.since, wait.grew_at) = (wait.since + seconds, wait.grew_at + seconds);
        }
    }

    /// The start of the oldest wait that is the job's own doing.
    pub fn oldest_start(&self) -> Option<f64> {
        let own = self.open.values().filter(|wait| !wait.is_blocked && !wait.is_excused);
        own.map(|wait| wait.since).reduce(f64::min)
    }

    pub fn has_records_waiting(&self) -> bool {
        self.open.values().any(|wait| !wait.is_excused)
    }

    /// Whether this batch has finished without reading a partition on which records waited.
    pub fn is_passed_over_by(&self, batch: Option<u64>) -> bool {
        self.open.values().any(|wait| wait.last_batch < batch)
    }

    /// Each partition on which an open transaction holds the job back, with the job's offset.
    pub fn blocked(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.open.iter().filter(|(_, wait)| wait.is_blocked).map(|(it, wait)| (it, wait.offset))
    }

    /// `counted`, moved past whatever is excused.
    pub fn waits_from(&self, counted: &Offsets) -> Offsets {
        let mut waits_from = counted.clone();
        for (partition, wait) in self.open.iter().filter(|(_, wait)| wait.is_excused) {
            waits_from.entry(partition.clone()).and_modify(|offset| *offset = wait.end);
        }
        waits_from
    }

    /// Ends the waits that are over, and begins the new ones. `grew_at` tells since when a log has
    /// had its end, and `has_lost` whether Kafka has deleted a waiting record.
    pub fn update(
        &mut self,
        look: &Look,
        grew_at: impl Fn(&Partition) -> f64,
        has_lost: impl Fn(&Partition) -> bool,
    ) {
        let (now, batch) = (look.now, look.progress.position.batch);
        // A checkpoint that was wiped names no partition for a moment.
        self.open.retain(|partition, _| batch.is_none() || look.counted.contains_key(partition));
        let (done, backlog) = (sum(look.counted), records_between(look.counted, look.ends) as f64);
        for (partition, &offset) in look.counted {
            let end = look.ends.get(partition).copied();
            let is_read = end.is_some_and(|end| end <= offset);
            if batch.is_some()
                && self.open.get(partition).is_some_and(|wait| offset > wait.offset || is_read)
            {
                self.open.remove(partition);
            }
            // A job that starts anew at the log end each time has nothing waiting, and is dead even so.
            // And one that was stalled stays so while its log cannot be seen.
            let is_inherited = self.past.as_ref().is_some_and(|past| match end {
                Some(_) => batch.is_none() && past.waiting_since.is_some(),
                None => past.was_stalled && past.is_mark_current,
            });
            if let Some(wait) = self.open.get_mut(partition) {
                wait.offset = offset;
                wait.last_batch = wait.last_batch.min(batch);
                if let Some(end) = end.filter(|end| *end != wait.end) {
                    (wait.end, wait.grew_at, wait.is_first_sight) =
                        (end, grew_at(partition), false);
                }
                // A batch or a run that began before the records came could not have read them.
                let was_running = wait.running_batch.take_if(|id| batch >= Some(*id)).is_some();
                let works_off_backlog = done <= wait.backlog_end && look.has_moved;
                if (was_running || works_off_backlog) && !wait.is_stalled && !wait.is_blocked {
                    (wait.since, wait.undated_from) = (now, None);
                }
            } else if end > Some(offset) || is_inherited {
                let end = end.unwrap_or(offset);
                let others = backlog - (end - offset).max(0) as f64;
                let mut wait = Wait {
                    offset,
                    end,
                    grew_at: grew_at(partition),
                    since: now,
                    last_batch: batch,
                    running_batch: look.progress.planned.as_ref().map(|batch| batch.id),
                    backlog_end: if others > 0.0 { done + others } else { f64::NEG_INFINITY },
                    ..Wait::default()
                };
                match self.past.as_deref().filter(|_| !look.ends_before.contains_key(partition)) {
                    Some(past) => wait.recall(partition, past, look),
                    None if now - look.looked_before > LONGEST_BLINK => {
                        wait.undated_from = Some(look.quiet_since().max(look.looked_before))
                    }
                    None => {}
                }
                self.open.insert(partition.clone(), wait);
            }
            if let Some(wait) =
                self.open.get_mut(partition).filter(|it| !it.is_excused && has_lost(partition))
            {
                (wait.since, wait.undated_from) = (wait.since.min(look.quiet_since()), None);
            }
        }
    }

    /// Dates the waits that began unwatched, looks for excuses, and finds the one that runs out first.
    pub fn review(&mut self, look: &Look, clocks: &Clocks, probe: &mut Probe) -> Option<Oldest> {
        self.date(look, clocks, probe);
        let waiting = records_between(look.counted, look.ends);
        if look.progress.planned.is_none()
            && look.ends.len() == look.counted.len()
            && clocks.batches.smallest().is_some_and(|least| waiting < least.into())
        {
            self.few_waited_at = look.now;
        }
        let mut dues = Vec::new();
        for (partition, wait) in &mut self.open {
            let is_known = look.ends.contains_key(partition);
            // It has turned out to be older than the planned batch, which could then have read it.
            wait.running_batch.take_if(|_| look.busy_since > Some(wait.since + 2.0 * CLOCK_SLACK));
            if is_known {
                wait.look_for_excuse(partition, look, clocks, probe);
            }
            if wait.is_excused {
                continue;
            }
            let mut oldest = wait.due(partition, look, clocks, self.few_waited_at);
            let is_overdue = look.now >= oldest.due.stalls_at;
            if is_known
                && (is_overdue || wait.is_blocked)
                && wait.look_for_transaction(partition, look, probe)
            {
                oldest = wait.due(partition, look, clocks, self.few_waited_at);
            }
            wait.is_stalled &= look.now >= oldest.due.stalls_at && !wait.is_blocked;
            dues.extend((!wait.is_blocked).then_some((wait, oldest, is_known)));
        }
        let dues = dues.into_iter().map(|(wait, oldest, is_known)| {
            // While a broker is silent or has yet to answer, there may still be an excuse.
            wait.is_stalled |=
                is_known && probe.open.is_empty() && look.seen_at >= oldest.due.stalls_at;
            Oldest { is_stalled: wait.is_stalled, ..oldest }
        });
        let key = |it: &Oldest| if it.is_stalled { it.due.firm_at } else { it.due.stalls_at };
        dues.min_by(|a, b| b.is_stalled.cmp(&a.is_stalled).then(key(a).total_cmp(&key(b))))
    }

    fn date(&mut self, look: &Look, clocks: &Clocks, probe: &mut Probe) {
        let is_worth_asking =
            |it: &Wait| it.undated_from.is_some() && look.now < it.since + DATING_PATIENCE;
        let mut undated =
            Vec::from_iter(self.open.iter_mut().filter(|(_, it)| is_worth_asking(it)));
        undated.sort_by_key(|(_, wait)| Reverse(wait.end - wait.offset));
        let (quiet_since, mut is_settled) = (look.quiet_since(), false);
        for (place, (partition, wait)) in undated.into_iter().enumerate() {
            let Some(mut floor) = wait.undated_from.take_if(|_| !is_settled && place < MOST_DATED)
            else {
                wait.undated_from = None;
                continue;
            };
            // Old timestamps may be a backfill's. So a wait reaches back past the job's last batch,
            // and past the mark, only if a transaction or a row of empty batches explains that.
            let allowed = clocks.for_run(quiet_since).stalls_at - quiet_since;
            let long_ago = wait.since - allowed - 2.0 * CLOCK_SLACK;
            let is_passed_over = wait.last_batch < look.progress.position.batch;
            let earliest = if is_passed_over { quiet_since.min(long_ago) } else { quiet_since };
            let mut is_blocked = Some(false);
            if earliest <= long_ago && earliest < floor && !look.plans_past(partition, wait.offset)
            {
                is_blocked = probe.last_stable(partition).map(|stable| stable == wait.offset);
                let is_not_reading = clocks.batches.are_empty() && floor == quiet_since;
                floor = if is_blocked == Some(true) || is_not_reading { earliest } else { floor };
            }
            let arrival = match is_blocked {
                _ if floor + CLOCK_SLACK >= wait.since => Some(floor),
                None if !probe.open.is_empty() => None,
                _ => probe.arrival(partition, wait.offset, floor, look.now),
            };
            match arrival {
                Some(arrival) => wait.since = wait.since.min(arrival),
                None => wait.undated_from = Some(floor.max(quiet_since)),
            }
            // One partition is usually enough, so the others are asked only after it.
            is_settled = place == 0 && arrival == Some(floor) && is_blocked != Some(true);
            if place == 0 && arrival.is_none() && !probe.open.is_empty() {
                return;
            }
        }
    }
}

impl Wait {
    /// For a wait that was there at the first look.
    fn recall(&mut self, partition: &Partition, past: &Past, look: &Look) {
        let is_unmoved = past.two_back.get(partition) == Some(&self.offset);
        self.last_batch = self.last_batch.map(|id| id.saturating_sub(2 * u64::from(is_unmoved)));
        self.is_first_sight = true;
        let is_as_marked = past.is_mark_current
            || is_unmoved && past.held.get(partition) == Some(&self.offset)
            || past.waiting_since >= Some(look.quiet_since());
        match past.waiting_since.filter(|_| is_as_marked) {
            Some(since) => (self.since, self.is_stalled) = (since.min(look.now), past.was_stalled),
            None => {
                let caught_up_at = if is_as_marked { past.marked_at.min(look.now) } else { 0.0 };
                self.undated_from = Some(look.quiet_since().max(caught_up_at));
            }
        }
    }

    fn look_for_excuse(
        &mut self,
        partition: &Partition,
        look: &Look,
        clocks: &Clocks,
        probe: &mut Probe,
    ) {
        let Look { now, progress, .. } = *look;
        let is_planned = look.plans_past(partition, self.offset);
        let last_planned_at = progress.finished.map_or(0.0, |batch| seconds(batch.planned_at));
        // With asynchronous progress tracking, Spark never writes its last batches before a lull.
        let unwritten = progress.write_gap.filter(|_| progress.planned.is_none());
        let unwritten = unwritten.map(|gap| gap.as_secs_f64().min(LONGEST_WRITE_GAP) + CLOCK_SLACK);
        let is_unwritten = unwritten.is_some_and(|gap| {
            self.was_there_by(last_planned_at + gap, CLOCK_SLACK, partition, probe)
        });
        let is_marker = !is_planned && self.is_at_markers(partition, look, clocks, probe);
        self.is_excused =
            is_marker || is_unwritten || !is_planned && progress.has_left(&partition.topic);
        if self.is_excused {
            let since = if is_marker && !is_unwritten { look.quiet_since() } else { now };
            *self =
                Self { since, undated_from: None, is_stalled: false, is_blocked: false, ..*self };
        }
    }

    /// A transaction ends in a marker, which takes an offset and holds no record. Continuous and
    /// real-time jobs stop just past their last record. No record is fetched, so the evidence is that
    /// batches go on finishing while the gap stays as it is.
    fn is_at_markers(
        &mut self,
        partition: &Partition,
        look: &Look,
        clocks: &Clocks,
        probe: &mut Probe,
    ) -> bool {
        let is_continuous =
            look.progress.is_continuous || clocks.batches.back(0).is_some_and(|it| it.is_real_time);
        // Any job may end its run with one batch that reads nothing.
        let passes = if is_continuous { 1 } else { 2 };
        let Some(first_pass) = clocks.batches.back(passes - 1) else { return false };
        let is_passed = (is_continuous || self.end - self.offset <= MOST_MARKERS)
            && look.now - look.quiet_since() < clocks.batch_limit
            && look.progress.position.offsets.contains_key(partition)
            && self.last_batch < Some(first_pass.id)
            && self.was_there_by(first_pass.planned_at, 0.0, partition, probe);
        if is_passed && self.stable < Some(self.end) {
            self.stable = probe.last_stable(partition).or(self.stable);
        }
        is_passed && self.stable >= Some(self.end)
    }

    /// Whether the log had its present end by that time.
    fn was_there_by(
        &mut self,
        time: f64,
        slack: f64,
        partition: &Partition,
        probe: &mut Probe,
    ) -> bool {
        if self.is_first_sight
            && self.grew_at > time + slack
            && let Some(first) = probe.first_from(partition, time)
        {
            self.is_first_sight = false;
            if first.offset < 0 {
                self.grew_at = time;
            }
        }
        // The log ends are sampled only every few seconds.
        self.grew_at <= time + slack
    }

    /// Whether a transaction that blocked the job has ended, which gives the job its time anew.
    fn look_for_transaction(
        &mut self,
        partition: &Partition,
        look: &Look,
        probe: &mut Probe,
    ) -> bool {
        let may_be_blocked = self.end > self.offset
            && !look.plans_past(partition, self.offset)
            && self.stable.is_none_or(|stable| stable <= self.offset);
        let stable = may_be_blocked.then(|| probe.last_stable(partition)).flatten();
        // A job that reads uncommitted records stands past the last stable offset, and is never blocked.
        self.stable =
            stable.map(|it| if it < self.offset { self.offset + 1 } else { it }).or(self.stable);
        let is_blocked = may_be_blocked && stable.map_or(self.is_blocked, |it| it == self.offset);
        let has_ended = std::mem::replace(&mut self.is_blocked, is_blocked) && !is_blocked;
        if has_ended {
            self.since = look.now;
        }
        has_ended
    }

    fn due(
        &self,
        partition: &Partition,
        look: &Look,
        clocks: &Clocks,
        few_waited_at: f64,
    ) -> Oldest {
        let (since, planned) = (self.since, look.progress.planned.as_deref());
        let mut run = clocks.for_run(since);
        if let Some(floor) = self.undated_from {
            // No lookup can tell when the records came, so only the daemon's own count is firm.
            let earliest = clocks.for_run(floor);
            (run.run_at, run.stalls_at) = (earliest.run_at, earliest.stalls_at.min(run.stalls_at));
        }
        if clocks.rules.stall_after.is_none() && clocks.rules.schedule.is_none() {
            // It may be waiting for `minOffsetsPerTrigger`, and needs a moment once it has enough.
            let patience = (few_waited_at + 2.0 * MINUTE).min(since + MIN_OFFSETS_PATIENCE);
            (run.stalls_at, run.firm_at) = (run.stalls_at.max(patience), run.firm_at.max(patience));
        }
        let planned_sum = || sum(&look.progress.planned_offsets);
        let is_at_work = look.plans_past(partition, self.offset)
            || planned.is_some() && self.running_batch.is_some()
            || planned.is_some()
                && planned_sum() <= self.backlog_end
                && planned_sum() > sum(look.counted);
        let due = match look.busy_since.filter(|_| is_at_work && !clocks.is_fixed()) {
            None => run,
            Some(start) => {
                // A batch that starts too late ends no stall, or a job that crashes at each start would
                // never have one. After a restart of the daemon, nothing shows that few records waited.
                let is_strict = self.is_stalled || planned.is_some_and(|batch| batch.id == 0);
                let is_late =
                    start > run.firm_at && (is_strict || start > since + MIN_OFFSETS_PATIENCE);
                let start = start.max(self.undated_from.unwrap_or(since));
                if is_late { Due::at(run.firm_at, None) } else { clocks.for_batch(start) }
            }
        };
        Oldest { since, due, is_in_batch: is_at_work, is_stalled: false }
    }
}
