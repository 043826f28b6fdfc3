//! The page with 128 jobs: what the reader looks at stays put, and fits the screen.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::{NAMES, row};
use crate::browser::{Browser, ENTER};
use crate::jobs::{Fleet, HOUR, Steady, now, send_at};
use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::wait::eventually;
use crate::support::{offsets, unique};

const WIDE: &str = "payments_settlement_reconciliation_enriched_by_merchant";

/// `job-000` to `job-126` have caught up. `WIDE` is stalled on 48 partitions of a topic with a
/// name of 85 characters. Number 31 has by far the most lag.
struct Crowd {
    site: Site,
    fleet: Fleet,
    jobs: BTreeMap<String, Checkpoint>,
    wide_topic: String,
}

fn job_names(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("job-{number:03}")).collect()
}

impl Crowd {
    fn start() -> Self {
        let (fleet, kafka) = (Fleet::new(), Kafka::from_env());
        let wide_topic = format!("{:_<85}", unique("a_topic_with_a_long_name"));
        kafka.create_topic(&wide_topic, 48);
        let producer = kafka.client_config().create().unwrap();
        for partition in 0..48 {
            let count = if partition == 31 { 901 } else { 3 };
            send_at(&producer, &wide_topic, partition, &vec![now() - HOUR; count]);
        }
        let names = job_names(0..127).into_iter().chain([WIDE.into()]);
        let jobs =
            BTreeMap::from_iter(names.map(|it| (it.clone(), fleet.job(&format!("crowd/{it}")))));
        jobs[WIDE].finish_ago(7, &offsets(&wide_topic, &[1; 48]), Duration::from_secs(3600));
        job_names(0..127).iter().for_each(|name| jobs[name].finish(0, &fleet.at(7200)));
        let table = format!(
            "[queries.crowd]\ncheckpoint = '{}/crowd/*'\ngroup = '{}'\nrescan_interval = '2s'",
            fleet.folder.path().display(),
            fleet.group("{name}"),
        );
        let site = Site::start(&["--config", &fleet.configure(&table, &[])]);
        site.wait_for_states(&[&["stalled"][..], &["caught_up"; 127]].concat());
        Self { site, fleet, jobs, wide_topic }
    }

    fn job(&self, name: &str) -> &Checkpoint {
        &self.jobs[name]
    }

    fn damage(&self, name: &str) {
        self.job(name).write("offsets/1", "v1\n{");
        self.job(name).commit(1);
    }
}

fn top_of(browser: &Browser, name: &str) -> f64 {
    browser.on(&row(name, ""), "it.getBoundingClientRect().top").as_f64().unwrap()
}

#[track_caller]
fn assert_stays(browser: &Browser, name: &str, top: f64) {
    let moved = top_of(browser, name) - top;
    assert!(moved.abs() < 3.0, "{name} moved by {moved} px");
}

fn select(browser: &Browser, selector: &str) -> Value {
    browser.on(
        selector,
        "getSelection().setBaseAndExtent(it.firstChild, 0, it.firstChild, it.firstChild.length)",
    );
    selection(browser)
}

fn selection(browser: &Browser) -> Value {
    browser.evaluate("getSelection().toString()")
}

fn focus(browser: &Browser) -> Value {
    browser.evaluate("document.activeElement.value")
}

#[test]
fn what_the_reader_looks_at_stays_put_while_jobs_come_go_and_change() {
    let (crowd, browser) = (Crowd::start(), Browser::start());
    healthy_jobs_keep_their_order_and_place(&crowd, &browser);
    an_open_row_stays_when_it_leaves_the_list(&crowd, &browser);
    show_more_hands_the_focus_to_the_first_added_row(&crowd, &browser);
    assert_eq!(browser.complaints(), json!([]));
}

fn healthy_jobs_keep_their_order_and_place(crowd: &Crowd, browser: &Browser) {
    browser.open(&crowd.site.url("/"));
    let order = [vec![WIDE.into()], job_names(0..127)].concat();
    browser.wait_for(NAMES, &order);
    browser.on(&row("job-060", ""), "it.scrollIntoView()");
    let top = top_of(browser, "job-064");

    // A batch that ends before the log does leaves a healthy job running.
    for name in job_names([3, 62, 65, 120]) {
        crowd.job(&name).finish(1, &crowd.fleet.at(7199));
    }
    browser.wait_for("[data-state=running] .name", &job_names([3, 62, 65, 120]));
    assert_eq!(browser.texts(NAMES), order);
    assert_stays(browser, "job-064", top);

    // One that fails goes to the top, and the view does not follow it there.
    ["job-060", "job-100"].into_iter().for_each(|name| crowd.damage(name));
    crowd.fleet.job("crowd/new-job").finish(0, &crowd.fleet.at(7200));
    browser.wait_for("tbody:nth-of-type(-n+3) .name", &[WIDE, "job-060", "job-100"]);
    browser.wait_for(&row("new-job", ".badge"), &["Caught up"]);
    assert_stays(browser, "job-064", top);
    assert!(browser.sees("#queries > thead"));
}

fn an_open_row_stays_when_it_leaves_the_list(crowd: &Crowd, browser: &Browser) {
    browser.open(&crowd.site.url("/?limit=50"));
    browser.wait_for("#shown", &["The first 50 of 129 queries."]);
    browser.type_into(&row(WIDE, NAMES), ENTER);
    let worst_lag = ".partitions .worst td:nth-child(2)";
    browser.wait_for(worst_lag, &["900"]);
    browser.on(".scroller", "it.scrollTop = 300");
    assert_eq!(select(browser, worst_lag), "900");
    let top = top_of(browser, WIDE);

    // Once it has caught up, its name puts it last of all.
    let mut ends = [3; 48];
    ends[31] = 901;
    crowd.job(WIDE).finish(8, &offsets(&crowd.wide_topic, &ends));
    crowd.damage("job-101");
    browser.wait_for(&row(WIDE, ".badge"), &["Caught up"]);
    browser.wait_for("tbody:nth-of-type(-n+4) .name", &[WIDE, "job-060", "job-100", "job-101"]);
    assert_stays(browser, WIDE, top);
    assert_eq!((focus(browser), selection(browser)), (json!(WIDE), json!("900")));
    assert_eq!(browser.texts(".paused em"), ["Paused while text is selected"]);

    // Selected text elsewhere in the row survives too, and the partitions move on.
    let checkpoint = select(browser, "dd");
    browser.wait_for(".partitions > small > span", &["48 partitions."]);
    assert_eq!(
        browser.texts(".partitions tr").len(),
        50,
        "the headings, the topic and each partition"
    );
    assert_eq!(selection(browser), checkpoint);
    assert_eq!(browser.on(".scroller", "it.scrollTop"), 300);

    browser.click(&row(WIDE, NAMES));
    browser.click("h1");
    browser.wait_for(&row(WIDE, ""), &[""; 0]);
}

fn show_more_hands_the_focus_to_the_first_added_row(crowd: &Crowd, browser: &Browser) {
    browser.open(&crowd.site.url("/?limit=50&state=caught_up"));
    let last = eventually("the rows", || browser.texts(NAMES).pop());
    assert_eq!(last, "job-050");
    browser.type_into("#more", ENTER);
    browser.wait_for("#more", &[""; 0]);
    assert_eq!(focus(browser), "job-051");
}

#[test]
fn the_cause_the_lag_and_the_worst_partition_show_at_every_width() {
    let (crowd, browser) = (Crowd::start(), Browser::start());
    crowd.damage("job-007");
    crowd.site.wait_for("the failure", |query| query["state"] == "failing");
    let caption =
        format!("48 partitions. The worst is {}-31, with a lag of 900.", crowd.wide_topic);
    for (width, height) in [(390, 844), (1100, 800), (1920, 1080)] {
        browser.resize(width, height);
        browser.open(&crowd.site.url(&format!("/?open={WIDE}")));
        browser.wait_for(".worst th", &["31 worst"]);
        assert_eq!(browser.texts(".partitions > small > span"), [&*caption]);
        browser.screenshot(&format!("status-{width}"));

        // Only the partitions may scroll sideways, in a box of their own.
        let parts = "[...document.querySelectorAll('body *:not(.scroller *)')]";
        let is_cut = "it.getBoundingClientRect().right > document.documentElement.clientWidth";
        let cut =
            browser.evaluate(&format!("{parts}.filter(it => {is_cut}).map(it => it.outerHTML)"));
        assert_eq!(cut, json!([]), "at {width} px");
        for part in [".badge", ".behind small", ".note code", ".note small"] {
            assert!(browser.sees(&row(WIDE, part)), "{part} at {width} px");
        }

        browser.on(".scroller", "(it.scrollIntoView(), it.scrollTop = it.scrollHeight)");
        for part in ["thead th:nth-child(2)", "tbody tr:last-child th", "tbody tr:last-child td"] {
            assert!(browser.sees(&format!(".scroller {part}")), "{part} at {width} px");
        }
    }
}

#[test]
fn on_a_phone_a_whole_card_opens_shows_its_trend_and_moves_up_once_it_is_out_of_sight() {
    let (crowd, browser) = (Crowd::start(), Browser::start());
    let slow = Steady { records: 20, every: 200.0, took: 50.0 };
    slow.write(&crowd.fleet.job("crowd/slow"), 8, &crowd.fleet.at(6900), now());
    browser.resize(390, 844);
    browser.open(&crowd.site.url("/"));
    browser.wait_for(&row("slow", ".trend .warning"), &["falling behind"]);
    browser.on(&row("slow", ""), "it.scrollIntoView()");
    browser.screenshot("status-phone");

    browser.click(&row("job-106", ".badge"));
    browser.wait_for(".open .name", &["job-106"]);
    browser.click(&row("job-106", NAMES));
    browser.wait_for(".open", &[""; 0]);
    assert_eq!(focus(&browser), "job-106");
    browser.evaluate("scrollTo(0, 0)");
    crowd.damage("job-106");
    browser.wait_for("tbody:nth-of-type(-n+2) .name", &[WIDE, "job-106"]);
    assert_eq!((browser.evaluate("scrollY"), focus(&browser)), (json!(0), json!("job-106")));
}

#[test]
fn one_cause_is_one_line_below_the_dead_job_and_looks_less_urgent() {
    let (crowd, browser) = (Crowd::start(), Browser::start());
    job_names(0..120).iter().for_each(|name| crowd.damage(name));
    browser.open(&crowd.site.url("/?limit=50"));
    browser.wait_for("#causes b", &["120 queries cannot be watched, and their jobs may be fine. "]);
    assert_eq!(browser.texts(NAMES), [vec![WIDE.into()], job_names(120..127)].concat());
    assert_eq!(browser.texts("tbody:nth-of-type(2) code"), ["checkpoint_invalid"]);
    assert_eq!(browser.texts("#rest"), [""; 0]);
    browser.screenshot("status-folded");
    let fill = |state: &str| {
        browser.on(&format!("[data-state={state}] .badge"), "getComputedStyle(it).backgroundColor")
    };
    assert_eq!(fill("stalled"), "rgb(179, 32, 44)");

    browser.click("#causes button");
    browser.wait_for("#shown", &[""; 0]);
    browser.wait_for(NAMES, &job_names(0..120));
    assert!(fill("failing").as_str().unwrap().ends_with("/ 0.1)"), "{}", fill("failing"));
}
