//! `inspect --format starting-offsets` with a cluster to ask.

use std::time::Duration;

use crate::jobs::{HOUR, delete_before, evenly, now, produce_at};
use crate::support::checkpoint::{Checkpoint, from_json};
use crate::support::daemon::{self, Outcome};
use crate::support::kafka::Kafka;
use crate::support::{offsets, unique};

const AN_HOUR: Duration = Duration::from_secs(3600);

fn inspect(checkpoint: &Checkpoint, bootstrap: &str, flags: &[&str]) -> Outcome {
    let command = ["inspect", checkpoint.location(), "--format", "starting-offsets"];
    daemon::run(&[&command[..], &["--bootstrap-server", bootstrap], flags].concat())
}

#[test]
fn an_added_partition_starts_at_the_log_start_whether_it_is_full_empty_or_trimmed() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new("job"));
    let topic = kafka.new_topic(4);
    kafka.produce(&topic, &[9, 9, 0, 9]);
    delete_before(&kafka, &[((topic.clone(), 3), 4)].into());
    checkpoint.finish_ago(0, &offsets(&topic, &[5]), AN_HOUR);

    let outcome = inspect(&checkpoint, &kafka.bootstrap, &[]).expect_code(0);
    assert_eq!(from_json(&outcome.stdout), offsets(&topic, &[5, -2, -2, -2]));
    for note in [
        format!("no batch names {topic}-1, {topic}-2, {topic}-3 yet"),
        format!("deleted the first records of {topic}-3"),
    ] {
        assert!(outcome.stderr.contains(&note), "{}", outcome.stderr);
    }
    let assigned = inspect(&checkpoint, &kafka.bootstrap, &["--strategy", "assign"]).expect_code(0);
    assert_eq!((from_json(&assigned.stdout), &*assigned.stderr), (offsets(&topic, &[5]), ""));
}

#[test]
fn a_partition_that_the_job_has_passed_over_is_left_out_unless_the_job_subscribes() {
    let kafka = Kafka::from_env();
    let topic = kafka.new_topic(2);
    for partition in 0..2 {
        produce_at(&kafka, &topic, partition, &evenly(now() - 2.0 * HOUR, now(), 10));
    }
    // The one has older records above it, and the other has a hole below it.
    for (read, other) in [(0, 1), (1, 0)] {
        let checkpoint = Checkpoint::new("job");
        let mut expected = [((topic.clone(), read), 5)].into();
        checkpoint.finish_ago(0, &expected, AN_HOUR);
        let outcome = inspect(&checkpoint, &kafka.bootstrap, &[]).expect_code(0);
        assert_eq!(from_json(&outcome.stdout), expected);
        assert!(outcome.stderr.contains(&format!("left out {topic}-{other}")), "{outcome:?}");

        let outcome = inspect(&checkpoint, &kafka.bootstrap, &["--strategy", "subscribe"]);
        expected.insert((topic.clone(), other), -2);
        assert_eq!(from_json(&outcome.expect_code(0).stdout), expected);
    }
}

#[test]
fn offsets_that_kafka_has_deleted_are_flagged_and_skipped_only_on_request() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new("job"));
    let topic = kafka.new_topic(2);
    kafka.produce(&topic, &[9, 9]);
    delete_before(&kafka, &offsets(&topic, &[7, 3]));
    checkpoint.finish(0, &offsets(&topic, &[3, 3]));
    for (flags, code, expected) in [(&[][..], 1, [3, 3]), (&["--skip-deleted"], 0, [-2, 3])] {
        let outcome = inspect(&checkpoint, &kafka.bootstrap, flags).expect_code(code);
        assert_eq!(from_json(&outcome.stdout), offsets(&topic, &expected));
        assert!(outcome.stderr.contains(&format!(": {topic}-0 offsets 3 to 6.")), "{outcome:?}");
    }
}

#[test]
fn a_cluster_that_does_not_fit_or_does_not_answer_is_a_failure() {
    let kafka = Kafka::from_env();
    let topic = kafka.new_topic(1);
    for (bootstrap, finished, message) in [
        (&*kafka.bootstrap, offsets(&topic, &[1]), "past the log end"),
        (&kafka.bootstrap, offsets(&topic, &[0, 0]), "the cluster lacks"),
        (&kafka.bootstrap, offsets(&unique("absent"), &[0]), "the cluster lacks"),
        ("127.0.0.1:1", offsets(&topic, &[0]), "127.0.0.1:1"),
    ] {
        let checkpoint = Checkpoint::new("job");
        checkpoint.finish(0, &finished);
        let outcome = inspect(&checkpoint, bootstrap, &[]).expect_code(1);
        assert!(outcome.stderr.contains(message), "{outcome:?}");
        assert_eq!(outcome.stdout.is_empty(), bootstrap != kafka.bootstrap, "{outcome:?}");
    }
}

#[test]
fn a_cluster_of_the_configuration_is_asked_only_when_it_is_named() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new("job"));
    let topic = kafka.new_topic(2);
    checkpoint.finish(0, &offsets(&topic, &[0]));
    let file = checkpoint.path().with_file_name("sync.toml");
    let clusters = format!(
        "clusters.eu.bootstrap_server = '{}'\nclusters.us.bootstrap_server = '127.0.0.1:1'",
        kafka.bootstrap
    );
    std::fs::write(&file, clusters).unwrap();
    let command = ["inspect", checkpoint.location(), "--format", "starting-offsets", "--config"];
    for (flags, expected) in [(&[][..], &[0][..]), (&["--cluster", "eu"], &[0, -2])] {
        let outcome = daemon::run(&[&command[..], &[file.to_str().unwrap()], flags].concat());
        assert_eq!(from_json(&outcome.expect_code(0).stdout), offsets(&topic, expected));
    }
}
