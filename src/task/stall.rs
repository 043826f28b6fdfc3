//! The one rule for "stalled": records have waited for `stall_after`, and no open transaction
//! holds them back.
//!
//! The pacer times the waits that a daemon has watched. This adds the evidence for one that began
//! earlier, as when the job was dead before the daemon started.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::log_view::LogView;
use super::probe::Probe;
use super::progress::Progress;
use crate::clock::Now;
use crate::offsets::{Offsets, Partition};
use crate::pacing::{Pacer, between};
use crate::problem::{Problem, Reason};
use crate::text::few;

const ASK_AGE_EVERY: Duration = Duration::from_secs(30);
const ASK_TRANSACTION_EVERY: Duration = Duration::from_secs(4);
/// Of a wide query, only the partitions that lag most are asked for their age.
const MOST_AGE_QUESTIONS: usize = 100;

#[derive(Default)]
pub struct StallCheck {
    age: AgeQuestion,
    transaction: Transaction,
}

#[derive(Clone, Copy, Default)]
enum AgeQuestion {
    #[default]
    Unasked,
    /// Is a waiting record older than this?
    Open(SystemTime),
    NoUntil(Instant),
}

#[derive(Default)]
enum Transaction {
    #[default]
    Unasked,
    /// A record before the last stable offset waits, and will until the job moves.
    NotTheCause,
    Blocks {
        warning: Box<Problem>,
        ask_again_at: Instant,
    },
}

pub struct Evidence<'a, L> {
    pub now: Now,
    pub progress: &'a Progress,
    pub waits_from: &'a Offsets,
    pub is_losing_records: bool,
    pub logs: &'a L,
}

impl StallCheck {
    pub fn review(
        &mut self,
        pacer: &mut Pacer,
        evidence: &Evidence<impl LogView>,
        probe: &mut Probe,
    ) {
        if !pacer.is_overdue() && self.has_waited_unwatched(pacer, evidence, probe) {
            pacer.declare_overdue();
        }
        if pacer.is_overdue() {
            self.look_for_transaction(evidence, probe);
        } else {
            self.transaction = Transaction::Unasked;
        }
        pacer.set_blocked(self.warning().is_some());
        if !pacer.is_overdue() {
            self.transaction = Transaction::Unasked;
        }
    }

    pub fn warning(&self) -> Option<&Problem> {
        match &self.transaction {
            Transaction::Blocks { warning, .. } => Some(warning),
            _ => None,
        }
    }

    fn has_waited_unwatched(
        &mut self,
        pacer: &Pacer,
        evidence: &Evidence<impl LogView>,
        probe: &mut Probe,
    ) -> bool {
        let Evidence { now, progress, waits_from, is_losing_records, .. } = *evidence;
        let is_long_ago = |time| between(time, now.wall) >= pacer.stall_after();
        let is_quiet =
            pacer.has_records_waiting() && progress.quiet_since().is_some_and(is_long_ago);
        if !is_quiet || !pacer.may_be_overdue() {
            self.age = AgeQuestion::Unasked;
            return is_quiet && is_losing_records;
        }
        let is_batch_old = progress.planned.is_some_and(|batch| is_long_ago(batch.planned_at));
        if is_losing_records || is_batch_old && progress.plans_past(waits_from) {
            return true;
        }
        let time = match self.age {
            AgeQuestion::NoUntil(until) if now.instant < until => return false,
            AgeQuestion::Open(time) => time,
            _ => now.wall - pacer.stall_after().min(between(SystemTime::UNIX_EPOCH, now.wall)),
        };
        self.age = AgeQuestion::Open(time);
        let mut lagging = lagging(evidence);
        lagging.sort_by_key(|(_, offset, end)| Reverse(end - offset));
        lagging.truncate(MOST_AGE_QUESTIONS);
        // One partition is usually enough.
        let (worst, others) = lagging.split_at(lagging.len().min(1));
        for partitions in [worst, others] {
            let answers = partitions.iter().map(|&(partition, offset, _)| {
                probe.first_from(partition, time).map(|first| first < 0 || first > offset)
            });
            let answers: Vec<_> = answers.collect();
            if answers.iter().any(|is_older| *is_older != Some(false)) {
                return answers.contains(&Some(true));
            }
        }
        self.age = AgeQuestion::NoUntil(now.instant + ASK_AGE_EVERY);
        false
    }

    fn look_for_transaction(&mut self, evidence: &Evidence<impl LogView>, probe: &mut Probe) {
        let Evidence { now, progress, waits_from, .. } = *evidence;
        match self.transaction {
            Transaction::NotTheCause => return,
            Transaction::Blocks { ask_again_at, .. } if now.instant < ask_again_at => return,
            _ => {}
        }
        // A job that has planned to read on is not waiting for a transaction.
        if progress.plans_past(waits_from) {
            self.transaction = Transaction::NotTheCause;
            return;
        }
        let lagging = lagging(evidence);
        let answers = lagging
            .iter()
            .map(|&(partition, offset, _)| Some(probe.last_stable(partition)? == offset));
        let is_at_stable_offset: Vec<_> = answers.collect();
        if is_at_stable_offset.contains(&Some(false)) {
            self.transaction = Transaction::NotTheCause;
        } else if !lagging.is_empty() && !is_at_stable_offset.contains(&None) {
            let places = few(lagging
                .iter()
                .map(|(partition, offset, _)| format!("{partition} at offset {offset}")));
            let warning = Box::new(Problem::new(
                Reason::OpenTransaction,
                format!("an open transaction keeps the job from reading on: {places}"),
                "Look at the producer, not at the job. kafka-transactions.sh describe-producers names it, and find-hanging finds one that will never end",
            ));
            self.transaction =
                Transaction::Blocks { warning, ask_again_at: now.instant + ASK_TRANSACTION_EVERY };
        }
    }
}

/// Each partition on which records wait, with the job's offset and the log end.
fn lagging<'a>(evidence: &Evidence<'a, impl LogView>) -> Vec<(&'a Partition, i64, i64)> {
    let lagging = evidence.waits_from.iter().filter_map(|(partition, &offset)| {
        Some((partition, offset, evidence.logs.end_past(partition, offset)?.offset))
    });
    lagging.collect()
}

/// Whether any record waits past these offsets. `None` where that is not known.
pub fn are_records_waiting(offsets: &Offsets, logs: &impl LogView) -> Option<bool> {
    let mut answer = Some(false);
    for (partition, &offset) in offsets {
        let is_absent =
            || logs.partition_count(&partition.topic).is_some_and(|n| partition.index >= n);
        match logs.end(partition) {
            Some(end) if end.offset > offset => return Some(true),
            None if !is_absent() => answer = None,
            _ => {}
        }
    }
    answer
}
