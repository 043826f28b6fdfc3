//! What idle queries cost, and how long their first sync takes.

use std::thread::sleep;
use std::time::Duration;

use crate::Scale;
use crate::bare::child::Child;
use crate::fleet::{Fleet, PARTITIONS, topics_for};
use crate::measure::{Footprint, footprints};
use crate::support::kafka::Kafka;
use crate::table::{LINEAR, Row, count, is_linear, series, time};

/// The longest time between an idle group's repeats. Any one minute has all of them or none.
const CYCLE_MINUTES: usize = 10;
/// In percent of a core. The kernel counts in steps of 10 ms, so less than this is mostly noise.
const UNMEASURABLE: f64 = 0.1;

pub fn one_query(scale: Scale) -> Vec<Row> {
    let kafka = Kafka::from_env();
    let topics = topics_for(&kafka, 1);
    let (observed, _) = Fleet::new(&topics, 1).sync(&kafka);
    let bare = Child::first_sync(&kafka, &topics, 1);
    let both = footprints(&[observed.daemon.pid(), bare.pid()], scale.seconds(60));
    vec![Row {
        what: "one idle query".into(),
        target: "20 MB or less; under 0.1% of a core",
        result: describe(both[0]),
        baseline: format!("the bare client: {}", describe(both[1])),
        is_met: Some(both[0].peak_mb <= 20.0 && both[0].percent_of_core < UNMEASURABLE),
    }]
}

struct Size {
    queries: usize,
    first_sync: Duration,
    bare_first_sync: Duration,
    idle: Footprint,
    described: String,
}

pub fn many_queries(scale: Scale) -> Vec<Row> {
    let kafka = Kafka::from_env();
    let counts = [100, 1000, 10_000].map(|queries| scale.count(queries));
    let topics = topics_for(&kafka, counts[2]);
    let fleets = counts.map(|queries| Fleet::new(&topics, queries));

    let consumers = Child::consumers(&kafka, &topics, counts[2]);
    let consumers_idle = footprints(&[consumers.pid()], scale.seconds(5))[0];
    let each = format!("{} consumers, one for each group", count(consumers.groups));
    drop(consumers);
    sleep(scale.seconds(2));

    let bare = counts.map(|queries| Child::first_sync(&kafka, &topics, queries).took);
    let daemons = fleets.each_ref().map(|fleet| fleet.sync(&kafka));
    let pids = daemons.each_ref().map(|(observed, _)| observed.daemon.pid());
    let idle = idle_cycle(&pids, scale);
    let sizes = [0, 1, 2].map(|at| Size {
        queries: counts[at],
        first_sync: daemons[at].1,
        bare_first_sync: bare[at],
        idle: idle[at].0,
        described: idle[at].1.clone(),
    });
    rows(&sizes, &each, consumers_idle)
}

fn rows(sizes: &[Size; 3], each: &str, consumers: Footprint) -> Vec<Row> {
    let [_, middle, most] = sizes;
    let all = series(sizes, |size| count(size.queries));
    vec![
        Row {
            what: format!(
                "{} idle queries of {PARTITIONS} partitions under one glob, without `--listen`",
                count(most.queries)
            ),
            target: "80 MB or less; 4% of a core",
            result: most.described.clone(),
            baseline: format!("{each}: {}", describe(consumers)),
            is_met: Some(most.idle.peak_mb <= 80.0 && most.idle.percent_of_core <= 4.0),
        },
        Row {
            what: "their first sync".into(),
            target: "within 2x the baseline",
            result: time(most.first_sync),
            baseline: format!("a bare client, same requests: {}", time(most.bare_first_sync)),
            is_met: Some(most.first_sync <= most.bare_first_sync * 2),
        },
        Row {
            what: format!("threads at {all} queries"),
            target: "a fixed number: the last step adds under half",
            result: series(sizes, |size| size.idle.threads.to_string()),
            baseline: format!("{each}: {}", count(consumers.threads)),
            is_met: Some(most.idle.threads * 2 < middle.idle.threads * 3),
        },
        Row {
            what: format!("first sync of {all} queries"),
            target: LINEAR,
            result: series(sizes, |size| time(size.first_sync)),
            baseline: series(sizes, |size| time(size.bare_first_sync)),
            is_met: Some(is_linear(sizes, |size| size.first_sync.as_secs_f64())),
        },
        Row {
            what: format!("peak memory and idle CPU at {all} queries"),
            target: LINEAR,
            result: series(sizes, |Size { idle, .. }| {
                format!("{:.0} MB, {:.2}%", idle.peak_mb, idle.percent_of_core)
            }),
            baseline: String::new(),
            is_met: Some(
                is_linear(sizes, |size| size.idle.peak_mb)
                    && is_linear(sizes, |size| size.idle.percent_of_core.max(UNMEASURABLE)),
            ),
        },
    ]
}

/// Each process's footprint over a whole cycle, and a description that names single minutes too.
pub fn idle_cycle(pids: &[u32], scale: Scale) -> Vec<(Footprint, String)> {
    let minutes = [(); CYCLE_MINUTES].map(|()| footprints(pids, scale.seconds(60)));
    let of_process = |at: usize| {
        let minutes = minutes.each_ref().map(|all| all[at]);
        let cpu = minutes.map(|it| it.percent_of_core);
        let whole = Footprint {
            percent_of_core: cpu.iter().sum::<f64>() / CYCLE_MINUTES as f64,
            threads: minutes.iter().map(|it| it.threads).max().unwrap(),
            ..minutes[CYCLE_MINUTES - 1]
        };
        let (first, dearest) = (cpu[0], cpu.into_iter().fold(0.0, f64::max));
        let minutes = format!("{first:.1}% in the first minute, {dearest:.1}% in the dearest");
        (whole, format!("{} ({minutes})", describe(whole)))
    };
    (0..pids.len()).map(of_process).collect()
}

fn describe(Footprint { resident_mb, peak_mb, percent_of_core, .. }: Footprint) -> String {
    format!("{resident_mb:.1} MB (peak {peak_mb:.1}), {percent_of_core:.2}% of a core")
}
