//! What the views and the log say of a job that has stopped, lost records or drops its input.

use serde_json::{Value, json};

use crate::batches::metric;
use crate::jobs::{Fleet, HOUR, Steady, delete_before, lag_of, now, run_at, set_time};
use crate::support::checkpoint::{Checkpoint, to_json};
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::{offsets, unique};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[test]
fn an_empty_newest_file_is_named_with_its_repair_in_place_of_the_advice_to_start() {
    let (fleet, stopped_at) = (Fleet::new(), now() - HOUR);
    for file in ["offsets/10", "commits/9"] {
        let job = Checkpoint::new(&unique("job"));
        Steady { records: 10, every: 10.0, took: 2.0 }.write(&job, 9, &fleet.at(3600), stopped_at);
        job.write(file, "");
        set_time(&job, file, stopped_at);
        let query = lag_of(&fleet.bootstrap, &job, 0);
        let Value::Object(diagnosis) = &query["diagnosis"] else { panic!("{query}") };
        assert!(
            text(&diagnosis["message"]).contains(&format!("{}/{file} is empty", job.location())),
            "{query}"
        );
        assert!(text(&diagnosis["next"]).starts_with("Move that file out"), "{query}");
        assert_eq!(
            (&query["warnings"][0]["reason"], &diagnosis["tentative"]),
            (&json!("checkpoint_damaged"), &json!(false))
        );
    }
}

#[test]
fn a_checkpoint_without_metadata_is_still_committed_and_has_a_warning() {
    let (fleet, job) = (Fleet::new(), Checkpoint::new(&unique("job")));
    job.finish(0, &fleet.at(7200));
    std::fs::remove_file(job.path().join("metadata")).unwrap();
    let site = Site::start(&[job.location(), "--bootstrap-server", &fleet.bootstrap]);
    Kafka::from_env().group(&job.group()).wait_for(&fleet.at(7200));
    site.wait_for("the warning", |query| query["warnings"][0]["reason"] == "metadata_missing");
}

#[test]
fn a_watermark_that_leads_by_over_an_hour_is_a_warning_unless_the_events_lie_in_the_future() {
    let (fleet, now) = (Fleet::new(), now().floor());
    let jobs = [("ahead", -8760.0), ("allowed", -8760.0), ("backfill", 8760.0), ("skewed", -0.5)];
    for (name, delay) in jobs {
        let (watermark, time) = ((now - delay * HOUR) * 1000.0, now * 1000.0);
        let header = format!(r#"{{"batchWatermarkMs":{watermark},"batchTimestampMs":{time}}}"#);
        let job = fleet.job(name);
        job.write("offsets/0", format!("v1\n{header}\n{}", to_json(&fleet.at(7200))));
        job.commit(0);
    }
    let allowed = fleet.folder.path().join("allowed");
    let head = format!("overrides.it = {{ checkpoint = {allowed:?}, future_events = true }}");
    let mut site =
        Site::start(&["--config", &fleet.configure(&head, &jobs.map(|it| (it.0, it.0)))]);
    site.wait_for_states(&["caught_up"; 4]);
    for (query, (name, delay)) in site.queries().iter().zip(jobs) {
        assert_eq!(
            (&query["name"], &query["watermark_delay_seconds"]),
            (&json!(name), &json!(delay * HOUR))
        );
        assert_eq!(metric(&site, "watermark_delay_seconds", name), Some(delay * HOUR));
        assert_eq!(query["warnings"][0]["reason"] == "watermark_ahead", name == "ahead", "{query}");
    }
    site.daemon.wait_for_log(&["query=ahead", "watermark_ahead", "365 d ahead"]);
}

#[test]
fn a_job_without_kafka_is_judged_by_its_planned_batch_only_if_stall_after_is_set() {
    let (kafka, job) = (Kafka::from_env(), Checkpoint::new(&unique("files")));
    for (id, ago) in [(0, 1900.0), (1, 1850.0), (2, 1800.0)] {
        let header = format!(r#"{{"batchTimestampMs":{:.0}}}"#, (now() - ago) * 1000.0);
        job.write(&format!("offsets/{id}"), format!("v1\n{header}\n{{\"logOffset\":{id}}}"));
    }
    (0..2).for_each(|id| job.commit(id));
    for (flags, state, cause) in [
        (&[][..], "no_kafka_source", json!(null)),
        (&["--stall-after", "1h"], "no_kafka_source", json!(null)),
        (&["--stall-after", "20m"], "stalled", json!("in_batch")),
    ] {
        let lag =
            ["lag", job.location(), "--bootstrap-server", &kafka.bootstrap, "--format", "json"];
        let report = daemon::run(&[&lag[..], flags].concat()).expect_code(0).stdout;
        let query = &serde_json::from_str::<Value>(&report).unwrap()["queries"][0];
        let shown =
            json!([query["state"], query["diagnosis"]["cause"], query["last_batch"]["records"]]);
        assert_eq!(shown, json!([state, cause, null]), "{flags:?}");
    }
}

#[test]
fn the_log_tells_when_a_job_stopped_for_how_long_and_with_what_backlog() {
    let fleet = Fleet::new();
    let mut daemon = Daemon::start(&["run", "--config", &fleet.configure("", &[("dead", "dead")])]);
    daemon.wait_for_log(&["the job is stalled", "in_batch"]);
    let read = daemon::run(&["inspect", fleet.dead.location(), "--format", "json"]).stdout;
    let finished_at = &serde_json::from_str::<Value>(&read).unwrap()["last_batch"]["finished_at"];

    run_at(&fleet.dead, 8, &fleet.at(7200), now() - 1.0..now());
    let line = daemon.wait_for_log(&["no longer stalled"]);
    let stopped_at = format!("stopped_at={}Z", &text(finished_at)[..19]);
    for part in [&*stopped_at, "stopped_for=\"3", "backlog=1800"] {
        assert!(line.contains(part), "{part}: {line}");
    }
}

#[test]
fn each_lost_range_has_a_line_of_its_own() {
    let (kafka, job) = (Kafka::from_env(), Checkpoint::new(&unique("job")));
    let topic = kafka.new_topic(24);
    let all = |offset| offsets(&topic, &[offset; 24]);
    kafka.produce(&topic, &[20; 24]);
    job.finish(0, &all(2));
    delete_before(&kafka, &all(10));
    let mut daemon =
        Daemon::start(&["run", job.location(), "--bootstrap-server", &kafka.bootstrap]);
    let mut expect = |what: &str, range: &str| {
        for partition in 0..24 {
            daemon.wait_for_log(&[
                "records_lost",
                &format!("{what} topic {topic} partition {partition} offsets {range}"),
            ]);
        }
    };
    expect("unfinished records:", "2 to 9");
    // The job goes on, but to a place that Kafka has deleted too.
    job.finish(1, &all(6));
    expect("never finished", "2 to 9");
    expect("unfinished records:", "6 to 9");
}
