//! What `run` commits, and when.

use std::fs;

use crate::job::{Job, RECORDS};
use crate::support::checkpoint::{Checkpoint, offsets_file, snapshot};
use crate::support::daemon;
use crate::support::kafka::Kafka;
use crate::support::{Offsets, offsets, unique};

const TWO_TOPICS: &str = r#"v1
{"batchWatermarkMs":0,"batchTimestampMs":1505718000115,"conf":{"spark.sql.shuffle.partitions":"200"}}
{"Topic1WithPartiton1":{"0":21482917},"Topic2WithPartiton2":{"1":103557997,"0":103547910}}"#;

#[test]
fn a_file_with_two_topics_commits_exactly_its_three_offsets_even_after_an_editor() {
    let kafka = Kafka::from_env();
    let mut expected = Offsets::new();
    for (topic, ends) in [
        ("Topic1WithPartiton1", &[21_482_917][..]),
        ("Topic2WithPartiton2", &[103_547_910, 103_557_997]),
    ] {
        if !kafka.topics().contains(topic) {
            kafka.create_topic(topic, ends.len() as i32);
        }
        expected.extend(offsets(topic, ends));
    }

    let through_windows = format!("\u{feff}{}\r\n", TWO_TOPICS.replace('\n', "\r\n"));
    for content in [TWO_TOPICS, &through_windows] {
        let checkpoint = Checkpoint::new(&unique("example"));
        checkpoint.write("offsets/0", content);
        checkpoint.commit(0);
        daemon::run(&[
            "run",
            checkpoint.location(),
            "--once",
            "--bootstrap-server",
            &kafka.bootstrap,
        ])
        .expect_code(0);
        assert_eq!(kafka.describe(&checkpoint.group()).offsets, expected);
    }
}

#[test]
fn each_finished_batch_is_committed_and_kafkas_tool_shows_the_lag() {
    let (job, _daemon) = Job::in_sync();
    job.group.wait_for(&job.finish(1, &[40, 20]));
    job.group.wait_for(&job.finish(2, &[95, RECORDS]));

    let described = job.kafka.describe(&job.group.name);
    assert_eq!(described.offsets, job.at(&[95, RECORDS]));
    assert_eq!(described.lag, job.at(&[5, 0]));
}

#[test]
fn a_finished_batch_is_noticed_without_waiting_for_the_timer() {
    let job = Job::new();
    let first = job.finish(0, &[RECORDS - 1, RECORDS]);
    let mut daemon = job.start(&["--poll-interval", "1h", "--log-level", "debug"]);
    job.group.wait_for(&first);
    job.group.wait_for(&job.finish(1, &[RECORDS; 2]));

    // Caught up, it would next look in about a minute, and would then repeat batch 1.
    daemon.wait_for_log(&["committed", "batch=1"]);
    job.finish(2, &[RECORDS; 2]);
    daemon.wait_for_log(&["committed", "batch=2"]);
    assert_eq!(daemon.lines_with(&["committed", "batch=1"]).len(), 1);
}

#[test]
fn a_planned_batch_is_committed_only_once_it_has_finished() {
    let job = Job::new();
    let finished = job.finish(0, &[10, 20]);
    job.checkpoint.plan(1, &job.at(&[50, 60]));
    job.once(&[]).expect_code(0);
    assert_eq!(job.committed(), finished);

    job.checkpoint.commit(1);
    job.once(&[]).expect_code(0);
    assert_eq!(job.committed(), job.at(&[50, 60]));
}

#[test]
fn a_job_stuck_in_its_first_batch_shows_its_lag() {
    let job = Job::new();
    job.checkpoint.start_at(&job.at(&[7, 0]));
    job.checkpoint.plan(0, &job.at(&[RECORDS; 2]));
    job.once(&[]).expect_code(0);
    assert_eq!(job.kafka.describe(&job.group.name).lag, job.at(&[RECORDS - 7, RECORDS]));
}

#[test]
fn two_sources_on_one_partition_give_the_lower_offset() {
    let job = Job::new();
    job.checkpoint.write("offsets/0", offsets_file(&[&job.at(&[5, 90]), &job.at(&[80, 6])]));
    job.checkpoint.commit(0);
    job.once(&[]).expect_code(0);
    assert_eq!(job.committed(), job.at(&[5, 6]));
}

#[test]
fn once_commits_the_newest_batch_under_the_given_group() {
    let job = Job::new();
    for batch in 8..12 {
        job.finish(batch, &[batch as i64, 1]);
    }
    let group = job.kafka.group(&unique("chosen"));
    job.once(&["--group", &group.name]).expect_code(0);

    let newest = job.at(&[11, 1]);
    assert_eq!(group.offsets(&newest), newest);
    assert_eq!(job.committed(), Offsets::new());
}

#[test]
fn a_dry_run_says_what_it_would_commit_and_makes_no_group() {
    let job = Job::new();
    job.finish(0, &[10, 20]);
    let once = job.once(&["--dry-run"]).expect_code(0);
    assert!(once.stderr.contains(&job.group.name), "{once:?}");

    let mut daemon = job.start(&["--dry-run"]);
    daemon.wait_for_log(&[&job.group.name, "batch=0"]);
    job.finish(1, &[30, 40]);
    daemon.wait_for_log(&[&job.group.name, "batch=1"]);
    daemon.stop("TERM").expect_code(0);
    assert!(!job.kafka.list_groups().contains(&job.group.name));
}

#[test]
fn the_last_batch_is_committed_on_the_way_out() {
    for signal in ["TERM", "INT"] {
        let (job, mut daemon) = Job::in_sync();
        // Frozen, it can do nothing about the batch before it has the signal too.
        daemon.signal("STOP");
        let last = job.finish(1, &[70, 80]);
        daemon.signal(signal);
        daemon.stop("CONT").expect_code(0);
        assert_eq!(job.committed(), last);
    }
}

#[test]
fn syncing_changes_nothing_in_the_checkpoint() {
    let job = Job::new();
    job.checkpoint.start_at(&job.at(&[0, 0]));
    job.finish(0, &[1, 2]);
    job.finish(1, &[3, 4]);
    let newest = job.finish(2, &[5, 6]);
    fs::create_dir_all(job.checkpoint.path().join("state/0/0")).unwrap();
    let before = snapshot(job.checkpoint.path());

    let daemon = job.start(&[]);
    job.group.wait_for(&newest);
    daemon.stop("TERM").expect_code(0);
    assert_eq!(snapshot(job.checkpoint.path()), before);
}

/// Long names stand in for the 6,000 partitions that it takes with usual ones.
#[test]
fn offsets_that_outgrow_the_brokers_largest_batch_are_all_committed() {
    let job = Job::new();
    let [topic, group] = [("topic", 240), ("group", 1000)]
        .map(|(kind, length)| format!("{:x<length$}", unique(kind)));
    job.kafka.create_topic(&topic, 800);
    let wide = offsets(&topic, &[0; 800]);
    job.checkpoint.finish(0, &wide);
    job.once(&["--group", &group]).expect_code(0);
    assert_eq!(job.kafka.group(&group).offsets(&wide), wide);
}

#[test]
fn the_variable_for_a_dry_run_keeps_the_daemon_from_committing() {
    let job = Job::new();
    job.finish(0, &[10, 20]);
    let arguments =
        ["run", "--once", job.checkpoint.location(), "--bootstrap-server", &job.kafka.bootstrap];
    let mut command = crate::support::daemon::command(&arguments);
    let outcome =
        crate::support::daemon::Daemon::spawn(command.env("SPARK_OFFSET_SYNC_DRY_RUN", "true"))
            .wait();
    assert!(outcome.expect_code(0).stderr.contains("would commit"));
    assert!(job.committed().is_empty());
}
