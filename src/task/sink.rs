//! The Kafka side of a task: it checks that the group is ours, commits, and tidies up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::assignment::Assignment;
use super::complaint::LoggedProblem;
use super::guard::Guard;
use crate::kafka::{Group, Groups};
use crate::offsets::{Offsets, Partition};
use crate::pacing::{Commit, Mark, Position};
use crate::problem::{Problem, Reason};

/// A clash of names shows soon after a start, so audits begin close together.
const FIRST_AUDIT_GAP: Duration = Duration::from_secs(10);
const LONGEST_AUDIT_GAP: Duration = Duration::from_secs(120);
/// Unless there are many groups: the brokers then get about 100 audits a second.
const AUDIT_GAP_PER_GROUP: Duration = Duration::from_millis(12);

pub struct Sink {
    assignment: Arc<Assignment>,
    group: Box<dyn Group>,
    pub guard: Guard,
    /// `None` until the group has passed an audit, and again after a conflict.
    next_audit: Option<Instant>,
    audit_gap: Duration,
    /// What the group holds, as far as we know.
    pub held: Offsets,
    pub mark: Option<Mark>,
    /// An audit found the group without what we last committed, as after its topic was recreated.
    pub needs_repair: bool,
    /// Topics that the broker refused.
    pub skipped: LoggedProblem,
    /// Offsets that should be gone.
    pub undeleted: LoggedProblem,
}

impl Sink {
    pub fn new(assignment: Arc<Assignment>, groups: &dyn Groups) -> Self {
        Self {
            group: groups.open(&assignment.group),
            assignment,
            guard: Guard::default(),
            next_audit: None,
            audit_gap: FIRST_AUDIT_GAP,
            held: Offsets::default(),
            mark: None,
            needs_repair: false,
            skipped: LoggedProblem::default(),
            undeleted: LoggedProblem::default(),
        }
    }

    /// Whether an audit is overdue by `slack`.
    pub fn is_audit_due(&self, slack: Duration) -> bool {
        self.next_audit.is_none_or(|due| Instant::now() >= due + slack)
    }

    /// Reads the whole group, one of so many `groups`. Kafka has no compare-and-set, so this is the
    /// only way to see another writer.
    pub async fn audit(&mut self, position: &Position, groups: usize) -> Result<(), Problem> {
        let held = self.group.offsets().await?;
        self.next_audit = None;
        let Assignment { group, rules, .. } = &*self.assignment;
        self.guard.inspect(Instant::now(), group, &held, rules.take_over)?;
        self.needs_repair |= self.held.iter().any(|(partition, &offset)| {
            position.offsets.contains_key(partition)
                && held.get(partition).is_none_or(|commit| commit.offset != offset)
        });
        // Partitions that the job dropped keep an older mark, so they come last.
        let current = position.offsets.keys().filter_map(|partition| held.get(partition));
        self.mark = current.chain(held.values()).find_map(|commit| Mark::decode(&commit.metadata));
        self.held =
            held.into_iter().map(|(partition, commit)| (partition, commit.offset)).collect();
        let least = AUDIT_GAP_PER_GROUP.mul_f64(groups as f64);
        let gap = self.audit_gap.max(least).min(LONGEST_AUDIT_GAP);
        self.next_audit = Some(Instant::now() + gap.mul_f64(1.0 - fastrand::f64() / 4.0));
        self.audit_gap = gap * 2;
        Ok(())
    }

    /// For once the pacer has started, which then has the mark's memory.
    pub fn slim_down(&mut self, position: &Position) {
        self.mark.iter_mut().for_each(Mark::drop_memory);
        if self.held == position.offsets {
            self.held = position.offsets.clone();
        }
    }

    pub fn holds(&self, position: &Position) -> bool {
        self.mark
            .as_ref()
            .is_some_and(|mark| (mark.query, mark.batch) == (position.query, position.batch))
    }

    pub fn is_ahead_of(&self, position: &Position) -> bool {
        self.mark
            .as_ref()
            .is_some_and(|mark| mark.query == position.query && mark.batch > position.batch)
    }

    /// Fails unless the broker stored at least a part.
    pub async fn commit(&mut self, commit: &Commit) -> Result<(), Problem> {
        let Commit { offsets, mark } = commit;
        let refused =
            self.group.commit(offsets, &mark.to_string()).await.inspect_err(|problem| {
                if problem.reason == Reason::GroupConflict {
                    // The members may leave offsets behind.
                    self.next_audit = None;
                }
            })?;
        let problem = worst(refused.problems);
        match problem {
            Some(problem) if refused.partitions.len() == offsets.len() => return Err(problem),
            _ => self.skipped.warn(problem),
        }
        debug!(batch = mark.batch, "committed");
        self.log_step_back(commit);
        self.guard.committed(offsets);
        let stored = offsets
            .iter()
            .filter(|(partition, _)| refused.partitions.binary_search(partition).is_err());
        self.held.extend(stored.map(|(partition, offset)| (partition.clone(), *offset)));
        self.needs_repair = false;
        self.mark = Some(mark.clone());
        Ok(())
    }

    /// Offsets that no longer move would show a lag that grows for ever. After a failure, the
    /// next audit brings them up again.
    pub async fn delete_dropped(&mut self, position: &Position) {
        // Initial offsets appear source by source, so they prove nothing about the others.
        if position.batch.is_none() {
            return;
        }
        let is_dropped = |partition: &Partition| !position.offsets.contains_key(partition);
        let dropped: Vec<_> = self
            .held
            .extract_if(.., |partition, _| is_dropped(partition))
            .map(|(partition, _)| partition)
            .collect();
        if dropped.is_empty() {
            return;
        }
        let topics: BTreeSet<_> = dropped.iter().map(|partition| &*partition.topic).collect();
        let topics = Vec::from_iter(topics);
        let (names, burrow) = (topics.join(", "), burrow_advice(&self.assignment.group, &topics));
        match self.group.delete_offsets(&dropped).await {
            Ok(()) => {
                self.undeleted.clear();
                info!(topics = names, "deleted the offsets that the job no longer reads. {burrow}");
            }
            Err(problem) => {
                let what = format!(
                    "cannot delete the offsets of {names}, which the job no longer reads, so their lag will grow: {}",
                    problem.what
                );
                self.undeleted.warn(Some(Problem::new(
                    problem.reason,
                    what,
                    format!("{}. {burrow}", problem.next),
                )));
            }
        }
    }

    fn log_step_back(&self, Commit { offsets, mark }: &Commit) {
        let Some(before) = &self.mark else { return };
        let lower = offsets.iter().find_map(|(partition, &to)| {
            self.held.get(partition).filter(|from| to < **from).map(|from| (partition, from, to))
        });
        if before.query != mark.query {
            info!(from = %before.query, to = %mark.query, "the checkpoint was replaced by another query's; following it");
        } else if mark.batch < before.batch {
            warn!(
                from = before.batch,
                to = mark.batch,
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
