//! A job that moves to a new checkpoint, cleanly or past records that it never read.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::wait::patiently;
use crate::support::{daemon, offsets, report};
use crate::views::{Views, caught_up, now};

const BY_JOB: &str = "group = 'spark-{job}'";
const OLD: &str = "orders/v1";
const NEW: &str = "orders/v2";

/// A job on two partitions, which has read 30 records and was then stopped.
fn stopped_job<'a>(scene: &'a Scene, settings: &str) -> Views<'a> {
    scene.create_topic(OLD, &[20, 10]);
    scene.start(OLD, json!({}));
    scene.stop_after(OLD, 30);
    let views = Views::start(scene, settings);
    views.wait_for(&[caught_up(OLD)]);
    views.assert_all_agree(&[caught_up(OLD)]);
    views
}

fn start_from(scene: &Scene, job: &str, starting_offsets: Value) {
    let source = json!({ "startingOffsets": starting_offsets });
    scene.start(job, json!({ "source": source }));
}

/// Kafka's own tool lists this group alone, and gives it no lag.
#[track_caller]
fn assert_only_group(scene: &Scene, job: &str) {
    let group = format!("spark-{}", scene.name(job));
    let mut groups = scene.kafka.list_groups();
    groups.retain(|it| it.contains(&scene.prefix));
    assert_eq!(Vec::from_iter(&groups), [&group]);
    assert_eq!(Vec::from_iter(scene.kafka.describe(&group).lag.into_values()), [0, 0]);
}

fn release_cleanly(settings: &str, group: &str) {
    let scene = Scene::new();
    let views = stopped_job(&scene, settings);
    let old = scene.checkpoint(OLD);
    let printed = daemon::run(&["inspect", old.to_str().unwrap(), "--format", "starting-offsets"]);
    start_from(&scene, NEW, printed.expect_code(0).stdout.into());
    let (mut produced, released_at) = (0, now());
    patiently("the old release to retire", || {
        scene.produce(NEW, &[10, 10]);
        produced += 20;
        sleep(Duration::from_secs(10));
        (views.query(OLD)["state"] == "retired").then_some(())
    });
    report(&format!("with {settings:?}, a release retired after {:.0} s", now() - released_at));

    scene.stop_after(NEW, produced);
    views.wait_for(&[caught_up(NEW)]);
    // Until it has the group, the new release says why it waits. No alert reads that warning.
    let waits = views.log(NEW, "challenger");
    assert_eq!((views.alarms(), waits.len()), (waits, usize::from(settings == BY_JOB)));
    let views = views.expect(&[caught_up(NEW)]);
    for old in [views.query(OLD), views.find(&views.lag(), OLD)] {
        let successor = scene.checkpoint(NEW);
        assert_eq!(json!([old["state"], old["superseded_by"]]), json!(["retired", successor]));
    }
    assert_only_group(&scene, group);
    assert_eq!(views.alarms(), [""; 0]);
}

#[test]
fn a_clean_release_wakes_nobody_and_leaves_only_its_own_group() {
    release_cleanly("", NEW);
}

#[test]
fn a_clean_release_wakes_nobody_and_takes_over_the_jobs_group() {
    release_cleanly(BY_JOB, "orders");
}

/// 1,388 records come, and Spark starts after them, as it does by default. It reads 7 later ones.
fn skip(scene: &Scene, job: &str) {
    let read_before = scene.records_read(job);
    scene.produce(job, &[1000, 388]);
    start_from(scene, job, Value::Null);
    scene.wait_for_file(job, "commits/0");
    scene.produce(job, &[3, 4]);
    scene.stop_after(job, read_before + 7);
}

/// The warning has the ranges, and a release with its `startingOffsets` reads them.
fn expect_skip(scene: &Scene, views: Views, job: &'static str, is_certain: bool) {
    let skipped = [caught_up(job).warns("records_skipped")];
    views.wait_for(&skipped);
    let lost = if is_certain { 1388.0 } else { 0.0 };
    assert_eq!(views.metric(job, "lost_records_total"), Some(lost));
    let warning = views.query(job)["warnings"][0].take();
    for range in ["0 offsets 20 to 1019", "1 offsets 10 to 397"] {
        let range = format!("topic {} partition {range}", scene.topic(job));
        assert!(warning["message"].as_str().unwrap().contains(&range), "{warning}");
        assert_eq!(views.log(job, &format!("the job has skipped {range}")).len(), 1);
    }
    let (_, offsets) = warning["next"].as_str().unwrap().split_once("startingOffsets: ").unwrap();
    assert_eq!(views.log(job, offsets).len(), 1);

    let views = views.expect(&skipped);
    assert_eq!(views.metric(job, "skipped_records").unwrap_or_default(), lost);
    let count = if is_certain { "has skipped 1388 records" } else { "up to 1388 records" };
    assert!(views.run(&["lag"]).stderr.contains(count));

    let recovery = "orders/v3";
    start_from(scene, recovery, offsets.into());
    scene.stop_after(recovery, 1388 + 7);
    patiently("the recovery", || (views.query(recovery)["state"] == "caught_up").then_some(()));
    assert_eq!(views.metric(recovery, "lost_records_total"), Some(0.0));
    println!("{}", views.site.daemon.log());
}

#[test]
fn a_release_that_starts_at_the_log_end_has_skipped_what_spark_never_read() {
    let scene = Scene::new();
    let views = stopped_job(&scene, "");
    skip(&scene, NEW);
    expect_skip(&scene, views, NEW, true);
}

#[test]
fn a_release_that_takes_over_the_jobs_group_has_skipped_what_spark_never_read() {
    let scene = Scene::new();
    let views = stopped_job(&scene, BY_JOB);
    skip(&scene, NEW);
    expect_skip(&scene, views, NEW, true);
}

#[test]
fn a_job_whose_checkpoint_was_deleted_has_skipped_what_spark_never_read() {
    let scene = Scene::new();
    let views = stopped_job(&scene, "");
    fs::remove_dir_all(scene.checkpoint(OLD)).unwrap();
    skip(&scene, OLD);
    expect_skip(&scene, views, OLD, true);
}

#[test]
fn a_skip_while_the_daemon_is_down_is_told_by_the_group() {
    let scene = Scene::new();
    let views = stopped_job(&scene, "").restart_after(|| {
        fs::remove_dir_all(scene.checkpoint(OLD)).unwrap();
        skip(&scene, OLD);
    });
    expect_skip(&scene, views, OLD, false);
}

/// On a disk, the same path may be another host's, so its group must first have been left alone.
#[test]
fn a_deleted_checkpoint_is_missing_after_a_restart_too_until_it_is_forgotten() {
    let scene = Scene::new();
    let views = stopped_job(&scene, "");
    fs::remove_dir_all(scene.checkpoint(OLD)).unwrap();
    let (deleted_at, is_missing) =
        (now(), |it: Value| it["problem"]["reason"] == "checkpoint_missing");
    patiently("the problem", || is_missing(views.query(OLD)).then_some(()));
    let group = scene.kafka.group(&format!("spark-{}", scene.name(OLD)));
    let finished = offsets(&scene.topic(OLD), &[20, 10]);
    let says_so = || group.marks(&finished).iter().all(|mark| mark.ends_with(" gone"));
    patiently("the mark to say so", || says_so().then_some(()));
    assert_eq!(group.offsets(&finished), finished);
    let views = views.restart_after(|| ());
    patiently("the problem again", || is_missing(views.query(OLD)).then_some(()));
    report(&format!("a restarted daemon missed a checkpoint after {:.0} s", now() - deleted_at));
    assert!(views.run(&["lag", &scene.name(OLD)]).expect_code(1).stderr.contains(" forget "));

    views.run(&["forget", &scene.name(OLD)]).expect_code(0);
    patiently("the query to go", || views.query(OLD).is_null().then_some(()));
}

#[test]
fn a_job_that_goes_on_from_the_end_of_a_recreated_topic_has_skipped_its_records() {
    let (scene, order) = (Scene::new(), json!({ "source": { "failOnDataLoss": "false" } }));
    scene.create_topic("orders", &[500]);
    scene.start("orders", order.clone());
    scene.stop_after("orders", 500);
    let views = Views::start(&scene, "");
    views.wait_for(&[caught_up("orders")]);
    scene.kafka.delete_topic(&scene.topic("orders"));
    scene.create_topic("orders", &[300]);
    views.site.wait_for("the problem", |it| it["problem"]["reason"] == "past_log_end");
    assert!(views.run(&["lag"]).expect_code(1).stderr.contains("past_log_end"));

    scene.start("orders", order);
    scene.wait_for_file("orders", "commits/1");
    scene.produce("orders", &[5]);
    scene.stop_after("orders", 505);
    let skipped = [caught_up("orders").warns("records_skipped")];
    views.wait_for(&skipped);
    assert_eq!(views.metric("orders", "lost_records_total"), Some(300.0));
    assert_eq!(views.log("orders", "has skipped topic").len(), 1);
    assert_eq!(views.expect(&skipped).metric("orders", "skipped_records"), Some(300.0));
}
