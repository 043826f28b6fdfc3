//! Deletes a group that is ours.

use super::mark::Mark;
use crate::kafka::{Group, GroupOffsets, replace_our_member};
use crate::offsets::topics_of;
use crate::problem::{Problem, Reason};

/// `held` is what the group has just been seen to hold. All of it must bear our mark.
pub async fn forget(group: &mut dyn Group, name: &str, held: &GroupOffsets) -> Result<(), Problem> {
    if let Some((partition, _)) = held.iter().find(|(_, commit)| !Mark::is_ours(&commit.metadata)) {
        return Err(Problem::new(
            Reason::GroupConflict,
            format!(
                "group {name} is not ours to delete: its offset for {partition} does not bear our mark"
            ),
            "If you are sure that nothing resumes from it, use kafka-consumer-groups.sh --delete",
        ));
    }
    let refusal = match group.delete().await {
        Err(problem) if problem.reason == Reason::GroupConflict => problem,
        answer => return answer,
    };
    // Only a member can leave, so one that a daemon has put there is first replaced.
    let member = replace_our_member(group, &topics_of(held.keys())).await?;
    member.ok_or(refusal)?.leave().await;
    group.delete().await
}
