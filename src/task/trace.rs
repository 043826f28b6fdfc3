//! What is known of one checkpoint, whichever task reads it. The daemon deals out roles by this.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::role::Duty;
use crate::checkpoint::QueryTag;
use crate::group::Mark;
use crate::job::{Batch, Career, Position, Progress};
use crate::kafka::GroupOffsets;
use crate::problem::Problem;

/// It lives for as long as a scan finds the checkpoint.
#[derive(Debug, Default)]
pub struct Presence(Mutex<Trace>);

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// From `metadata`, which a scan reads even where no task does.
    pub query: Option<(QueryTag, Instant)>,
    /// The last value of `{topics}`, if a name needs it.
    pub topics: Option<Box<str>>,

    /// The last good reading, which outlives a problem.
    pub progress: Option<Arc<Progress>>,
    pub batches: Arc<Vec<Batch>>,
    /// How long the job usually pauses between runs, in seconds.
    pub usual_pause: f64,
    /// When the store last answered.
    pub read_at: f64,
    /// Why the last reading failed.
    pub problem: Option<Box<Problem>>,
    pub would_stall: bool,
    pub stalls_at: Option<f64>,
    /// The batch at which its offsets were first seen past the log's end.
    pub misfit_since: Option<u64>,
    /// Whether a group bears its mark, so that its deletion would be an incident.
    pub has_group: bool,
    /// Its group had no mark when this daemon first looked.
    pub was_unmarked: bool,
    /// A group in its family has borne a mark, though that member may be gone by now.
    pub was_followed: bool,
    /// When a deleted release of its job was last at work. `None` until such groups were sought.
    pub outlived_at: Option<f64>,

    /// The last survey that came to an end, and why a later one did not.
    pub survey: Option<Arc<Survey>>,
    pub survey_problem: Option<Box<Problem>>,
    /// `None` until it has had a part in its family.
    pub duty: Option<Duty>,
    pub career: Career,
}

/// What the clusters say of a checkpoint's query.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    pub query: QueryTag,
    pub cluster: String,
    /// Why that is its cluster, if there was a choice.
    pub evidence: Option<Box<str>>,
    /// Set if the group there bears this query's mark.
    pub marked: Option<Marked>,
    /// Another cluster did not answer.
    pub is_provisional: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marked {
    pub batch: Option<u64>,
    pub written_at: f64,
    pub is_fork: bool,
}

impl Trace {
    /// Whether a group bears its mark, or did when it was surveyed.
    pub fn is_marked(&self) -> bool {
        self.has_group || self.survey.as_ref().is_some_and(|survey| survey.marked.is_some())
    }

    /// Returns its query's mark. MirrorMaker copies marks, onto partitions or offsets that are not the job's.
    pub fn note_group(
        &mut self,
        held: &GroupOffsets,
        position: &Position,
        may_be_mirror: bool,
    ) -> Option<Marked> {
        let own = || {
            held.iter().filter(|(it, _)| {
                !may_be_mirror || position.offsets.contains_key(it) || position.batch.is_none()
            })
        };
        let mark = Mark::newest(own().map(|(_, commit)| &*commit.metadata))?;
        self.was_followed = true;
        let is_translated = may_be_mirror
            && mark.batch.is_some_and(|batch| Some(batch) == position.batch)
            && own().all(|(it, commit)| position.offsets.get(it) != Some(&commit.offset));
        let stored = mark.stored.unwrap_or_default();
        let marked = Marked { batch: mark.batch, written_at: stored.at, is_fork: stored.is_fork };
        (mark.query == position.query && !is_translated).then_some(marked)
    }
}

impl Presence {
    pub fn lock(&self) -> MutexGuard<'_, Trace> {
        self.0.lock()
    }
}

/// It is a channel, and no setting: what it says changes no assignment.
impl PartialEq for Presence {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
