//! Lookups by time, and deadlines, as seen on the wire. The proxy injects the delays and errors.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::job::{Job, PATIENT, RECORDS};
use crate::support::kafka::Kafka;
use crate::support::wait::eventually;
use crate::support::{report, stack};
use crate::wire::{self, Exchange, OFFSET_COMMIT};

/// Past the deadline of a commit.
const SLOW: Duration = Duration::from_secs(7);

fn proxy(hook: impl Fn(&mut Exchange) + Send + Sync + 'static) -> String {
    wire::proxy(&stack::var("KAFKA_BOOTSTRAP"), hook)
}

#[test]
fn at_most_twenty_questions_by_time_are_open_and_on_a_connection_of_their_own() {
    #[derive(Default)]
    struct Seen {
        sizes: Vec<usize>,
        by_time: BTreeSet<usize>,
        prompt: BTreeSet<usize>,
    }
    let (job, seen) = (Job::new(50), Arc::new(Mutex::new(Seen::default())));
    let shared = seen.clone();
    let bootstrap = proxy(move |exchange| {
        let (mut seen, size) = (shared.lock(), exchange.questions_by_time());
        if size > 0 {
            seen.sizes.push(size);
            seen.by_time.insert(exchange.connection);
        } else if [OFFSET_COMMIT, wire::LIST_OFFSETS].contains(&exchange.api) {
            seen.prompt.insert(exchange.connection);
        }
    });
    let site = job.watch(&bootstrap, &[("CONNECTIONS", "3"), PATIENT]);
    site.wait_for("lag in time", |query| query["lag_seconds"].is_number());

    // A broker works on one request of a connection at a time.
    let Seen { sizes, by_time, prompt } = &*seen.lock();
    assert!(sizes.iter().sum::<usize>() >= 50 && sizes.iter().all(|size| *size <= 20), "{sizes:?}");
    assert!(by_time.len() == 1 && by_time.is_disjoint(prompt), "{by_time:?} and {prompt:?}");
}

#[test]
fn a_slow_lookup_holds_up_no_commit_and_no_log_end() {
    let job = Job::new(1);
    let (is_held, has_come) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicBool::new(false)));
    let commit_connections = Arc::new(Mutex::new(BTreeSet::new()));
    let shared = (is_held.clone(), has_come.clone(), commit_connections.clone());
    let bootstrap = proxy(move |exchange| {
        if exchange.api == OFFSET_COMMIT {
            shared.2.lock().insert(exchange.connection);
        }
        if exchange.questions_by_time() > 0 && !shared.1.swap(true, Relaxed) {
            eventually("the test", || (!shared.0.load(Relaxed)).then_some(()));
        }
    });
    let site = job.watch(&bootstrap, &[PATIENT]);
    eventually("a lookup", || has_come.load(Relaxed).then_some(()));

    let started = Instant::now();
    job.group.wait_for(&job.finish(1));
    report(&format!("a commit during a slow lookup took {:.1?}", started.elapsed()));
    Kafka::from_env().produce(&job.topic, &[5]);
    site.wait_for("the new log end", |query| query["lag_records"] == RECORDS + 5 - 2);

    is_held.store(false, Relaxed);
    site.wait_for("lag in time", |query| query["lag_seconds"].is_number());
    assert_eq!(commit_connections.lock().len(), 1, "the broker was given up for down");
    assert_eq!(site.daemon.lines_with(&["WARN"]), [""; 0]);
}

#[test]
fn failing_lookups_are_one_warning_and_ever_rarer() {
    const UNKNOWN_SERVER_ERROR: i16 = -1;
    let (job, failures) = (Job::new(1), Arc::new(Mutex::new(Vec::new())));
    let shared = failures.clone();
    let bootstrap = proxy(move |exchange| {
        let mut failures = shared.lock();
        if exchange.questions_by_time() > 0 && failures.len() < 3 {
            exchange.set_error(UNKNOWN_SERVER_ERROR);
            failures.push(Instant::now());
        }
    });
    let mut site = job.watch(&bootstrap, &[PATIENT]);
    site.daemon.wait_for_log(&["WARN", "lookups by time", &job.topic]);
    let query = site.wait_for("the lag", |query| query["lag_records"] == RECORDS - 1);
    assert!(query["lag_seconds"].is_null(), "{query}");

    site.wait_for("lag in time", |query| query["lag_seconds"].is_number());
    let pauses: Vec<_> =
        failures.lock().windows(2).map(|pair| (pair[1] - pair[0]).as_secs()).collect();
    assert!(pauses[0] >= 10 && pauses[1] >= 20, "{pauses:?}");
    assert_eq!(site.daemon.lines_with(&["WARN"]).len(), 1);
}

#[test]
fn the_search_can_be_turned_off() {
    let (job, asked) = (Job::new(1), Arc::new(AtomicUsize::new(0)));
    let shared = asked.clone();
    let bootstrap =
        proxy(move |exchange| _ = shared.fetch_add(exchange.questions_by_time(), Relaxed));
    let site = job.watch(&bootstrap, &[("SEARCH_BY_TIME", "false")]);
    // Each new log end takes a round of sampling, and a search would have run in that time.
    for round in 0..3 {
        let query = site.wait_for("the lag", |query| query["lag_records"] == RECORDS - 1 + round);
        assert!(query["lag_seconds"].is_null(), "{query}");
        Kafka::from_env().produce(&job.topic, &[1]);
    }
    assert_eq!(asked.load(Relaxed), 0);
}

#[test]
fn request_timeout_ms_gives_a_slow_broker_its_time() {
    let bootstrap = proxy(|exchange| {
        if exchange.api == OFFSET_COMMIT {
            sleep(SLOW);
        }
    });
    let (hasty, patient) = (Job::new(1), Job::new(1));
    hasty.watch(&bootstrap, &[]).daemon.wait_for_log(&["WARN", "kafka_unavailable"]);

    let site = patient.watch(&bootstrap, &[PATIENT]);
    site.wait_for("the commit", |query| query["committed_batch_id"] == 0);
    assert_eq!(site.daemon.lines_with(&["WARN"]), [""; 0]);
}
