//! The promises, checked against the cluster's journal.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::cluster::{Action, Entry};
use crate::checkpoint::QueryTag;
use crate::group::Mark;
use crate::kafka::GroupOffsets;
use crate::offsets::{Offsets, Partition};

/// For this long after its start, a daemon with `take_over` may be given a group to take.
const START: Duration = Duration::from_secs(120);

/// What is true in the simulated world, as far as the promises need it.
#[derive(Default)]
pub struct Promises {
    /// For each group, the queries that may feed it.
    pub owners: BTreeMap<String, Vec<QueryTag>>,
    /// Every offset at which a query has ever finished a batch.
    finished: BTreeSet<(String, Partition, i64)>,
    /// Until when a group may step back, as after a rewind.
    pub may_step_back: BTreeMap<String, Instant>,
    /// Daemons that were started with `take_over`, and when.
    pub taking_over: BTreeMap<usize, Instant>,
    /// Daemons that read a stale copy of the checkpoints.
    pub stale: BTreeSet<usize>,
    /// By daemon and group.
    knowledge: BTreeMap<(usize, String), Knowledge>,
    checked: usize,
}

#[derive(Default)]
struct Knowledge {
    /// When the daemon last read the group, and what it found.
    read: Option<(Instant, GroupOffsets)>,
    has_committed: bool,
    /// A consumer's offsets that it was allowed to take over.
    taken_over: GroupOffsets,
}

impl Promises {
    pub fn note_batch(&mut self, query: QueryTag, end: &Offsets) {
        self.finished.extend(
            end.iter().map(|(partition, &offset)| (query.to_string(), partition.clone(), offset)),
        );
    }

    /// An outage puts off a new daemon's first look at its groups, and so draws out its start.
    pub fn note_outage(&mut self) {
        let now = Instant::now();
        self.taking_over.values_mut().filter(|it| now < **it + START).for_each(|it| *it = now);
    }

    /// Panics at the first broken promise among the entries that are new.
    pub fn check(&mut self, journal: &[Entry]) {
        for entry in &journal[std::mem::replace(&mut self.checked, journal.len())..] {
            assert!(self.owners.contains_key(&entry.group), "a group of no job: {entry:?}");
            if let Action::Stored(offsets, mark) = &entry.action {
                self.check_commit(entry, offsets, &Mark::decode(mark).unwrap());
            }
            self.check_ownership(entry);
        }
    }

    fn check_commit(&self, entry: &Entry, offsets: &Offsets, mark: &Mark) {
        assert!(
            self.owners[&entry.group].contains(&mark.query),
            "not this query's group: {entry:?}"
        );
        let is_first = !self
            .knowledge
            .get(&(entry.daemon, entry.group.clone()))
            .is_some_and(|it| it.has_committed);
        // A daemon cannot tell a stale copy from a rewind until the group moves on without it.
        let may_step_back =
            self.may_step_back.get(&entry.group).is_some_and(|until| entry.at < *until)
                || self.stale.contains(&entry.daemon) && is_first;
        for (partition, &offset) in offsets {
            let is_finished =
                self.finished.contains(&(mark.query.to_string(), partition.clone(), offset));
            assert!(is_finished, "no batch ends at {partition} {offset}: {entry:?}");
            let before = entry.before.get(partition).filter(|it| Mark::is_ours(&it.metadata));
            assert!(
                may_step_back || before.is_none_or(|it| it.offset <= offset),
                "a step back: {entry:?}"
            );
        }
    }

    /// Kafka has no compare-and-set, so a daemon answers only for what it has read.
    fn check_ownership(&mut self, entry: &Entry) {
        let known = self.knowledge.entry((entry.daemon, entry.group.clone())).or_default();
        if let Action::Read = entry.action {
            let is_early = |start: &Instant| entry.at < *start + START;
            // A group that a daemon has had from its start stays its to take until the first commit.
            let may_take_over = self
                .taking_over
                .get(&entry.daemon)
                .is_some_and(|it| is_early(it) || known.read.is_some());
            if may_take_over && !known.has_committed {
                known.taken_over = entry.before.clone();
            }
            known.read = Some((entry.at, entry.before.clone()));
            return;
        }
        let (read_at, read) =
            known.read.as_ref().unwrap_or_else(|| panic!("a write before any read: {entry:?}"));
        for (partition, commit) in
            entry.before.iter().filter(|(_, it)| !Mark::is_ours(&it.metadata))
        {
            let is_seen = read.get(partition) == Some(commit)
                && known.taken_over.get(partition) != Some(commit);
            assert!(!is_seen, "a write to a consumer's group: {entry:?}");
        }
        match &entry.action {
            Action::Stored(offsets, _) => known.has_committed |= !offsets.is_empty(),
            _ => assert!(
                entry.at < *read_at + Duration::from_secs(5),
                "a deletion without a look: {entry:?}"
            ),
        }
    }
}
