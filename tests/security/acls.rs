//! The documented ACLs are enough, each is needed, and a missing one comes with its remedy.

use std::process::Command;
use std::time::Duration;

use crate::check::failures;
use crate::job::{Job, complaints};
use crate::properties::{self, file};
use crate::support::wait::eventually;
use crate::support::{offsets, stack, unique};

pub fn restricted(group_prefix: &str, topic_prefix: &str) -> Job {
    Job::named("PLAIN", &properties::plain("restricted"), group_prefix, topic_prefix)
}

/// The broker's record of refusals that mention `name`.
pub fn denials(name: &str) -> Vec<String> {
    let log = stack::log("kafka");
    log.lines()
        .filter(|line| line.contains("is Denied") && line.contains(name))
        .map(Into::into)
        .collect()
}

/// Pastes the command that `check` printed into a shell, with the superuser's connection.
fn follow_advice(job: &Job, failure: &str) {
    let (_, command) = failure.split_once("Allow it: ").expect(failure);
    let connection =
        format!("--bootstrap-server {} --command-config ADMIN.properties", job.bootstrap);
    assert!(command.starts_with(&format!("kafka-acls.sh {connection} ")), "{command}");
    let script = command.replace(&connection, "").replace("kafka-acls.sh", r"printf '%s\n'");
    let words =
        String::from_utf8(Command::new("sh").args(["-c", &script]).output().unwrap().stdout)
            .unwrap();
    job.kafka.tool("acls", &Vec::from_iter(words.lines()));
}

#[track_caller]
fn assert_needs(job: &Job, kind: &str, name: &str) {
    let expected = format!("do not allow Read on {kind} {name}");
    let once = job.run(&["run", "--once"]).expect_code(1);
    assert!(complaints(&once.stderr).last().unwrap().contains(&expected), "{}", once.stderr);
    assert!(job.committed().is_empty());

    let check = job.run(&["check"]).expect_code(1).stdout;
    let [failure] = &failures(&check)[..] else { panic!("{check}") };
    assert!(failure.starts_with("permissions") && failure.contains(&expected), "{check}");
    job.while_running(|daemon| {
        let before = denials(name).len();
        daemon.wait_for_log(&["ERROR", &expected]);
        eventually("more attempts", || (denials(name).len() > before + 3).then_some(()));
        follow_advice(job, failure);
        job.group.wait_for(&job.offsets_of(0));
        assert_eq!(daemon.lines_with(&["ERROR", &expected]).len(), 1);
    });
    job.run(&["check"]).expect_code(0);
}

#[test]
fn a_group_without_any_acl() {
    let job = restricted("it's $HOME", "topic");
    assert_needs(&job, "group", &job.group.name);
}

#[test]
fn a_group_with_describe_alone() {
    let job = restricted("described", "topic");
    assert_needs(&job, "group", &job.group.name);
}

#[test]
fn a_topic_without_any_acl() {
    let job = restricted("spark-job", "hidden");
    assert_needs(&job, "topic", &job.topic);
}

#[test]
fn a_topic_with_describe_alone() {
    let job = restricted("spark-job", "described");
    assert_needs(&job, "topic", &job.topic);
}

#[test]
fn the_advice_names_a_certificates_principal_as_the_broker_does() {
    let job = Job::new("MUTUAL", &properties::mutual_pem(&file("stranger.pem")));
    let failed = failures(&job.run(&["check"]).expect_code(1).stdout);
    assert_eq!(failed.len(), 2, "{failed:?}");
    failed.iter().for_each(|failure| follow_advice(&job, failure));
    job.assert_commits();
}

#[test]
fn the_default_group_and_the_clients_idle_one_need_no_other_acl() {
    let mut job = Job::new("PLAIN", &properties::plain("audited"));
    job.group = job.kafka.group(&job.checkpoint.group());
    job.while_running(|_| job.group.wait_for(&job.offsets_of(0)));
    assert_eq!(denials("User:audited ").into_iter().find(|line| line.contains("Group:")), None);
}

#[test]
fn replicas_need_read_on_their_own_group_and_topic() {
    let mut job = restricted("spark-job", "topic");
    let (group, topic) = (unique("replicas"), unique("replicas"));
    job.environment.extend([
        ("SPARK_OFFSET_SYNC__REPLICAS__GROUP", group),
        ("SPARK_OFFSET_SYNC__REPLICAS__TOPIC", topic.clone()),
    ]);
    let failed = failures(&job.run(&["check"]).expect_code(1).stdout);
    assert_eq!(failed.len(), 2, "{failed:?}");
    failed.iter().for_each(|failure| follow_advice(&job, failure));
    assert!(failures(&job.run(&["check"]).expect_code(1).stdout)[0].contains("--create --topic"));

    job.kafka.create_topic(&topic, 1);
    job.run(&["check"]).expect_code(0);
    job.while_running(|_| job.group.wait_for(&job.offsets_of(0)));
}

/// Syncs two topics, then a minute of batches without the second, and gives the log and what is left of it.
fn drop_a_topic(job: &Job) -> (String, usize) {
    let dropped = offsets(&job.kafka.new_topic(1), &[0]);
    job.checkpoint.finish(1, &job.offsets_of(1).into_iter().chain(dropped.clone()).collect());
    job.run(&["run", "--once"]).expect_code(0);
    assert_eq!(job.group.offsets(&dropped), dropped);
    let kept = job.offsets_of(2);
    job.checkpoint.finish_ago(2, &kept, Duration::from_secs(61));
    job.checkpoint.finish(3, &kept);
    let log = job.run(&["run", "--once"]).expect_code(0).stderr;
    assert_eq!(job.committed(), kept);
    (log, job.group.offsets(&dropped).len())
}

#[test]
fn without_delete_a_dropped_topic_is_a_warning_and_forget_is_refused() {
    let job = restricted("spark-job", "topic");
    let (log, left) = drop_a_topic(&job);
    let [warning] = complaints(&log)[..] else { panic!("{log}") };
    assert!(
        warning.contains("WARN") && warning.contains("--operation Delete --group"),
        "{warning}"
    );
    assert_eq!(left, 1);
    assert!(
        job.run_on_cluster(&["forget", &job.group.name])
            .expect_code(1)
            .stderr
            .contains("do not allow Delete on group")
    );
    assert_eq!(job.committed(), job.offsets_of(2));
}

#[test]
fn with_delete_a_dropped_topic_and_a_forgotten_group_go() {
    let job = restricted("spark-deletable", "topic");
    let (log, left) = drop_a_topic(&job);
    assert_eq!((complaints(&log), left), (vec![], 0));
    job.run_on_cluster(&["forget", &job.group.name]).expect_code(0);
    assert!(job.committed().is_empty());
}
