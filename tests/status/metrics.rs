//! Metrics and alerts, as Prometheus and promtool see them.

use std::collections::BTreeSet;
use std::fs::File;
use std::time::Instant;

use serde_json::json;
use tempfile::NamedTempFile;

use crate::dashboard::DASHBOARD;
use crate::jobs::{Fleet, ODD_NAME};
use crate::prometheus::{ask_prometheus, call_api, scrape, scrape_as};
use crate::support::daemon::{self, Daemon};
use crate::support::site::Site;
use crate::support::wait::{eventually, eventually_eq};
use crate::support::{stack, unique};

const ALERTS: &str = include_str!("../../deploy/prometheus/alerts.yml");
const MANUAL: &str = include_str!("../../docs/status.md");

#[track_caller]
fn check_with_promtool(metrics: &str) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, metrics).unwrap();
    let mut promtool = stack::command(&["promtool", "check", "metrics"]);
    let output = promtool.stdin(File::open(&file).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}\n{metrics}", String::from_utf8_lossy(&output.stderr));
    let series = metrics.lines().filter(|line| !line.starts_with('#'));
    let series: Vec<_> = series.map(|line| line.rsplit_once(' ').unwrap().0).collect();
    assert_eq!(BTreeSet::from_iter(&series).len(), series.len(), "a series repeats:\n{metrics}");
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter_map(|word| word.strip_prefix("spark_offset_sync_")).collect()
}

#[test]
fn the_alerts_pass_their_unit_tests() {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus/alerts.test.yml");
    assert!(stack::call(&["promtool", "test", "rules", tests]).contains("SUCCESS"));
}

#[test]
fn every_alert_links_to_an_entry_of_the_runbook() {
    let runbook = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/runbook.md");
    let runbook = std::fs::read_to_string(runbook).unwrap();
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
fn the_alerts_find_the_dead_job_and_no_other() {
    let fleet = Fleet::new();
    let cluster = unique("cluster");
    let site = Site::start(&[&fleet.arguments()[..], &["--cluster", &cluster]].concat());
    let _scraping = scrape(&site);
    let of_cluster = format!("kafka_cluster=\"{cluster}\"");
    let lag = format!("spark_offset_sync_lag_records{{{of_cluster},query=\"behind\"}}");
    assert_eq!(eventually("a scrape", || ask_prometheus(&lag).pop())["value"][1], "3600");
    eventually_eq("the alerts about jobs", &vec![json!(["SparkJobStalled", "dead"])], || {
        let alerts = ask_prometheus(&format!("ALERTS{{{of_cluster}}}"));
        alerts.iter().map(|it| json!([it["metric"]["alertname"], it["metric"]["query"]])).collect()
    });
}

#[test]
fn an_alert_bears_its_team_and_keeps_firing_through_a_restart_at_another_address() {
    let (fleet, job) = (Fleet::new(), unique("job"));
    let config = fleet.configure("", &[("dead", "dead")]);
    let start = || {
        let mut command = daemon::command(&["run", "--listen", "127.0.0.1:0", "--config", &config]);
        let site = Site::of(Daemon::spawn(
            command.env("SPARK_OFFSET_SYNC__DEFAULTS__LABELS__TEAM", "finance"),
        ));
        (scrape_as(&site, &job), site)
    };
    let firing = format!(
        r#"ALERTS{{job="{job}",alertname="SparkJobStalled",alertstate="firing",team="finance"}}"#
    );
    let state = format!(r#"spark_offset_sync_query_state{{job="{job}",state="stalled"}}"#);
    let running = start();
    eventually("the alert", || ask_prometheus(&firing).pop());

    drop(running);
    let hold_until = |what: &str, is_over: &dyn Fn() -> bool| {
        eventually(what, || {
            assert_eq!(ask_prometheus(&firing).len(), 1);
            is_over().then_some(())
        })
    };
    hold_until("the series to go", &|| ask_prometheus(&state).is_empty());
    let went_at = Instant::now();
    hold_until("20 s without a daemon", &|| went_at.elapsed().as_secs() >= 20);
    let _running = start();
    hold_until("the series to be back", &|| !ask_prometheus(&state).is_empty());
    let came_at = Instant::now();
    hold_until("a few evaluations", &|| came_at.elapsed().as_secs() >= 5);
}

#[test]
fn promtool_accepts_odd_and_shared_names_and_prometheus_reads_them_back() {
    let fleet = Fleet::new();
    // These have one name. They get no group, and nothing else tells those apart.
    for twin in ["twins/a.b.c/d", "twins/a.b/c.d", "twins/a/b.c.d"] {
        fleet.job(twin).finish(0, &fleet.at(1));
    }
    let spelled_alike = r"a\nb";
    let queries = [
        (ODD_NAME, "behind"),
        ("a\nb", "dead"),
        (spelled_alike, "current"),
        ("damaged", "damaged"),
    ];
    let twins = fleet.folder.path().join("twins/*/*");
    let table = format!("checkpoint = {twins:?}\ngroup = {:?}", fleet.group("twins"));
    let head = format!("partition_metrics = true\n[queries.twins]\n{table}");
    let site = Site::start(&["--config", &fleet.configure(&head, &queries)]);
    let states = ["failing", "failing", "failing", "failing", "stalled", "running", "caught_up"];
    site.wait_for_states(&states);
    site.wait_for("the first ages", |query| query["trend"].is_string());

    let metrics = site.get("/metrics").body;
    check_with_promtool(&metrics);
    assert!(!metrics.contains(['\x1b', '\u{9b}', '\u{202e}']));
    let _scraping = scrape(&site);
    let group = fleet.group("behind");
    let lag = format!("spark_offset_sync_partition_lag_records{{group=\"{group}\"}}");
    let series = eventually("a scrape", || ask_prometheus(&lag).pop());
    assert_eq!(series["metric"]["query"], crate::jobs::ODD_NAME_SPELLED);
    assert_eq!(
        (&series["metric"]["partition"], &series["value"][1]),
        (&json!("0"), &json!("3600"))
    );

    let exported = metric_names(&metrics);
    for name in metric_names(ALERTS).union(&metric_names(DASHBOARD)) {
        assert!(exported.contains(name), "{name} is used but not exported");
    }
    for name in exported.iter().filter(|name| !name.starts_with("sync_duration_seconds_")) {
        assert!(MANUAL.contains(&format!("`{name}`")), "{name} is not in docs/status.md");
    }
}

#[test]
fn a_removed_query_takes_its_series_along_and_partitions_have_none_unless_asked() {
    let fleet = Fleet::new();
    let config = fleet.configure("", &[("stays", "behind"), ("goes", "current")]);
    let mut site = Site::start(&["--config", &config]);
    site.wait_for_states(&["running", "caught_up"]);
    let metrics = site.get("/metrics").body;
    check_with_promtool(&metrics);
    assert!(metrics.contains("query=\"goes\"") && !metrics.contains("partition="), "{metrics}");

    fleet.configure("", &[("stays", "behind")]);
    site.daemon.signal("HUP");
    site.wait_for_states(&["running"]);
    let metrics = site.get("/metrics").body;
    assert!(metrics.contains("query=\"stays\"") && !metrics.contains("goes"), "{metrics}");
}

#[test]
fn a_checkpoint_that_cannot_be_read_has_no_lag_until_it_can_again() {
    let fleet = Fleet::new();
    let site = Site::start(&["--config", &fleet.configure("", &[("job", "dead")])]);
    site.wait_for_states(&["stalled"]);
    let (home, away) = (fleet.folder.path().join("dead"), fleet.folder.path().join("away"));
    std::fs::rename(&home, &away).unwrap();
    site.wait_for("the loss to show", |query| query["problem"]["reason"] == "checkpoint_missing");
    let metrics = site.get("/metrics").body;
    for absent in ["lag_records{", "lag_seconds{", "retention_margin_seconds{", "lost_records{"] {
        assert!(!metrics.contains(absent), "{metrics}");
    }
    std::fs::rename(&away, &home).unwrap();
    site.wait_for("the lag to be back", |query| query["lag_records"] == 1800);
}
