//! What a task is to do for its checkpoint, given the others that the daemon knows.

use std::collections::BTreeSet;

use super::status::Standing;
use crate::checkpoint::QueryTag;
use crate::job::Predecessor;
use crate::problem::Problem;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub duty: Duty,
    /// For a task that does not judge.
    pub standing: Standing,
    /// Why it has no group or no cluster, or what has become of its checkpoint.
    pub trouble: Option<Box<Problem>>,
    /// The scans no longer find the checkpoint.
    pub is_gone: bool,
    /// It is another replica's, and is read only for the sake of one of ours.
    pub is_hidden: bool,
    pub is_fork: bool,
    /// The query whose cluster was found by evidence. Another may read another cluster.
    pub placed_query: Option<QueryTag>,
    /// The queries of the other checkpoints that would feed its group.
    pub rivals: BTreeSet<QueryTag>,
    /// The release that this one has replaced.
    pub predecessor: Option<Box<Predecessor>>,
    /// The group of an earlier release, whose memory a new group inherits.
    pub earlier_group: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Duty {
    /// Judges the job, and commits to its group.
    #[default]
    Feed,
    /// Judges it under its group's name, while another replica may be committing.
    Shadow,
    /// Judges a job that has no group.
    Judge,
    /// Only reads the checkpoint.
    Watch,
    /// Reads a retired job's checkpoint, and deletes its group.
    Clear,
}

impl Duty {
    pub fn is_judging(self) -> bool {
        matches!(self, Self::Feed | Self::Shadow | Self::Judge)
    }

    /// A group has at most one such task.
    pub fn has_group(self) -> bool {
        matches!(self, Self::Feed | Self::Shadow | Self::Clear)
    }
}
