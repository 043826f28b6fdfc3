//! The assignment follows the job, and where it cannot, the query goes on without a member.

use std::process::Command;
use std::time::Duration;

use crate::job::{Job, KAFKA_4_4, Seen, assert_no_complaint, on_both};
use crate::support::daemon::{self, Daemon};
use crate::support::offsets;
use crate::support::site::Site;

#[test]
fn added_partitions_and_new_and_dropped_topics_are_followed() {
    on_both(|mut job| {
        let daemon = job.member();
        let (old, new) = (job.finished.clone(), job.kafka.new_topic(1));
        job.kafka.grow_topic(&job.topic, 3);
        job.finished.insert((job.topic.clone(), 2), -1);
        job.run_batch();
        job.expect(&Seen::stable(&job.finished));

        job.kafka.produce(&new, &[100]);
        job.kafka.produce(&job.topic, &[0, 0, 1]);
        job.finished.extend(offsets(&new, &[0]));
        job.run_batch();
        job.expect(&Seen::stable(&job.finished));

        job.finished.retain(|(topic, _), _| *topic == new);
        job.run_batch_ago(Duration::from_secs(61));
        job.run_batch();
        job.expect(&Seen::stable(&job.finished));
        assert_eq!(job.kafka.group(&job.group).offsets(&old), [].into());
        assert_eq!(daemon.lines_with(&["ERROR"]), [""; 0]);
    });
}

#[test]
fn a_deleted_topic_leaves_the_member_on_the_others() {
    on_both(|mut job| {
        let doomed = job.kafka.new_topic(1);
        job.kafka.produce(&doomed, &[100]);
        job.finished.extend(offsets(&doomed, &[0]));
        job.run_batch();
        let mut daemon = job.member();
        job.kafka.delete_topic(&doomed);
        job.run_batch();
        let warning = daemon.wait_for_log(&["topic_missing", &doomed]);
        assert!(warning.contains("WARN") && !warning.contains(&job.topic), "{warning}");
        job.finished.remove(&(doomed, 0));
        job.expect(&Seen::stable(&job.finished));
    });
}

#[test]
fn a_job_that_reads_part_of_a_topic_is_committed_without_a_member() {
    let mut job = Job::start(KAFKA_4_4);
    job.checkpoint.delete();
    job.checkpoint.create();
    job.finished.remove(&(job.topic.clone(), 1));
    job.run_batch();
    let site = Site::of(job.command("run", &["--member", "--listen", "127.0.0.1:0"]));
    let query = site.wait_for("the warning", |it| it["warnings"][0]["reason"] == "no_member");
    assert!(query["warnings"].to_string().contains(&format!("{}-1", job.topic)), "{query}");
    job.run_batch();
    job.expect(&Seen::empty());
}

#[test]
fn a_query_past_the_limit_is_committed_without_a_member() {
    let jobs = [(); 2].map(|()| Job::start(KAFKA_4_4));
    let mut command =
        daemon::command(&["run", "--member", "--bootstrap-server", &jobs[0].kafka.bootstrap]);
    command.args(jobs.iter().map(|job| job.checkpoint.location()));
    let mut daemon =
        Daemon::spawn(command.env("SPARK_OFFSET_SYNC__CLUSTERS__DEFAULT__MAX_MEMBERS", "1"));
    let warning = daemon.wait_for_log(&["no_member", "max_members"]);
    for mut job in jobs {
        job.run_batch();
        job.expect(&if warning.contains(&job.group) {
            Seen::empty()
        } else {
            Seen::stable(&job.finished)
        });
    }
}

#[test]
fn members_never_use_up_the_open_files() {
    let mut jobs = [(); 12].map(|()| Job::start(KAFKA_4_4));
    let plain =
        daemon::command(&["run", "--member", "--bootstrap-server", &jobs[0].kafka.bootstrap]);
    let mut command = Command::new("bash");
    // A child inherits the pipes of the tests' own Kafka clients.
    let script = r#"for fd in {3..229}; do exec {fd}>&-; done; ulimit -n 230 && exec "$0" "$@""#;
    command.args(["-c", script]).arg(plain.get_program());
    command.args(plain.get_args()).args(jobs.iter().map(|job| job.checkpoint.location()));
    command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut daemon = Daemon::spawn(&mut command);
    // There is room for nine clients. On a busy machine, further connections take one or two.
    daemon.wait_for_nth_log(7, &["joined the group"]);
    daemon.wait_for_nth_log(3, &["no_member", "open files"]);
    for job in &mut jobs {
        job.run_batch();
        job.kafka.group(&job.group).wait_for(&job.finished);
    }
    let log = daemon.log();
    assert_no_complaint(
        &Vec::from_iter(log.lines().filter(|it| !it.contains("no_member"))).join("\n"),
    );
}
