//! What a task can do next, and what comes of it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use super::budget::Urgency;
use super::progress::Progress;
use crate::checkpoint::Hints;
use crate::kafka::{Answer, Asked, GroupOffsets, Refused};
use crate::offsets::{Offsets, Partition};
use crate::pacing::{Commit, PastBatch};
use crate::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Commit,
    /// Checks the group, and logs what it would commit.
    DryRun,
    /// Leaves the group alone, so it needs no permission on it.
    Observe,
}

/// When a round commits.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Timing {
    /// When the pacer says so.
    #[default]
    Paced,
    /// At once, whatever the group holds.
    Now,
    /// At once, unless the group has the newest batch.
    IfNew,
}

#[derive(Debug)]
pub enum Step {
    Read(Hints),
    /// Have the logs of these partitions' topics sampled.
    Follow(Offsets),
    /// Read the kept batches, this many of them with their offsets.
    ReadHistory(usize),
    LookUp(BTreeSet<Asked>),
    /// Take one commit from the cluster's budget.
    Spend(Urgency),
    Audit,
    Commit(Commit),
    /// Count the commit as made, and send nothing.
    Pretend(Commit),
    Delete(Vec<Partition>),
    /// The round is over. The next is due by this time at the latest.
    Rest(Option<Instant>),
}

pub enum Outcome {
    /// `None` while there is nothing to believe, as when a step back is in doubt.
    Read(Option<Reading>),
    Followed,
    History(Vec<PastBatch>),
    /// The brokers are slow, and the answers will come in a later round.
    StillAsking,
    Answers(BTreeSet<Asked>, HashMap<Asked, Answer>),
    Spent,
    OutOfBudget {
        until: Instant,
    },
    Audited {
        held: GroupOffsets,
        group_count: usize,
    },
    Committed(Commit, Result<Refused, Problem>),
    Pretended(Commit),
    Deleted(Vec<Partition>, Result<(), Problem>),
}

/// What a round wants of the group's member.
#[derive(Debug, PartialEq)]
pub enum Wish {
    /// Too little is known to change anything.
    Unchanged,
    NoMember,
    /// A member is asked for, but its assignment would be wrong.
    Impossible(Problem),
    /// A member that is assigned these partitions, in order, and no other topic.
    Member(Vec<Partition>),
}

pub struct Reading {
    pub progress: Arc<Progress>,
    /// What the listener said the job died of, until a batch shows that it runs again.
    pub job_failure: Option<Problem>,
    /// A run that has ended may have been followed by one that has not reported to us yet.
    pub may_be_outdated: bool,
}
