//! The manual has every alert, metric and field.

use std::collections::BTreeSet;
use std::fs;

use crate::jobs::Fleet;
use crate::metrics::{ALERTS, metric_names};
use crate::prometheus::call_api;
use crate::support::site::Site;

#[test]
fn every_alert_links_to_an_entry_of_the_runbook() {
    let runbook = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/runbook.md");
    let runbook = fs::read_to_string(runbook).unwrap();
    let headings = runbook.lines().filter(|line| line.starts_with("##"));
    let headings: BTreeSet<_> = headings.map(|line| line.trim_matches(['#', ' ', '`'])).collect();
    let groups = call_api("rules", &[]);
    let rules = groups["groups"][0]["rules"].as_array().unwrap();
    let rules = Vec::from_iter(rules.iter().filter(|rule| rule["type"] == "alerting"));
    assert_eq!(rules.len(), ALERTS.matches("- alert:").count());
    for rule in rules {
        let name = rule["name"].as_str().unwrap();
        assert!(headings.contains(name), "docs/runbook.md has no heading {name}");
        let link = format!("docs/runbook.md#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
    }
}

#[test]
fn every_metric_and_field_is_in_the_manual() {
    let pages = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/docs")).unwrap();
    let pages = pages.map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let manual: String = pages.map(|path| fs::read_to_string(path).unwrap()).collect();

    let fleet = Fleet::new();
    let site = Site::start(&[
        "--config",
        &fleet.configure("partition_metrics = true", &[("dead", "dead")]),
    ]);
    site.wait_for_states(&["stalled"]);
    let (report, metrics) = (site.get("/api/v1/queries").json(), site.get("/metrics").body);
    let query = &report["queries"][0];
    let objects = [&report, query, &query["partitions"][0], &query["recent_batches"][0]];
    let fields = objects.into_iter().flat_map(|it| it.as_object().unwrap().keys()).map(|it| &**it);
    let names = metric_names(&metrics).into_iter();
    let names = names.filter(|name| !name.starts_with("sync_duration_seconds_")).chain(fields);
    let missing = BTreeSet::from_iter(names.filter(|name| !manual.contains(&format!("`{name}`"))));
    assert_eq!(missing, BTreeSet::new());
}
