//! Real Spark and real Kafka act out incidents, and every view must agree on each.

mod stage;
#[path = "../support/mod.rs"]
mod support;
mod views;

use stage::Stage;
use support::wait::eventually_eq;
use views::Views;

/// What every view must say of one job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Incident {
    job: &'static str,
    state: &'static str,
    lag: i64,
    warning: Option<&'static str>,
    /// Of a stall.
    cause: Option<&'static str>,
    /// The part of the lag that Spark cannot read: lost records, or a transaction marker.
    unreadable: i64,
}

const fn incident(
    job: &'static str,
    state: &'static str,
    lag: i64,
    warning: Option<&'static str>,
    cause: Option<&'static str>,
    unreadable: i64,
) -> Incident {
    Incident { job, state, lag, warning, cause, unreadable }
}

#[rustfmt::skip]
const INCIDENTS: [Incident; 10] = [
    incident("killed",           "stalled",   40,   None,                     Some("not_running"), 0),
    incident("poisoned",         "stalled",   7,    None,                     Some("in_batch"),    0),
    incident("grown-running",    "caught_up", 0,    None,                     None,                0),
    incident("grown-poisoned",   "stalled",   301,  None,                     Some("in_batch"),    0),
    incident("grown-stopped",    "stalled",   1000, Some("partitions_added"), Some("not_running"), 0),
    incident("assigned",         "caught_up", 0,    None,                     None,                0),
    incident("pattern",          "stalled",   1000, None,                     Some("in_batch"),    0),
    incident("overtaken",        "stalled",   150,  Some("records_lost"),     Some("not_running"), 100),
    incident("blocked",          "running",   30,   Some("open_transaction"), None,                0),
    incident("continuous",       "caught_up", 1,    None,                     None,                1),
];

#[test]
fn every_view_tells_each_incident_right_before_and_after_a_restart() {
    let mut stage = Stage::new();
    let mut views = Views::start(&stage);
    stage.act();
    views.wait_for(&INCIDENTS);
    views.assert_all_agree(&stage, &INCIDENTS);
    views.assert_log_tells(&stage, &INCIDENTS);

    views = views.restart(&stage);
    views.assert_first_verdicts(&INCIDENTS);
    views.assert_all_agree(&stage, &INCIDENTS);

    let read_before = INCIDENTS.map(|incident| stage.records_read(incident.job));
    stage.repair();
    for (incident, before) in
        INCIDENTS.iter().zip(read_before).filter(|(it, _)| it.job != "continuous")
    {
        let read = || stage.records_read(incident.job) - before;
        eventually_eq(
            &format!("what {} reads", incident.job),
            &(incident.lag - incident.unreadable),
            read,
        );
    }
    let recovered = INCIDENTS
        .map(|it| incident(it.job, "caught_up", i64::from(it.job == "continuous"), None, None, 0));
    views.wait_for(&recovered);
    views.assert_all_agree(&stage, &recovered);
    views.assert_recovery_is_told(&INCIDENTS);
}
