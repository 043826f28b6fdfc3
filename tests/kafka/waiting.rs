//! A checkpoint or a broker that is not there yet, or not any more.

use std::net::TcpListener;

use crate::job::Job;
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::Kafka;
use crate::support::proxy::Proxy;
use crate::support::stack;

fn unused_address() -> String {
    format!("127.0.0.1:{}", stack::call(&["free_port"]).trim())
}

#[test]
fn it_waits_for_a_checkpoint_and_says_so() {
    let job = Job::new();
    job.checkpoint.delete();
    let mut daemon = job.start(&[]);
    daemon.wait_for_log(&["checkpoint_missing", job.checkpoint.location(), "not created yet"]);

    job.checkpoint.create();
    job.group.wait_for(&job.finish(0, &[10, 20]));
    daemon.wait_for_log(&["syncing", &job.group.name]);
}

#[test]
fn it_waits_for_a_broker_and_says_so() {
    let job = Job::new();
    let first = job.finish(0, &[10, 20]);
    let address = unused_address();
    let mut daemon =
        Daemon::start(&["run", job.checkpoint.location(), "--bootstrap-server", &address]);
    daemon.wait_for_log(&["kafka_unavailable", &address]);

    let _way_to_the_broker = Proxy::start(&address, &job.kafka.bootstrap);
    job.group.wait_for(&first);
}

#[test]
fn once_waits_for_neither() {
    let job = Job::new();
    job.finish(0, &[10, 20]);
    let address = unused_address();
    let run = ["run", job.checkpoint.location(), "--once", "--bootstrap-server", &address];
    let no_broker = daemon::run(&run).expect_code(1);
    assert!(no_broker.stderr.contains(&address), "{no_broker:?}");

    job.checkpoint.delete();
    let no_checkpoint = job.once(&[]).expect_code(1);
    assert!(no_checkpoint.stderr.contains("no checkpoint at"), "{no_checkpoint:?}");
}

#[test]
fn the_last_sync_gives_up_on_a_broker_that_never_answers() {
    let job = Job::new();
    job.finish(0, &[10, 20]);
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = mute.local_addr().unwrap().to_string();
    let mut daemon =
        Daemon::start(&["run", job.checkpoint.location(), "--bootstrap-server", &address]);
    daemon.wait_for_log(&["kafka_unavailable"]);
    daemon.stop("TERM").expect_code(0);
}

#[test]
fn an_outage_is_logged_once_and_the_retry_carries_the_newest_batch() {
    let job = Job::on(Kafka::at(&stack::var("SPARE_BOOTSTRAP")));
    let first = job.finish(0, &[10, 20]);
    let mut daemon = job.start(&["--log-level", "debug"]);
    job.group.wait_for(&first);

    stack::call(&["stack_stop", "spare"]);
    job.finish(1, &[30, 40]);
    daemon.wait_for_log(&["WARN", "kafka_unavailable"]);
    job.finish(2, &[50, 60]);
    let newest = job.finish(3, &[70, 80]);
    // A repeat is only a debug line. The second shows that a whole try began after batch 3.
    let repeats = daemon.lines_with(&["still failing", "kafka_unavailable"]).len();
    daemon.wait_for_nth_log(repeats + 2, &["still failing", "kafka_unavailable"]);
    stack::call(&["stack_rerun", "spare"]);

    job.group.wait_for(&newest);
    let recovered = daemon.wait_for_log(&["recovered"]);
    let failures = recovered.split_once("count=").and_then(|(_, rest)| rest.split(' ').next());
    assert!(failures.unwrap().parse::<usize>().unwrap() >= 3, "{recovered}");
    // If the outage lasts long enough, the lookups by time warn of it too, once for all queries.
    assert_eq!(daemon.lines_with(&["WARN", "sync{", "kafka_unavailable"]).len(), 1);
    for stale in ["batch=1", "batch=2"] {
        assert_eq!(daemon.lines_with(&["committed", stale]), [""; 0]);
    }
}
