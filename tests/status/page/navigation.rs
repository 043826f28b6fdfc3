//! Filters, links and Back, also while the daemon is down.

use super::{NAMES, row};
use crate::browser::{BACKSPACE, Browser};
use crate::jobs::Fleet;
use crate::support::proxy::{Mode, Proxy};
use crate::support::site::Site;
use crate::support::wait::eventually;

const COUNTS: &str = "#states button:not(.none)";

#[test]
fn back_undoes_a_filter_and_a_link_brings_back_the_filter_and_the_open_row() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let site = Site::start(&fleet.arguments());
    site.wait_for_states(&Fleet::STATES);
    browser.open(&site.url("/"));
    browser.wait_for(COUNTS, &["4 All", "1 Failing", "1 Stalled", "1 Running", "1 Caught up"]);

    browser.type_into("#filter", "/DEAD?");
    browser.wait_for("#empty", &["No query matches."]);
    browser.type_into("#filter", BACKSPACE);
    browser.wait_for(NAMES, &["dead"]);
    assert_eq!(browser.texts(COUNTS), ["1 All", "1 Stalled"]);
    assert_eq!(browser.evaluate("document.title"), "(2) Spark streaming lag");
    browser.click("#states [data-state=running]");
    browser.wait_for("#empty", &["No query matches."]);
    assert_eq!(browser.texts(COUNTS), ["1 All", "1 Stalled"]);

    browser.back();
    browser.wait_for(NAMES, &["dead"]);
    browser.click(&row("dead", NAMES));
    let link = browser.evaluate("location.href");
    browser.back();
    browser.wait_for(NAMES, &Fleet::NAMES);
    assert_eq!(browser.on("#filter", "it.value"), "");
    assert_eq!(browser.texts(".open"), [""; 0]);

    browser.open(link.as_str().unwrap());
    browser.wait_for(".open .partitions tbody th", &[&format!("{}-0", fleet.topic)]);
    assert_eq!(browser.texts(NAMES), ["dead"]);
    browser.open(&site.url("/?state=failing&open=elsewhere"));
    browser.wait_for("#missing", &["This daemon has no query named elsewhere."]);
    assert_eq!(browser.texts("[aria-pressed=true]"), ["1 Failing"]);
    assert_eq!(browser.texts(NAMES), ["damaged"]);
}

#[test]
fn an_outage_shows_wherever_the_reader_is_and_no_row_poses_as_a_match() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let config = fleet.configure("", &Fleet::NAMES.map(|name| (name, name)));
    let mut site = Site::start(&["--config", &config]);
    site.wait_for_states(&Fleet::STATES);
    let proxy = Proxy::start("127.0.0.1:0", &site.address);
    browser.resize(390, 400);
    browser.open(&format!("http://{}/?open=current", proxy.address));
    browser.wait_for(".badge", &["Failing", "Stalled", "Running", "Caught up"]);
    browser.evaluate("scrollTo(0, document.body.scrollHeight)");

    proxy.set(Mode::Error);
    eventually("the outage to show", || browser.sees("#offline").then_some(()));
    assert!(!browser.sees("h1"));
    assert!(browser.texts("#offline")[0].contains("These figures are from "));
    assert_eq!(browser.evaluate("document.title"), "(no answer) Spark streaming lag");
    assert_eq!(browser.texts(NAMES), Fleet::NAMES);
    browser.screenshot("status-down");

    browser.type_into("#filter", "behind");
    browser.wait_for("#empty", &["These queries cannot be shown until the daemon answers."]);
    assert_eq!([browser.texts(NAMES), browser.texts(COUNTS)], [[""; 0]; 2]);
    proxy.set(Mode::Pass);
    browser.wait_for(NAMES, &["behind"]);
    assert_eq!(browser.texts("#offline"), [""; 0]);

    // A reload takes the query away while its row is open.
    browser.click(NAMES);
    fleet.configure("", &[("dead", "dead")]);
    site.daemon.signal("HUP");
    let gone = "The daemon no longer lists this query, so these figures are out of date.";
    browser.wait_for(&row("behind", ".note"), &[gone]);
}
