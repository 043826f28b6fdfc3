//! What a job's listener adds to its status.

use serde_json::json;

use crate::jobs::now;
use crate::support::checkpoint::to_json;
use crate::support::daemon::{self, Daemon};
use crate::support::http;
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::{Offsets, offsets, stack, unique};

const TOKEN: &str = "a-token-for-tests";

/// A daemon with no query until a listener reports one.
pub fn site() -> Site {
    let (bootstrap, group) = (stack::var("KAFKA_BOOTSTRAP"), unique("heard") + "-{name}");
    let mut command = daemon::command(&["run", "--listen", "127.0.0.1:0", "--group", &group]);
    command.args(["--bootstrap-server", &bootstrap]);
    command.env("SPARK_OFFSET_SYNC__LISTENER__TOKEN", TOKEN);
    Site::of(Daemon::spawn(command.env("SPARK_OFFSET_SYNC__LISTENER__COMMIT_UNWATCHED", "true")))
}

pub fn report(site: &Site, finished: &Offsets, state: &str) {
    let millis = (now() * 1000.0) as u64;
    let snapshot = json!({
        "version": 1, "id": "aaaaaaaa-0000-4000-8000-000000000000", "name": "orders",
        "run_id": "run", "run_started_at": 1, "sequence": millis, "state": state, "error": "out of memory",
        "progress": {
            "batch": 3, "started_at": millis, "duration_ms": 1500, "input_records_per_second": 20.0, "processing_records_per_second": 80.5,
            "sources": [{ "description": "KafkaV2", "end_offset": to_json(finished) }],
        },
    });
    let response = http::post_with_token(&site.url("/api/v1/events"), TOKEN, &snapshot);
    assert_eq!(response.code, 204, "{}", response.body);
}

#[test]
fn sparks_own_figures_show_and_a_failed_job_keeps_its_lag() {
    let (kafka, site) = (Kafka::from_env(), site());
    let topic = kafka.new_topic(1);
    kafka.produce(&topic, &[10]);
    let has_series = |name: &str, end: &str| {
        let metrics = site.get("/metrics").body;
        assert!(!metrics.contains(TOKEN));
        let start = format!("spark_offset_sync_{name}{{");
        metrics.lines().any(|line| line.starts_with(&start) && line.ends_with(end))
    };

    report(&site, &offsets(&topic, &[4]), "running");
    let query = site.wait_for("the job", |query| query["state"] == "running");
    assert_eq!(query["spark_name"], "orders");
    let figures = json!({ "input_records_per_second": 20.0, "processing_records_per_second": 80.5, "batch_duration_seconds": 1.5 });
    assert_eq!(query["listener"], figures);
    assert!(has_series("listener_info", "spark_name=\"orders\"} 1"));
    assert!(has_series("listener_input_records_per_second", " 20"));
    assert!(has_series("listener_processing_records_per_second", " 80.5"));
    assert!(has_series("listener_batch_duration_seconds", " 1.5"));

    report(&site, &offsets(&topic, &[4]), "failed");
    let query = site.wait_for("the failure", |query| query["problem"]["reason"] == "job_failed");
    assert_eq!((&query["state"], &query["lag_records"]), (&json!("failing"), &json!(6)));
    assert!(has_series("query_problem", "reason=\"job_failed\"} 1"));
}
