//! Jobs whose batches leave records unread. Some are broken, and some only look so.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::scene::{FIRST_RECORDS, Scene};
use crate::support::checkpoint::from_json;
use crate::support::wait::patiently;
use crate::views::{Verdict, Views, caught_up, running, stalled};

/// No job is called stalled sooner by default. It is a little more, for the daemon to look.
const LONGER_THAN_A_STALL_TAKES: Duration = Duration::from_secs(330);

/// One run under `availableNow`, during whose first batch these records come.
fn run_while_records_come(scene: &Scene, job: &str, mut order: Value, records: i64) {
    let latch = scene.folder.path().join("latch");
    fs::write(&latch, "").unwrap();
    order["held_by"] = json!(latch);
    scene.create_topic(job, &[FIRST_RECORDS]);
    scene.run_with(job, order, || {
        scene.wait_for_file(job, "offsets/0");
        scene.produce(job, &[records]);
        fs::remove_file(&latch).unwrap();
    });
}

/// How many Kafka records Spark says that each batch has read.
fn sizes(scene: &Scene, job: &str) -> Vec<i64> {
    let size = |batch: &Value| batch["sources"][0]["numInputRows"].as_i64().unwrap();
    scene.batches(job).iter().map(size).collect()
}

#[test]
fn records_that_the_closing_batch_of_a_run_leaves_are_no_transaction_markers() {
    let (scene, order) = (Scene::new(), json!({ "state": "windows" }));
    run_while_records_come(&scene, "counts", order.clone(), 12);
    assert_eq!(sizes(&scene, "counts"), [FIRST_RECORDS, 0]);
    let views = Views::start(&scene, "").expect(&[running("counts", 12)]);

    let views = views.expect(&[stalled("counts", 12, "not_running")]);
    assert_eq!(views.query("counts")["diagnosis"]["tentative"], true, "after a single run");
    scene.run("counts", order);
    assert_eq!(scene.records_read("counts"), FIRST_RECORDS + 12);
    views.expect(&[caught_up("counts")]);
}

#[test]
fn records_that_a_union_with_files_leaves_wait_and_can_be_lost() {
    let scene = Scene::new();
    let files = scene.folder.path().join("files");
    fs::create_dir(&files).unwrap();
    (0..4).for_each(|name| fs::write(files.join(name.to_string()), "line").unwrap());
    let order = json!({ "files": files, "source": { "failOnDataLoss": "false" } });
    run_while_records_come(&scene, "union", order.clone(), 50_000);
    assert_eq!(sizes(&scene, "union"), [FIRST_RECORDS, 0, 0, 0]);
    let views = Views::start(&scene, "").expect(&[running("union", 50_000)]);

    scene.kafka.delete_records(&scene.topic("union"), 0, 40_000);
    let views = views.expect(&[stalled("union", 50_000, "not_running").warns("records_lost")]);
    let query = views.query("union");
    assert_eq!(
        json!([query["lost_records"], query["diagnosis"]["tentative"]]),
        json!([39_990, false])
    );
    scene.run("union", order);
    assert_eq!(sizes(&scene, "union")[4..], [50_000 - 39_990]);
    views.wait_for(&[caught_up("union")]);
    assert_eq!(views.metric("union", "lost_records_total"), Some(39_990.0));
}

#[test]
fn a_run_that_finishes_empty_batches_for_ever_is_not_reading() {
    let scene = Scene::new();
    scene.create_topic("sessions", &[FIRST_RECORDS]);
    // Without a slow sink, the empty batches would take a whole core.
    let order =
        json!({ "state": "sessions", "sink_seconds": 5, "trigger": { "availableNow": true } });
    scene.start("sessions", order);
    scene.wait_for_file("sessions", "commits/0");
    let (views, mut waiting) = (Views::start(&scene, ""), 0);
    patiently("a stall", || {
        scene.produce("sessions", &[5]);
        waiting += 5;
        sleep(Duration::from_secs(5));
        (views.query("sessions")["state"] == "stalled").then_some(())
    });

    let views = views.expect(&[stalled("sessions", waiting, "not_reading")]);
    assert_eq!(views.query("sessions")["diagnosis"]["tentative"], false);
    assert!(scene.batches("sessions").len() > 5);
    scene.stop_after("sessions", FIRST_RECORDS);
}

#[test]
fn the_last_batch_that_asynchronous_tracking_never_writes_is_no_stall() {
    let scene = Scene::new();
    scene.create_topic("async", &[FIRST_RECORDS]);
    // Spark's default of a second would leave no batch out on a busy machine.
    let options = json!({
        "asyncProgressTrackingEnabled": true,
        "asyncProgressTrackingCheckpointIntervalMs": 15_000,
    });
    scene.start("async", json!({ "options": options }));
    scene.wait_for_file("async", "commits/0");
    let (views, mut produced) = (Views::start(&scene, ""), FIRST_RECORDS);
    let unwritten = patiently("a burst whose last batch is not written", || {
        scene.produce("async", &[1]);
        produced += 1;
        scene.wait_for_records("async", produced);
        // The files are written in the background.
        sleep(Duration::from_secs(2));
        let names = scene.checkpoint("async").join("offsets").read_dir().unwrap();
        let written = Vec::from_iter(
            names.filter_map(|it| it.unwrap().file_name().to_str()?.parse::<usize>().ok()),
        );
        let newest = *written.iter().max()?;
        let file = scene.checkpoint("async").join(format!("offsets/{newest}"));
        let end = from_json(fs::read_to_string(file).unwrap().lines().last()?);
        Some(produced - end.values().sum::<i64>()).filter(|it| *it > 0 && newest >= written.len())
    });

    sleep(LONGER_THAN_A_STALL_TAKES);
    assert_eq!(views.alarms(), [""; 0]);
    views.expect(&[Verdict { lag: unwritten, ..caught_up("async") }]);
    scene.stop_after("async", produced);
}

#[test]
fn a_topic_that_a_restart_has_dropped_stalls_nothing_though_the_other_is_quiet() {
    let scene = Scene::new();
    let (kept, dropped) = (scene.topic("fewer"), scene.second_topic("fewer"));
    scene.create_topic("fewer", &[FIRST_RECORDS]);
    scene.kafka.create_topic(&dropped, 1);
    scene.kafka.produce(&dropped, &[FIRST_RECORDS]);
    scene.start("fewer", json!({ "source": { "subscribe": format!("{kept},{dropped}") } }));
    scene.stop_after("fewer", 2 * FIRST_RECORDS);
    let views = Views::start(&scene, "");
    views.wait_for(&[caught_up("fewer")]);

    scene.start("fewer", json!({ "source": { "failOnDataLoss": "false" } }));
    scene.wait_for_file("fewer", "commits/1");
    scene.kafka.produce(&dropped, &[500]);
    sleep(LONGER_THAN_A_STALL_TAKES);
    assert_eq!(sizes(&scene, "fewer"), [2 * FIRST_RECORDS, 0]);
    assert_eq!(views.log("fewer", "stalled"), [""; 0]);
    views.expect(&[caught_up("fewer")]);
    scene.stop_after("fewer", 2 * FIRST_RECORDS);
}
