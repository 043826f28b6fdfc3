//! A job that changes while the daemon runs.

use crate::job::Job;
use crate::support::daemon::Daemon;
use crate::support::wait::{eventually, eventually_eq};
use crate::support::{Offsets, offsets};

/// A job in sync that reads a second topic, whose offsets are returned too.
fn with_second_topic(prepare: impl FnOnce(&Job)) -> (Job, Daemon, Offsets) {
    let job = Job::new();
    prepare(&job);
    let second = offsets(&job.kafka.new_topic(2), &[0, 0]);
    let both: Offsets = job.at(&[10, 20]).into_iter().chain(second.clone()).collect();
    job.checkpoint.finish(0, &both);
    let daemon = job.start(&[]);
    job.group.wait_for(&both);
    (job, daemon, second)
}

fn topic_of(offsets: &Offsets) -> &str {
    &offsets.keys().next().unwrap().0
}

#[test]
fn a_new_partition_is_committed_without_a_complaint() {
    let (job, daemon) = Job::in_sync();
    job.kafka.grow_topic(&job.topic, 3);
    job.kafka.produce(&job.topic, &[0, 0, 9]);
    job.group.wait_for(&job.finish(1, &[10, 20, 4]));

    assert_eq!(job.kafka.describe(&job.group.name).lag, job.at(&[90, 80, 5]));
    assert_eq!(daemon.lines_with(&["WARN"]), [""; 0]);
}

#[test]
fn a_rewind_is_followed_and_logged_once() {
    let (job, mut daemon) = Job::in_sync();
    job.finish(1, &[50, 60]);
    job.group.wait_for(&job.finish(2, &[70, 80]));

    daemon.while_frozen(|| [2, 1].map(|batch| job.checkpoint.remove_batch(batch)));
    job.group.wait_for(&job.at(&[10, 20]));
    job.keep_busy(1..3);
    assert_eq!(daemon.lines_with(&["rewound"]).len(), 1);
}

#[test]
fn a_batch_that_is_run_again_with_other_offsets_is_followed() {
    let (job, mut daemon) = Job::in_sync();
    job.group.wait_for(&job.finish(1, &[50, 60]));
    let again = daemon.while_frozen(|| {
        job.checkpoint.remove_batch(1);
        job.finish(1, &[55, 66])
    });
    job.group.wait_for(&again);
}

#[test]
fn a_replaced_checkpoint_is_followed_and_is_no_conflict() {
    let (job, mut daemon) = Job::in_sync();
    job.group.wait_for(&job.finish(1, &[50, 60]));
    let replaced = daemon.while_frozen(|| {
        job.checkpoint.delete();
        job.checkpoint.create();
        job.finish(0, &[3, 4])
    });
    job.group.wait_for(&replaced);
    job.keep_busy(1..3);
    assert_eq!(daemon.lines_with(&["was replaced"]).len(), 1);
    assert_eq!(daemon.lines_with(&["group_conflict"]), [""; 0]);
}

#[test]
fn while_a_checkpoint_is_gone_or_damaged_nothing_is_repeated() {
    let [deleted, damaged, stalled] = [Job::new(), Job::new(), Job::new()];
    for job in [&deleted, &damaged, &stalled] {
        job.finish(0, &[10, 20]);
    }
    let others = [deleted.checkpoint.location(), damaged.checkpoint.location()];
    let mut daemon = stalled.start(&[&others[..], &["--log-level", "debug"]].concat());
    daemon.wait_for_nth_log(3, &["syncing"]);
    daemon.while_frozen(|| {
        deleted.checkpoint.delete();
        damaged.checkpoint.write("offsets/0", "");
    });
    daemon.wait_for_log(&["checkpoint_missing", &deleted.group.name]);
    daemon.wait_for_log(&["checkpoint_invalid", &damaged.group.name]);

    // All three lag alike, so the readable one shows when the others were due.
    let commits =
        |daemon: &Daemon, job: &Job| daemon.lines_with(&["committed", &job.group.name]).len();
    let before = [&deleted, &damaged].map(|job| commits(&daemon, job));
    daemon.wait_for_nth_log(commits(&daemon, &stalled) + 2, &["committed", &stalled.group.name]);
    assert_eq!([&deleted, &damaged].map(|job| commits(&daemon, job)), before);
    assert_eq!(deleted.committed(), deleted.at(&[10, 20]));

    deleted.checkpoint.create();
    deleted.group.wait_for(&deleted.finish(0, &[5, 6]));
    daemon.wait_for_log(&["recovered", &deleted.group.name]);
}

#[test]
fn a_recreated_topic_is_flagged_and_then_followed() {
    let (job, mut daemon) = Job::in_sync();
    job.kafka.delete_topic(&job.topic);
    daemon.wait_for_log(&["topic_missing", &job.topic]);
    assert!(!job.kafka.topics().contains(&job.topic));

    job.kafka.create_topic(&job.topic, 2);
    job.kafka.produce(&job.topic, &[5, 5]);
    daemon.wait_for_log(&["WARN", "past the", &job.topic]);
    job.group.wait_for(&job.finish(1, &[2, 3]));
    assert_eq!(job.kafka.describe(&job.group.name).lag, job.at(&[3, 2]));
}

/// A topic counts as dropped after two batches without it, the first of which is a minute old.
fn drop_second_topic(job: &Job) -> Offsets {
    job.checkpoint.finish_ago(1, &job.at(&[25, 25]), std::time::Duration::from_secs(61));
    job.finish(2, &[30, 40])
}

#[test]
fn one_batch_that_lacks_a_topic_or_is_empty_deletes_nothing() {
    let (job, mut daemon, second) = with_second_topic(|_| ());
    let first = job.finish(1, &[30, 40]);
    job.group.wait_for(&first);
    job.checkpoint.finish(2, &Offsets::new());
    eventually("the commit of the empty batch", || {
        job.group.marks(&first)[0].contains(" b=2 ").then_some(())
    });
    daemon.signal("TERM");
    daemon.wait().expect_code(0);
    job.once(&[]).expect_code(0);
    assert_eq!((job.committed(), job.group.offsets(&second)), (first, second));
}

#[test]
fn a_dropped_topic_loses_its_offsets_and_the_log_says_how_to_clear_burrow() {
    let (job, mut daemon, dropped) = with_second_topic(|_| ());
    let kept = drop_second_topic(&job);
    job.group.wait_for(&kept);

    let call = format!("/consumer/{}/topic/{}", job.group.name, topic_of(&dropped));
    daemon.wait_for_log(&["DELETE", &call]);
    assert_eq!(job.kafka.describe(&job.group.name).offsets, kept);
}

#[test]
fn a_topic_dropped_while_the_daemon_was_down_loses_its_offsets_too() {
    let (job, daemon, dropped) = with_second_topic(|_| ());
    drop(daemon);
    let kept = drop_second_topic(&job);
    let _daemon = job.start(&[]);
    job.group.wait_for(&kept);
    eventually_eq("the dropped topic to go", &Offsets::new(), || job.group.offsets(&dropped));
}

#[test]
fn without_the_delete_acl_a_dropped_topic_is_one_warning() {
    let (job, mut daemon, dropped) = with_second_topic(|job| {
        let allow = ["--add", "--allow-principal", "User:ANONYMOUS", "--operation", "Read"];
        job.kafka.tool("acls", &[&allow[..], &["--group", &job.group.name]].concat());
    });
    drop_second_topic(&job);
    daemon.wait_for_log(&["WARN", "Delete", &job.group.name]);
    job.keep_busy(10..13);

    assert_eq!(job.group.offsets(&dropped), dropped);
    assert_eq!(daemon.lines_with(&["WARN"]).len(), 1);
    assert_eq!(daemon.lines_with(&["ERROR"]), [""; 0]);
}
