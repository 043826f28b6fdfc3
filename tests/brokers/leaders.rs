//! A cluster whose second broker comes late, or cannot be reached.

use std::thread::sleep;
use std::time::Duration;

use parking_lot::Mutex;

use crate::job::{Job, RECORDS};
use crate::support::daemon::Daemon;
use crate::support::kafka::Kafka;
use crate::support::process::cpu_seconds;
use crate::support::proxy::Proxy;
use crate::support::site::Site;
use crate::support::{report, stack, unique};
use crate::wire;

/// One test stops the second broker.
static PAIR: Mutex<()> = Mutex::new(());

/// A topic whose partition 0 is on the first broker, as are all groups.
fn job_on_first_broker(kafka: &Kafka) -> Job {
    let topic = unique("topic");
    kafka.tool("topics", &["--create", "--topic", &topic, "--replica-assignment", "1"]);
    Job::on(kafka, topic, 1)
}

/// Adds partition 1 on the second broker, and finishes batch 1 with it.
fn spread(kafka: &Kafka, job: Job) -> Job {
    let grow =
        ["--alter", "--topic", &job.topic, "--partitions", "2", "--replica-assignment", "1,2"];
    kafka.tool("topics", &grow);
    kafka.produce(&job.topic, &[0, RECORDS]);
    let job = Job { partitions: 2, ..job };
    job.finish(1);
    job
}

#[test]
fn with_the_documented_acls_a_broker_that_is_added_gets_lag() {
    let (_alone, kafka) = (PAIR.lock(), Kafka::at(&stack::var("PAIR_BOOTSTRAP")));
    stack::call(&["stack_stop", "pair-2", "TERM"]);
    let job = job_on_first_broker(&kafka);
    let login = [
        ("PROPERTIES__SECURITY_PROTOCOL", "SASL_PLAINTEXT"),
        ("PROPERTIES__SASL_MECHANISM", "PLAIN"),
        ("PROPERTIES__SASL_USERNAME", "documented"),
        ("PROPERTIES__SASL_PASSWORD", "dummy"),
    ];
    let site = job.watch(&stack::var("PAIR_LOGIN_BOOTSTRAP"), &login);
    site.wait_for("lag in time", |query| query["lag_seconds"].is_number());

    stack::call(&["stack_rerun", "pair-2"]);
    stack::call(&["kafka_wait", "pair-2"]);
    let _job = spread(&kafka, job);
    site.wait_for("the lag on the new broker", |query| {
        let partition = &query["partitions"][1];
        partition["lag_records"] == RECORDS - 2 && partition["lag_seconds"].is_number()
    });
}

#[test]
fn a_leader_that_refuses_connections_is_one_warning_and_is_not_hammered() {
    const WATCHED: Duration = Duration::from_secs(10);
    let (_alone, kafka) = (PAIR.lock(), Kafka::at(&stack::var("PAIR_BOOTSTRAP")));
    let job = spread(&kafka, job_on_first_broker(&kafka));
    let closed = format!("127.0.0.1:{}", stack::call(&["free_port"]).trim());
    let (second, shown) = (stack::var("PAIR_2_BOOTSTRAP"), closed.clone());
    let bootstrap = wire::proxy(&kafka.bootstrap, move |it| it.advertise(&second, &shown));
    // Only librdkafka's own log shows the connections that are refused.
    let mut command = job.command(&bootstrap, &[("PROPERTIES__DEBUG", "broker")]);
    let mut site =
        Site::of(Daemon::spawn(command.args(["--listen", "127.0.0.1:0", "--log-level", "debug"])));
    job.group.wait_for(&job.after(1));

    // The first request finds out the hard way.
    site.daemon.wait_for_log(&["WARN", "partitions_unknown", &format!("broker 2 at {closed}")]);
    let attempts = || site.daemon.lines_with(&["Connecting to", &closed]).len();
    let before = (cpu_seconds(site.daemon.pid()), attempts());
    sleep(WATCHED);
    let share = (cpu_seconds(site.daemon.pid()) - before.0) / WATCHED.as_secs_f64();
    let attempts = attempts() - before.1;
    report(&format!(
        "a leader that refuses: {attempts} attempts in {WATCHED:?}, and {:.1}% of a core",
        share * 100.0
    ));
    assert!(before.1 > 0 && attempts < 100, "{attempts} attempts after the first {}", before.1);

    let query = site.wait_for("the cause", |query| query.to_string().contains("broker 2 at"));
    assert!(
        query["lag_records"] == RECORDS - 2 && query["partitions"][1]["lag_records"].is_null(),
        "{query}"
    );
    job.group.wait_for(&job.finish(2));

    let _open = Proxy::start(&closed, &stack::var("PAIR_2_BOOTSTRAP"));
    site.daemon.wait_for_log(&["INFO", "recovered", "partitions_unknown"]);
    site.wait_for("the lag", |query| query["lag_records"] == 2 * (RECORDS - 3));
    let warnings = site.daemon.lines_with(&["WARN"]);
    assert_eq!(warnings.len(), 1, "{warnings:?}");
}
