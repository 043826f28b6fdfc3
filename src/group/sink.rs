//! The writer's way into its group: through our member while there is one, and from outside otherwise.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::pending;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tracing::{Span, info};

use super::destination::Destination;
use super::member::Wish;
use crate::kafka::{
    Group, GroupOffsets, Member, MemberState, Refused, has_joined, live_members,
    replace_our_member, taken_place,
};
use crate::logged_problem::LoggedProblem;
use crate::offsets::{Offsets, Partition, topics_of};
use crate::problem::{Problem, Reason};

/// Each attempt costs a client and a login, so one group makes them no closer than this.
const JOIN_GAP: Duration = Duration::from_secs(5);
const JOIN_GAP_AFTER_FAILURE: Duration = Duration::from_secs(15);

pub struct Sink {
    group: Box<dyn Group>,
    member: Option<Box<dyn Member>>,
    /// Whether the group was seen to hold no one else, after the member joined.
    is_alone: bool,
    /// Another daemon has put its member in the place of ours.
    was_replaced: bool,
    next_join: Option<Instant>,
    pub destination: Arc<Destination>,
    place: Option<OwnedSemaphorePermit>,
    no_member: LoggedProblem,
}

pub enum Settled {
    /// The member needs another round by this time.
    Until(Option<Instant>),
    /// No member joins before the guard has seen what the group holds.
    NeedsAudit,
}

impl Sink {
    pub fn new(name: &str, destination: &Arc<Destination>) -> Self {
        Self {
            group: destination.groups.open(name),
            member: None,
            is_alone: false,
            was_replaced: false,
            next_join: None,
            destination: destination.clone(),
            place: None,
            no_member: LoggedProblem::default(),
        }
    }

    pub fn name(&self) -> &str {
        self.group.name()
    }

    /// A member has a connection of its own.
    pub fn is_crowded(&self) -> bool {
        self.member.is_none() && self.group.is_crowded()
    }

    pub async fn offsets(&mut self) -> Result<GroupOffsets, Problem> {
        self.group.offsets().await
    }

    pub async fn commit(&mut self, offsets: &Offsets, mark: &str) -> Result<Refused, Problem> {
        if let Some(answer) = self.commit_as_member(offsets, mark).await {
            return answer;
        }
        let refusal = match self.group.commit(offsets, mark).await {
            Err(problem) if problem.reason == Reason::GroupConflict => problem,
            answer => return answer,
        };
        if !self.get_inside(&topics_of(offsets.keys())).await? {
            // The member in the way may have been an earlier one of ours, which has since timed out.
            let is_empty =
                refusal == live_members(self.name()) && self.group.members().await?.strangers == 0;
            return Err(if is_empty { taken_place(self.name()) } else { refusal });
        }
        let answer = self.commit_as_member(offsets, mark).await;
        answer.unwrap_or_else(|| Err(taken_place(self.name())))
    }

    /// Kafka keeps a topic's offsets for as long as a member is subscribed to it.
    pub async fn delete_offsets(&mut self, partitions: &[Partition]) -> Result<(), Problem> {
        let refusal = match self.group.delete_offsets(partitions).await {
            Err(problem) if problem.reason == Reason::GroupConflict => problem,
            answer => return answer,
        };
        if !self.get_inside(&topics_of(partitions)).await? {
            return Err(refusal);
        }
        self.leave().await;
        self.group.delete_offsets(partitions).await
    }

    /// Brings the member in line with the wish. It fails only if the group has strangers.
    pub async fn settle(&mut self, wish: Wish, has_audited: bool) -> Result<Settled, Problem> {
        match wish {
            Wish::Unchanged => {}
            Wish::NoMember => self.do_without_member().await,
            Wish::Impossible(why) => {
                self.leave().await;
                self.place = None;
                self.no_member.warn(Some(why));
            }
            Wish::Member(partitions) => match self.keep_member(&partitions, has_audited).await {
                Err(problem) if problem.reason != Reason::GroupConflict => {
                    self.note_failure(&problem);
                    return Ok(Settled::Until(self.next_join));
                }
                settled => return settled,
            },
        }
        Ok(Settled::Until(None))
    }

    pub async fn do_without_member(&mut self) {
        self.leave().await;
        self.place = None;
        self.no_member.clear();
    }

    /// Ends when the member has joined or has gone. Never returns while there is none.
    pub fn member_changed(&mut self, span: impl FnOnce() -> Span) -> impl Future<Output = ()> {
        if self.member.is_none() {
            return pending().left_future();
        }
        let changed = async {
            if let Some(member) = &mut self.member
                && member.state().changed().await.is_err()
            {
                let _in_span = span().entered();
                self.assigned();
                self.member = None;
            }
        };
        // Boxed, so that a task without a member carries no room for it.
        Box::pin(changed).right_future()
    }

    pub fn warning(&self) -> Option<&Problem> {
        self.no_member.problem()
    }

    /// `None` without a member that has joined.
    async fn commit_as_member(
        &mut self,
        offsets: &Offsets,
        mark: &str,
    ) -> Option<Result<Refused, Problem>> {
        self.assigned()?;
        let answer = self.member.as_mut()?.commit(offsets, mark).await;
        match &answer {
            None => self.leave().await,
            // Its client would go on trying, and could store this commit after a newer one.
            Some(Err(problem)) if problem.reason.is_outage() => self.member = None,
            Some(_) => {}
        }
        answer
    }

    /// After the group has refused an outsider: whether we now have its only member. This holds
    /// with `member` off too, when an earlier run has left one.
    async fn get_inside(&mut self, topics: &[Arc<str>]) -> Result<bool, Problem> {
        match &mut self.member {
            Some(member) => has_joined(&mut **member).await?,
            None => {
                let Some(member) = replace_our_member(&mut *self.group, topics).await? else {
                    return Ok(false);
                };
                (self.member, self.is_alone) = (Some(member), false);
            }
        }
        self.check_alone().await.map(|()| true)
    }

    async fn keep_member(
        &mut self,
        wanted: &[Partition],
        has_audited: bool,
    ) -> Result<Settled, Problem> {
        if self.place.is_none() {
            self.place = self.destination.member_places.clone().try_acquire_owned().ok();
            // A member that only came for a commit is checked, and announced, as a new one.
            self.is_alone = false;
        }
        if self.place.is_none() {
            self.leave().await;
            self.no_member.warn(Some(over_the_limit(&self.destination.name)));
            return Ok(Settled::Until(None));
        }
        if let Some(assigned) = self.assigned() {
            self.check_alone().await?;
            let has_all = wanted.iter().all(|it| assigned.binary_search(it).is_ok());
            if has_all && topics_of(&*assigned) == topics_of(wanted) {
                self.no_member.clear();
                return Ok(Settled::Until(None));
            }
            // A static member keeps its assignment, whatever it subscribes to, until it has left.
            self.leave().await;
        }
        if self.member.is_some() {
            return Ok(Settled::Until(None));
        }
        if self.next_join > Some(Instant::now()) {
            return Ok(Settled::Until(self.next_join));
        }
        self.join(&topics_of(wanted), has_audited).await
    }

    async fn join(&mut self, topics: &[Arc<str>], has_audited: bool) -> Result<Settled, Problem> {
        let members = self.group.members().await?;
        if members.strangers > 0 {
            return Err(live_members(self.name()));
        }
        // Two daemons would otherwise take the one place from each other without end.
        let is_taken = self.was_replaced && members.ours > 0;
        if !is_taken && !has_audited {
            return Ok(Settled::NeedsAudit);
        }
        self.next_join = Some(Instant::now() + JOIN_GAP);
        if is_taken {
            self.no_member.clear();
            return Ok(Settled::Until(self.next_join));
        }
        (self.member, self.is_alone) = (Some(self.group.join(topics)), false);
        Ok(Settled::Until(None))
    }

    /// A stranger may have joined at the same moment as our member.
    async fn check_alone(&mut self) -> Result<(), Problem> {
        if !self.is_alone {
            let members = self.group.members().await?;
            if members.strangers > 0 && members.ours + members.strangers > 1 {
                self.leave().await;
                return Err(live_members(self.name()));
            }
            if self.place.is_some() {
                info!("joined the group as its member");
            }
            (self.is_alone, self.was_replaced) = (true, false);
        }
        Ok(())
    }

    /// The member's partitions, if it has joined. One that has gone is forgotten here.
    fn assigned(&mut self) -> Option<Arc<[Partition]>> {
        let state = self.member.as_mut()?.state().borrow_and_update().clone();
        match state {
            MemberState::Joining => return None,
            MemberState::Joined(partitions) => return Some(partitions),
            MemberState::Left => {}
            MemberState::Replaced => self.was_replaced = true,
            MemberState::Failed(problem) => self.note_failure(&problem),
        }
        self.member = None;
        None
    }

    async fn leave(&mut self) {
        if let Some(member) = self.member.take() {
            member.leave().await;
        }
    }

    fn note_failure(&mut self, Problem { what, next, .. }: &Problem) {
        self.next_join = Some(Instant::now() + JOIN_GAP_AFTER_FAILURE);
        let what = format!("the group has no member, since joining it failed: {what}");
        self.no_member.warn(Some(Problem::new(Reason::NoMember, what, next)));
    }
}

fn over_the_limit(cluster: &str) -> Problem {
    Problem::new(
        Reason::NoMember,
        format!("the group has no member, since cluster {cluster} has reached max_members"),
        format!(
            "Its offsets are still committed. Raise clusters.{cluster}.max_members, or set `member` for fewer queries"
        ),
    )
}
