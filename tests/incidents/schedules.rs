//! A job that runs under `availableNow` on a schedule, and misses a run.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::report;
use crate::views::{Views, caught_up, now, running, seconds, stalled};

const JOB: &str = "scheduled";
const RECORDS_A_RUN: i64 = 20;

/// Runs the job at each of the next ticks. Records come right after each run.
fn run_on_time(scene: &Scene, every: f64, runs: usize) {
    for _ in 0..runs {
        sleep(Duration::from_secs_f64(every - now() % every));
        scene.run(JOB, json!({}));
        scene.produce(JOB, &[RECORDS_A_RUN]);
    }
}

/// Waits for the stall. Returns how long after the missed tick it was logged, and its diagnosis.
fn miss_a_run(views: Views<'_>, every: f64) -> (Views<'_>, f64, Value) {
    views.wait_for(&[running(JOB, RECORDS_A_RUN)]);
    let due = seconds(views.query(JOB)["next_run_due_at"].as_str().unwrap());
    views.wait_for(&[stalled(JOB, RECORDS_A_RUN, "not_running")]);
    let logged = views.log(JOB, "the job is stalled").pop().unwrap();
    let late = seconds(logged.split(' ').next().unwrap()) - (due / every).round() * every;
    report(&format!("a missed run, of one every {every} s, was logged {late:.0} s after its tick"));

    let views = views.expect(&[stalled(JOB, RECORDS_A_RUN, "not_running")]);
    let [of_daemon, of_lag] = [views.query(JOB), views.find(&views.lag(), JOB)]
        .map(|it| seconds(it["next_run_due_at"].as_str().unwrap()));
    for time in [of_daemon, of_lag, views.metric(JOB, "next_run_due_timestamp_seconds").unwrap()] {
        assert!((time - due).abs() <= 2.0, "{time} is not {due}");
    }
    assert!(views.run(&["lag"]).stdout.contains(" late:"));
    let diagnosis = views.query(JOB)["diagnosis"].take();
    (views, late, diagnosis)
}

#[test]
fn a_missed_run_of_a_declared_schedule_is_reported_after_its_grace() {
    let scene = Scene::new();
    scene.create_topic(JOB, &[RECORDS_A_RUN]);
    scene.run(JOB, json!({}));
    // The default grace is five minutes.
    let views = Views::start(&scene, "schedule = '* * * * *'\ngrace = '90s'");
    scene.produce(JOB, &[RECORDS_A_RUN]);
    run_on_time(&scene, 60.0, 3);
    assert_eq!(views.alarms(), [""; 0]);

    let (views, late, diagnosis) = miss_a_run(views, 60.0);
    assert!(late >= 90.0, "{late}");
    assert!(diagnosis["message"].as_str().unwrap().contains("its schedule starts it at"));
    assert_eq!(diagnosis["tentative"], false);
    scene.run(JOB, json!({}));
    views.expect(&[caught_up(JOB)]);
}

#[test]
#[ignore = "takes 40 minutes; the suite `beat` runs it"]
fn a_missed_run_of_a_learned_beat_is_reported() {
    let scene = Scene::new();
    scene.create_topic(JOB, &[RECORDS_A_RUN]);
    run_on_time(&scene, 360.0, 1);
    let views = Views::start(&scene, "");
    run_on_time(&scene, 360.0, 4);
    assert_eq!(views.log(JOB, "tentative=false"), [""; 0]);

    let (views, late, diagnosis) = miss_a_run(views, 360.0);
    assert!(late >= 300.0, "{late}");
    assert!(
        diagnosis["message"].as_str().unwrap().contains("it usually starts every 6"),
        "{diagnosis}"
    );
    scene.run(JOB, json!({}));
    views.expect(&[caught_up(JOB)]);
}
