//! What `check` says about each step. Logins are in `refusals`, and ACLs in `acls`.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::http;
use crate::job::Job;
use crate::properties::{self, file};
use crate::support::checkpoint::{Checkpoint, snapshot};
use crate::support::wait::eventually;
use crate::support::{offsets, unique};

/// The lines with this mark, each from its step's name to the end of its remedy.
fn marked(output: &str, mark: &str) -> Vec<String> {
    let joined = output.replace(&format!("\n{:21}", ""), " | ");
    joined.lines().filter_map(|line| Some(line.strip_prefix(mark)?.trim().to_owned())).collect()
}

pub fn failures(output: &str) -> Vec<String> {
    marked(output, "FAIL ")
}

fn job() -> Job {
    Job::new("SCRAM", &properties::scram("SCRAM-SHA-512"))
}

#[track_caller]
fn assert_only(output: &str, mark: &str, step: &str, words: &[&str]) {
    let [line] = &marked(output, mark)[..] else { panic!("{output}") };
    assert!(line.starts_with(step) && words.iter().all(|word| line.contains(word)), "{output}");
}

#[track_caller]
fn assert_fails(job: &Job, step: &str, words: &[&str]) -> String {
    let output = job.run(&["check"]).expect_code(1).stdout;
    assert_only(&output, "FAIL ", step, words);
    output
}

#[test]
fn a_sound_set_up_passes_every_step_and_is_not_changed() {
    let job = job();
    let before = snapshot(job.checkpoint.path());
    let Job { bootstrap, group, checkpoint, .. } = &job;
    let expected = format!(
        "\
ok    configuration  cluster default at {bootstrap}, SASL_SSL with SCRAM-SHA-512, for 1 checkpoint location

{path} -> group {name}
note  settings       {path} -> {name} on default; cluster = [\"default\"], group = \"{name}\"
ok    store          answers, and allows listing and reading
ok    checkpoint     batch 0 is finished, with 2 Kafka partitions
ok    broker         {bootstrap} answers
ok    login          SASL_SSL with SCRAM-SHA-512, as User:scram
ok    topics         found 1 topic with 2 partitions, and no offset past a log end
ok    group          is free
ok    permissions    Read on the group and 1 topic
note  permissions    no Delete on the group, which only `forget` and the removal of a dropped topic's offsets need
ok    job            is running, with a lag of 15

0 failures, 0 warnings.
",
        path = checkpoint.location(),
        name = group.name,
    );
    assert_eq!(job.run(&["check"]).expect_code(0).stdout, expected);
    assert_eq!(snapshot(checkpoint.path()), before);
    assert!(
        !job.kafka
            .list_groups()
            .iter()
            .any(|name| *name == group.name || name.contains("offset-sync"))
    );
}

#[test]
fn our_own_group_passes_and_keeps_its_offsets() {
    let job = job();
    job.assert_commits();
    let marks = job.group.marks(&job.finish(1));
    assert!(
        job.run(&["check"])
            .expect_code(0)
            .stdout
            .contains("ok    group          is ours, at batch 0\n")
    );
    assert_eq!((job.committed(), job.group.marks(&job.offsets_of(0))), (job.offsets_of(0), marks));
}

#[test]
fn offline_reaches_neither_the_store_nor_the_broker_and_shows_the_notes() {
    let mut job = job();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    job.bootstrap = listener.local_addr().unwrap().to_string();
    job.checkpoint.delete();
    job.set_properties(
        &(properties::oauth(&format!("https://{}", job.bootstrap), "secret-of-oauth") + "acks=all"),
    );
    let output = job.run(&["check", "--offline"]).expect_code(0).stdout;
    assert_only(&output, "note ", "configuration", &["acks is ignored"]);
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_store_that_does_not_open_is_bad_configuration_that_says_why() {
    let job = job();
    let wrong = |key: &str| format!("{key}=secret-of-nobody");
    let location = |key: &str, name| format!("ssl.{key}.location={}", file(name));
    fs::write(job.path("cut.jks"), &fs::read(file("client.jks")).unwrap()[..300]).unwrap();
    for (store, line, expected) in [
        ("client.jks", wrong("ssl.keystore.password"), "Correct ssl.keystore.password"),
        ("client.p12", wrong("ssl.keystore.password"), "Correct ssl.keystore.password"),
        ("client.p12", wrong("ssl.truststore.password"), "Correct ssl.truststore.password"),
        ("client.jks", wrong("ssl.key.password"), "Correct ssl.key.password"),
        ("client.jks", String::new(), "Correct ssl.key.password"),
        ("client.crt", String::new(), "holds no private key"),
        ("client.key", String::new(), "no certificate given belongs to"),
        ("two-keys.p12", String::new(), "holds several private keys"),
        ("kerberos.keytab", String::new(), "is not PEM, PKCS#12 or JKS"),
        ("absent.jks", String::new(), "absent.jks, which cannot be read"),
        ("client.p12", location("truststore", "client.key"), "holds no certificate"),
        ("client.p12", format!("ssl.keystore.location={}", job.path("cut.jks")), "cut short"),
    ] {
        job.set_properties(&(properties::mutual_store(store) + &line));
        let said = job.run(&["check", "--offline"]).expect_code(78).stderr;
        assert!(
            said.contains(expected) && said.contains("client.properties, line "),
            "{store} {line}: {said}"
        );
    }
}

#[test]
fn a_store_that_is_down_fails_and_kafka_is_still_checked() {
    let mut job = job();
    job.environment.push(("AWS_ALLOW_HTTP", "true".into()));
    let output = job.run_on_cluster(&["check", "s3a://bucket/orders"]).expect_code(1).stdout;
    assert_only(&output, "FAIL ", "store", &["bucket/orders"]);
    assert!(output.contains("skip  checkpoint") && output.contains("ok    login"), "{output}");
}

#[test]
fn a_store_that_refuses_comes_with_the_permission_to_grant() {
    let mut job = job();
    let refusal = "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>";
    let store = http::serve("http", |_| (403, refusal.into()));
    job.environment.extend([("AWS_ALLOW_HTTP", "true".into()), ("AWS_ENDPOINT_URL", store)]);
    let output = job.run_on_cluster(&["check", "s3a://bucket/orders"]).expect_code(1).stdout;
    assert_only(&output, "FAIL ", "store", &["access is denied", "Allow s3:ListBucket"]);
}

#[test]
fn a_missing_checkpoint_leaves_the_topics_permission_unproved() {
    let job = job();
    job.checkpoint.delete();
    let output = assert_fails(&job, "checkpoint", &[job.checkpoint.location()]);
    assert!(output.contains("not proved without writing: Read on the job's topics"), "{output}");
}

#[test]
fn a_damaged_checkpoint_is_named_by_its_file() {
    let job = job();
    job.checkpoint.write("offsets/0", "v1\n{\"batch");
    assert_fails(&job, "checkpoint", &["offsets/0"]);
}

#[test]
fn a_closed_port_fails_at_the_broker() {
    let mut job = job();
    job.bootstrap = "127.0.0.1:1".into();
    assert_fails(&job, "broker", &["127.0.0.1:1 refused the connection"]);
}

#[test]
fn a_missing_topic_fails_alone_and_warns_among_others_and_is_not_created() {
    let job = Job::new("KAFKA", "");
    let absent = unique("topic-absent");
    job.checkpoint.finish(0, &offsets(&absent, &[1]));
    assert_fails(&job, "topics", &[&format!("the cluster has no topic {absent}")]);

    job.checkpoint.finish(0, &offsets(&job.topic, &[1, 1, 1]));
    let output = job.run(&["check"]).expect_code(0).stdout;
    assert_only(&output, "warn ", "topics", &["has no partition 2"]);
    assert!(!job.kafka.topics().contains(&absent));
}

#[test]
fn offsets_past_the_log_end_are_a_warning_about_the_cluster() {
    let job = job();
    job.checkpoint.finish(1, &offsets(&job.topic, &[9, 10]));
    let output = job.run(&["check"]).expect_code(0).stdout;
    assert_only(&output, "warn ", "topics", &["past the log end", "the job's cluster"]);
}

#[test]
fn someone_elses_group_fails_unless_it_is_to_be_taken_over() {
    let job = job();
    let theirs = offsets(&job.topic, &[7, 7]);
    job.group.commit(&theirs);
    assert_fails(&job, "group", &["someone else's offsets", "--take-over"]);
    let output = job.run(&["check", "--take-over"]).expect_code(0).stdout;
    assert_only(&output, "warn ", "group", &["will be overwritten"]);
    assert_eq!(job.committed(), theirs);
}

#[test]
fn a_group_with_live_members_fails() {
    let job = job();
    let member: BaseConsumer =
        job.kafka.client_config().set("group.id", &job.group.name).create().unwrap();
    member.subscribe(&[&job.topic]).unwrap();
    eventually("the member to join", || {
        member.poll(Duration::from_millis(100));
        (member.assignment().unwrap().count() > 0).then_some(())
    });
    assert_fails(&job, "group", &["has 1 live member"]);
}

#[test]
fn each_match_of_a_glob_gets_a_list_of_its_own() {
    let job = job();
    let [sound, damaged] = [unique("sound"), unique("damaged")]
        .map(|name| Checkpoint::at(job.path(&format!("jobs/{name}"))));
    sound.finish(0, &job.offsets_of(0));
    damaged.finish(0, &job.offsets_of(0));
    damaged.write("offsets/0", "");
    let (glob, empty) = (job.path("jobs/*"), job.path("none/*"));
    let output = job.run_on_cluster(&["check", &glob, &empty]).expect_code(1).stdout;
    let failed = failures(&output);
    assert!(
        failed[0].contains("none is empty or absent") && failed[1].contains(damaged.location()),
        "{output}"
    );
    assert!(output.contains(&format!("-> group {}\n", sound.group())), "{output}");
    assert!(output.ends_with("2 failures, 0 warnings.\n"), "{output}");
}
