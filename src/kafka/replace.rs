//! Takes the place of a member that a daemon has left in a group. While that member is there,
//! Kafka refuses every commit and deletion from outside the group.

use std::sync::Arc;

use super::api::{Group, Member, MemberState};
use crate::problem::Problem;

/// The new member, once it has joined. `None` if the group has no member of ours, or has strangers.
pub async fn replace_our_member(
    group: &mut dyn Group,
    topics: &[Arc<str>],
) -> Result<Option<Box<dyn Member>>, Problem> {
    let members = group.members().await?;
    if members.ours == 0 || members.strangers > 0 {
        return Ok(None);
    }
    let mut member = group.join(topics);
    has_joined(&mut *member).await?;
    Ok(Some(member))
}

/// Waits while the member is joining. It may have left again by the time this returns.
pub async fn has_joined(member: &mut dyn Member) -> Result<(), Problem> {
    match member.state().wait_for(|state| *state != MemberState::Joining).await.as_deref() {
        Ok(MemberState::Failed(problem)) => Err(problem.clone()),
        _ => Ok(()),
    }
}
