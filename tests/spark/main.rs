//! The main job: real Spark writes the checkpoint, and Kafka's own tool reads the group.

mod new_checkpoint;
#[path = "../support/mod.rs"]
mod support;

use support::checkpoint::{Checkpoint, snapshot};
use support::daemon::{self, Daemon};
use support::kafka::Kafka;
use support::spark::Submit;
use support::{offsets, unique};

#[test]
fn the_group_holds_what_spark_reported_through_a_killed_daemon_and_a_failed_batch() {
    let kafka = Kafka::from_env();
    let (topic, checkpoint) = (kafka.new_topic(3), Checkpoint::absent(&unique("orders")));
    let (location, group) = (checkpoint.location(), kafka.group(&checkpoint.group()));
    let start = || Daemon::start(&["run", location, "--bootstrap-server", &kafka.bootstrap]);
    let daemon = start();
    let spark = Submit::local().start(&topic, &[location, "--fail-at", "100"]);
    let run_batch = |counts: &[i64], end: &[i64]| {
        kafka.produce(&topic, counts);
        spark.wait_for(location, &offsets(&topic, end));
    };
    let check = |lag: &[i64]| {
        let reported = spark.reported(location).unwrap();
        group.wait_for(&reported);
        let described = kafka.describe(&group.name);
        assert_eq!((described.offsets, described.lag), (reported, offsets(&topic, lag)));
    };

    run_batch(&[7, 0, 3], &[7, 0, 3]);
    run_batch(&[1, 5, 2], &[8, 5, 5]);
    check(&[0, 0, 0]);

    assert_eq!(daemon.stop("KILL").code, None);
    run_batch(&[92, 1, 1], &[100, 6, 6]);
    assert_eq!(kafka.describe(&group.name).offsets, offsets(&topic, &[8, 5, 5]));
    let daemon = start();
    check(&[0, 0, 0]);

    kafka.produce(&topic, &[4, 0, 0]);
    spark.wait_for_end();
    assert!(spark.log().contains("a \"bad\" record"));
    let inspected = daemon::run(&["inspect", location, "--format", "json"]).expect_code(0).stdout;
    let inspected: serde_json::Value = serde_json::from_str(&inspected).unwrap();
    let batch = |which: &str| inspected[which]["id"].as_u64().unwrap();
    assert_eq!(batch("planned_batch"), batch("last_batch") + 1, "the failed batch was planned");

    let before = snapshot(checkpoint.path());
    daemon.stop("TERM").expect_code(0);
    check(&[4, 0, 0]);
    let mut daemon = start();
    daemon.wait_for_log(&["syncing"]);
    daemon.stop("TERM").expect_code(0);
    check(&[4, 0, 0]);
    assert_eq!(snapshot(checkpoint.path()), before);
}
