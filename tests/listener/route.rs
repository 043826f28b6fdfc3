//! The events route, with snapshots written by hand.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::checkpoint::{Checkpoint, to_json};
use crate::support::http::{self, Response};
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::wait::eventually;
use crate::support::{Offsets, offsets, unique};
use crate::{TOKEN, listen};

fn open(more: &str) -> Site {
    listen("127.0.0.1:0", &format!("commit_unwatched = true\n{more}"))
}

fn snapshot(name: &str, run: u64, batch: u64, end: &Offsets) -> Value {
    let sources = json!([{ "description": "Kafka", "end_offset": to_json(end) }]);
    json!({
        "version": 1, "id": name, "name": name, "run_id": format!("run-{run}"), "run_started_at": run,
        "sequence": batch, "state": "running", "progress": { "batch": batch, "started_at": 1, "sources": sources },
    })
}

fn post(site: &Site, snapshot: &Value) -> Response {
    http::post_with_token(&site.url("/api/v1/events"), TOKEN, snapshot)
}

/// Sends the headers and `body`, which may be less than they announce, and returns the answer.
fn post_raw(site: &Site, headers: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(&site.address).unwrap();
    let head = "POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nConnection: close";
    write!(stream, "{head}\r\n{headers}\r\n\r\n{body}").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn each_bad_request_is_refused_with_its_cause() {
    let site = open("max_queries = 1");
    let bearer =
        |token, length| format!("Authorization: Bearer {token}\r\nContent-Length: {length}");
    for (headers, body, code, cause) in [
        ("Content-Length: 2".into(), "{}", 401, "missing or wrong"),
        (bearer("not-the-right-token", 2), "{}", 401, "missing or wrong"),
        (bearer(TOKEN, 5), "{\"ver", 400, "EOF while parsing a string at line 1 column 5"),
        (bearer(TOKEN, 2), "{}", 400, "missing field `version`"),
        (bearer(TOKEN, (4 << 20) + 1), "", 413, "4 MiB"),
    ] {
        let answer = post_raw(&site, &headers, body);
        assert!(answer.starts_with(&format!("HTTP/1.1 {code}")), "{answer}");
        assert!(answer.contains(cause), "{answer}");
    }
    assert_eq!(site.queries(), [] as [Value; 0]);
    let [first, second] =
        ["a", "b"].map(|name| post(&site, &snapshot(name, 1, 0, &Offsets::new())));
    assert_eq!((first.code, second.code), (204, 429));
    assert!(second.body.contains("listener.max_queries"));
}

#[test]
fn the_route_is_off_without_a_token() {
    let site = Site::start(&["/nowhere", "--bootstrap-server", &Kafka::from_env().bootstrap]);
    assert_eq!(post(&site, &json!({})).code, 404);
}

#[test]
fn only_a_new_run_moves_offsets_back() {
    let (kafka, site, name) = (Kafka::from_env(), open(""), unique("job"));
    let (topic, group) = (kafka.new_topic(1), kafka.group(&format!("spark-{name}")));
    let at = |offset| offsets(&topic, &[offset]);
    let send = |run, batch, offset| post(&site, &snapshot(&name, run, batch, &at(offset))).code;
    kafka.produce(&topic, &[50]);
    assert_eq!(send(2, 5, 50), 204);
    group.wait_for(&at(50));

    assert_eq!([send(2, 4, 40), send(2, 5, 45), send(1, 9, 30)], [204; 3]);
    let restarted = site.daemon.lines_with(&["committed"]).len();
    assert_eq!(send(3, 2, 20), 204);
    group.wait_for(&at(20));
    let commits = site.daemon.lines_with(&["committed"]).split_off(restarted);
    assert!(commits.iter().all(|line| line.ends_with("batch=5") || line.ends_with("batch=2")));
    let step_back = site.daemon.lines_with(&["following"]);
    assert!(matches!(&step_back[..], [line] if line.contains("from=5 to=2")), "{step_back:?}");
}

#[test]
fn a_sender_cannot_leave_the_template_or_overwrite_a_real_consumer() {
    let (kafka, prefix) = (Kafka::from_env(), unique("ours"));
    let site = open(&format!("[defaults]\ngroup = '{prefix}-{{name}}'"));
    let at = offsets(&kafka.new_topic(1), &[0]);
    let mut odd = snapshot("../x:\n{name}", 1, 0, &at);
    odd["group"] = "billing".into();
    post(&site, &odd);
    let query = site.wait_for("the query", |query| query["group"].is_string());
    let group = query["group"].as_str().unwrap();
    assert!(group.starts_with(&prefix) && !group.contains(['/', ':', '\n']), "{group}");
    kafka.group(group).wait_for(&at);

    let taken = kafka.group(&format!("{prefix}-taken"));
    taken.commit(&at);
    post(&site, &snapshot("taken", 1, 0, &at));
    site.wait_for("the refusal", |query| query["problem"]["reason"] == "group_conflict");
    assert_eq!(taken.marks(&at), [""]);
}

#[test]
fn a_watched_checkpoint_beats_the_report_and_an_unwatched_one_needs_leave() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new(&unique("job")));
    let topic = kafka.new_topic(1);
    let at = |offset| offsets(&topic, &[offset]);
    kafka.produce(&topic, &[50]);
    checkpoint.finish(0, &at(10));
    let (name, group) = (unique("named"), kafka.group(&checkpoint.group()));
    let query = format!("checkpoint = '{}'\ngroup = '{}'", checkpoint.location(), group.name);
    let site = listen("127.0.0.1:0", &format!("[queries.job]\n{query}"));
    let id = site.wait_for("its id", |query| query["query_id"].is_string())["query_id"].clone();

    assert_eq!(post(&site, &snapshot(&unique("stranger"), 1, 1, &at(30))).code, 204);
    let mut failed = snapshot(&name, 1, 1, &at(40));
    (failed["id"], failed["state"]) = (id, "failed".into());
    failed["error"] = "out of memory\n\tat somewhere".into();
    post(&site, &failed);
    let query = site.wait_for("the failure", |query| query["problem"]["reason"] == "job_failed");
    let problem = query["problem"].to_string();
    assert!(problem.contains("out of memory") && !problem.contains("somewhere"), "{problem}");

    // A window full of one offset is what Burrow calls STALL. Without the event that takes minutes.
    let before = site.daemon.lines_with(&["committed"]).len();
    let commits = || site.daemon.lines_with(&["committed"]).len();
    eventually("ten repeats", || (commits() >= before + 10).then_some(()));
    assert_eq!((group.offsets(&at(0)), site.queries().len()), (at(10), 1));
}
