//! The pure decision whether a group is ours to write.

use std::time::Duration;

use tokio::time::Instant;

use crate::kafka::{Committed, GroupOffsets};
use crate::offsets::{Offsets, Partition};
use crate::pacing::{Mark, QueryTag};
use crate::problem::{Problem, Reason};

/// The least silence after which another daemon counts as gone, as after a rolling redeploy.
const RIVAL_IS_GONE_AFTER: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, Default)]
pub struct Guard {
    has_started: bool,
    has_committed: bool,
    /// The queries that this task has worked for.
    queries: Vec<QueryTag>,
    /// What the group held at the start and we have not written since.
    inherited: GroupOffsets,
    /// What another daemon has left in the group, and since when.
    rival: Option<(GroupOffsets, Instant)>,
}

impl Guard {
    pub fn work_for(&mut self, query: QueryTag) {
        if !self.queries.contains(&query) {
            self.queries.push(query);
        }
    }

    pub fn committed(&mut self, offsets: &Offsets) {
        self.has_committed = true;
        self.inherited.retain(|partition, _| !offsets.contains_key(partition));
    }

    /// Judges everything that the group holds. `take_over` counts only until the first commit.
    pub fn inspect(
        &mut self,
        now: Instant,
        group: &str,
        held: &GroupOffsets,
        take_over: bool,
    ) -> Result<(), Problem> {
        let strangers: Vec<_> =
            held.iter().filter(|(partition, commit)| !self.knows(partition, commit)).collect();
        let unmarked = strangers.iter().find(|(_, commit)| !Mark::is_ours(&commit.metadata));
        let rival_since =
            self.rival.take().filter(|(seen, _)| seen == held).map_or(now, |(_, since)| since);
        match (unmarked, strangers.first()) {
            _ if take_over && !self.has_committed => {}
            (Some((partition, _)), _) => return Err(self.foreign(group, partition)),
            (None, Some((_, commit)))
                if self.has_started && now < rival_since + longest_silence(commit) =>
            {
                self.rival = Some((held.clone(), rival_since));
                return Err(rival(group, commit));
            }
            _ => {}
        }
        self.has_started = true;
        self.inherited.extend(
            strangers.into_iter().map(|(partition, commit)| (partition.clone(), commit.clone())),
        );
        Ok(())
    }

    fn knows(&self, partition: &Partition, commit: &Committed) -> bool {
        self.inherited.get(partition) == Some(commit)
            || Mark::decode(&commit.metadata).is_some_and(|mark| self.queries.contains(&mark.query))
    }

    fn foreign(&self, group: &str, partition: &Partition) -> Problem {
        let topic = &partition.topic;
        let (what, next) = if self.has_started {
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

/// A live daemon with a slow job may be silent for hours.
fn longest_silence(commit: &Committed) -> Duration {
    let mark = Mark::decode(&commit.metadata);
    mark.map_or(Duration::ZERO, |mark| mark.longest_silence()).max(RIVAL_IS_GONE_AFTER)
}

fn rival(group: &str, commit: &Committed) -> Problem {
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
    use std::time::SystemTime;

    use super::*;
    use crate::offsets::of;
    use crate::pacing::{Pacer, Position};

    const MINE: &str = "aaaaaaaa-0000-4000-8000-000000000000";
    const THEIRS: &str = "bbbbbbbb-0000-4000-8000-000000000000";

    fn mark(id: &str) -> String {
        let now = SystemTime::now();
        let position =
            Position { query: QueryTag::of(Some(id)), batch: Some(1), offsets: of(&[("t", 0, 1)]) };
        Pacer::start(now, None, None, &[], false).force(now, &position, None).mark.to_string()
    }

    struct Run(Guard, Instant);

    impl Run {
        fn new() -> Self {
            let mut guard = Guard::default();
            guard.work_for(QueryTag::of(Some(MINE)));
            Self(guard, Instant::now())
        }

        fn sees(
            &mut self,
            second: u64,
            rows: &[(&str, i64, &str)],
            take_over: bool,
        ) -> Result<(), String> {
            let held = rows.iter().map(|&(topic, offset, metadata)| {
                (Partition::new(topic, 0), Committed { offset, metadata: metadata.into() })
            });
            let now = self.1 + Duration::from_secs(second);
            self.0.inspect(now, "g", &held.collect(), take_over).map_err(|problem| problem.what)
        }
    }

    #[test]
    fn someone_elses_offsets_on_any_topic_are_refused_until_they_are_gone() {
        let mut run = Run::new();
        let refusal = run.sees(0, &[("t", 5, &mark(MINE)), ("u", 5, "")], false).unwrap_err();
        assert_eq!(refusal, "group g holds someone else's offsets, on topic u");
        assert!(run.sees(9999, &[("u", 5, "")], false).is_err());
        assert_eq!(run.sees(10_000, &[], false), Ok(()));
    }

    #[test]
    fn taking_over_ends_with_the_first_commit() {
        let mut run = Run::new();
        assert_eq!(run.sees(0, &[("t", 5, ""), ("u", 5, "")], true), Ok(()));
        run.0.committed(&of(&[("t", 0, 9)]));
        assert_eq!(run.sees(1, &[("t", 9, &mark(MINE)), ("u", 5, "")], true), Ok(()));
        assert!(
            run.sees(2, &[("t", 5, ""), ("u", 5, "")], true)
                .unwrap_err()
                .starts_with("another writer")
        );
    }

    #[test]
    fn another_querys_mark_is_a_redeploy_at_the_start_and_a_conflict_later() {
        let (mut run, theirs) = (Run::new(), mark(THEIRS));
        assert_eq!(run.sees(0, &[("t", 5, &theirs)], false), Ok(()));
        assert_eq!(run.sees(10, &[("t", 5, &theirs)], false), Ok(()));
        assert!(run.sees(20, &[("t", 6, &theirs)], false).unwrap_err().ends_with("query bbbbbbbb"));
    }

    #[test]
    fn the_group_is_resumed_only_when_the_other_daemon_has_fallen_silent() {
        let (mut run, theirs) = (Run::new(), mark(THEIRS));
        assert_eq!(run.sees(0, &[], false), Ok(()));
        assert!(run.sees(10, &[("t", 6, &theirs)], false).is_err());
        assert!(run.sees(400, &[("t", 7, &theirs)], false).is_err());
        assert!(run.sees(699, &[("t", 7, &theirs)], false).is_err());
        assert_eq!(run.sees(700, &[("t", 7, &theirs)], false), Ok(()));
    }
}
