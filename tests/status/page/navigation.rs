//! Filters, links and Back, also while the daemon is down.

use std::net::TcpListener;

use super::{NAMES, row};
use crate::browser::{BACKSPACE, Browser};
use crate::jobs::Fleet;
use crate::support::daemon::{self, Daemon};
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
    browser.wait_for(COUNTS, &["4 All", "1 Stalled", "1 Failing", "1 Running", "1 Caught up"]);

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
    browser.wait_for(".open .partitions tbody th", &[&fleet.topic, "0"]);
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
    browser.wait_for(".badge", &["Stalled", "Failing", "Running", "Caught up"]);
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

#[test]
fn a_label_must_match_exactly_and_words_combine_on_the_page_and_in_lag() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let jobs =
        [("a", "ml", "prod"), ("b", "ml", "test"), ("c", "mlops", "prod"), ("d", "ml ops", "prod")];
    let overrides = jobs.map(|(name, team, env)| {
        let job = fleet.job(name);
        job.finish(0, &fleet.at(7200));
        format!("overrides.{name} = {{ checkpoint = {:?}, labels = {{ team = '{team}', env = '{env}' }} }}\n", job.path())
    });
    let config = fleet.configure(&overrides.concat(), &jobs.map(|it| (it.0, it.0)));
    let site = Site::start(&["--config", &config]);
    site.wait_for_states(&["caught_up"; 4]);
    for (filter, names) in [
        ("team=ml", &["a", "b"][..]),
        ("team=ml env=prod", &["a"]),
        ("ENV=prod  mlo", &["c"]),
        ("team=ml ops env=prod", &["d"]),
    ] {
        browser.open(&site.url("/"));
        browser.type_into("#filter", filter);
        browser.wait_for(NAMES, names);
        browser.wait_for(COUNTS, &["All", "Caught up"].map(|it| format!("{} {it}", names.len())));
        let table = daemon::run(&["lag", "--config", &config, "--filter", filter]).stdout;
        assert_eq!(Vec::from_iter(table.lines().skip(1).map(|line| &line[..1])), names);
    }
}

#[test]
fn opening_a_query_leaves_its_namesake_alone() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let globs = ["east", "west"].map(|side| {
        fleet.job(&format!("{side}/orders")).finish(0, &fleet.at(7200));
        let (folder, group) = (fleet.folder.path().display(), fleet.group(side));
        format!("queries.{side} = {{ checkpoint = '{folder}/{side}/*', group = '{group}' }}\n")
    });
    let site = Site::start(&["--config", &fleet.configure(&globs.concat(), &[])]);
    site.wait_for_states(&["caught_up"; 2]);
    for (address, listed) in [("/?filter=west", 1), ("/", 2)] {
        browser.open(&site.url(address));
        browser.wait_for(NAMES, &vec!["orders"; listed]);
        browser.click("tbody:last-child .name");
        // The partitions come with the answer that has both.
        browser.wait_for(".open .partitions [scope=row]", &["0"]);
        assert_eq!(browser.texts(".open .figures > th small"), [fleet.group("west")]);
        assert_eq!(browser.texts(NAMES).len(), listed);
    }
}

#[test]
fn while_the_daemon_is_still_looking_the_page_says_so_and_keeps_what_it_had() {
    let (fleet, browser) = (Fleet::new(), Browser::start());
    let site = Site::start(&fleet.arguments());
    site.wait_for_states(&Fleet::STATES);
    browser.open(&site.url("/?open=dead"));
    browser.wait_for(NAMES, &Fleet::NAMES);

    // It starts again, and the store of its glob takes connections but never answers.
    let (address, silent) = (site.address.clone(), TcpListener::bind("127.0.0.1:0").unwrap());
    site.daemon.stop("TERM");
    let store = format!(
        "stores.it = {{ url = 's3://bucket', endpoint = 'http://{}', anonymous = true, timeout = '5m' }}\n\
         queries.it.checkpoint = 's3://bucket/*'",
        silent.local_addr().unwrap()
    );
    let config = fleet.configure(&store, &[]);
    let site = Site::of(Daemon::start(&["run", "--config", &config, "--listen", &address]));
    assert_eq!(site.get("/readyz").code, 503);
    let banner = eventually("the banner", || browser.texts("#looking").pop());
    assert!(
        banner.starts_with("The daemon is still looking for checkpoints. These figures are from ")
    );
    assert_eq!(browser.texts(NAMES), Fleet::NAMES);
    assert_eq!(browser.texts("#missing, .gone, #offline"), [""; 0]);

    browser.open(&site.url("/?open=current"));
    browser
        .wait_for("#looking", &["The daemon is still looking for checkpoints. More may appear."]);
    assert_eq!(browser.texts("#states b"), ["?"; 8]);
    assert_eq!(browser.texts("#missing"), [""; 0]);

    drop(silent);
    browser.wait_for("#missing", &["This daemon has no query named current."]);
    assert_eq!(browser.texts("#looking"), [""; 0]);
}
