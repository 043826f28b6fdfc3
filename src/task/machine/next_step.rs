//! The order of a round: read, sample, audit, judge, commit, tidy up, rest.

use std::time::Duration;

use tokio::time::Instant;

use super::state::{Machine, Round};
use crate::checkpoint::Hints;
use crate::clock::Now;
use crate::offsets::Offsets;
use crate::pacing::{Commit, Decision, HISTORY_DEPTH, Pacer, Position};
use crate::task::budget::Urgency;
use crate::task::step::{Mode, Step, Timing};

/// An audit that is due waits this long for a moment when it delays no new batch.
const AUDIT_SLACK: Duration = Duration::from_secs(10);
/// Straight after our own commit, an audit could only find that commit.
const AUDIT_AFTER_COMMIT: Duration = Duration::from_millis(400);

impl Machine {
    pub fn next_step(&self, now: Now) -> Step {
        let Some(round) = self.round.as_deref() else { return Step::Rest(None) };
        if round.read_at.is_none() {
            return Step::Read(Hints {
                expects_news: round.unjudged.is_some() || round.timing == Timing::IfNew,
                file_arrived: false,
                has_records_waiting: self.pacer.as_ref().is_some_and(Pacer::has_records_waiting),
            });
        }
        let Some(progress) = self.progress.as_deref().filter(|_| !round.is_blind) else {
            return Step::Rest(None);
        };
        if !round.has_followed {
            return Step::Follow(if self.is_retired {
                Offsets::default()
            } else {
                progress.named_offsets()
            });
        }
        // A group that never got an offset from this task is none of its business.
        if self.is_retired || progress.no_offsets.is_some() && self.group.held.is_empty() {
            return Step::Rest(None);
        }
        if self.is_audit_due(round, now.instant - AUDIT_SLACK) {
            return Step::Audit;
        }

        let position = self.position(progress);
        let decision = self.decide(round, &position);
        // Nothing but a conflict may delay a new batch.
        let is_new_batch = matches!(&decision, Some(Decision::Commit(it)) if !self.is_repeat(it));
        if self.may_look_up(round, now) && !(is_new_batch && self.has_verdict) {
            return Step::LookUp(self.probe.wanted.clone());
        }
        let next_commit = match decision {
            None if progress.no_offsets.is_some() => None,
            None if round.may_be_outdated && self.group.is_ahead_of(&position) => {
                return Step::Rest(None);
            }
            None => return Step::ReadHistory(self.history_depth(round)),
            Some(Decision::Commit(commit))
                if !round.has_committed && round.deferred_until.is_none() =>
            {
                return self.toward_commit(round, now, commit);
            }
            Some(Decision::Commit(_)) => round.deferred_until.or(Some(now.instant)),
            Some(Decision::Wait(wait)) => now.instant.checked_add(wait),
        };

        if !round.dropped.is_empty() && round.deferred_until.is_none() {
            return if round.has_audited {
                Step::Delete(round.dropped.clone())
            } else {
                Step::Audit
            };
        }
        let next_audit = match self.is_audit_due(round, now.instant) {
            true if !round.has_committed => return Step::Audit,
            is_due => is_due.then(|| now.instant + AUDIT_AFTER_COMMIT),
        };
        Step::Rest(next_commit.into_iter().chain(next_audit).min())
    }

    fn is_audit_due(&self, round: &Round, by: Instant) -> bool {
        self.mode != Mode::Observe
            && !round.has_audited
            && self.group.next_audit.is_none_or(|due| due <= by)
    }

    fn may_look_up(&self, round: &Round, now: Now) -> bool {
        !self.probe.wanted.is_empty()
            && !self.is_asking
            && round.timing != Timing::IfNew
            && self.ask_again_at.is_none_or(|at| at <= now.instant)
    }

    /// `None` until the pacer has started.
    fn decide(&self, round: &Round, position: &Position) -> Option<Decision> {
        let pacer = self.pacer.as_ref()?;
        let is_forced = match round.timing {
            Timing::Paced => self.group.needs_repair && self.mode == Mode::Commit,
            Timing::IfNew if self.group.holds(position) => {
                return Some(Decision::Wait(Duration::MAX));
            }
            Timing::IfNew | Timing::Now => true,
        };
        Some(if is_forced {
            Decision::Commit(pacer.commit_of(position.clone()))
        } else {
            pacer.decide(position)
        })
    }

    pub(super) fn may_seed(&self, round: &Round) -> bool {
        round.timing == Timing::Paced
            && self.mode == Mode::Commit
            && self.group.held.is_empty()
            && self.is_behind == Some(true)
    }

    /// The last two batches show whether the job is passing over a marker.
    fn history_depth(&self, round: &Round) -> usize {
        match self.is_behind {
            _ if self.may_seed(round) => HISTORY_DEPTH,
            Some(false) => 0,
            _ => 2,
        }
    }

    fn is_repeat(&self, commit: &Commit) -> bool {
        let Commit { mark, .. } = commit;
        self.group
            .mark
            .as_ref()
            .is_some_and(|held| (held.query, held.batch) == (mark.query, mark.batch))
    }

    fn toward_commit(&self, round: &Round, now: Now, commit: Commit) -> Step {
        let is_repeat = round.timing == Timing::Paced && self.is_repeat(&commit);
        if self.mode != Mode::Commit || self.offsets_to_send(&commit).is_empty() {
            return Step::Pretend(commit);
        }
        if !round.has_budget {
            return Step::Spend(if is_repeat { Urgency::Repeat } else { Urgency::NewBatch });
        }
        // A stale copy of a checkpoint only ever repeats itself, while records wait. If it did not
        // look first, each repeat would overwrite the evidence of the live daemon.
        let may_overwrite =
            is_repeat && self.is_behind != Some(false) || self.group.guard.has_twin();
        if may_overwrite && !round.has_audited || is_repeat && self.is_audit_due(round, now.instant)
        {
            return Step::Audit;
        }
        Step::Commit(Commit { offsets: self.offsets_to_send(&commit), ..commit })
    }

    /// An unstarted partition that the group already has is repeated too, or Burrow would read STOP.
    fn offsets_to_send(&self, commit: &Commit) -> Offsets {
        let is_stalled = self.pacer.as_ref().is_some_and(Pacer::is_stalled);
        let mut offsets = commit.offsets.clone();
        for (partition, &offset) in &self.coverage.unstarted {
            if is_stalled || self.group.held.contains_key(partition) {
                offsets.insert(partition.clone(), offset);
            }
        }
        offsets
    }
}
