//! What the writer knows of its group, and when it must look again.
//!
//! An audit reads the whole group. Kafka has no compare-and-set, so that is the only way to see
//! another writer.

use std::collections::BTreeSet;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::guard::{Finding, Guard, twin_warning};
use super::mark::Mark;
use crate::checkpoint::QueryTag;
use crate::job::Position;
use crate::kafka::{GroupOffsets, Refused};
use crate::logged_problem::LoggedProblem;
use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

/// A clash of names shows soon after a start, so audits begin close together.
const FIRST_AUDIT_GAP: Duration = Duration::from_secs(10);
const LONGEST_AUDIT_GAP: Duration = Duration::from_secs(120);
/// Unless there are many groups: the brokers then get about 100 audits a second.
const AUDIT_GAP_PER_GROUP: Duration = Duration::from_millis(12);

#[derive(Default)]
pub struct GroupState {
    pub guard: Guard,
    /// `None` until the group has passed an audit, and again after a commit has failed.
    pub next_audit: Option<Instant>,
    audit_gap: Duration,
    /// What the group holds, as far as we know.
    pub held: Offsets,
    /// The query and the batch that its mark names.
    pub marked: Option<(QueryTag, Option<u64>)>,
    pub has_committed: bool,
    /// The group lacks a new skip or our last commit, or wrongly says that the checkpoint is gone.
    pub needs_repair: bool,
    /// Topics that the broker refused.
    pub skipped: LoggedProblem,
    /// Offsets that should be gone.
    pub undeleted: LoggedProblem,
    pub twin: LoggedProblem,
}

pub struct Audit<'a> {
    pub group: &'a str,
    pub held: &'a GroupOffsets,
    /// How many groups this daemon audits.
    pub group_count: usize,
    pub position: &'a Position,
    /// Whether `position` was read after `held`.
    pub is_fresh: bool,
}

impl GroupState {
    pub fn audited(&mut self, now: Instant, audit: &Audit) -> Result<Finding, Problem> {
        let Audit { group, held, group_count, position, is_fresh } = *audit;
        self.next_audit = None;
        if self.guard.inspect(now, group, held, position, is_fresh)? == Finding::ReadAgain {
            return Ok(Finding::ReadAgain);
        }
        self.twin.warn(self.guard.has_twin().then(|| twin_warning(group)));
        self.needs_repair |= self.held.iter().any(|(partition, &offset)| {
            position.offsets.contains_key(partition)
                && held.get(partition).is_none_or(|commit| commit.offset != offset)
        });
        let mark = Mark::of_group(held, &position.offsets);
        self.marked = mark.as_ref().map(|mark| (mark.query, mark.batch));
        self.needs_repair |= mark.and_then(|mark| mark.stored).is_some_and(|it| it.is_gone);
        self.held =
            held.iter().map(|(partition, commit)| (partition.clone(), commit.offset)).collect();
        let least = AUDIT_GAP_PER_GROUP.mul_f64(group_count as f64).max(FIRST_AUDIT_GAP);
        let gap = self.audit_gap.max(least).min(LONGEST_AUDIT_GAP);
        self.next_audit = Some(now + gap.mul_f64(1.0 - fastrand::f64() / 4.0));
        self.audit_gap = gap * 2;
        Ok(Finding::Ours)
    }

    /// Whether the first audits, which come close together, are over.
    pub fn has_proved_quiet(&self) -> bool {
        self.audit_gap > LONGEST_AUDIT_GAP
    }

    /// Frees a copy, which matters with thousands of queries.
    pub fn share_memory_with(&mut self, counted: &Offsets) {
        if self.held == *counted {
            self.held = counted.clone();
        }
    }

    /// Whether the group's mark names this batch.
    pub fn holds(&self, position: &Position) -> bool {
        self.marked == Some((position.query, position.batch))
    }

    pub fn is_ahead_of(&self, position: &Position) -> bool {
        self.marked.is_some_and(|(query, batch)| query == position.query && batch > position.batch)
    }

    /// Fails unless the broker stored at least a part.
    pub fn committed(
        &mut self,
        commit: &Position,
        answer: Result<Refused, Problem>,
    ) -> Result<(), Problem> {
        let Position { offsets, query, batch } = commit;
        self.guard.answered();
        // Whoever was in the way may leave offsets behind.
        let refused = answer.inspect_err(|_| self.next_audit = None)?;
        match worst(refused.problems) {
            Some(problem) if refused.partitions.len() == offsets.len() => return Err(problem),
            problem => self.skipped.warn(problem),
        }
        debug!(batch, "committed");
        self.log_step_back(commit);
        let is_refused =
            |partition: &Partition| refused.partitions.binary_search(partition).is_ok();
        self.guard.committed(|partition| offsets.contains_key(partition) && !is_refused(partition));
        if refused.partitions.is_empty() && self.held.keys().eq(offsets.keys()) {
            self.held = offsets.clone();
        } else {
            let stored = offsets.iter().filter(|(partition, _)| !is_refused(partition));
            self.held.extend(stored.map(|(partition, offset)| (partition.clone(), *offset)));
        }
        (self.needs_repair, self.has_committed) = (false, true);
        self.marked = Some((*query, *batch));
        Ok(())
    }

    /// After a failure, the next audit brings these offsets up again.
    pub fn deleted(&mut self, group: &str, dropped: &[Partition], answer: Result<(), Problem>) {
        self.held.retain(|partition, _| dropped.binary_search(partition).is_err());
        let topics: BTreeSet<_> = dropped.iter().map(|partition| &*partition.topic).collect();
        let topics = Vec::from_iter(topics);
        let (names, burrow) = (topics.join(", "), burrow_advice(group, &topics));
        let Err(problem) = answer else {
            self.undeleted.clear();
            return info!(
                topics = names,
                "deleted the offsets that the job no longer reads. {burrow}"
            );
        };
        let what = format!(
            "cannot delete the offsets of {names}, which the job no longer reads, so their lag will grow: {}",
            problem.what
        );
        let next = format!("{}. {burrow}", problem.next);
        self.undeleted.warn(Some(Problem::new(problem.reason, what, next)));
    }

    fn log_step_back(&self, Position { offsets, query, batch }: &Position) {
        let Some((query_before, batch_before)) = self.marked else { return };
        let lower = offsets.iter().find_map(|(partition, &to)| {
            self.held.get(partition).filter(|from| to < **from).map(|from| (partition, from, to))
        });
        if query_before != *query {
            info!(from = %query_before, to = %query, "the checkpoint was replaced by another query's; following it");
        } else if *batch < batch_before {
            warn!(
                from = batch_before,
                to = batch,
                "the checkpoint was rewound to an earlier batch; following it"
            );
        } else if let Some((partition, from, to)) = lower {
            warn!(%partition, from, to, "offsets went down, as after a rewind or on a recreated topic; following them");
        }
    }
}

fn burrow_advice(group: &str, topics: &[&str]) -> String {
    const UNSAFE_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    let call =
        format!("DELETE /v3/kafka/CLUSTER/consumer/{}", utf8_percent_encode(group, UNSAFE_IN_PATH));
    let calls: Vec<_> = topics.iter().map(|topic| format!("{call}/topic/{topic}")).collect();
    format!(
        "Burrow keeps them until you call {} (Burrow 1.6 and older: {call})",
        calls.join(" and ")
    )
}

/// A missing ACL before a missing topic, with the others named after it.
fn worst(mut problems: Vec<Problem>) -> Option<Problem> {
    problems.sort_by_key(|problem| problem.reason);
    let what: Vec<_> = problems.iter().take(5).map(|problem| problem.what.as_str()).collect();
    let what = what.join("; ");
    problems.into_iter().next().map(|first| Problem { what, ..first })
}
