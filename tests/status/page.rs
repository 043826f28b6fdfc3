//! The status page in Chromium.

use serde_json::json;

use crate::browser::Browser;
use crate::jobs::{Fleet, ODD_NAME, ODD_NAME_SPELLED};
use crate::listener;
use crate::support::site::Site;
use crate::support::wait::eventually;

const NAMES: &str = ".name";
const BACKSPACE: &str = "\u{e003}";
const ENTER: &str = "\u{e007}";

#[test]
fn the_page_shows_healthy_stalled_and_failing_queries_and_follows_them() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let site = Site::start(&fleet.arguments());
    browser.open(&site.url("/"));
    browser.wait_for(".badge", &["Failing", "Stalled", "Running", "Caught up"]);
    assert_eq!(browser.texts(NAMES), Fleet::NAMES);
    assert_eq!(browser.texts("td.number small"), ["1,800 records", "3,600 records", "0 records"]);
    assert_eq!(browser.texts("tbody[data-state=failing] .figure"), ["unknown"]);
    assert!(browser.texts(".note")[0].contains("damaged/offsets/3"));
    assert_eq!(browser.evaluate("document.title"), "(2) Spark streaming lag");
    eventually("a chart for each known lag", || {
        let charts = browser.texts("svg.chart");
        (charts.len() == 3 && charts[0].ends_with("at most 1,800 records")).then_some(())
    });

    browser.type_into("tbody[data-state=stalled] .name", ENTER);
    browser.wait_for(".partitions td:nth-child(-n+6)", &["0", "5,400", "5,410", "7,200", "1,800"]);
    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let backgrounds = ["dark", "light"].map(|scheme| {
        browser.prefer_colors(scheme);
        browser.screenshot(&format!("status-{scheme}"));
        background()
    });
    assert_ne!(backgrounds[0], backgrounds[1]);

    fleet.job("dead").finish(9, &fleet.at(7200));
    browser.wait_for(NAMES, &["damaged", "behind", "current", "dead"]);
    assert_eq!(browser.evaluate("document.activeElement.textContent"), "dead");

    browser.type_into("#filter", "BEHIND");
    browser.wait_for(NAMES, &["behind"]);
    browser.type_into("#filter", "?");
    browser.wait_for("#empty", &["No query matches."]);
    browser.type_into("#filter", &BACKSPACE.repeat(7));
    browser.click("#states [data-state=failing]");
    browser.wait_for(NAMES, &["damaged"]);
    browser.open(browser.evaluate("location.href").as_str().unwrap());
    browser.wait_for("[aria-pressed=true]", &["1 Failing"]);

    let origins =
        "[...new Set(performance.getEntriesByType('resource').map(it => new URL(it.name).host))]";
    assert_eq!(browser.evaluate(origins), json!([site.address]));
    assert_eq!(browser.complaints(), json!([]));
    let policy = &site.get("/").headers["content-security-policy"];
    assert!(policy.to_str().unwrap().starts_with("default-src 'none'; script-src 'self';"));

    site.daemon.stop("TERM");
    eventually("the page to say that it is out of date", || browser.texts("#offline").pop());
}

#[test]
fn the_page_keeps_odd_names_text_and_copes_with_many_queries_and_with_none() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let odd =
        Site::start(&["--config", &fleet.configure("", &[(ODD_NAME, "behind"), ("x", "<b>y")])]);
    browser.open(&odd.url("/"));
    browser.wait_for(NAMES, &["x", ODD_NAME_SPELLED]);
    browser.click("tbody[data-state=failing] .name");
    eventually("the checkpoint's path", || {
        browser.texts("dd").into_iter().find(|it| it.ends_with("/<b>y"))
    });
    assert!(browser.texts(".note")[0].contains("/<b>y"));
    assert_eq!(browser.evaluate("document.querySelectorAll('#queries :is(img, b)').length"), 0);

    let names: Vec<_> = (0..120).map(|number| format!("job-{number:03}")).collect();
    names.iter().for_each(|name| drop(fleet.job(&format!("many/{name}"))));
    let glob = format!("{}/many/*", fleet.folder.path().display());
    let many = Site::start(&[&glob, "--bootstrap-server", &fleet.bootstrap]);
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    browser.open(&many.url("/"));
    browser.wait_for("#shown", &["The worst 50 of 120 queries."]);
    browser.click("#more");
    browser.wait_for(NAMES, &names[..100]);
    browser.type_into("#filter", "job-119");
    browser.wait_for(NAMES, &["job-119"]);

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
