use std::time::{Duration, SystemTime};

use super::*;
use crate::checkpoint::{Batch, Checkpoint, Selection, Source, SourceOffset};
use crate::offsets::Partition;
use crate::report::ages::Oldest;
use crate::report::search::Point;
use crate::task::{Pace, Progress};

const NOW: u64 = 1_800_000_000;
const STALL_AFTER: u64 = 300;

fn ago(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(NOW - seconds)
}

/// A job on one partition, whose last batch ended at offset 100 `quiet` seconds ago.
fn facts(quiet: u64, end: LogEnd, oldest: Oldest) -> Facts {
    let offset = SourceOffset::parse(r#"{"orders":{"0":100}}"#).ok().unwrap();
    let sources = vec![Source { name: "0".into(), offset }];
    let batch = Batch { id: 7, planned_at: ago(quiet + 1), finished_at: Some(ago(quiet)), sources };
    let checkpoint = Checkpoint { finished: Some(batch), ..Checkpoint::default() };
    let stall_after = Duration::from_secs(STALL_AFTER);
    let published = Status {
        progress: Some(Arc::new(Progress::new(&checkpoint, &Selection::default()))),
        pace: Some(Pace { stall_after, is_stalled: false }),
        ..Status::default()
    };
    let survey = Ages::of(ago(4).into(), vec![(Partition::new("orders", 0), oldest)]);
    let memory = Memory { ages: Some(Arc::new(survey)), ..Memory::default() };
    Facts {
        now: ago(0).into(),
        published,
        ends: vec![end],
        logs: vec![Log { start: Some(40), retention_seconds: Some(1000.0), generation: 0 }],
        log_problem: None,
        memory,
    }
}

fn dated(offset: i64, age: u64) -> Oldest {
    Oldest::Dated(Point { offset, time: ago(age).into() })
}

fn state(facts: Facts) -> QueryState {
    QueryStatus::derive(facts).state
}

#[test]
fn every_figure_of_a_job_that_is_behind_follows_from_the_facts() {
    let expected = Figures {
        lag_records: Some(50),
        lag_seconds: Some(600.0),
        retention_margin_records: Some(60),
        retention_margin_seconds: Some(400.0),
        lost_records: Some(0),
    };
    assert_eq!(QueryStatus::derive(facts(1, LogEnd::At(150), dated(100, 600))).figures, expected);
}

#[test]
fn a_job_ahead_of_an_old_sample_is_caught_up_unless_its_task_says_otherwise() {
    let ahead = || facts(1, LogEnd::At(90), Oldest::Unknown);
    let query = QueryStatus::derive(ahead());
    assert_eq!((query.state, query.figures.lag_records), (QueryState::CaughtUp, Some(0)));

    let mut flagged = ahead();
    flagged.published.is_past_log_end = true;
    let query = QueryStatus::derive(flagged);
    assert_eq!(query.problem.unwrap().reason, Reason::PastLogEnd);
    assert_eq!(query.figures, Figures::default());
}

#[test]
fn the_last_age_stands_in_after_a_step_forward_but_not_after_a_rewind_or_for_long() {
    let age = |facts| QueryStatus::derive(facts).figures.lag_seconds;
    assert_eq!(age(facts(1, LogEnd::At(150), dated(90, 64))), Some(60.0));
    assert_eq!(age(facts(1, LogEnd::At(150), dated(110, 64))), None);
    assert_eq!(age(facts(1, LogEnd::At(150), Oldest::Unknown)), None);
    let not_yet = Oldest::NotYetWritten(Point { offset: 100, time: ago(6).into() });
    assert_eq!(age(facts(1, LogEnd::At(150), not_yet)), Some(6.0));
    for oldest in [dated(90, 64), not_yet] {
        let now = Millis((NOW as i64 + 600) * 1000);
        assert_eq!(age(Facts { now, ..facts(1, LogEnd::At(150), oldest) }), None);
    }
}

#[test]
fn a_stall_takes_both_old_records_and_an_old_last_batch() {
    let (short, long) = (STALL_AFTER - 1, STALL_AFTER + 1);
    let state_with = |quiet, age| state(facts(quiet, LogEnd::At(150), dated(100, age)));
    assert_eq!(state_with(long, long), QueryState::Stalled);
    assert_eq!(state_with(short, long), QueryState::Running);
    assert_eq!(state_with(long, short), QueryState::Running);
    assert_eq!(state(facts(long, LogEnd::At(100), Oldest::Unknown)), QueryState::CaughtUp);
}

#[test]
fn old_timestamps_that_were_seen_arriving_are_no_stall_until_the_pacer_says_so() {
    let backfilled = || {
        let mut facts = facts(9000, LogEnd::At(150), dated(100, 9000));
        facts.memory.caught_up_at = Some(ago(10).into());
        facts
    };
    assert_eq!(state(backfilled()), QueryState::Running);
    let mut later = backfilled();
    later.published.pace.as_mut().unwrap().is_stalled = true;
    assert_eq!(state(later), QueryState::Stalled);
}

#[test]
fn an_unknown_log_end_is_a_wait_at_first_and_a_failure_once_it_has_a_reason() {
    let unknown = || facts(1, LogEnd::Unknown, dated(100, 5));
    assert_eq!(state(unknown()), QueryState::Waiting);
    let log_problem = Some(Problem::new(Reason::KafkaUnavailable, "down", "Wait"));
    let query = QueryStatus::derive(Facts { log_problem, ..unknown() });
    assert_eq!((query.state, query.figures.lag_seconds), (QueryState::Failing, None));
    assert_eq!(query.warnings, []);
}

#[test]
fn a_retired_query_has_no_figures() {
    let mut retired = facts(9000, LogEnd::At(150), dated(100, 9000));
    retired.published.is_retired = true;
    let query = QueryStatus::derive(retired);
    assert_eq!((query.state, query.figures), (QueryState::Retired, Figures::default()));
}

#[test]
fn one_unknown_partition_makes_the_total_unknown() {
    let known = Figures { lag_records: Some(3), lag_seconds: Some(1.0), ..Figures::default() };
    assert_eq!(Figures::of_all(&[known, known]).lag_records, Some(6));
    assert_eq!(Figures::of_all(&[known, Figures::default()]), Figures::default());
}
