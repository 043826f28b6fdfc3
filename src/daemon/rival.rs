//! One of the checkpoints that want a group, as its arbiter reads it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::found::Found;
use super::holder::Trace;
use crate::checkpoint::{Hints, Poller};
use crate::clock;
use crate::group::Mark;
use crate::job::PastBatch;
use crate::job::Progress;
use crate::kafka::GroupOffsets;
use crate::problem::{Problem, Reason};

pub struct Rival {
    pub found: Found,
    pub poller: Poller,
    /// The last good reading, which outlives a problem.
    pub progress: Option<Progress>,
    pub problem: Option<Problem>,
    pub challenge: Option<Challenge>,
}

#[derive(Clone, Copy)]
pub struct Challenge {
    /// The holder's last activity, which this challenge came after.
    pub after: SystemTime,
    pub since: SystemTime,
    pub patience: Option<Duration>,
}

impl Rival {
    pub async fn read(&mut self) {
        let assignment = Arc::clone(&self.found.assignment);
        let progress = |checkpoint: &_| {
            Progress::new(checkpoint, &assignment.rules.selection(), clock::wall())
        };
        let read = self.poller.poll(Hints::default()).await.map(progress);
        assignment
            .presence()
            .into_iter()
            .for_each(|presence| presence.set_unreadable(read.is_err()));
        self.problem = read.map(|read| self.progress = Some(read)).err();
        // An old release that is damaged must not keep the group from the live one.
        if self.progress.is_none() && self.problem.as_ref().is_some_and(|it| !is_outage(it)) {
            self.progress =
                self.poller.reader.read_despite_damage().await.ok().as_ref().map(progress);
        }
    }

    pub fn trace(&self) -> Option<Trace> {
        let (progress, now) = (self.progress.as_ref()?, clock::wall());
        Some(Trace {
            query: progress.position.query,
            finished: progress.finished.map(|batch| (batch.id, batch.planned_at.min(now))),
            last_active: progress.last_active.unwrap_or(SystemTime::UNIX_EPOCH).min(now),
            is_retired: self.found.assignment.is_retired(progress.last_active, now),
        })
    }

    pub fn has_offsets(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.no_offsets.is_none())
    }

    pub async fn history(&self) -> Result<Vec<PastBatch>, Problem> {
        Ok(PastBatch::all(
            self.poller.reader.history(None, |_| Vec::new()).await?,
            &self.found.assignment.rules.selection(),
        ))
    }

    /// Whether its batch of the mark's number ends where the group stands.
    pub async fn has_commit(&self, mark: &Mark, held: &GroupOffsets) -> bool {
        let Ok(checkpoint) = self.poller.reader.read_batch(mark.batch.unwrap_or_default()).await
        else {
            return false;
        };
        let offsets = self.found.assignment.rules.selection().merge(checkpoint.position());
        checkpoint.finished.is_some()
            && offsets.iter().all(|(partition, offset)| {
                held.get(partition).is_none_or(|it| it.offset == *offset)
            })
    }
}

pub fn is_outage(problem: &Problem) -> bool {
    !matches!(problem.reason, Reason::CheckpointInvalid | Reason::CheckpointMissing)
}
