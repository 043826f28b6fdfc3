use std::time::SystemTime;

use super::*;
use crate::checkpoint::{Batch, Checkpoint, Selection, Source, SourceOffset};
use crate::offsets::Partition;
use crate::report::Report;
use crate::report::ages::Oldest;
use crate::report::search::Point;
use crate::task::{Identity, Pace, Progress};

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
    let progress = Progress::new(&checkpoint, &Selection::default(), ago(0));
    let published = Status {
        counted: progress.position.offsets.clone(),
        waits_from: progress.position.offsets.clone(),
        progress: Some(Arc::new(progress)),
        pace: Some(Pace { stall_after }),
        ..Status::default()
    };
    let ages = Ages::of(ago(4).into(), vec![(Partition::new("orders", 0), oldest)]);
    let memory = Memory { ages: Some(Arc::new(ages)), ..Memory::default() };
    let log = Log {
        end,
        is_end_fresh: true,
        start: Some(40),
        retention_seconds: Some(1000.0),
        ..Log::default()
    };
    Facts { now: ago(0).into(), published, logs: vec![log], log_problem: None, memory }
}

fn stalled(checkpoint: &str) -> Facts {
    let mut facts = facts(900, LogEnd::At(150), dated(100, 600));
    facts.published.diagnosis =
        facts.published.progress.as_deref().map(Diagnosis::of).map(Arc::new);
    facts.published.identity =
        Arc::new(Identity { checkpoint: checkpoint.into(), ..Identity::default() });
    facts
}

fn warnings(facts: Facts) -> Vec<Reason> {
    QueryStatus::derive(facts).warnings.iter().map(|warning| warning.reason).collect()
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
        time_to_loss_seconds: Some(400.0),
        is_loss_near: false,
        has_records_waiting: true,
    };
    assert_eq!(QueryStatus::derive(facts(1, LogEnd::At(150), dated(100, 600))).figures, expected);
}

#[test]
fn a_job_ahead_of_an_old_sample_is_caught_up_unless_its_task_says_otherwise() {
    let ahead = || facts(1, LogEnd::At(90), Oldest::Unknown);
    let query = QueryStatus::derive(ahead());
    assert_eq!((query.state, query.figures.lag_records), (QueryState::CaughtUp, Some(0)));

    let mut flagged = ahead();
    flagged.published.warnings.push(Problem::new(Reason::PastLogEnd, "past", "Look"));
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
fn a_job_is_stalled_when_its_task_says_so_and_records_still_wait() {
    assert_eq!(QueryStatus::derive(stalled("/a")).diagnosis.unwrap().cause, "not_running");
    let mut revived = stalled("/a");
    revived.logs[0].end = LogEnd::At(100);
    assert_eq!(state(revived), QueryState::CaughtUp);
}

#[test]
fn a_sample_older_than_the_last_batch_cannot_show_that_the_job_has_caught_up() {
    let mut busy = facts(1, LogEnd::At(90), Oldest::Unknown);
    busy.logs[0].is_end_fresh = false;
    assert_eq!(state(busy), QueryState::Running);
}

#[test]
fn a_marker_counts_as_lag_but_neither_waits_nor_gets_lost() {
    let mut facts = facts(1, LogEnd::At(101), dated(100, 9000));
    facts.published.waits_from = crate::offsets::of(&[("orders", 0, 101)]);
    facts.logs[0].start = Some(101);
    let QueryStatus { state, figures, .. } = QueryStatus::derive(facts);
    assert_eq!((state, figures.lag_records), (QueryState::CaughtUp, Some(1)));
    assert_eq!(
        (figures.lag_seconds, figures.lost_records, figures.time_to_loss_seconds),
        (Some(0.0), Some(0), None)
    );
}

#[test]
fn loss_is_near_only_where_one_partitions_own_margin_runs_out() {
    assert_eq!(warnings(facts(1, LogEnd::At(150), dated(100, 751))), [Reason::LossNear]);
    let with = |start, deletion_speed| {
        let mut facts = facts(1, LogEnd::At(9000), dated(100, 400));
        facts.logs[0] = Log {
            start: Some(start),
            deletion_speed,
            retention_seconds: Some(604_800.0),
            ..facts.logs[0]
        };
        facts
    };
    assert_eq!(warnings(with(100, None)), [], "a quiet partition that keeps no finished record");
    assert_eq!(warnings(with(40, Some(0.001))), []);
    assert_eq!(warnings(with(40, Some(0.5))), [Reason::LossNear]);
    assert_eq!(QueryStatus::derive(with(40, Some(0.5))).figures.time_to_loss_seconds, Some(120.0));
}

#[test]
fn a_job_further_behind_than_max_lag_gets_a_warning() {
    let with = |seconds| {
        let mut facts = facts(1, LogEnd::At(150), dated(100, 600));
        facts.published.identity = Arc::new(Identity {
            max_lag: Some(Duration::from_secs(seconds)),
            ..Identity::default()
        });
        warnings(facts)
    };
    assert_eq!((with(599), with(600)), (vec![Reason::MaxLagExceeded], vec![]));
}

#[test]
fn a_stalled_copy_beside_its_live_original_gets_a_hint() {
    let mut live = stalled("/jobs/orders");
    live.published.diagnosis = None;
    let all =
        [live, stalled("/jobs/orders.old"), stalled("/jobs/refunds"), stalled("/other/orders.old")];
    let report = Report::new(Millis(0), all.map(QueryStatus::derive).into());
    let hinted = report.queries.iter().filter(|it| {
        it.diagnosis.as_ref().is_some_and(|it| it.next.contains("add orders.old to `exclude`"))
    });
    assert_eq!(
        Vec::from_iter(hinted.map(|it| &*it.facts.published.identity.checkpoint)),
        ["/jobs/orders.old"]
    );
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
    retired.published.standing = Standing::Retired;
    let query = QueryStatus::derive(retired);
    assert_eq!((query.state, query.figures), (QueryState::Retired, Figures::default()));
}

#[test]
fn one_unknown_partition_makes_the_total_unknown() {
    let known = Figures { lag_records: Some(3), lag_seconds: Some(1.0), ..Figures::default() };
    assert_eq!(Figures::of_all(&[known, known]).lag_records, Some(6));
    assert_eq!(Figures::of_all(&[known, Figures::default()]), Figures::default());
}
