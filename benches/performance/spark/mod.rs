//! A real Spark job, committed both by the daemon and by a listener in its driver.

use std::collections::HashMap;
use std::sync::mpsc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use inotify::{Inotify, WatchMask};

use crate::Scale;
use crate::fleet::{Observed, PARTITIONS, topics_for};
use crate::measure::{Percentiles, between};
use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::Kafka;
use crate::support::stack;
use crate::table::{Row, time};

const JOB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/performance/spark/job.py");
/// These are slow while the JVM loads its classes.
const WARM_UP_BATCHES: u64 = 8;

pub fn run(scale: Scale) -> Vec<Row> {
    let batches = WARM_UP_BATCHES + scale.count(30) as u64;
    let kafka = Kafka::from_env();
    let topic = &topics_for(&kafka, 1)[0];
    kafka.produce(topic, &[1000; PARTITIONS]);
    let checkpoint = Checkpoint::new("job");
    let mut daemon = Observed::start(&kafka, checkpoint.location());

    let (sender, events) = mpsc::channel();
    let mut inotify = Inotify::init().unwrap();
    inotify.watches().add(checkpoint.path().join("commits"), WatchMask::MOVED_TO).unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(events) = inotify.read_events_blocking(&mut buffer) {
            let batches = events.filter_map(|event| event.name?.to_str()?.parse::<u64>().ok());
            batches.for_each(|batch| _ = sender.send((batch, SystemTime::now())));
        }
    });
    let printed = run_job(&kafka, topic, checkpoint.location(), batches);

    let appeared: HashMap<_, _> = events.try_iter().collect();
    let by_listener: HashMap<u64, _> = (printed.lines())
        .filter_map(|line| line.strip_prefix("acknowledged ")?.split_once(' '))
        .map(|(batch, at)| (batch.parse().unwrap(), Duration::from_micros(at.parse().unwrap())))
        .collect();
    let median = |acknowledged: &mut dyn FnMut(u64) -> SystemTime| {
        let delay = |batch| between(appeared[&batch], acknowledged(batch));
        Percentiles::of((WARM_UP_BATCHES..batches).map(delay)).p50
    };
    let ours = median(&mut |batch| daemon.acknowledgement("job", batch));
    let theirs = median(&mut |batch| UNIX_EPOCH + by_listener[&batch]);
    vec![Row {
        what: "the same, on a real Spark job".into(),
        target: "at most 1/4 of the baseline at p50",
        result: format!("p50 {}", time(ours)),
        baseline: format!("a JVM listener that calls `commitSync`: p50 {}", time(theirs)),
        is_met: Some(ours * 4 <= theirs),
    }]
}

fn run_job(kafka: &Kafka, topic: &str, checkpoint: &str, batches: u64) -> String {
    stack::call(&[
        "spark_submit",
        "--conf",
        "spark.sql.streaming.streamingQueryListeners=CommitSyncListener",
        "--conf",
        &format!("spark.bench.bootstrap={}", kafka.bootstrap),
        JOB,
        topic,
        checkpoint,
        &batches.to_string(),
    ])
}
