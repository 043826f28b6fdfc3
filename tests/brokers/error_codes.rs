//! Error codes that the Rust binding lacks, and requests that a broker lacks. The proxy injects both.

use std::sync::Arc;
use std::sync::atomic::{AtomicI16, AtomicUsize, Ordering::Relaxed};

use crate::job::{Job, PATIENT};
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
