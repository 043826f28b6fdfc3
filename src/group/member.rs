//! Whether the group should have a member, and with which partitions. Pure.

use super::group_state::GroupState;
use crate::job::{Coverage, LogView};
use crate::offsets::{Partition, topics_of};
use crate::problem::{Problem, Reason};
use crate::text::few;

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

impl Wish {
    /// For a query that has `member` on.
    pub fn new(coverage: &Coverage, group: &GroupState, logs: &impl LogView) -> Self {
        let is_committed = |partition: &&Partition| group.held.contains_key(partition);
        let (mut wanted, mut unread) = (Vec::new(), Vec::new());
        for topic in topics_of(coverage.counted.keys().filter(is_committed)) {
            let Some(count) = logs.partition_count(&topic) else { return Self::Unchanged };
            // Kafka assigns whole topics. A monitor takes all of an uncommitted partition for lag,
            // which is true only of one that the job has yet to start on.
            for partition in (0..count).map(|index| Partition::new(topic.clone(), index)) {
                if coverage.counted.contains_key(&partition) {
                    wanted.push(partition);
                } else if !coverage.is_pending(&partition) {
                    unread.push(partition);
                }
            }
        }
        if !unread.is_empty() {
            return Self::Impossible(Problem::new(
                Reason::NoMember,
                format!(
                    "the group has no member, since Kafka would also assign it partitions that the job does not read: {}",
                    few(unread)
                ),
                "Its offsets are still committed. Set member = false for this query, and watch it with a monitor that shows groups without members",
            ));
        }
        // Until our first commit, a group that is being taken over has someone else's offsets.
        if wanted.is_empty() || group.marked.is_none() {
            Self::NoMember
        } else {
            Self::Member(wanted)
        }
    }
}
