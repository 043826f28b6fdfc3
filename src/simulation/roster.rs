//! The members of a fake group, under Kafka's rules for a static member.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::time::sleep;

use super::cluster::{Contents, FakeGroup};
use crate::kafka::{Member, MemberState, Members, Refused};
use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

const SESSION_TIMEOUT: Duration = Duration::from_secs(30);
/// Kafka's default `group.initial.rebalance.delay.ms`.
const FIRST_REBALANCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Roster {
    ours: Option<Seat>,
    strangers: usize,
    /// How often a member of ours has joined.
    pub joins: usize,
    pub refusal: Option<Problem>,
}

struct Seat {
    id: u64,
    assigned: Arc<[Partition]>,
    state: watch::Sender<MemberState>,
}

impl Roster {
    pub fn members(&self) -> Members {
        Members { ours: self.ours.iter().count(), strangers: self.strangers }
    }

    pub fn assigned(&self) -> Option<&[Partition]> {
        self.ours.as_ref().map(|seat| &*seat.assigned)
    }

    /// Our member leaves at the rebalance, if its process still runs.
    pub fn set_strangers(&mut self, strangers: usize) {
        self.strangers = strangers;
        self.ours.take_if(|seat| seat.state.send(MemberState::Left).is_ok());
    }

    pub fn lets_commit(&self, member: Option<u64>) -> bool {
        self.ours.as_ref().map(|seat| seat.id) == member
            && (member.is_some() || self.strangers == 0)
    }

    pub fn lets_delete(&self, partitions: &[Partition]) -> bool {
        let is_subscribed = |it: &Partition| partitions.iter().any(|other| other.topic == it.topic);
        self.strangers == 0 && !self.assigned().unwrap_or_default().iter().any(is_subscribed)
    }
}

pub struct FakeMember {
    group: FakeGroup,
    id: u64,
    state: watch::Receiver<MemberState>,
}

impl FakeMember {
    pub fn join(group: FakeGroup, topics: &[Arc<str>]) -> Self {
        let (publisher, state) = watch::channel(MemberState::Joining);
        let member = Self { group: group.clone(), id: fastrand::u64(..), state };
        let (id, topics) = (member.id, topics.to_vec());
        tokio::spawn(async move {
            let (name, state) = (group.name.clone(), publisher.clone());
            let seat = move |contents: &mut Contents| take_seat(contents, name, &topics, id, state);
            match group.client.ask(Duration::ZERO, seat).await.flatten() {
                Ok((assigned, delay)) => {
                    sleep(delay).await;
                    publisher.send_modify(|state| {
                        if *state == MemberState::Joining {
                            *state = MemberState::Joined(assigned);
                        }
                    });
                }
                Err(problem) => drop(publisher.send(MemberState::Failed(problem))),
            }
            publisher.closed().await;
            sleep(SESSION_TIMEOUT).await;
            give_up_seat(group, id).await;
        });
        member
    }
}

/// A member that takes another's place gets that one's partitions, and causes no rebalance.
fn take_seat(
    contents: &mut Contents,
    group: String,
    topics: &[Arc<str>],
    id: u64,
    state: watch::Sender<MemberState>,
) -> Result<(Arc<[Partition]>, Duration), Problem> {
    let roster = contents.rosters.entry(group).or_default();
    roster.refusal.clone().map_or(Ok(()), Err)?;
    let whole_topics = topics.iter().flat_map(|topic| {
        let count = contents.topics.get(&**topic).map_or(0, Vec::len);
        (0..count as i32).map(|index| Partition::new(topic.clone(), index))
    });
    let (assigned, delay) = match roster.ours.take() {
        Some(before) => {
            before.state.send_replace(MemberState::Replaced);
            (before.assigned, Duration::ZERO)
        }
        None => (whole_topics.collect(), FIRST_REBALANCE),
    };
    roster.joins += 1;
    roster.ours = Some(Seat { id, assigned: assigned.clone(), state });
    Ok((assigned, delay))
}

async fn give_up_seat(FakeGroup { client, name }: FakeGroup, id: u64) {
    let serve = move |contents: &mut Contents| {
        contents.rosters.entry(name).or_default().ours.take_if(|seat| seat.id == id);
    };
    let _ = client.ask(Duration::ZERO, serve).await;
}

#[async_trait]
impl Member for FakeMember {
    fn state(&mut self) -> &mut watch::Receiver<MemberState> {
        &mut self.state
    }

    async fn commit(&mut self, offsets: &Offsets, mark: &str) -> Option<Result<Refused, Problem>> {
        self.group.commit_as(Some(self.id), offsets, mark).await.transpose()
    }

    async fn leave(self: Box<Self>) {
        give_up_seat(self.group, self.id).await;
    }
}
