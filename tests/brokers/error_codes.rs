//! Errors that pass, codes that the Rust binding lacks, and requests that a broker lacks. The proxy
//! injects them all.

use std::sync::Arc;
use std::sync::atomic::{AtomicI16, AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use parking_lot::Mutex;

use crate::job::{Job, PATIENT, RECORDS};
use crate::support::daemon::{self, Daemon};
use crate::support::stack;
use crate::support::wait::eventually;
use crate::wire::{self, *};

/// In a gap of the binding's enum, just past its end, and far past it.
const UNKNOWN_CODES: [i16; 3] = [109, 140, 177];

/// Puts a code into every answer to one kind of request, unless the code is zero.
struct Spoiler {
    bootstrap: String,
    code: Arc<AtomicI16>,
    spoiled: Arc<AtomicUsize>,
}

impl Spoiler {
    fn new(api: i16, first_code: i16) -> Self {
        let (code, spoiled) = (Arc::new(AtomicI16::new(first_code)), Arc::new(AtomicUsize::new(0)));
        let shared = (code.clone(), spoiled.clone());
        let bootstrap = wire::proxy(&stack::var("KAFKA_BOOTSTRAP"), move |exchange| {
            let code = shared.0.load(Relaxed);
            if exchange.api == api && code != 0 {
                exchange.set_error(code);
                shared.1.fetch_add(1, Relaxed);
            }
        });
        Self { bootstrap, code, spoiled }
    }
}

/// Gives each code in turn to every other answer that is chosen. Also returns the codes that are left.
fn spoil_in_turn(
    codes: &[i16],
    is_chosen: impl Fn(&Exchange) -> bool + Send + Sync + 'static,
) -> (String, Arc<Mutex<Vec<i16>>>) {
    let left = Arc::new(Mutex::new(Vec::from_iter(codes.iter().flat_map(|code| [0, *code]))));
    let shared = left.clone();
    let bootstrap = wire::proxy(&stack::var("KAFKA_BOOTSTRAP"), move |exchange| {
        if is_chosen(exchange)
            && let Some(code) = shared.lock().pop().filter(|code| *code != 0)
        {
            exchange.set_error(code);
        }
    });
    (bootstrap, left)
}

#[test]
fn a_coordinator_that_asks_to_be_tried_again_fails_nothing() {
    // Those of Kafka's retriable errors that are about a group.
    for code in [7, 13, 14, 15, 16, 19, 88] {
        for api in [OFFSET_COMMIT, OFFSET_FETCH] {
            let (job, (bootstrap, left)) =
                (Job::new(1), spoil_in_turn(&[code], move |it| it.api == api));
            let mut command = job.command(&bootstrap, &[PATIENT]);
            let log = Daemon::spawn(command.arg("--once")).wait().expect_code(0).stderr;
            assert!(
                !log.contains("WARN") && left.lock().is_empty(),
                "request {api}, code {code}: {log}"
            );
            assert_eq!(job.group.offsets(&job.after(0)), job.after(0));
        }
    }
}

#[test]
fn an_election_neither_pauses_the_lookups_by_time_nor_costs_the_lag() {
    // Those of Kafka's retriable errors that a leader gives while it changes.
    const CODES: [i16; 7] = [5, 6, 9, 74, 75, 78, 100];
    let watch = |is_by_time: bool| {
        let (job, (bootstrap, left)) = (
            Job::new(1),
            spoil_in_turn(&CODES, move |it| {
                it.api == LIST_OFFSETS && (it.questions_by_time() > 0) == is_by_time
            }),
        );
        let site = job.watch(&bootstrap, &[PATIENT]);
        // Each batch calls for another search.
        for batch in (1..RECORDS as u64 - 1).take_while(|_| !left.lock().is_empty()) {
            job.finish(batch);
            site.wait_for("both lags", |query| {
                query["lag_records"] == RECORDS - 1 - batch as i64
                    && query["lag_seconds"].is_number()
            });
            sleep(Duration::from_secs(5));
        }
        assert_eq!((&*left.lock(), site.daemon.lines_with(&["WARN"])), (&vec![], vec![]));
    };
    std::thread::scope(|scope| drop([true, false].map(|it| scope.spawn(move || watch(it)))));
}

#[test]
fn a_commit_or_a_read_of_the_group_that_is_refused_with_an_unknown_code_fails_by_its_number() {
    for api in [OFFSET_COMMIT, OFFSET_FETCH] {
        for code in UNKNOWN_CODES {
            let (job, spoiler) = (Job::new(1), Spoiler::new(api, code));
            let mut command = job.command(&spoiler.bootstrap, &[PATIENT]);
            let log = Daemon::spawn(command.arg("--once")).wait().expect_code(1).stderr;
            assert!(log.contains(&format!("{}: error code {code}", job.group.name)), "{log}");
        }
    }
}

#[test]
fn an_unknown_code_in_place_of_a_log_end_is_shown_by_its_number() {
    let (job, spoiler) = (Job::new(1), Spoiler::new(LIST_OFFSETS, 177));
    let site = job.watch(&spoiler.bootstrap, &[]);
    let query = site.wait_for("the code", |query| query.to_string().contains("error code 177"));
    assert!(query["lag_records"].is_null(), "{query}");
    spoiler.code.store(0, Relaxed);
    site.wait_for("the lag", |query| query["lag_records"] == 19);
}

#[test]
fn the_daemon_outlasts_unknown_codes_in_what_librdkafka_asks_by_itself() {
    for api in [METADATA, FIND_COORDINATOR] {
        for code in UNKNOWN_CODES {
            let (job, spoiler) = (Job::new(1), Spoiler::new(api, code));
            let mut site = job.watch(&spoiler.bootstrap, &[]);
            eventually("two spoiled answers", || {
                assert!(site.daemon.is_running(), "request {api}, code {code}");
                (spoiler.spoiled.load(Relaxed) >= 2).then_some(())
            });
            spoiler.code.store(0, Relaxed);
            job.group.wait_for(&job.finish(1));
            site.daemon.stop("TERM").expect_code(0);
        }
    }
}

#[test]
fn a_broker_that_lacks_a_request_is_called_too_old() {
    let job = Job::new(1);
    let bootstrap = wire::proxy(&stack::var("KAFKA_BOOTSTRAP"), |it| it.hide_api(DELETE_GROUPS));
    let cluster = ["--bootstrap-server", &bootstrap];
    daemon::run(&[&["run", "--once", job.checkpoint.location()], &cluster[..]].concat())
        .expect_code(0);
    let forget = daemon::run(&[&["forget", &job.group.name], &cluster[..]].concat());
    let message = forget.expect_code(1).stderr;
    assert!(message.contains("too old") && message.contains("Upgrade the brokers"), "{message}");
    assert!(!message.contains("brokers are up"), "{message}");
}
