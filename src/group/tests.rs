//! The cadence, case by case. `simulation` has the long runs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::checkpoint::{QueryTag, Timing};
use crate::clock::{between, seconds};
use crate::job::{PastBatch, Position};
use crate::offsets::{self, Offsets};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

/// A writer whose job has one partition, and stalls when it has stood still for `allowed`.
struct Task {
    now: SystemTime,
    allowed: Duration,
    cadence: Cadence,
    position: Position,
    waiting_since: Option<SystemTime>,
    commits: Vec<(SystemTime, Position)>,
    marks: Vec<Mark>,
}

fn at(offset: i64) -> Offsets {
    offsets::of(&[("t", 0, offset)])
}

fn history(offsets: &[Offsets]) -> Vec<PastBatch> {
    let timing =
        |id| Timing { id, planned_at: UNIX_EPOCH, written_at: UNIX_EPOCH, committed_at: None };
    (0..)
        .zip(offsets)
        .map(|(id, it)| PastBatch { timing: timing(id), offsets: Some(it.clone()) })
        .collect()
}

impl Task {
    fn new(allowed: Duration) -> Self {
        Self::installed(allowed, &[at(0)])
    }

    fn installed(allowed: Duration, batches: &[Offsets]) -> Self {
        let now = UNIX_EPOCH + 20_000 * DAY;
        let (batch, offsets) = (Some(batches.len() as u64 - 1), batches.last().unwrap().clone());
        let position = Position { query: QueryTag::of(Some("first")), batch, offsets };
        let cadence = Cadence::new(now, Seed::from_history(&history(batches)));
        Self {
            now,
            allowed,
            cadence,
            position,
            waiting_since: Some(now),
            commits: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// With 10 s batches.
    fn settled() -> Self {
        let mut task = Self::new(5 * MINUTE);
        task.batches(40, 10 * SECOND);
        task
    }

    fn restart(&mut self, downtime: Duration) {
        self.now += downtime;
        let mark = Mark::decode(&self.marks.last().unwrap().to_string()).unwrap();
        self.cadence =
            Cadence::resume(self.now, seconds(self.now), &mark, &self.commits.last().unwrap().1);
    }

    fn pace(&self) -> Pace {
        Pace {
            has_records_waiting: self.waiting_since.is_some(),
            is_stalled: self
                .waiting_since
                .is_some_and(|since| between(since, self.now) >= self.allowed),
            allowed_wait: self.allowed,
            time_to_next_batch: self.allowed,
            hold: Duration::ZERO,
        }
    }

    /// Returns how many commits were made.
    fn run(&mut self, length: Duration) -> usize {
        let (end, before) = (self.now + length, self.commits.len());
        let poll = (length / 500).max(5 * SECOND);
        loop {
            match self.cadence.decide(self.now, &self.position, self.pace()) {
                Decision::Commit(position) => {
                    let window = self.cadence.window_after_commit(self.now);
                    let stored =
                        Some(Stored { at: seconds(self.now), window, ..Stored::default() });
                    self.marks.push(Mark { stored, ..Mark::bare(&position) });
                    self.cadence.committed(self.now, &position, self.pace());
                    self.commits.push((self.now, position));
                }
                Decision::Wait(_) if self.now == end => return self.commits.len() - before,
                Decision::Wait(wait) => self.now = end.min(self.now + wait.min(poll)),
            }
        }
    }

    /// Returns whether the batch was committed at once.
    fn finish_batch(&mut self) -> bool {
        self.position.batch = self.position.batch.map(|id| id + 1);
        self.position.offsets.values_mut().for_each(|offset| *offset += 1);
        self.waiting_since = self.waiting_since.map(|_| self.now);
        self.run(Duration::ZERO) == 1
    }

    fn batches(&mut self, count: usize, length: Duration) {
        for _ in 0..count {
            self.run(length);
            self.finish_batch();
        }
    }

    fn window_is_stalled(&self) -> bool {
        self.commits
            .iter()
            .rev()
            .take(10)
            .all(|(_, commit)| commit.offsets == self.position.offsets)
    }
}

#[test]
fn batches_a_second_apart_are_never_held_back_despite_jitter() {
    let mut task = Task::settled();
    for gap in [300, 1700, 600, 1000, 1400].repeat(100) {
        task.run(Duration::from_millis(gap));
        assert!(task.finish_batch());
    }
}

#[test]
fn quicker_batches_are_thinned_to_ten_commits_in_seven_seconds() {
    let mut task = Task::settled();
    let before = task.commits.len();
    task.batches(1000, SECOND / 10);
    assert!((140..=146).contains(&(task.commits.len() - before)));
    task.run(SECOND);
    assert_eq!(task.commits.last().unwrap().1.offsets, task.position.offsets);
}

#[test]
fn batches_that_read_nothing_do_not_end_a_wait() {
    let mut task = Task::settled();
    for second in 1..360 {
        task.position.batch = Some(1000 + second);
        task.run(SECOND);
        assert!(second >= 300 || !task.window_is_stalled());
    }
    assert!(task.window_is_stalled());
}

#[test]
fn an_idle_jobs_repeats_double_from_a_minute_to_ten() {
    let mut task = Task::settled();
    task.waiting_since = None;
    let count = task.run(HOUR);
    let times =
        Vec::from_iter(task.commits[task.commits.len() - count - 1..].iter().map(|it| it.0));
    let gaps = Vec::from_iter(times.windows(2).map(|pair| between(pair[0], pair[1]).as_secs()));
    assert!(
        (54..=60).contains(&gaps[0]) && gaps.is_sorted() && (540..=600).contains(&gaps[4]),
        "{gaps:?}"
    );
}

#[test]
fn idle_groups_that_start_together_drift_apart() {
    let second_commit = |offset| {
        let mut task = Task { waiting_since: None, ..Task::installed(5 * MINUTE, &[at(offset)]) };
        task.run(MINUTE);
        task.commits[1].0
    };
    let times: std::collections::BTreeSet<_> = (0..100).map(second_commit).collect();
    assert!(times.len() > 40, "{} distinct times", times.len());
}

#[test]
fn no_setting_lets_the_offsets_expire() {
    for is_waiting in [true, false] {
        let mut task = Task::new(36_500 * DAY);
        task.waiting_since.take_if(|_| !is_waiting);
        task.run(60 * DAY);
        assert!(task.run(30 * DAY) >= 6);
    }
}

#[test]
fn a_crash_loop_does_not_use_up_the_window() {
    let mut task = Task::settled();
    for _ in 0..30 {
        task.restart(SECOND);
        assert_eq!(task.run(SECOND), 0);
    }
}

#[test]
fn a_mark_says_how_long_its_writer_may_be_silent() {
    let mut task = Task::installed(2 * HOUR, &[at(1), at(2), at(3)]);
    task.batches(20, HOUR);
    task.run(3 * HOUR);
    task.waiting_since = None;
    task.run(3 * HOUR);
    for (pair, mark) in task.commits.windows(2).zip(&task.marks).skip(1) {
        assert!(
            between(pair[0].0, pair[1].0)
                < Mark::decode(&mark.to_string()).unwrap().longest_silence()
        );
    }
}

#[test]
fn a_rewind_or_a_new_query_is_followed_at_once() {
    let mut task = Task::settled();
    let rewound = Position { batch: Some(3), offsets: at(3), ..task.position.clone() };
    let replaced = Position { query: QueryTag::of(Some("second")), batch: None, ..rewound.clone() };
    for position in [rewound, replaced] {
        task.run(HOUR);
        task.position = position.clone();
        assert_eq!((task.run(Duration::ZERO), &task.commits.last().unwrap().1), (1, &position));
    }
}

#[test]
fn a_clock_that_steps_back_does_not_silence_the_group() {
    let mut task = Task::settled();
    task.now -= DAY;
    task.restart(Duration::ZERO);
    assert!(task.run(2 * MINUTE) > 0);
}

#[test]
fn an_empty_group_first_gets_each_partitions_earlier_offsets_for_45_s_at_most() {
    let both = |busy, quiet| offsets::of(&[("t", 0, busy), ("t", 1, quiet)]);
    let batches = [both(10, 1), both(20, 2), both(30, 3), both(40, 3), both(50, 3)];
    let mut task = Task::installed(75 * MINUTE, &batches);
    task.run(45 * SECOND);
    let mut sent: Vec<_> = task.commits.iter().map(|(_, commit)| commit.offsets.clone()).collect();
    assert!(sent.len() <= 10, "the first commit left the window");
    sent.dedup();
    assert_eq!(sent, [both(30, 1), both(40, 2), both(50, 3)]);
}

#[test]
fn nothing_earlier_is_committed_when_caught_up_rewound_or_not_due_for_hours() {
    let installed = |allowed| Task::installed(allowed, &[at(10), at(20), at(30)]);
    let rewound = Position { batch: Some(0), offsets: at(99), ..installed(HOUR).position };
    for mut task in [
        Task { waiting_since: None, ..installed(HOUR) },
        Task { position: rewound, ..installed(HOUR) },
        installed(DAY),
    ] {
        task.run(Duration::ZERO);
        assert_eq!(task.commits[0].1, task.position);
    }
}

#[test]
fn a_long_first_batch_leaves_the_window_incomplete_until_it_is_overdue() {
    for allowed in [HOUR, DAY] {
        let mut task = Task::new(allowed);
        assert!(task.run(allowed - SECOND) < 10);
        task.run(MINUTE);
        assert!(task.commits.len() >= 10);
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn after_any_rhythm_a_wait_reads_stall_just_after_stall_after_and_never_stop(
        stall_after in (20..200_000_u64).prop_map(Duration::from_secs),
        gaps in prop::collection::vec(prop_oneof![1..50_u32, 1..3000_u32], 0..40),
    ) {
        let mut task = Task::new(stall_after);
        task.batches(30, stall_after / 20);
        for gap in gaps {
            task.batches(1, stall_after / 100_000 * gap);
        }
        task.run(stall_after - SECOND);
        prop_assert!(!task.window_is_stalled());
        task.run(MINUTE);
        prop_assert!(task.window_is_stalled());
        task.run(10 * MINUTE);
        for commits in task.commits[20..].windows(11) {
            let (span, silence) = (between(commits[0].0, commits[9].0), between(commits[9].0, commits[10].0));
            prop_assert!(silence <= span - (span / 4).min(5 * MINUTE), "{silence:?} after a span of {span:?}");
        }
    }

    #[test]
    fn whatever_the_clock_and_the_job_do_a_commit_is_of_the_position_and_settles_the_cadence(
        events in prop::collection::vec((any::<SystemTime>(), 0..3_u64, any::<[bool; 2]>()), 1..30),
        allowed_wait in any::<Duration>(),
    ) {
        let mut task = Task::new(HOUR);
        for (now, batch, [has_records_waiting, is_stalled]) in events {
            let position = Position { batch: Some(batch), offsets: at(batch as i64), ..task.position.clone() };
            let pace = Pace { has_records_waiting, is_stalled, allowed_wait, hold: Duration::ZERO, time_to_next_batch: allowed_wait };
            if let Decision::Commit(commit) = task.cadence.decide(now, &position, pace) {
                prop_assert_eq!(&commit, &position);
                task.cadence.committed(now, &commit, pace);
            }
            let next = task.cadence.decide(now, &position, pace);
            prop_assert!(matches!(next, Decision::Wait(wait) if !wait.is_zero() && wait <= 5 * DAY));
        }
    }
}
