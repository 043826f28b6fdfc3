//! The pure decision whether a group is ours to write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;

use super::mark::Mark;
use crate::checkpoint::QueryTag;
use crate::job::Position;
use crate::kafka::{Committed, GroupOffsets};
use crate::offsets::Partition;
use crate::problem::{Problem, Reason};
use crate::text::hash;

/// The least silence after which another daemon counts as gone, as after a rolling redeploy.
const RIVAL_IS_GONE_AFTER: Duration = Duration::from_secs(5 * 60);
/// The daemon or replica that had the group before us may still commit for this long.
const HANDOVER: Duration = Duration::from_secs(15);
const TWIN_IS_GONE_AFTER: Duration = Duration::from_secs(10 * 60);
/// A commit that timed out may be stored later, so the newest marks are never forgotten.
const MARKS_IN_FLIGHT: usize = 4;

/// Allows overwriting someone else's offsets in one group. The first commit uses it up.
#[derive(Clone, Debug, Default)]
pub struct TakeOverPermit(Option<Arc<AtomicBool>>);

impl TakeOverPermit {
    pub fn granted() -> Self {
        Self(Some(Arc::new(AtomicBool::new(true))))
    }

    pub fn revoke(&self) {
        self.0.iter().for_each(|is_valid| is_valid.store(false, Ordering::Relaxed));
    }

    pub fn is_valid(&self) -> bool {
        self.0.as_ref().is_some_and(|is_valid| is_valid.load(Ordering::Relaxed))
    }
}

#[derive(Debug, Default)]
pub struct Guard {
    pub permit: TakeOverPermit,
    /// When the group first passed.
    started_at: Option<Instant>,
    /// The queries that this task has worked for.
    queries: SmallVec<[QueryTag; 2]>,
    /// Someone else's offsets that we accepted, and have not overwritten since.
    inherited: GroupOffsets,
    /// Hashes of the marks that we sent or accepted, oldest first.
    known_marks: Vec<u64>,
    /// The newest commit was sent, and no answer has come.
    is_sending: bool,
    rival: Option<Box<Rival>>,
    /// When another daemon was last seen to commit this same query.
    twin_seen_at: Option<Instant>,
}

/// What another daemon has left in the group.
#[derive(Debug)]
struct Rival {
    held: GroupOffsets,
    since: Instant,
    our_batch: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub enum Finding {
    Ours,
    /// The group is ahead, but may only have overtaken our last look at the checkpoint.
    ReadAgain,
}

impl Guard {
    /// What a task that starts without a permit says to this group.
    pub fn judge_at_start(group: &str, held: &GroupOffsets) -> Result<(), Problem> {
        let unmarked = held.iter().find(|(_, commit)| !Mark::is_ours(&commit.metadata));
        unmarked.map_or(Ok(()), |(partition, _)| Err(Self::default().foreign(group, partition)))
    }

    pub fn will_send(&mut self, query: QueryTag, mark: &str) {
        self.work_for(query);
        self.known_marks.push(hash(mark));
        self.is_sending = true;
    }

    /// The task stops. A commit that it leaves under way may well be stored.
    pub fn stop(&mut self) {
        if self.is_sending {
            self.permit.revoke();
        }
    }

    pub fn answered(&mut self) {
        self.is_sending = false;
    }

    pub fn committed(&mut self, is_stored: impl Fn(&Partition) -> bool) {
        self.permit.revoke();
        self.inherited.retain(|partition, _| !is_stored(partition));
    }

    /// Judges everything that the group holds. `is_fresh` says that `position` was read after it.
    pub fn inspect(
        &mut self,
        now: Instant,
        group: &str,
        held: &GroupOffsets,
        position: &Position,
        is_fresh: bool,
    ) -> Result<Finding, Problem> {
        self.work_for(position.query);
        let others: Vec<_> =
            held.iter().filter(|(partition, commit)| !self.knows(partition, commit)).collect();
        let twins =
            held.values().filter(|commit| !self.known_marks.contains(&hash(&commit.metadata)));
        let twins = twins.filter_map(|commit| Some((commit, Mark::decode(&commit.metadata)?)));
        let twin = twins
            .filter(|(_, mark)| mark.query == position.query)
            .max_by_key(|(_, mark)| mark.batch);
        let ahead = twin.as_ref().filter(|(_, mark)| mark.batch > position.batch);
        if ahead.is_some() && !is_fresh {
            return Ok(Finding::ReadAgain);
        }

        let rival = self.rival.take().filter(|rival| rival.held == *held);
        let (since, our_batch) = rival.map_or((now, position.batch), |it| (it.since, it.our_batch));
        let has_gone = |commit| now >= since + longest_silence(commit);
        let unmarked = others.iter().find(|(_, commit)| !Mark::is_ours(&commit.metadata));
        let conflict = match (unmarked, others.first(), ahead) {
            _ if self.permit.is_valid() => None,
            (Some((partition, _)), ..) => Some(self.foreign(group, partition)),
            _ if self.started_at.is_none() => None,
            (_, Some((_, commit)), _) if !has_gone(commit) => Some(other_query(group, commit)),
            // A copy that stands still must not come back just because the live daemon is down.
            (.., Some((commit, mark))) if !has_gone(commit) || position.batch == our_batch => {
                Some(stale_copy(group, mark, position))
            }
            _ => None,
        };
        if let Some(problem) = conflict {
            self.rival = Some(Box::new(Rival { held: held.clone(), since, our_batch }));
            return Err(problem);
        }

        if twin.is_some() && now >= *self.started_at.get_or_insert(now) + HANDOVER {
            self.twin_seen_at = Some(now);
        }
        self.started_at.get_or_insert(now);
        self.twin_seen_at.take_if(|seen_at| now >= *seen_at + TWIN_IS_GONE_AFTER);
        self.inherited.extend(
            others.into_iter().map(|(partition, commit)| (partition.clone(), commit.clone())),
        );
        self.remember_marks(held);
        Ok(Finding::Ours)
    }

    /// Whether no other daemon has committed since our last audit or commit.
    pub fn knows_marks(&self, held: &GroupOffsets) -> bool {
        let marks = held.values().map(|commit| &commit.metadata);
        marks.filter(|it| Mark::is_ours(it)).all(|it| self.known_marks.contains(&hash(it)))
    }

    pub fn has_twin(&self) -> bool {
        self.twin_seen_at.is_some()
    }

    fn work_for(&mut self, query: QueryTag) {
        if !self.queries.contains(&query) {
            self.queries.push(query);
        }
    }

    fn remember_marks(&mut self, held: &GroupOffsets) {
        let mut marks: Vec<_> = held.values().map(|commit| hash(&commit.metadata)).collect();
        marks.sort_unstable();
        marks.dedup();
        let newest = self.known_marks.iter().rev().take(MARKS_IN_FLIGHT).rev();
        marks.extend(newest);
        marks.shrink_to_fit();
        self.known_marks = marks;
    }

    fn knows(&self, partition: &Partition, commit: &Committed) -> bool {
        self.inherited.get(partition) == Some(commit)
            || Mark::decode(&commit.metadata).is_some_and(|mark| self.queries.contains(&mark.query))
    }

    fn foreign(&self, group: &str, partition: &Partition) -> Problem {
        let topic = &partition.topic;
        let (what, next) = if self.started_at.is_some() {
            (
                format!("another writer has committed to group {group}, on topic {topic}"),
                "Choose another name with --group, or stop that writer and restart with --take-over",
            )
        } else {
            (
                format!("group {group} holds someone else's offsets, on topic {topic}"),
                "Choose another name with --group or, if nothing resumes from them, overwrite them with --take-over",
            )
        };
        Problem::new(Reason::GroupConflict, what, next)
    }
}

fn stale_copy(group: &str, mark: &Mark, position: &Position) -> Problem {
    let ours = position.batch.map_or("no batch".into(), |batch| format!("only batch {batch}"));
    Problem::new(
        Reason::GroupConflict,
        format!(
            "another writer has committed batch {} of this query to group {group}, and this checkpoint has {ours}",
            mark.batch.unwrap_or_default()
        ),
        "This checkpoint is probably a stale copy. Point this daemon at the live one, or stop it",
    )
}

pub fn twin_warning(group: &str) -> Problem {
    Problem::new(
        Reason::SecondDaemon,
        format!("another spark-offset-sync commits this same query to group {group}"),
        "Stop one of the two, or join them with a [replicas] table. Their doubled commits can make Burrow raise false alarms",
    )
}

/// A live daemon with a slow job may be silent for hours.
fn longest_silence(commit: &Committed) -> Duration {
    let mark = Mark::decode(&commit.metadata);
    mark.map_or(Duration::ZERO, |mark| mark.longest_silence()).max(RIVAL_IS_GONE_AFTER)
}

fn other_query(group: &str, commit: &Committed) -> Problem {
    let query = Mark::decode(&commit.metadata)
        .map_or("another query".into(), |mark| format!("query {}", mark.query));
    Problem::new(
        Reason::GroupConflict,
        format!(
            "another writer has committed to group {group}: a spark-offset-sync that follows {query}"
        ),
        "Give each job a group of its own. This one resumes once the other has clearly gone, or on a restart",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::offsets::of;

    const MINE: &str = "aaaaaaaa-0000-4000-8000-000000000000";
    const THEIRS: &str = "bbbbbbbb-0000-4000-8000-000000000000";

    fn position(id: &str, batch: u64) -> Position {
        Position { query: QueryTag::of(Some(id)), batch: Some(batch), offsets: of(&[("t", 0, 1)]) }
    }

    fn mark_at(id: &str, batch: u64) -> Mark {
        Mark::bare(&position(id, batch))
    }

    fn mark(id: &str) -> String {
        mark_at(id, 1).to_string()
    }

    struct Run {
        guard: Guard,
        start: Instant,
        batch: u64,
    }

    impl Run {
        fn new() -> Self {
            Self { guard: Guard::default(), start: Instant::now(), batch: 1 }
        }

        fn taking_over() -> Self {
            Self {
                guard: Guard { permit: TakeOverPermit::granted(), ..Guard::default() },
                ..Self::new()
            }
        }

        fn sees(&mut self, second: u64, rows: &[(&str, i64, &str)]) -> Result<(), String> {
            let held = rows.iter().map(|&(topic, offset, metadata)| {
                (Partition::new(topic, 0), Committed { offset, metadata: metadata.into() })
            });
            let (now, position) =
                (self.start + Duration::from_secs(second), position(MINE, self.batch));
            let verdict = self.guard.inspect(now, "g", &held.collect(), &position, true);
            verdict.map(drop).map_err(|problem| problem.what)
        }

        fn sees_batch(&mut self, second: u64, batch: u64) -> Result<(), String> {
            self.sees(second, &[("t", 1, &mark_at(MINE, batch).to_string())])
        }
    }

    #[test]
    fn someone_elses_offsets_on_any_topic_are_refused_until_they_are_gone() {
        let mut run = Run::new();
        let refusal = run.sees(0, &[("t", 5, &mark(MINE)), ("u", 5, "")]).unwrap_err();
        assert_eq!(refusal, "group g holds someone else's offsets, on topic u");
        assert!(run.sees(9999, &[("u", 5, "")]).is_err());
        assert_eq!(run.sees(10_000, &[]), Ok(()));
    }

    #[test]
    fn taking_over_ends_with_the_first_commit_and_outlasts_a_refused_topic() {
        let mut run = Run::taking_over();
        assert_eq!(run.sees(0, &[("t", 5, ""), ("u", 5, "")]), Ok(()));
        run.guard.committed(|partition| &*partition.topic == "t");
        assert_eq!(run.sees(1, &[("t", 9, &mark(MINE)), ("u", 5, "")]), Ok(()));
        assert!(
            run.sees(2, &[("t", 5, ""), ("u", 5, "")]).unwrap_err().starts_with("another writer")
        );
    }

    #[test]
    fn another_querys_mark_is_a_redeploy_at_the_start_and_a_conflict_later() {
        let (mut run, theirs) = (Run::new(), mark(THEIRS));
        assert_eq!(run.sees(0, &[("t", 5, &theirs)]), Ok(()));
        assert_eq!(run.sees(10, &[("t", 5, &theirs)]), Ok(()));
        assert!(run.sees(20, &[("t", 6, &theirs)]).unwrap_err().ends_with("query bbbbbbbb"));
    }

    #[test]
    fn the_group_is_resumed_only_when_the_other_daemon_has_fallen_silent() {
        let (mut run, theirs) = (Run::new(), mark(THEIRS));
        assert_eq!(run.sees(0, &[]), Ok(()));
        assert!(run.sees(10, &[("t", 6, &theirs)]).is_err());
        assert!(run.sees(400, &[("t", 7, &theirs)]).is_err());
        assert!(run.sees(699, &[("t", 7, &theirs)]).is_err());
        assert_eq!(run.sees(700, &[("t", 7, &theirs)]), Ok(()));
    }

    #[test]
    fn a_later_batch_from_another_daemon_stops_us_until_our_checkpoint_has_it() {
        let mut run = Run::new();
        assert_eq!(run.sees_batch(0, 1), Ok(()));
        assert!(run.sees_batch(10, 8).unwrap_err().ends_with("has only batch 1"));
        assert!(run.sees_batch(99_999, 8).is_err());
        run.batch = 8;
        assert_eq!(run.sees_batch(100_000, 8), Ok(()));
    }

    #[test]
    fn a_rewind_behind_our_own_commit_or_before_the_start_is_no_conflict() {
        let mut run = Run::new();
        assert_eq!(run.sees_batch(0, 5), Ok(()));
        run.guard.will_send(QueryTag::of(Some(MINE)), &mark_at(MINE, 9).to_string());
        assert_eq!(run.sees_batch(60, 9), Ok(()));
        assert!(!run.guard.has_twin());
    }

    #[test]
    fn a_second_daemon_on_the_same_checkpoint_is_a_warning_that_passes() {
        let mut run = Run { batch: 9, ..Run::new() };
        let twins = [(0, 6), (5, 7), (60, 8), (700, 8)].map(|(second, batch)| {
            run.sees_batch(second, batch).unwrap();
            run.guard.has_twin()
        });
        assert_eq!(twins, [false, false, true, false]);
    }
}
