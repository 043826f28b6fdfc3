//! What tasks need of a cluster. A simulation puts a fake one behind these traits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;

use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

/// One consumer group's offsets.
#[async_trait]
pub trait Group: Send + Sync {
    fn name(&self) -> &str;

    /// Whether its broker has more requests than it can serve at once.
    fn is_crowded(&self) -> bool;

    /// Every offset that the group holds, on any topic that we may describe.
    async fn offsets(&mut self) -> Result<GroupOffsets, Problem>;

    /// After an error, the group may hold some of the offsets.
    async fn commit(&mut self, offsets: &Offsets, metadata: &str) -> Result<Refused, Problem>;

    async fn delete_offsets(&mut self, partitions: &[Partition]) -> Result<(), Problem>;

    /// Deletes the whole group. Kafka refuses that while it has a member.
    async fn delete(&mut self) -> Result<(), Problem>;

    async fn members(&mut self) -> Result<Members, Problem>;

    /// Starts to join the group, and does not wait. Kafka lets a group have only one member of
    /// ours, so this takes the place of any that an earlier task or process has left there.
    fn join(&self, topics: &[Arc<str>]) -> Box<dyn Member>;
}

/// Our member of one group. It never reads a record, and it joins only once: at the first
/// rebalance it leaves, since that may be a real consumer's arrival.
///
/// Dropping it does not leave. The group keeps it until its session ends, so that monitors see no
/// gap when a successor takes its place.
#[async_trait]
pub trait Member: Send + Sync {
    fn state(&mut self) -> &mut watch::Receiver<MemberState>;

    /// `None` if the group no longer has this member.
    async fn commit(
        &mut self,
        offsets: &Offsets,
        metadata: &str,
    ) -> Option<Result<Refused, Problem>>;

    async fn leave(self: Box<Self>);
}

#[derive(Clone, Debug, PartialEq)]
pub enum MemberState {
    Joining,
    /// With the partitions that it was assigned, in order.
    Joined(Arc<[Partition]>),
    Left,
    /// Another member of ours has taken its place.
    Replaced,
    /// It could not join.
    Failed(Problem),
}

/// Who is in a group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Members {
    /// Those of this program, in any process.
    pub ours: usize,
    pub strangers: usize,
}

#[async_trait]
pub trait Groups: Send + Sync {
    /// Makes no network call.
    fn open(&self, name: &str) -> Box<dyn Group>;

    /// Every group that we may describe, of any kind.
    async fn names(&self) -> Result<BTreeSet<String>, Problem>;
}

/// Questions about topics. None of them creates a topic or reads a record.
#[async_trait]
pub trait Topics: Send + Sync {
    async fn layouts(&self, names: &[Arc<str>]) -> Result<ByTopic<Layout>, Problem>;

    /// Asks one leader, so that a dead one spoils no other's answers. The questions are sorted.
    async fn look_up(&self, leader: i32, questions: Vec<Asked>) -> Answers;

    /// How long each topic keeps its records, or `None` where age deletes nothing. A topic about
    /// which no broker answered is left out.
    async fn retentions(&self, names: &[Arc<str>]) -> ByTopic<Option<Duration>>;
}

pub type ByTopic<T> = BTreeMap<String, Result<T, Problem>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub offset: i64,
    pub metadata: Arc<str>,
}

pub type GroupOffsets = BTreeMap<Partition, Committed>;

/// What the broker refused of a commit. It stored the rest.
#[derive(Debug, Default)]
pub struct Refused {
    /// In order.
    pub partitions: Vec<Partition>,
    /// One for each topic.
    pub problems: Vec<Problem>,
}

#[derive(Debug, Default)]
pub struct Layout {
    /// Changes when the topic is recreated. Zero if the broker does not say.
    pub id: u128,
    /// Each partition, with its leader.
    pub leaders: BTreeMap<i32, Option<i32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Question {
    Start,
    /// The high watermark.
    End,
    /// Where the oldest open transaction begins, or else the end.
    LastStable,
    /// The first record whose timestamp is at least this, in milliseconds.
    From(i64),
}

pub type Asked = (Partition, Question);

/// Both are negative where no record fits the question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    pub offset: i64,
    pub timestamp: i64,
}

#[derive(Debug, Default)]
pub struct Answers {
    /// A question that got no answer is left out.
    pub found: HashMap<Asked, Answer>,
    /// Why the leader did not answer.
    pub problem: Option<Arc<Problem>>,
}
