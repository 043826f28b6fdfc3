//! The suite's real Prometheus.

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use url::Url;

use crate::support::site::Site;
use crate::support::{http, stack, unique};

/// Prometheus scrapes the site until this is dropped.
pub fn scrape(site: &Site) -> NamedTempFile {
    scrape_as(site, &unique("job"))
}

pub fn scrape_as(site: &Site, job: &str) -> NamedTempFile {
    let mut builder = tempfile::Builder::new();
    let file = builder.suffix(".json").tempfile_in(stack::var("PROMETHEUS_TARGETS")).unwrap();
    let targets = json!([{ "targets": [site.address], "labels": { "job": job } }]);
    std::fs::write(&file, targets.to_string()).unwrap();
    file
}

#[track_caller]
pub fn ask_prometheus(expression: &str) -> Vec<Value> {
    call_api("query", &[("query", expression)])["result"].as_array().unwrap().clone()
}

/// The `data` of the answer.
#[track_caller]
pub fn call_api(route: &str, parameters: &[(&str, &str)]) -> Value {
    let route = format!("{}/api/v1/{route}", stack::var("PROMETHEUS_URL"));
    http::get(Url::parse_with_params(&route, parameters).unwrap().as_str()).json()["data"].take()
}
