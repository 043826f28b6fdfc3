//! What the page says of each kind of query.

use std::time::Duration;

use serde_json::json;

use super::{NAMES, row};
use crate::browser::{Browser, ENTER};
use crate::jobs::{Fleet, ODD_NAME, ODD_NAME_SPELLED, delete_before, now, run_at};
use crate::listener;
use crate::support::checkpoint::offsets_file;
use crate::support::daemon::Daemon;
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::unique;
use crate::support::wait::eventually;

#[test]
fn the_page_shows_healthy_stalled_and_failing_queries_and_follows_them() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let site = Site::start(&fleet.arguments());
    browser.open(&site.url("/"));
    browser.wait_for(".badge", &["Stalled", "Failing", "Running", "Caught up"]);
    assert_eq!(browser.texts(NAMES), Fleet::NAMES);
    assert_eq!(browser.texts("td.behind small"), ["1,800 records", "3,600 records", "0 records"]);
    assert_eq!(browser.texts("tbody[data-state=failing] .figure"), ["unknown"]);
    assert!(browser.texts(".note")[1].contains("damaged/offsets/3"));
    assert_eq!(browser.texts(&row("damaged", ".batch")), ["unknown"]);
    browser.wait_for(".note code", &["in_batch", "checkpoint_invalid", "max_offsets_per_trigger"]);
    assert_eq!(browser.texts(&row("behind", ".busy")), ["25%at 12/s"]);
    assert!(browser.texts(&row("dead", ".note"))[0].contains("batch 8 was planned at"));
    assert!(browser.texts(&row("dead", ".note small"))[0].starts_with("The job is stuck"));
    // Kafka keeps records for 7 days, and the oldest that waits is half an hour old.
    browser.wait_for(&row("dead", ".loss"), &["6 d 23 h"]);
    assert_eq!(browser.texts(&row("current", ".loss")), ["–"]);
    assert_eq!(browser.evaluate("document.title"), "(2) Spark streaming lag");
    eventually("a chart for each known lag", || {
        let charts = browser.texts("svg.chart");
        (charts.len() == 3 && charts[0].ends_with("at most 1,800 records")).then_some(())
    });

    browser.type_into("tbody[data-state=stalled] .name", ENTER);
    browser.wait_for(
        ".partitions td:is(:nth-child(2), :nth-child(n+6))",
        &["1,800", "0", "5,400", "5,410", "7,200"],
    );
    let margin = "5,400 records, already finished, will be deleted before any that waits";
    assert_eq!(browser.texts("dd").last().unwrap(), margin);
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let backgrounds = ["dark", "light"].map(|scheme| {
        browser.prefer_colors(scheme);
        browser.screenshot(&format!("status-{scheme}"));
        background()
    });
    assert_ne!(backgrounds[0], backgrounds[1]);

    fleet.dead.finish(9, &fleet.at(7200));
    browser.wait_for(&row("dead", ".badge"), &["Caught up"]);
    assert_eq!(browser.texts(&row("dead", ".note")), [""; 0]);
    assert_eq!(browser.texts("#replica"), [""; 0]);

    let origins =
        "[...new Set(performance.getEntriesByType('resource').map(it => new URL(it.name).host))]";
    assert_eq!(browser.evaluate(origins), json!([site.address]));
    assert_eq!(browser.complaints(), json!([]));
    let policy = &site.get("/").headers["content-security-policy"];
    assert!(policy.to_str().unwrap().starts_with("default-src 'none'; script-src 'self';"));
}

#[test]
fn the_page_keeps_odd_names_text_and_copes_with_no_queries() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let odd =
        Site::start(&["--config", &fleet.configure("", &[(ODD_NAME, "behind"), ("x", "<b>y")])]);
    odd.wait_for_states(&["failing", "running"]);
    browser.open(&odd.url("/"));
    browser.wait_for(NAMES, &["x", ODD_NAME_SPELLED]);
    browser.click("tbody[data-state=failing] .name");
    eventually("the checkpoint's path", || {
        browser.texts("dd").into_iter().find(|it| it.ends_with("/<b>y"))
    });
    assert!(browser.texts(".note")[0].contains("/<b>y"));
    assert_eq!(browser.evaluate("document.querySelectorAll('#queries :is(img, b)').length"), 0);

    browser.click("tbody:last-child .name");
    browser.open(browser.evaluate("location.href").as_str().unwrap());
    browser.wait_for(".open .name", &["x", ODD_NAME_SPELLED]);

    let spare = listener::site();
    browser.open(&spare.url("/"));
    browser.wait_for(
        "#empty",
        &["This daemon has no queries now. They appear here as it finds them."],
    );
    browser.screenshot("status-empty");
    listener::report(&spare, &fleet.at(7000), "failed");
    browser.wait_for(".badge", &["Job failed"]);
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn the_page_shows_labels_limits_losses_old_releases_and_jobs_without_kafka() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let minutes = |count: u64| Duration::from_secs(60 * count);
    fleet.job("lake/fraud/scorer/v1").finish_ago(5, &fleet.at(100), minutes(100));
    fleet.job("lake/fraud/scorer/v2").finish(5, &fleet.at(7200));
    fleet.job("lake/fraud/starting");
    let files = fleet.job("lake/growth/files");
    files.write("offsets/0", offsets_file(&[]) + r#"{"logOffset":0}"#);
    files.commit(0);
    let slow = fleet.job("lake/finance/slow");
    slow.finish(1, &fleet.at(200));
    delete_before(&Kafka::from_env(), &fleet.at(1400));
    let table = format!(
        "[queries.lake]\ncheckpoint = '{}/lake/*/**'\ngroup = '{}'\n\
         labels = {{ team = 'the-{{1}}-team' }}\nmax_lag = '30m'",
        fleet.folder.path().display(),
        fleet.group("{job}"),
    );
    let site = Site::start(&["--config", &fleet.configure(&table, &[])]);
    // An open row keeps the place that it had at first.
    site.wait_for("the loss", |query| query["lost_records"] == 1200);
    browser.open(&site.url("/?open=finance.slow"));

    browser.wait_for(".badge", &["Running", "Waiting", "Caught up", "No Kafka source", "Retired"]);
    browser.wait_for(".note code", &["records_lost", "max_lag_exceeded"]);
    browser.wait_for(&row("finance.slow", ".loss"), &["1,200 lost"]);
    assert!(browser.texts("dt, dd").join(": ").contains("May be behind by: 30 min"));
    assert_eq!(browser.texts(&row("fraud.starting", ".batch")), ["none yet"]);
    assert_eq!(browser.texts(&row("growth.files", ":is(.behind, .note)")), ["–"]);
    let superseded = browser.texts(&row("fraud.scorer.v1", ".note")).remove(0);
    assert!(
        superseded.starts_with("superseded by ") && superseded.ends_with("/v2"),
        "{superseded}"
    );
    browser.screenshot("status-kinds");

    slow.finish(2, &fleet.at(7200));
    browser.wait_for(&row("finance.slow", ".loss small"), &["1,200 lost earlier"]);

    assert_eq!(browser.texts(&row("finance.slow", ".label")), ["team=the-finance-team"]);
    for (filter, name) in
        [("the-growth", "growth.files"), ("TEAM=the-finance-team", "finance.slow")]
    {
        browser.open(&site.url(&format!("/?filter={filter}")));
        browser.wait_for(NAMES, &[name]);
    }
    assert_eq!(browser.complaints(), json!([]));
}

#[test]
fn a_replica_shows_the_whole_fleet_or_says_that_it_cannot() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let (topic, group) = (Kafka::from_env().new_topic(4), unique("replicas"));
    let table = format!("[replicas]\ntopic = '{topic}'\ngroup = '{group}'");
    let config = fleet.configure(&table, &Fleet::NAMES.map(|name| (name, name)));
    let [first, _second] = [(); 2].map(|()| Site::start(&["--config", &config]));
    let unreachable = Daemon::start(&["run", "--config", &config]);

    browser.open(&first.url("/"));
    browser.wait_for("#replica", &["A replica has no --listen. Jobs are missing from this page."]);
    unreachable.stop("TERM");
    eventually("the banner to go", || browser.texts("#replica").concat().is_empty().then_some(()));
    browser.wait_for(NAMES, &Fleet::NAMES);
}

#[test]
fn a_scheduled_job_shows_when_its_next_run_is_due() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    fleet.nightly("more/healthy", 20.5);
    fleet.nightly("more/missed", 27.5);
    let glob = format!("{}/more/*", fleet.folder.path().display());
    let site = Site::start(&[&[&*glob], &fleet.arguments()[1..5]].concat());
    site.wait_for_states(&["stalled", "running"]);
    browser.open(&site.url("/?open=healthy"));
    browser.wait_for(NAMES, &["missed", "healthy"]);
    let runs = browser.texts("td.batch small");
    assert!(runs[0].starts_with("next run 3 h 3") && runs[0].ends_with(" late"), "{runs:?}");
    assert!(runs[1].starts_with("next run due in 3 h 2"), "{runs:?}");
    assert!(browser.texts("dt").contains(&"Next run due".into()));
    browser.screenshot("status-nightly");
}

#[test]
fn an_open_row_draws_a_slowdown_as_a_rise_and_an_outage_as_a_gap() {
    let (fleet, browser, now) = (Fleet::new(), Browser::start(), now());
    let job = fleet.job("job");
    let batches = [(1000.0, 10.0), (900.0, 10.0), (800.0, 40.0), (700.0, 80.0), (100.0, 10.0)];
    for (id, (ago, took)) in (0..).zip(batches) {
        run_at(&job, id, &fleet.at(7196 + id as i64), now - ago..now - ago + took);
    }
    let site = Site::start(&["--config", &fleet.configure("", &[("job", "job")])]);
    browser.open(&site.url("/?open=job"));
    browser.wait_for(
        ".batches > small",
        &["The last 5 batches, of which the longest took 1 min 20 s"],
    );
    let boxes =
        "[...it.children].map(bar => bar.getBoundingClientRect()).map(box => [box.x, box.height])";
    let boxes: Vec<[f64; 2]> = serde_json::from_value(browser.on(".batches svg", boxes)).unwrap();
    let heights = boxes.iter().map(|it| (it[1] / boxes[0][1]).round());
    assert_eq!(Vec::from_iter(heights), [1.0, 1.0, 4.0, 8.0, 1.0]);
    let gaps =
        boxes.windows(2).map(|it| ((it[1][0] - it[0][0]) / (boxes[1][0] - boxes[0][0])).round());
    assert_eq!(Vec::from_iter(gaps), [1.0, 1.0, 1.0, 6.0]);
    assert_eq!(browser.complaints(), json!([]));
}
