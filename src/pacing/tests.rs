//! The pacer's behaviour, case by case. `simulation` has the long runs.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::offsets::{self, Partition};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

/// A task whose job has one partition.
struct Task {
    now: SystemTime,
    configured: Option<Duration>,
    pacer: Pacer,
    position: Position,
    behind: Option<bool>,
    commits: Vec<(SystemTime, Commit)>,
}

fn at(offset: i64) -> Offsets {
    offsets::of(&[("t", 0, offset)])
}

/// Instant batches `gap` apart, by a clock that is decades from ours.
fn history(gap: Duration, offsets: &[Offsets]) -> Vec<PastBatch> {
    let batch = |(id, offsets): (u32, &Offsets)| PastBatch {
        id: id.into(),
        planned_at: UNIX_EPOCH + gap * id,
        finished_at: UNIX_EPOCH + gap * id,
        offsets: Some(offsets.clone()),
    };
    (0..).zip(offsets).map(batch).collect()
}

impl Task {
    fn new(configured: Option<Duration>) -> Self {
        Self::installed(configured, &history(SECOND, &[at(0)]))
    }

    fn installed(configured: Option<Duration>, history: &[PastBatch]) -> Self {
        let now = UNIX_EPOCH + 20_000 * DAY;
        let newest = history.last().unwrap();
        let position = Position {
            query: QueryTag::of(Some("first")),
            batch: Some(newest.id),
            offsets: newest.offsets.clone().unwrap(),
        };
        let pacer = Pacer::start(now, configured, None, history, true);
        Self { now, configured, pacer, position, behind: Some(true), commits: Vec::new() }
    }

    /// Past its first hour, with 10 s batches.
    fn settled() -> Self {
        let mut task = Self::new(None);
        task.batches(400, 10 * SECOND);
        task
    }

    fn restart(&mut self, downtime: Duration) {
        self.now += downtime;
        let held = &self.commits.last().unwrap().1;
        let mark = Mark::decode(&held.mark.to_string()).unwrap();
        self.pacer =
            Pacer::start(self.now, self.configured, Some((&mark, &held.offsets)), &[], false);
    }

    fn decide(&mut self, now: SystemTime, behind: Option<bool>) -> Decision {
        self.pacer.observe(now, &self.position, behind);
        self.pacer.decide(&self.position)
    }

    /// Returns how many commits were made.
    fn run(&mut self, length: Duration) -> usize {
        let (end, before) = (self.now + length, self.commits.len());
        let poll = (length / 500).max(5 * SECOND);
        loop {
            match self.decide(self.now, self.behind) {
                Decision::Commit(commit) => {
                    self.pacer.committed(self.now, &commit);
                    self.commits.push((self.now, commit));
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
        self.run(Duration::ZERO) == 1
    }

    fn batches(&mut self, count: usize, length: Duration) {
        for _ in 0..count {
            self.run(length);
            self.finish_batch();
        }
    }

    fn stall_after_minutes(&self) -> u64 {
        self.pacer.stall_after().div_duration_f64(MINUTE).round() as u64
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
fn an_idle_job_is_repeated_each_minute_and_never_stalls() {
    let mut task = Task::settled();
    task.behind = Some(false);
    assert!((600..=667).contains(&task.run(10 * HOUR)));
    assert!(!task.pacer.is_stalled());
    assert!(!task.pacer.has_records_waiting());
    task.batches(3, 10 * HOUR);
    assert_eq!(task.stall_after_minutes(), 5);
}

#[test]
fn idle_groups_that_start_together_drift_apart() {
    let second_commit = |offset| {
        let mut task = Task::installed(None, &history(SECOND, &[at(offset)]));
        task.behind = Some(false);
        task.run(MINUTE);
        task.commits[1].0
    };
    let times: std::collections::BTreeSet<_> = (0..100).map(second_commit).collect();
    assert!(times.len() > 40, "{} distinct times", times.len());
}

#[test]
fn no_setting_lets_the_offsets_expire() {
    for behind in [true, false] {
        let mut task = Task::new(Some(Duration::MAX));
        task.behind = Some(behind);
        task.run(60 * DAY);
        assert!(task.run(10 * DAY) >= 10);
    }
}

#[test]
fn a_wait_carries_on_through_restarts_and_unknown_log_ends() {
    let mut task = Task::settled();
    task.run(2 * MINUTE);
    task.restart(MINUTE);
    task.behind = None;
    task.run(MINUTE + 55 * SECOND);
    assert!(!task.pacer.is_stalled() && !task.window_is_stalled());
    task.run(MINUTE);
    assert!(task.pacer.is_stalled() && task.window_is_stalled());
}

#[test]
fn a_crash_loop_does_not_use_up_the_window() {
    let mut task = Task::settled();
    // The group also holds a topic that the job has dropped.
    task.commits.last_mut().unwrap().1.offsets.insert(Partition::new("dropped", 0), 1);
    for _ in 0..30 {
        task.restart(SECOND);
        assert_eq!(task.run(SECOND), 0);
    }
}

#[test]
fn a_topic_that_the_broker_refuses_does_not_restart_the_wait() {
    let mut task = Task::settled();
    let refused = Partition::new("refused", 0);
    task.position.offsets.insert(refused.clone(), 1);
    task.run(10 * MINUTE);
    task.commits.last_mut().unwrap().1.offsets.remove(&refused);
    task.restart(SECOND);
    task.run(SECOND);
    assert!(task.pacer.is_stalled());
}

#[test]
fn a_mark_says_how_long_its_writer_may_be_silent() {
    let mut task = Task::installed(None, &history(HOUR, &[at(1), at(2), at(3)]));
    task.batches(20, HOUR);
    task.run(3 * HOUR);
    task.behind = Some(false);
    task.run(HOUR);
    for ((earlier, commit), (later, _)) in task.commits.iter().zip(&task.commits[1..]) {
        let mark = Mark::decode(&commit.mark.to_string()).unwrap();
        assert!(between(*earlier, *later) < mark.longest_silence());
    }
}

#[test]
fn a_history_that_is_a_batch_ahead_of_the_position_still_seeds() {
    let mut task = Task::installed(None, &history(HOUR, &[at(10), at(20), at(30), at(40)]));
    task.position = Position { batch: Some(2), offsets: at(30), ..task.position };
    task.run(Duration::ZERO);
    assert_eq!(task.commits[0].1.offsets, at(20));
}

#[test]
fn a_job_known_to_have_failed_stalls_at_once_and_its_waits_teach_nothing() {
    let mut task = Task::settled();
    for _ in 0..3 {
        task.pacer.set_job_failed(true);
        task.run(MINUTE);
        assert!(task.pacer.is_stalled() && task.window_is_stalled());
        task.pacer.set_job_failed(false);
        task.batches(1, 30 * MINUTE);
        assert_eq!(task.stall_after_minutes(), 5);
    }
    task.batches(2, 30 * MINUTE);
    assert_eq!(task.stall_after_minutes(), 60);

    task.pacer.set_job_failed(true);
    task.behind = Some(false);
    task.run(HOUR);
    assert!(!task.pacer.is_stalled());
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
fn a_rewind_or_a_new_query_is_followed_at_once() {
    let mut task = Task::settled();
    let rewound = Position { batch: Some(3), offsets: at(3), ..task.position.clone() };
    let replaced = Position { query: QueryTag::of(Some("second")), batch: None, ..rewound.clone() };
    for position in [rewound, replaced] {
        task.run(HOUR);
        task.position = position.clone();
        assert_eq!(task.run(Duration::ZERO), 1);
        let Commit { offsets, mark } = &task.commits.last().unwrap().1;
        assert_eq!((mark.query, mark.batch, offsets), (position.query, position.batch, &at(3)));
        assert_eq!(
            task.pacer.commit_of(task.position.clone()).mark.memory.unwrap().waited,
            Some(Duration::ZERO)
        );
    }
}

#[test]
fn a_commit_that_failed_is_retried_with_the_newest_offsets() {
    let mut task = Task::settled();
    for offset in [500, 501] {
        task.now += SECOND;
        task.position.offsets = at(offset);
        let decision = task.decide(task.now, Some(true));
        assert!(matches!(decision, Decision::Commit(commit) if commit.offsets == at(offset)));
    }
}

#[test]
fn a_clock_that_steps_back_neither_silences_the_group_nor_hides_a_stall() {
    for restart in [false, true] {
        let mut task = Task::settled();
        task.run(MINUTE);
        task.now -= DAY;
        if restart {
            task.restart(Duration::ZERO);
        }
        task.run(6 * MINUTE);
        assert!(task.window_is_stalled());
    }
}

#[test]
fn one_outage_teaches_nothing_and_two_alike_do() {
    let mut task = Task::settled();
    task.batches(1, 10 * HOUR);
    task.batches(1, 30 * MINUTE);
    assert_eq!(task.stall_after_minutes(), 5);
    task.restart(SECOND);
    task.batches(1, 40 * MINUTE);
    assert_eq!(task.stall_after_minutes(), 60);
}

#[test]
fn the_daemons_own_downtime_teaches_nothing() {
    let mut task = Task::settled();
    for _ in 0..3 {
        task.restart(HOUR);
        assert!(task.finish_batch());
    }
    assert_eq!(task.stall_after_minutes(), 5);
}

#[test]
fn old_waits_age_out() {
    let mut task = Task::settled();
    task.batches(2, 30 * MINUTE);
    task.behind = Some(false);
    task.run(3 * DAY);
    assert_eq!(task.stall_after_minutes(), 30);
    task.restart(8 * DAY);
    assert_eq!(task.stall_after_minutes(), 5);
}

#[test]
fn a_daily_schedule_is_known_from_the_checkpoint_and_stays_known() {
    let mut task = Task::installed(None, &history(DAY, &[at(1), at(2), at(3), at(4)]));
    task.batches(1, HOUR);
    for _ in 0..20 {
        task.run(DAY);
        assert!(!task.pacer.is_stalled());
        task.finish_batch();
        task.restart(SECOND);
    }
    task.run(DAY);
    assert!(!task.window_is_stalled());
}

#[test]
fn an_empty_group_first_gets_each_partitions_earlier_offsets() {
    let both = |busy, quiet| offsets::of(&[("t", 0, busy), ("t", 1, quiet)]);
    let batches = [both(10, 1), both(20, 2), both(30, 3), both(40, 3), both(50, 3)];
    let mut task = Task::installed(None, &history(HOUR, &batches));
    task.run(100 * SECOND);
    let mut sent: Vec<_> = task.commits.iter().map(|(_, commit)| commit.offsets.clone()).collect();
    assert!(sent.len() <= 10, "the first commit left the window");
    sent.dedup();
    assert_eq!(sent, [both(30, 1), both(40, 2), both(50, 3)]);
}

#[test]
fn nothing_earlier_is_committed_when_caught_up_forced_or_rewound() {
    let installed = || Task::installed(None, &history(HOUR, &[at(10), at(20), at(30)]));
    let mut caught_up = installed();
    caught_up.behind = Some(false);
    caught_up.run(Duration::ZERO);
    assert_eq!(caught_up.commits[0].1.offsets, at(30));

    let forced = installed();
    assert_eq!(forced.pacer.commit_of(forced.position.clone()).offsets, at(30));

    let mut rewound = installed();
    rewound.position = Position { batch: Some(0), offsets: at(99), ..rewound.position };
    rewound.run(Duration::ZERO);
    assert_eq!(rewound.commits[0].1.offsets, at(99));
}

#[test]
fn a_long_first_batch_leaves_the_window_incomplete_until_stall_after() {
    let mut task = Task::new(Some(HOUR));
    assert!(task.run(HOUR - SECOND) < 10);
    task.run(MINUTE);
    assert!(task.commits.len() >= 10);
}

#[test]
fn a_pacer_is_small() {
    assert!(size_of::<Pacer>() <= 512, "{} bytes", size_of::<Pacer>());
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn after_any_rhythm_a_wait_reads_stall_just_after_stall_after_and_never_stop(
        stall_after in (20..200_000_u64).prop_map(Duration::from_secs),
        gaps in prop::collection::vec(prop_oneof![1..50_u32, 1..3000_u32], 0..40),
    ) {
        let mut task = Task::new(Some(stall_after));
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
            prop_assert!(silence <= span / 4 * 3, "{silence:?} after a span of {span:?}");
        }
    }

    #[test]
    fn whatever_the_clock_and_the_job_do_a_commit_is_of_the_position_and_settles_the_pacer(
        events in prop::collection::vec((any::<SystemTime>(), 0..3_u64, any::<Option<bool>>()), 1..30),
        stall_after in any::<Option<Duration>>(),
    ) {
        let mut task = Task::new(stall_after);
        for (now, batch, behind) in events {
            let position = Position { batch: Some(batch), offsets: at(batch as i64), ..task.position.clone() };
            task.pacer.observe(now, &position, behind);
            if let Decision::Commit(commit) = task.pacer.decide(&position) {
                prop_assert_eq!(&commit.offsets, &position.offsets);
                task.pacer.committed(now, &commit);
            }
            let next = task.pacer.decide(&position);
            prop_assert!(matches!(next, Decision::Wait(wait) if !wait.is_zero() && wait <= DAY));
        }
    }
}
