//! Whether the group should have a member, and with which partitions.

use super::state::Machine;
use crate::offsets::{Partition, topics_of};
use crate::problem::{Problem, Reason};
use crate::task::log_view::LogView;
use crate::task::step::{Mode, Timing, Wish};
use crate::text::few;

impl Machine {
    /// For the end of a round.
    pub fn member_wish(&self, logs: &impl LogView) -> Wish {
        let Some(round) = self.round.as_deref() else { return Wish::Unchanged };
        let is_asked_for = self.assignment.rules.member && self.mode == Mode::Commit;
        // A single sync would take its member away again at once.
        if !is_asked_for || round.timing == Timing::Now || self.is_retired {
            return Wish::NoMember;
        }
        let coverage = &self.coverage;
        let is_in_doubt = self.is_asking && !coverage.undecided.is_empty();
        if round.timing == Timing::IfNew || round.is_blind || !round.has_followed || is_in_doubt {
            return Wish::Unchanged;
        }

        let is_committed = |partition: &&Partition| self.group.held.contains_key(partition);
        let (mut wanted, mut unread) = (Vec::new(), Vec::new());
        for topic in topics_of(coverage.counted.keys().filter(is_committed)) {
            let Some(count) = logs.partition_count(&topic) else { return Wish::Unchanged };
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
            return Wish::Impossible(Problem::new(
                Reason::NoMember,
                format!(
                    "the group has no member, since Kafka would also assign it partitions that the job does not read: {}",
                    few(unread)
                ),
                "Its offsets are still committed. Set member = false for this query, and watch it with a monitor that shows groups without members",
            ));
        }
        // Until our first commit, a group that is being taken over has someone else's offsets.
        if wanted.is_empty() || self.group.mark.is_none() {
            Wish::NoMember
        } else {
            Wish::Member(wanted)
        }
    }

    pub fn has_audited(&self) -> bool {
        self.round.as_ref().is_some_and(|round| round.has_audited)
    }
}
