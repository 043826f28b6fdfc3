use super::*;
use crate::job::Verdict;
use crate::offsets::{Partition, of};
use crate::report::ages::Oldest;
use crate::report::search::Point;
use crate::task::Identity;

const NOW: i64 = 1_800_000_000;

fn ago(seconds: i64) -> Millis {
    Millis((NOW - seconds) * 1000)
}

/// A job that runs, and stands at offset 100 of one partition.
fn facts(end: i64, oldest: Oldest) -> Facts {
    let (counted, ends) = (of(&[("orders", 0, 100)]), of(&[("orders", 0, end)]));
    let waits_from = counted.clone();
    let verdict =
        Verdict { health: Health::Running, counted, waits_from, ends, ..Verdict::default() };
    let published = Status { verdict: Arc::new(verdict), ..Status::default() };
    let ages = Ages::of(ago(4), vec![(Partition::new("orders", 0), oldest)]);
    let memory = Memory { ages: Some(Arc::new(ages)), ..Memory::default() };
    let log = Log { start: Some(40), retention_seconds: Some(1000.0), ..Log::default() };
    Facts { now: ago(0), published, logs: vec![log], is_overdue: false, memory }
}

fn judged(mut facts: Facts, change: impl FnOnce(&mut Verdict)) -> Facts {
    change(Arc::make_mut(&mut facts.published.verdict));
    facts
}

fn warnings(facts: Facts) -> Vec<Reason> {
    QueryStatus::derive(facts).warnings.iter().map(|warning| warning.reason).collect()
}

fn dated(offset: i64, age: i64) -> Oldest {
    Oldest::Dated(Point { offset, time: ago(age) })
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
    assert_eq!(QueryStatus::derive(facts(150, dated(100, 600))).figures, expected);
}

#[test]
fn the_last_age_stands_in_after_a_step_forward_but_not_after_a_rewind_or_for_long() {
    let age = |facts| QueryStatus::derive(facts).figures.lag_seconds;
    assert_eq!(age(facts(150, dated(90, 64))), Some(60.0));
    assert_eq!(age(facts(150, dated(110, 64))), None);
    assert_eq!(age(facts(150, Oldest::Unknown)), None);
    let not_yet = Oldest::NotYetWritten(Point { offset: 100, time: ago(6) });
    assert_eq!(age(facts(150, not_yet)), Some(6.0));
    for oldest in [dated(90, 64), not_yet] {
        assert_eq!(age(Facts { now: ago(-600), ..facts(150, oldest) }), None);
    }
}

#[test]
fn a_marker_counts_as_lag_but_does_not_wait() {
    let facts = judged(facts(101, dated(100, 9000)), |it| it.waits_from = it.ends.clone());
    let Figures { lag_records, lag_seconds, time_to_loss_seconds, .. } =
        QueryStatus::derive(facts).figures;
    assert_eq!((lag_records, lag_seconds, time_to_loss_seconds), (Some(1), Some(0.0), None));
}

#[test]
fn loss_is_near_only_where_one_partitions_own_margin_runs_out_whatever_wait_is_allowed() {
    assert_eq!(warnings(facts(150, dated(100, 751))), [Reason::LossNear]);
    let with = |start, deletion_speed| {
        let mut facts = judged(facts(9000, dated(100, 400)), |it| it.allowed_wait = 86_400.0);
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
fn a_job_further_behind_than_max_lag_gets_a_warning_though_one_partition_has_no_age() {
    let with = |seconds| {
        let mut facts = judged(facts(150, dated(100, 600)), |it| {
            for (offsets, offset) in
                [(&mut it.counted, 100), (&mut it.waits_from, 100), (&mut it.ends, 101)]
            {
                offsets.insert(Partition::new("orders", 1), offset);
            }
        });
        facts.logs.push(facts.logs[0]);
        let max_lag = Some(Duration::from_secs(seconds));
        facts.published.identity = Arc::new(Identity { max_lag, ..Identity::default() });
        warnings(facts)
    };
    assert_eq!((with(599), with(600)), (vec![Reason::MaxLagExceeded], vec![]));
}

#[test]
fn an_overdue_reading_is_never_compared_with_a_log_end() {
    let query = QueryStatus::derive(Facts { is_overdue: true, ..facts(150, dated(100, 600)) });
    assert_eq!((query.state, query.figures), (QueryState::Failing, Figures::default()));
    assert_eq!(query.problem.unwrap().reason, Reason::ReadingOverdue);
}

#[test]
fn a_run_that_is_long_overdue_excuses_no_loss_however_long_the_job_may_wait() {
    let with = |due_in: i64| {
        warnings(judged(facts(150, dated(100, 800)), |it| {
            it.waiting_since = Some(ago(800).as_seconds());
            it.next_batch_at = ago(-due_in).as_seconds();
            it.next_run_due_at = Some(it.next_batch_at);
        }))
    };
    assert_eq!(
        [with(10), with(100), with(-700)],
        [vec![], vec![Reason::LossNear], vec![Reason::LossNear]]
    );
}

#[test]
fn a_tentative_stall_is_firm_once_a_loss_is_near() {
    let is_tentative = |age| {
        let (message, next) = (String::new(), String::new());
        let diagnosis = Diagnosis { cause: "not_running", message, next, tentative: true };
        let facts = judged(facts(150, dated(100, age)), |it| {
            (it.health, it.diagnosis) = (Health::Stalled, Some(diagnosis.into()));
        });
        QueryStatus::derive(facts).diagnosis.unwrap().tentative
    };
    assert_eq!((is_tentative(600), is_tentative(800)), (true, false));
}
