//! The daemon writes only to groups that are its own.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

use crate::job::{Job, RECORDS};
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::Daemon;
use crate::support::kafka::partition_list;
use crate::support::wait::eventually;
use crate::support::{Offsets, offsets, unique};

/// A real consumer that has joined the job's group. `protocol` is `classic` or `consumer`.
fn member(job: &Job, protocol: &str) -> BaseConsumer {
    let mut config = job.kafka.client_config();
    config.set("group.id", &job.group.name).set("group.protocol", protocol);
    let member: BaseConsumer = config.create().unwrap();
    member.subscribe(&[&job.topic]).unwrap();
    eventually("the consumer to join", || {
        member.poll(Duration::from_millis(100));
        (member.assignment().unwrap().count() > 0).then_some(())
    });
    member
}

#[test]
fn someone_elses_group_is_refused_until_it_is_taken_over() {
    let job = Job::new();
    let (theirs, ours) = (job.at(&[1, 2]), job.finish(0, &[10, 20]));
    job.group.commit(&theirs);

    let mut daemon = job.start(&[]);
    daemon.wait_for_log(&["group_conflict", &job.group.name, "--take-over"]);
    daemon.stop("TERM");
    job.once(&[]).expect_code(1);
    assert_eq!(job.committed(), theirs);

    job.once(&["--take-over"]).expect_code(0);
    assert_eq!(job.committed(), ours);
    let next = job.finish(1, &[30, 40]);
    job.once(&[]).expect_code(0);
    assert_eq!(job.committed(), next);
}

#[test]
fn someone_elses_offsets_on_another_topic_count_too() {
    let job = Job::new();
    job.finish(0, &[10, 20]);
    let theirs = offsets(&job.kafka.new_topic(1), &[0]);
    job.group.commit(&theirs);

    let refused = job.once(&[]).expect_code(1);
    assert!(refused.stderr.contains("group_conflict"), "{refused:?}");
    assert_eq!(job.kafka.describe(&job.group.name).offsets, theirs);
}

#[test]
fn every_partition_bears_the_mark_and_a_redeployed_job_keeps_its_group() {
    let (job, daemon) = Job::in_sync();
    drop(daemon);
    let marks = job.group.marks(&job.at(&[0, 0]));
    assert!(marks[0].starts_with("spark-offset-sync/2 ") && marks[0].len() <= 126, "{marks:?}");
    assert_eq!(marks[0], marks[1]);

    job.checkpoint.delete();
    job.checkpoint.create();
    let redeployed = job.finish(0, &[3, 4]);
    job.once(&[]).expect_code(0);
    assert_eq!(job.committed(), redeployed);
}

#[test]
fn a_group_with_live_members_is_reported_by_name_and_left_alone() {
    for protocol in ["classic", "consumer"] {
        let job = Job::new();
        job.finish(0, &[10, 20]);
        let member = member(&job, protocol);

        let refused = job.once(&["--take-over"]).expect_code(1);
        let complaint = format!("group {} has live members", job.group.name);
        assert!(refused.stderr.contains(&complaint), "{refused:?}");
        assert_eq!(job.committed(), Offsets::new());
        assert_eq!(member.assignment().unwrap().count(), 2);
    }
}

#[test]
fn a_consumer_that_joins_later_keeps_its_offsets_after_it_leaves() {
    let (job, mut daemon) = Job::in_sync();
    let member = member(&job, "classic");
    job.finish(1, &[30, 40]);
    daemon.wait_for_log(&["group_conflict", &job.group.name, "live members"]);

    let theirs = job.at(&[1, 2]);
    member.commit(&partition_list(&theirs), CommitMode::Sync).unwrap();
    drop(member);
    job.finish(2, &[50, 60]);
    daemon.stop("TERM");
    assert_eq!(job.committed(), theirs);
}

#[test]
fn a_writer_that_starts_later_is_reported_and_not_overwritten_even_with_take_over() {
    let job = Job::new();
    let caught_up = job.finish(0, &[RECORDS; 2]);
    let daemon = job.start(&["--take-over"]);
    job.group.wait_for(&caught_up);

    let theirs = job.at(&[1, 2]);
    eventually("the daemon to notice", || {
        job.group.commit(&theirs);
        daemon.lines_with(&["group_conflict", "another writer", &job.group.name]).pop()
    });
    job.finish(1, &[RECORDS; 2]);
    daemon.stop("TERM");
    assert_eq!(job.committed(), theirs);
}

#[test]
fn of_two_daemons_given_one_name_one_yields_and_the_other_goes_on() {
    let (job, first) = Job::in_sync();
    let rival = Checkpoint::new(&unique("rival"));
    rival.finish(0, &job.at(&[1, 2]));
    let flags = ["--group", &job.group.name, "--bootstrap-server", &job.kafka.bootstrap];
    let second = Daemon::start(&[&["run", rival.location()], &flags[..]].concat());

    let mut pair = vec![(first, &job.checkpoint), (second, &rival)];
    let has_yielded = |(daemon, _): &(Daemon, _)| {
        !daemon.lines_with(&["group_conflict", "another writer", &job.group.name]).is_empty()
    };
    let yielded = eventually("one of them to notice", || pair.iter().position(has_yielded));
    let ((loser, losers_checkpoint), (_winner, winners_checkpoint)) =
        (pair.remove(yielded), &pair[0]);

    let winning = job.at(&[RECORDS; 2]);
    winners_checkpoint.finish(1, &winning);
    job.group.wait_for(&winning);
    losers_checkpoint.finish(1, &job.at(&[7, 7]));
    loser.stop("TERM");
    assert_eq!(job.committed(), winning);
}

#[test]
fn check_does_not_call_a_share_groups_name_free() {
    let job = Job::new();
    job.finish(0, &[10, 20]);
    let (topic, group) = (job.topic.as_str(), job.group.name.as_str());
    job.kafka.tool(
        "console-share-consumer",
        &["--topic", topic, "--group", group, "--timeout-ms", "10000"],
    );
    let check = ["check", job.checkpoint.location(), "--bootstrap-server", &job.kafka.bootstrap];
    let printed = crate::support::daemon::run(&check).expect_code(1).stdout;
    assert!(printed.contains("is not a consumer group"), "{printed}");
}

#[test]
fn a_daemon_on_a_stale_copy_stops_and_the_group_never_steps_back_to_it() {
    let (job, _live) = Job::in_sync();
    let copy = Checkpoint::new(&unique("copy"));
    copy.write("metadata", std::fs::read(job.checkpoint.path().join("metadata")).unwrap());
    copy.finish(0, &job.at(&[10, 20]));
    let flags = ["--group", &job.group.name, "--bootstrap-server", &job.kafka.bootstrap];
    let mut stale = Daemon::start(&[&["run", copy.location()], &flags[..]].concat());
    stale.wait_for_log(&["syncing"]);

    let newest = job.finish(1, &[RECORDS; 2]);
    stale.wait_for_log(&["group_conflict", "has only batch 0"]);
    stale.stop("TERM");
    assert_eq!(job.committed(), newest);
}
