//! What a job's batches say of how busy it is, and of what holds it back.

use serde_json::{Value, json};

use crate::jobs::{Fleet, HOUR, Steady, evenly, lag_of, now, produce_at, run_at, set_time};
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon;
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::wait::{eventually, eventually_eq};
use crate::support::{offsets, unique};

/// The value of a query's one series of this name.
pub fn metric(site: &Site, name: &str, query: &str) -> Option<f64> {
    let start = format!("spark_offset_sync_{name}{{query=\"{query}\",");
    let metrics = site.get("/metrics").body;
    metrics.lines().find(|line| line.starts_with(&start))?.rsplit_once(' ')?.1.parse().ok()
}

#[track_caller]
fn assert_near(shown: Option<f64>, expected: f64) {
    assert!(
        shown.is_some_and(|it| (it / expected - 1.0).abs() < 0.01),
        "{shown:?}, not {expected}"
    );
}

#[test]
fn two_jobs_of_one_rate_differ_in_how_busy_they_are_and_a_copy_tells_no_duration() {
    let fleet = Fleet::new();
    for (name, took) in [("busy", 9.3), ("idle", 1.0), ("copy", 9.3)] {
        Steady { records: 20, every: 10.0, took }.write(
            &fleet.job(name),
            9,
            &fleet.at(7200),
            now() - 60.0,
        );
    }
    let copy = fleet.job("copy");
    for (place, file) in
        (0..10).flat_map(|id| [format!("offsets/{id}"), format!("commits/{id}")]).enumerate()
    {
        set_time(&copy, &file, now() + place as f64 / 100.0);
    }
    let site = Site::start(&[
        "--config",
        &fleet.configure("", &["busy", "idle", "copy"].map(|it| (it, it))),
    ]);
    site.wait_for_states(&["caught_up"; 3]);
    let [busy, copy, idle] = &site.queries()[..] else { panic!() };
    for (query, took) in [(busy, 9.3), (idle, 1.0)] {
        for (field, name, expected) in [
            ("/busy_share", "busy_share", took / 10.0),
            ("/busy_records_per_second", "busy_records_per_second", 20.0 / took),
            ("/last_batch/duration_seconds", "last_batch_duration_seconds", took),
            ("/last_batch/records", "last_batch_records", 20.0),
        ] {
            assert_near(query.pointer(field).unwrap().as_f64(), expected);
            assert_near(metric(&site, name, query["name"].as_str().unwrap()), expected);
        }
        assert_near(query["recent_batches"][9]["pause_seconds"].as_f64(), 10.0 - took);
    }
    let of_copy = ["/busy_share", "/last_batch/duration_seconds", "/last_batch/records"];
    assert_eq!(json!(of_copy.map(|field| copy.pointer(field))), json!([null, null, 20]));
    assert_eq!(metric(&site, "busy_share", "copy"), None);
}

#[test]
fn the_counters_go_on_while_the_job_is_dead() {
    let fleet = Fleet::new();
    let site = Site::start(&["--config", &fleet.configure("", &[("dead", "dead")])]);
    site.wait_for_states(&["stalled"]);
    let counters = || {
        ["arrived_records_total", "finished_records_total", "batch_seconds_total"]
            .map(|name| metric(&site, name, "dead").map(f64::round))
    };
    assert_eq!(counters(), [Some(0.0); 3]);
    Kafka::from_env().produce(&fleet.topic, &[25]);
    eventually_eq("the arrivals", &[25.0, 0.0, 0.0].map(Some), counters);
    assert_eq!(site.queries()[0]["state"], "stalled");

    run_at(&fleet.dead, 8, &fleet.at(5410), now() - 7.0..now());
    eventually_eq("the batch", &[25.0, 10.0, 7.0].map(Some), counters);
}

#[test]
fn the_advice_follows_the_evidence_and_a_dead_job_gets_none() {
    let (kafka, fleet, now) = (Kafka::from_env(), Fleet::new(), now());
    let topic = kafka.new_topic(2);
    for partition in 0..2 {
        produce_at(&kafka, &topic, partition, &evenly(now - 2.0 * HOUR, now, 7200));
    }
    let even = Steady { records: 100, every: 120.0, took: 20.0 };
    even.write(&fleet.job("capped"), 9, &offsets(&topic, &[3600, 3600]), now);
    even.write(&fleet.job("gone"), 9, &offsets(&topic, &[3600, 3600]), now - HOUR);
    for (name, other_end) in [("overloaded", 5000), ("skewed", 7190)] {
        // Each batch follows the last at once, and is half as large again.
        let (job, mut back, mut finish) = (fleet.job(name), 0, now);
        for (id, size) in (0..6).rev().zip([810, 540, 360, 240, 160, 107]) {
            let start = finish - size as f64 / 4.0;
            run_at(&job, id, &offsets(&topic, &[5000 - back, other_end - back]), start..finish);
            (back, finish) = (back + size, start - 0.1);
        }
    }
    let names = ["capped", "gone", "overloaded", "skewed"];
    let config = fleet.configure("", &names.map(|name| (name, name)));
    let lag = |max_lag, format| {
        let mut command = daemon::command(&["lag", "--config", &config, "--format", format]);
        command.env("SPARK_OFFSET_SYNC__DEFAULTS__MAX_LAG", max_lag);
        daemon::Daemon::spawn(&mut command).wait().expect_code(0)
    };
    let (report, table) = (lag("10m", "json"), lag("9h", "table"));
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    for (name, bottleneck, advice) in [
        ("capped", json!("max_offsets_per_trigger"), "raise maxOffsetsPerTrigger"),
        ("overloaded", json!("executors"), "give it more executors"),
        ("skewed", json!("skew"), "look for a hot key"),
        ("gone", json!(null), "follow its diagnosis"),
    ] {
        let query =
            report["queries"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        assert_eq!(
            (&query["bottleneck"], &query["warnings"][0]["reason"]),
            (&bottleneck, &json!("max_lag_exceeded"))
        );
        assert!(query["warnings"][0]["next"].as_str().unwrap().contains(advice), "{query}");
        let says_it = |line: &str| line.contains(&format!("query={name}")) && line.contains(advice);
        assert_eq!(table.stderr.lines().any(says_it), name != "gone", "{table:?}");
    }
}

#[test]
fn a_watched_job_whose_backlog_grows_is_falling_behind_though_its_past_says_otherwise() {
    let (kafka, fleet) = (Kafka::from_env(), Fleet::new());
    let job = fleet.job("job");
    Steady { records: 20, every: 2.0, took: 0.5 }.write(&job, 9, &fleet.at(3600), now());
    let site = Site::start(&["--config", &fleet.configure("", &[("job", "job")])]);
    let mut batches = 10..;
    let mut go_on_until = |trend: &str, arriving: i64| {
        eventually(trend, || {
            std::thread::sleep(std::time::Duration::from_secs(2));
            kafka.produce(&fleet.topic, &[arriving]);
            let id = batches.next().unwrap();
            run_at(&job, id, &fleet.at(3600 + 20 * (id as i64 - 9)), now() - 0.5..now());
            (site.queries()[0]["trend"] == trend).then_some(())
        })
    };
    go_on_until("catching_up", 1);
    go_on_until("falling_behind", 200);
}

#[test]
fn a_replay_of_old_events_is_not_near_a_loss_unless_its_job_has_stopped() {
    let (kafka, now) = (Kafka::from_env(), now());
    let topic = kafka.new_topic(1);
    produce_at(&kafka, &topic, 0, &evenly(now - 145.0 * HOUR, now - 144.0 * HOUR, 1000));
    for (stopped_for, warnings) in [(0.0, json!([])), (HOUR, json!(["loss_near"]))] {
        let job = Checkpoint::new(&unique("replay"));
        let batches = Steady { records: 50, every: 10.0, took: 2.0 };
        batches.write(&job, 9, &offsets(&topic, &[970]), now - stopped_for);
        let query = lag_of(&kafka.bootstrap, &job, 0);
        assert!(query["time_to_loss_seconds"].as_f64() < Some(24.1 * HOUR), "{query}");
        let reasons = query["warnings"].as_array().unwrap().iter().map(|it| it["reason"].clone());
        assert_eq!(Value::from_iter(reasons), warnings, "{query}");
    }
}
