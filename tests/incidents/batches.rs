//! What the checkpoint tells of a job's batches, beside what Spark itself reports.

use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::{Value, json};

use crate::scene::{FIRST_RECORDS, Scene};
use crate::support::wait::patiently;
use crate::support::{daemon, report};
use crate::views::{Views, caught_up, now, seconds};

/// Of the median batch. A busy machine can hold Spark up outside the part that the files show.
const TOLERANCE_SECONDS: f64 = 0.25;

/// Compares each batch with Spark's progress event. Returns how much shorter ours are, in order.
fn shortfalls(ours: &Value, events: &[Value]) -> Vec<f64> {
    let ours = ours.as_array().unwrap();
    assert_eq!(ours.len(), events.len());
    let shortfalls = ours.iter().zip(events).map(|(batch, event)| {
        assert_eq!(batch["id"], event["batchId"]);
        assert!(batch["records"] == event["numInputRows"] || batch["id"] == 0, "{batch} {event}");
        let part = |name| event["durationMs"][name].as_f64().unwrap() / 1000.0;
        let duration = batch["duration_seconds"].as_f64().unwrap();
        assert!(
            (part("addBatch")..=part("triggerExecution")).contains(&duration),
            "{batch} {event}"
        );
        // Spark stamps a batch once it has the log ends, and the commit file has its time before
        // Spark has renamed it.
        part("triggerExecution") - part("latestOffset") - part("commitOffsets") - duration
    });
    let mut shortfalls = Vec::from_iter(shortfalls);
    shortfalls.sort_by(f64::total_cmp);
    shortfalls
}

#[test]
fn durations_and_record_counts_agree_with_sparks_progress_events() {
    let (scene, mut produced) = (Scene::new(), FIRST_RECORDS);
    scene.create_topic("timed", &[FIRST_RECORDS, 0]);
    scene.start("timed", json!({ "millis_per_record": 100 }));
    scene.wait_for_records("timed", produced);
    let views = Views::start(&scene, "");
    views.wait_for(&[caught_up("timed")]);
    for size in [1, 30, 5, 80, 12, 2, 50, 20] {
        scene.produce("timed", &[0, size]);
        produced += size;
        scene.wait_for_records("timed", produced);
        views.site.wait_for("the batch", |it| {
            it["last_batch"]["id"] == scene.batches("timed").last().unwrap()["batchId"]
        });
    }
    scene.stop_after("timed", produced);

    let (events, checkpoint) = (scene.batches("timed"), scene.checkpoint("timed"));
    let inspect = ["inspect", checkpoint.to_str().unwrap(), "--history", "--format", "json"];
    let inspected: Value = serde_json::from_str(&daemon::run(&inspect).stdout).unwrap();
    for (view, batches) in [
        ("the daemon", &views.query("timed")["recent_batches"]),
        ("lag", &views.find(&views.lag(), "timed")["recent_batches"]),
        ("inspect", &inspected["history"]["batches"]),
    ] {
        let all = shortfalls(batches, &events);
        report(&format!("by {view}, batches were shorter than by Spark by {all:.3?} s"));
        assert!(all[all.len() / 2].abs() <= TOLERANCE_SECONDS, "{view}");
    }
    let last = &views.query("timed")["last_batch"];
    let names = ["last_batch_records", "last_batch_duration_seconds", "finished_records_total"];
    // serde_json may read a fraction's last digit wrong.
    let rounded = |figure: Option<f64>| figure.unwrap() as f32;
    assert_eq!(
        names.map(|name| rounded(views.metric("timed", name))),
        [
            events.last().unwrap()["numInputRows"].as_f64(),
            last["duration_seconds"].as_f64(),
            Some((produced - FIRST_RECORDS) as f64)
        ]
        .map(rounded)
    );
}

/// `arriving` come each second. Every view must name the bottleneck, or give its advice.
fn expect_advice(order: Value, first: &[i64], arriving: &[i64], bottleneck: &str, advice: &str) {
    let scene = Scene::new();
    scene.create_topic("slow", first);
    scene.start("slow", order);
    scene.wait_for_file("slow", "commits/0");
    // Only a job that is over its `max_lag` has the advice in the log and in `check`.
    let views = Views::start(&scene, "max_lag = '5s'");
    scope(|scope| {
        let watcher = scope.spawn(|| {
            let has_advice = |it: Value| {
                it["bottleneck"] == bottleneck && it["advice"].as_str().unwrap().contains(advice)
            };
            patiently("the JSON", || has_advice(views.query("slow")).then_some(()));
            patiently("lag", || has_advice(views.find(&views.lag(), "slow")).then_some(()));
            patiently("check", || views.run(&["check"]).stdout.contains(advice).then_some(()));
            // The log has a lasting warning only when it begins, and then hourly.
            patiently("the log", || {
                let mut daemon = views.start_another(&["run", "--dry-run"]);
                daemon.wait_for_log(&["max_lag_exceeded"]).contains(advice).then_some(())
            });
        });
        let (started, mut sent) = (now(), 0);
        while !watcher.is_finished() {
            sleep(Duration::from_secs(1));
            let due = (now() - started) as i64 - sent;
            scene.produce("slow", &Vec::from_iter(arriving.iter().map(|it| it * due)));
            sent += due;
        }
    });
    assert_eq!(views.log("slow", "stalled"), [""; 0]);
    scene.spark.order(&json!({ "name": scene.name("slow") }));
}

#[test]
fn a_throttled_job_with_idle_time_is_told_to_raise_its_limit() {
    let order = json!({
        "source": { "maxOffsetsPerTrigger": "100" },
        "trigger": { "processingTime": "15 seconds" },
    });
    let advice = "so raise maxOffsetsPerTrigger";
    expect_advice(order, &[3000, 2000, 1000], &[1, 1, 1], "max_offsets_per_trigger", advice);
}

/// Each partition's task needs 1.3 s for the ten records of a second, so the batches grow.
fn overloaded() -> Value {
    json!({ "millis_per_record": 130 })
}

#[test]
fn a_job_that_is_always_busy_with_growing_batches_is_told_to_add_executors() {
    expect_advice(overloaded(), &[1; 3], &[10; 3], "executors", "more executors");
}

#[test]
fn a_job_that_one_partition_holds_back_is_told_of_skew() {
    expect_advice(overloaded(), &[1; 3], &[1, 10, 1], "skew", "hot key");
}

#[test]
fn one_record_from_the_future_moves_the_watermark_and_is_warned_of() {
    let scene = Scene::new();
    scene.create_topic("counts", &[100]);
    scene.start("counts", json!({ "state": "windows" }));
    // The second batch reads nothing, and is the first to have a watermark.
    scene.wait_for_file("counts", "commits/1");
    let views = Views::start(&scene, "").expect(&[caught_up("counts")]);

    scene.produce_special(&scene.topic("counts"), 0, "future", 0);
    scene.wait_for_file("counts", "commits/3");
    scene.produce("counts", &[300]);
    scene.stop_after("counts", 401);
    let last = scene.batches("counts").pop().unwrap();
    assert!(last["stateOperators"][0]["numRowsDroppedByWatermark"].as_i64() > Some(0), "{last}");
    let views = views.expect(&[caught_up("counts").warns("watermark_ahead")]);

    let [started, watermark] = [&last["timestamp"], &last["eventTime"]["watermark"]]
        .map(|it| seconds(it.as_str().unwrap()));
    let length = last["durationMs"]["triggerExecution"].as_f64().unwrap() / 1000.0;
    let delay = views.query("counts")["watermark_delay_seconds"].as_f64().unwrap();
    assert!((-1.0..length + 1.0).contains(&(watermark + delay - started)), "{delay} {last}");
    // serde_json may read a fraction's last digit wrong.
    assert!((views.metric("counts", "watermark_delay_seconds").unwrap() - delay).abs() < 1e-6);
}
