//! The routes, and clients that misbehave.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use reqwest::Method;
use serde_json::{Value, json};

use crate::jobs::Fleet;
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{self, Daemon};
use crate::support::http;
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::wait::{PATIENCE, eventually};
use crate::support::{offsets, unique};

/// What the server sent before it hung up, which it must.
#[track_caller]
fn read_until_cut(mut stream: TcpStream) -> String {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn an_address_that_cannot_be_bound_is_a_clear_error() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, checkpoint) = (taken.local_addr().unwrap().to_string(), Checkpoint::new("job"));
    let run =
        ["run", checkpoint.location(), "--bootstrap-server", "127.0.0.1:1", "--listen", &address];
    let error = daemon::run(&run).expect_code(78).stderr;
    assert!(
        error.contains(&format!("cannot listen on {address}: Address already in use")),
        "{error}"
    );
    assert!(error.contains("give --listen another"), "{error}");
}

#[test]
fn every_route_answers_while_kafka_and_a_store_hang() {
    // It never accepts, so connections open and then hear nothing.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let checkpoint = Checkpoint::new("local");
    checkpoint.finish(0, &offsets("orders", &[1]));
    let run = ["run", checkpoint.location(), "s3://bucket/remote", "--bootstrap-server", &address];
    let mut command = daemon::command(&[&run[..], &["--listen", "127.0.0.1:0"]].concat());
    command.env("AWS_ENDPOINT_URL", format!("http://{address}")).env("AWS_ALLOW_HTTP", "true");
    let site = Site::of(Daemon::spawn(&mut command));

    eventually("readiness", || (site.get("/readyz").code == 200).then_some(()));
    for reason in ["kafka_unavailable", "store_unavailable"] {
        let query = site.wait_for(reason, |query| query["problem"]["reason"] == reason);
        assert_eq!(query["lag_records"], Value::Null);
    }
    for route in ["/", "/healthz", "/readyz", "/metrics"] {
        assert_eq!(site.get(route).code, 200, "{route}");
    }
}

#[test]
fn slow_and_oversized_requests_are_cut_off_and_the_sync_goes_on() {
    let (kafka, checkpoint) = (Kafka::from_env(), Checkpoint::new(&unique("job")));
    let topic = kafka.new_topic(1);
    kafka.produce(&topic, &[10]);
    let site = Site::start(&[checkpoint.location(), "--bootstrap-server", &kafka.bootstrap]);
    let send = |request: &str| {
        let mut stream = TcpStream::connect(&site.address).unwrap();
        // The server may hang up before it has heard everything.
        let _ = stream.write_all(request.as_bytes());
        stream
    };

    let unfinished: Vec<_> = (0..200).map(|_| send("GET /metrics HTTP/1.1\r\nHost: x")).collect();
    assert_eq!(site.get("/healthz").code, 200);
    checkpoint.finish(0, &offsets(&topic, &[10]));
    kafka.group(&checkpoint.group()).wait_for(&offsets(&topic, &[10]));
    for stream in unfinished {
        assert!(!read_until_cut(stream).contains("200 OK"));
    }

    let large = "x".repeat(1 << 20);
    for request in [
        format!("GET /healthz HTTP/1.1\r\nCookie: {large}\r\n\r\n"),
        format!("GET /healthz?{large} HTTP/1.1\r\n\r\n"),
        format!("POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n{large}"),
        "not HTTP at all\r\n\r\n".into(),
    ] {
        let answer = read_until_cut(send(&request));
        assert!(answer.is_empty() || answer.starts_with("HTTP/1.1 4"), "{answer}");
    }
    site.wait_for_states(&["caught_up"]);
}

#[test]
fn the_json_route_filters_cuts_and_refuses_what_it_does_not_know() {
    let fleet = Fleet::new();
    let site = Site::start(&fleet.arguments());
    site.wait_for_states(&Fleet::STATES);
    let names = |parameters: &str| {
        let report = site.get(&format!("/api/v1/queries?{parameters}")).json();
        let names = report["queries"].as_array().unwrap().iter().map(|query| query["name"].clone());
        json!([report["matched"], names.collect::<Vec<_>>()])
    };
    assert_eq!(names("limit=2"), json!([4, ["dead", "damaged"]]));
    assert_eq!(names("filter=BEHIND"), json!([1, ["behind"]]));
    assert_eq!(names(&format!("filter={}&state=stalled", fleet.topic)), json!([1, ["dead"]]));
    assert_eq!(names(&format!("group={}", fleet.group("current"))), json!([1, ["current"]]));
    assert_eq!(names("name=dead"), json!([1, ["dead"]]));
    assert_eq!(names("name=dea"), json!([0, []]));

    let report = site.get("/api/v1/queries?filter=behind&state=stalled").json();
    let counts = |key: &str| json!([report[key]["stalled"], report[key]["running"]]);
    assert_eq!((counts("states"), counts("filtered_states")), (json!([1, 1]), json!([0, 1])));

    let report = site.get("/api/v1/queries?partitions=false").json();
    assert_eq!(report["replica"], Value::Null);
    assert_eq!(report["queries"][1].get("partitions"), None);
    assert_eq!(report["queries"][1].get("recent_batches"), None);

    let refused = site.get("/api/v1/queries?state=%1Bdead");
    assert_eq!(refused.code, 400);
    for part in ["state: ", r"\u{1b}dead", "expected one of `failing`, "] {
        assert!(refused.body.contains(part), "{}", refused.body);
    }
    assert_eq!(site.get("/api/v1/queries?order=name").code, 400);
    assert_eq!(site.get("/api/v1/queries?colour=red").code, 400);
    assert_eq!(site.get("/api/v1/queries?limit=-1").code, 400);
    assert_eq!(site.get("/api/v2").code, 404);
    assert_eq!(http::request(Method::DELETE, &site.url("/api/v1/queries"), None).code, 405);
}
