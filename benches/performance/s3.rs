//! What following checkpoints on S3 costs.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use crate::Scale;
use crate::bucket::{Bucket, Kind, Requests};
use crate::fleet::{Observed, position, topics_for};
use crate::measure::{between, sleep_until};
use crate::support::checkpoint::{COMMIT_FILE, metadata_file, offsets_file};
use crate::support::daemon::Daemon;
use crate::support::kafka::Kafka;
use crate::table::{Row, count, time};

const IDLE: Kind = ("idle", 10);
/// A batch every 30 s, which runs for 10 s.
const BUSY: Kind = ("busy", 10);
/// A batch a second.
const QUICK: Kind = ("quick", 2);
const POLL_SECONDS: u64 = 5;
const MONTH: Duration = Duration::from_secs(30 * 86_400);

pub fn run(scale: Scale) -> Vec<Row> {
    let (kafka, bucket) = (Kafka::from_env(), Bucket::new());
    let [idle_topic, busy_topic, replicas_topic] =
        [(); 3].map(|()| topics_for(&kafka, 1).remove(0));
    let plan = |kind, topic: &str, batch: u64| {
        bucket.put(kind, &format!("offsets/{batch}"), || offsets_file(&[&position(topic, batch)]));
    };
    let commit =
        |kind, batch: u64| bucket.put(kind, &format!("commits/{batch}"), || COMMIT_FILE.into());
    for (kind, topic) in [(IDLE, &idle_topic), (BUSY, &busy_topic), (QUICK, &busy_topic)] {
        bucket.put(kind, "metadata", metadata_file);
        plan(kind, topic, 0);
        commit(kind, 0);
    }
    let [(mut own, own_proxy), (mut fixed, fixed_proxy), (mut replica, replicas_proxy)] =
        ["*", "{idle,busy}*", "idle*"].map(|glob| bucket.daemon(&kafka, glob));
    let mut daemon = Observed::spawn(own.args(["--listen", "127.0.0.1:0"]));
    daemon.first_sync((IDLE.1 + BUSY.1 + QUICK.1) as usize);
    let _scraping = daemon.scrape();
    let _fixed = Daemon::spawn(fixed.args(["--poll-interval", "5s"]));
    replica.env("SPARK_OFFSET_SYNC__REPLICAS__TOPIC", replicas_topic);
    let _replicas = [(); 3].map(|()| Daemon::spawn(&mut replica));
    kafka.produce(&busy_topic, &[1000; 8]);

    // Five minutes that begin well after the start hold one of anything that comes that often.
    let (warm_up, window, started) =
        (scale.seconds(60).as_secs(), scale.seconds(300), Instant::now());
    let mut quick_batches = Vec::new();
    for second in 1..=warm_up + window.as_secs() {
        plan(QUICK, &busy_topic, second);
        commit(QUICK, second);
        quick_batches.extend((second > warm_up).then(|| (second, SystemTime::now())));
        match second.checked_sub(warm_up) {
            Some(0) => [&own_proxy, &fixed_proxy, &replicas_proxy]
                .iter()
                .for_each(|it| it.requests.lock().clear()),
            Some(since) if since % 30 == 1 => plan(BUSY, &busy_topic, since / 30 + 1),
            Some(since) if since % 30 == 11 => commit(BUSY, since / 30 + 1),
            _ => {}
        }
        sleep_until(started + Duration::from_secs(second));
    }
    let [idle, busy, quick] = [IDLE, BUSY, QUICK].map(|kind| own_proxy.count(kind.0));
    let [idle_fixed, idle_replicas] =
        [&fixed_proxy, &replicas_proxy].map(|proxy| proxy.count(IDLE.0));
    let busy_fixed = fixed_proxy.count(BUSY.0);
    let delays = quick_batches.iter().map(|&(batch, at)| {
        between(
            at.min(daemon.acknowledgement("quick0", batch)),
            daemon.acknowledgement("quick0", batch),
        )
    });
    let longest_delay = delays.max().unwrap();

    let a_month = |requests: &Requests, kind: Kind| {
        requests.dollars(MONTH.div_duration_f64(window) * 1000.0 / kind.1 as f64)
    };
    let dollars = |amount: f64| format!("${}", count(amount.round() as usize));
    let listing_twice = Requests { reads: 0, lists: 2 * window.as_secs() / POLL_SECONDS * QUICK.1 };
    let total = |requests: &Requests| requests.reads + requests.lists;
    let more = (total(&busy_fixed) as f64 - total(&idle_fixed) as f64)
        / (BUSY.1 * window.as_secs() / 30) as f64;
    vec![
        Row {
            what: "1,000 idle queries on S3, a month".into(),
            target: "$80",
            result: dollars(a_month(&idle, IDLE)),
            baseline: format!(
                "with `poll_interval = \"5s\"`: {}",
                dollars(a_month(&idle_fixed, IDLE))
            ),
            is_met: Some(a_month(&idle, IDLE) <= 80.0),
        },
        Row {
            what: "the same with a batch every 30 s".into(),
            target: "at most 4 more requests a batch",
            result: format!("{}; {more:.1} more requests", dollars(a_month(&busy, BUSY))),
            baseline: String::new(),
            is_met: Some(more < 4.05),
        },
        Row {
            what: "the same with a batch a second".into(),
            target: "$1,200, with the group at most two polls behind",
            result: format!(
                "{}; at most {} behind",
                dollars(a_month(&quick, QUICK)),
                time(longest_delay)
            ),
            baseline: format!("two LISTs a poll: {}", dollars(a_month(&listing_twice, QUICK))),
            is_met: Some(
                a_month(&quick, QUICK) <= 1200.0 && longest_delay.as_secs() < 2 * POLL_SECONDS,
            ),
        },
        Row {
            what: "1,000 idle queries on three replicas, a month".into(),
            target: "no more than one daemon, but for the glob's own folder",
            result: dollars(a_month(&idle_replicas, IDLE)),
            baseline: format!("one daemon: {}", dollars(a_month(&idle, IDLE))),
            // The repeats of idle queries are spread at random, so their number is not exact.
            is_met: Some(
                idle_replicas.lists <= idle.lists && idle_replicas.reads * 10 <= idle.reads * 11,
            ),
        },
    ]
}

/// An hour cannot be waited for, so the intervals are shrunk in proportion.
pub fn glob_without_match(scale: Scale) -> Vec<Row> {
    const INTERVAL: Duration = Duration::from_secs(6);
    let (kafka, bucket, folders) =
        (Kafka::from_env(), Bucket::new(), ("table", scale.count(500) as u64));
    bucket.put(folders, "part-0", String::new);
    let (mut command, proxy) = bucket.daemon(&kafka, "*");
    command.args(["--poll-interval", "8ms", "--listen", "127.0.0.1:0"]);
    let mut daemon =
        Observed::spawn(command.env("SPARK_OFFSET_SYNC__DEFAULTS__RESCAN_INTERVAL", "6s"));
    let (_scraping, mut scans) = (daemon.scrape(), Vec::new());
    // From 8 ms, the pause has doubled to the interval after ten scans.
    while scans.len() < 13 {
        thread::sleep(Duration::from_millis(20));
        scans.resize((proxy.count(folders.0).lists / folders.1) as usize, Instant::now());
    }
    let (first, last) = (scans[1] - scans[0], scans[12] - scans[11]);
    let a_month = |pause: u64| {
        Requests { reads: 0, lists: folders.1 + 1 }.dollars((MONTH.as_secs() / pause) as f64)
    };
    vec![Row {
        what: format!("a glob with no match over {} folders", folders.1),
        target: "backs off to its interval",
        result: format!(
            "scans go from {} to {} apart, for an interval of 6 s; ${:.2} a month at 1 h",
            time(first),
            time(last),
            a_month(3600)
        ),
        baseline: format!("a scan every 5 s: ${}", count(a_month(POLL_SECONDS) as usize)),
        is_met: Some(last >= INTERVAL),
    }]
}
