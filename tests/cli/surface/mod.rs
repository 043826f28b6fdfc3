//! Pins what must keep working in every later release. A snapshot may gain lines, but never lose one.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};
use snapbox::{assert_data_eq, file};

use crate::NO_BROKER;
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{Daemon, command, run};
use crate::support::site::Site;
use crate::support::{http, offsets};

const TOKEN: &str = "a-token-for-tests";

fn lines(items: impl IntoIterator<Item = String>) -> String {
    BTreeSet::from_iter(items).into_iter().map(|line| line + "\n").collect()
}

/// The path of each value in a document.
fn fields(path: &str, value: &Value) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(object) if !path.ends_with("offsets") => {
            object.iter().flat_map(|(key, value)| fields(&format!("{path}.{key}"), value)).collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|item| fields(&format!("{path}[]"), item)).collect()
        }
        _ => Vec::new(),
    };
    if children.is_empty() { vec![path.into()] } else { children }
}

fn job_in_a_batch() -> Checkpoint {
    let checkpoint = Checkpoint::new("orders");
    checkpoint.finish(0, &offsets("orders", &[1]));
    checkpoint.plan(1, &offsets("orders", &[2]));
    checkpoint
}

/// A daemon that shows all that it can without Kafka.
fn site(checkpoint: &Checkpoint) -> Site {
    let mut run = command(&["run", checkpoint.location(), "--bootstrap-server", NO_BROKER]);
    run.args(["--listen", "127.0.0.1:0"]).env("SPARK_OFFSET_SYNC__PARTITION_METRICS", "true");
    let site = Site::of(Daemon::spawn(run.env("SPARK_OFFSET_SYNC__LISTENER__TOKEN", TOKEN)));
    let query = site.wait_for("the query", |query| query["query_id"].is_string());
    let snapshot = json!({
        "version": 1, "id": query["query_id"], "run_id": "run", "run_started_at": 1, "sequence": 1,
        "name": "orders", "state": "running", "error": null,
        "progress": {
            "batch": 0, "started_at": 1, "duration_ms": 1, "input_records_per_second": 2,
            "processing_records_per_second": 3, "sources": [{ "description": "Kafka", "end_offset": null }],
        },
    });
    assert_eq!(http::post_with_token(&site.url("/api/v1/events"), TOKEN, &snapshot).code, 204);
    let figures = json!({
        "input_records_per_second": 2.0, "processing_records_per_second": 3.0, "batch_duration_seconds": 0.001,
    });
    site.wait_for("the snapshot", |query| query["listener"] == figures);
    site
}

#[test]
fn flags_variables_and_exit_codes() {
    let help = |command: &[&str]| run(&[command, &["--help"]].concat()).expect_code(0).stdout;
    let commands = ["run", "lag", "check", "inspect", "forget", "groups"].map(|name| help(&[name]));
    assert_data_eq!(help(&[]) + "\n" + &commands.join("\n"), file!["help.txt"].raw());
}

#[test]
fn configuration_keys() {
    for file in ["keys.toml", "keys-of-replicas.toml"] {
        let mut check = command(&["check", "--offline", "--config", file]);
        check.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/surface"));
        Daemon::spawn(&mut check).wait().expect_code(0);
    }
}

#[test]
fn json_of_inspect() {
    let printed =
        run(&["inspect", job_in_a_batch().location(), "--history", "--format", "json"]).stdout;
    let fields = fields("", &serde_json::from_str(&printed).unwrap());
    assert_data_eq!(lines(fields), file!["inspect.txt"].raw());
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn json_of_check() {
    let checkpoint = job_in_a_batch();
    let check =
        ["check", checkpoint.location(), "--bootstrap-server", NO_BROKER, "--format", "json"];
    let fields = fields("", &serde_json::from_str(&run(&check).expect_code(1).stdout).unwrap());
    assert_data_eq!(lines(fields), file!["check.txt"].raw());
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn routes_json_and_metrics() {
    let checkpoint = job_in_a_batch();
    let site = site(&checkpoint);
    for route in ["/", "/healthz", "/readyz"] {
        assert_eq!(site.get(route).code, 200, "{route}");
    }
    assert_eq!(http::request(Method::POST, &site.url("/api/v1/events"), None).code, 401);

    let all = "filter=orders&name=orders&group=spark-orders&state=failing&order=steady&limit=1&partitions=true&fold=true";
    let mut document = site.get(&format!("/api/v1/queries?{all}")).json();
    // Whether it has a sample yet depends on timing.
    document["queries"][0]["history"]["lag_records"] = Value::Null;
    assert_data_eq!(lines(fields("", &document)), file!["queries.txt"].raw());

    let metrics = site.get("/metrics").body;
    let families = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")).map(Into::into);
    let series = metrics.lines().filter_map(|line| line.split_once('{')?.1.split_once('}'));
    let labels = series.map(|(labels, _)| {
        let names = labels.split(',').filter_map(|label| Some(label.split_once('=')?.0));
        format!("labels: {}", names.collect::<Vec<_>>().join(" "))
    });
    assert_data_eq!(lines(families.chain(labels)), file!["metrics.txt"].raw());
}
