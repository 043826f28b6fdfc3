//! What a member looks like, and how it comes and goes.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use tempfile::NamedTempFile;

use crate::job::{Job, KAFKA_4_4, Seen, assert_no_complaint, on_both};
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::partition_list;
use crate::support::wait::eventually;
use crate::support::{stack, unique};
use crate::wire;

const FETCH: i16 = 1;
const HEARTBEAT: i16 = 12;

#[test]
fn the_group_is_stable_with_exactly_the_committed_partitions_and_nothing_is_fetched() {
    on_both(|mut job| {
        let requests = Arc::new(Mutex::new(BTreeSet::new()));
        let noted = requests.clone();
        let proxy = wire::proxy(&job.kafka.bootstrap, move |exchange| {
            noted.lock().unwrap().insert(exchange.api);
        });
        let was_sent = |api| requests.lock().unwrap().contains(&api);
        let daemon = Daemon::start(&[
            "run",
            job.checkpoint.location(),
            "--bootstrap-server",
            &proxy,
            "--member",
        ]);
        for _ in 0..3 {
            job.expect(&Seen::stable(&job.finished));
            job.run_batch();
        }
        job.expect(&Seen::stable(&job.finished));
        job.expect_for(20, &Seen::stable(&job.finished));
        let marks = job.kafka.group(&job.group).marks(&job.finished);
        assert!(marks.iter().all(|mark| mark.starts_with("spark-offset-sync/2")), "{marks:?}");

        // Kafka's own tool names the owner of each partition.
        let table = job
            .kafka
            .tool("consumer-groups", &["--describe", "--group", &job.group, "--timeout", "120000"]);
        let rows: Vec<_> = table.lines().filter(|row| row.starts_with(&job.group)).collect();
        let is_owned =
            |row: &&str| row.contains(" 96 ") && row.contains("spark-offset-sync-member");
        assert!(rows.len() == 2 && rows.iter().all(is_owned), "{table}");

        assert!(was_sent(HEARTBEAT) && !was_sent(FETCH), "{requests:?}");
        assert_no_complaint(&daemon.log());
        // The proxy would have noticed one.
        let mut config = job.kafka.client_config();
        config.set("bootstrap.servers", &proxy).set("group.id", unique("reader"));
        let reader: BaseConsumer = config.create().unwrap();
        reader.assign(&partition_list(&job.finished)).unwrap();
        eventually("a record", || reader.poll(Duration::from_millis(100))?.ok().map(drop));
        assert!(was_sent(FETCH));
    });
}

#[test]
fn the_group_stays_stable_through_a_restart_and_a_kill() {
    on_both(|mut job| {
        let mut daemon = job.member();
        for (signal, has_new_batch) in
            [("TERM", false), ("KILL", true), ("TERM", true), ("KILL", false)]
        {
            assert_no_complaint(&daemon.stop(signal).stderr);
            if has_new_batch {
                job.run_batch();
            }
            daemon = job.command("run", &["--member"]);
            eventually("the new member", || {
                assert_eq!(job.seen(), Some(Seen::stable(&job.finished)));
                daemon.lines_with(&["joined the group"]).pop()
            });
            job.expect(&Seen::stable(&job.finished));
        }
        // Longer than a session, so the member is the new one.
        job.expect_for(35, &Seen::stable(&job.finished));
        assert_no_complaint(&daemon.stop("KILL").stderr);
        job.expect(&Seen::empty());
    });
}

#[test]
fn a_reload_turns_it_on_and_off() {
    on_both(|mut job| {
        let file = NamedTempFile::new().unwrap();
        let set = |member: bool| fs::write(&file, format!("defaults.member = {member}")).unwrap();
        set(false);
        let mut daemon = job.command("run", &["--config", file.path().to_str().unwrap()]);
        job.expect(&Seen::empty());
        for (turn, member) in [true, false, true, false].into_iter().enumerate() {
            set(member);
            daemon.signal("HUP");
            daemon.wait_for_nth_log(turn + 1, &["reloaded"]);
            if turn < 2 {
                job.run_batch();
            }
            job.expect(&if member { Seen::stable(&job.finished) } else { Seen::empty() });
        }
        assert_no_complaint(&daemon.log());
    });
}

#[test]
fn once_and_forget_get_past_a_member_that_a_killed_daemon_left() {
    on_both(|mut job| {
        for flags in [&["--once"][..], &["--once", "--member"]] {
            job.member().stop("KILL");
            job.run_batch();
            assert_no_complaint(&job.command("run", flags).wait().expect_code(0).stderr);
            assert_eq!(job.seen(), Some(Seen::empty()));
            assert_eq!(job.kafka.group(&job.group).offsets(&job.finished), job.finished);
        }
        job.member().stop("KILL");
        job.forget().expect_code(0);
        assert_eq!(job.seen(), None);
    });
}

#[test]
fn the_commands_take_our_member_for_ours_and_a_running_daemon_outlasts_them() {
    on_both(|mut job| {
        let daemon = job.member();
        assert!(job.command("check", &[]).wait().expect_code(0).stdout.contains("is ours"));
        assert!(!job.command("lag", &[]).wait().expect_code(0).stdout.contains("conflict"));
        assert!(job.command("groups", &[]).wait().expect_code(0).stdout.contains(&job.group));
        job.command("run", &["--once", "--dry-run", "--member"]).wait().expect_code(0);
        assert_eq!(daemon.lines_with(&["joined the group"]).len(), 1);

        job.command("run", &["--once"]).wait().expect_code(0);
        job.expect(&Seen::stable(&job.finished));
        job.forget().expect_code(0);
        job.expect(&Seen::stable(&job.finished));
        job.run_batch();
        job.expect(&Seen::stable(&job.finished));
        assert_eq!(daemon.lines_with(&["ERROR"]), [""; 0]);
    });
}

#[test]
fn the_member_moves_with_its_query_between_replicas() {
    let mut job = Job::start(KAFKA_4_4);
    let (topic, file) = (job.kafka.new_topic(1), NamedTempFile::new().unwrap());
    fs::write(&file, format!("replicas = {{ topic = '{topic}', group = '{topic}' }}")).unwrap();
    let replica =
        |job: &Job| job.command("run", &["--member", "--config", file.path().to_str().unwrap()]);
    let mut holder = replica(&job);
    holder.wait_for_log(&["joined the group"]);
    for signal in ["TERM", "KILL"] {
        let next = replica(&job);
        job.expect_for(10, &Seen::stable(&job.finished));
        std::mem::replace(&mut holder, next).stop(signal);
        job.run_batch();
        eventually("the other replica's member", || {
            assert_eq!(job.seen(), Some(Seen::stable(&job.finished)));
            holder.lines_with(&["joined the group"]).pop()
        });
        job.expect(&Seen::stable(&job.finished));
        assert_no_complaint(&holder.log());
    }
}

#[test]
fn two_daemons_on_one_query_both_commit_and_the_survivor_keeps_the_member() {
    on_both(|mut job| {
        let (first, second) = (job.member(), job.member());
        for _ in 0..3 {
            job.run_batch();
            job.expect(&Seen::stable(&job.finished));
            job.expect_for(5, &Seen::stable(&job.finished));
        }
        assert_eq!(second.lines_with(&["ERROR"]), [""; 0]);
        second.stop("KILL");
        job.run_batch();
        job.expect(&Seen::stable(&job.finished));
        job.expect_for(35, &Seen::stable(&job.finished));
        assert_eq!(first.lines_with(&["ERROR"]), [""; 0]);
    });
}

#[test]
fn the_documented_acls_are_enough_whatever_the_client_id() {
    let mut job = Job::start(KAFKA_4_4);
    let file = NamedTempFile::new().unwrap();
    let login = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=documented\nsasl.password=dummy";
    fs::write(&file, format!("{login}\nclient.id=the-users-own")).unwrap();
    for _ in 0..2 {
        let mut command = daemon::command(&["run", job.checkpoint.location()]);
        command.args(["--bootstrap-server", &stack::var("LOGIN_BOOTSTRAP")]);
        command.arg("--command-config").arg(file.path()).env("SPARK_OFFSET_SYNC_MEMBER", "true");
        let mut daemon = Daemon::spawn(&mut command);
        daemon.wait_for_log(&["joined the group"]);
        job.run_batch();
        job.expect(&Seen::stable(&job.finished));
        assert_no_complaint(&daemon.stop("KILL").stderr);
    }
}
