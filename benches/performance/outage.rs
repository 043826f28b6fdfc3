//! A whole fleet that has died at once, on a broker that is slow to commit.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::Scale;
use crate::bare::{self, Client};
use crate::fleet::{Observed, PARTITIONS, finish, position, topic_of, topics_for};
use crate::measure::Percentiles;
use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::Kafka;
use crate::support::wait::eventually;
use crate::support::{http, stack, unique};
use crate::table::{Row, count, time};

/// In each partition, one a second up to now.
const RECORDS: u64 = 1000;
const DEAD_AT: u64 = 100;
const LOOK_EVERY: Duration = Duration::from_secs(5);

pub fn run(scale: Scale) -> Vec<Row> {
    let (kafka, jobs) = (Kafka::at(&stack::var("SLOW_BOOTSTRAP")), scale.count(3000));
    bare::warm_up(&kafka.bootstrap, scale.count(100));
    let (topics, folder) = (topics_for(&kafka, jobs), stack::dir().join(unique("outage")));
    for topic in &topics {
        kafka.produce_history(topic, PARTITIONS as i32, RECORDS as i64);
    }
    let (client, offsets) = (Client::connect(&kafka.bootstrap), position(&topics[0], DEAD_AT));
    let one = Percentiles::of((0..20).map(|_| client.time_commit("one", &offsets))).p50;

    let ago = Duration::from_secs(RECORDS - DEAD_AT);
    for job in 0..jobs {
        let checkpoint = Checkpoint::at(folder.join(format!("q{job}")));
        checkpoint.finish_ago(0, &position(topic_of(&topics, job), DEAD_AT), ago);
        checkpoint.plan_ago(1, &position(topic_of(&topics, job), DEAD_AT + 1), ago);
    }
    let alive = Checkpoint::at(folder.join("alive"));
    finish(&alive, 0, &offsets);

    let mut command = Observed::command(&kafka, &format!("{}/*", folder.display()));
    let (mut observed, started) =
        (Observed::spawn(command.args(["--listen", "127.0.0.1:0"])), Instant::now());
    let url = format!("{}api/v1/queries", observed.url());
    eventually("every job to be judged", || {
        sleep(Duration::from_secs(1));
        (judged(&url) == jobs).then_some(())
    });
    let (took, end) = (started.elapsed(), Instant::now() + scale.seconds(180));

    // A stall begins with 100 s of quick repeats, and a log end is trusted for 30 s.
    let (mut fewest, mut batches) = (jobs, Vec::new());
    for batch in (1..).take_while(|_| Instant::now() < end) {
        batches.push(finish(&alive, batch, &position(&topics[0], DEAD_AT + batch)));
        sleep(LOOK_EVERY);
        fewest = fewest.min(judged(&url));
    }
    let delays = Percentiles::of(batches.iter().map(|batch| observed.delay(batch)));
    vec![Row {
        what: format!(
            "{} stalled jobs, on a broker that takes {} a commit",
            count(jobs),
            time(one)
        ),
        target: "all are judged, and stay so",
        result: format!(
            "all after {}, then never fewer than {}; a live job's batch: {delays}",
            time(took),
            count(fewest)
        ),
        baseline: format!("one commit each over one connection: {}", time(one * jobs as u32)),
        is_met: Some(fewest == jobs),
    }]
}

/// How many read `stalled`, with their true lag and no problem.
fn judged(url: &str) -> usize {
    let is_judged = |query: &&Value| {
        query["state"] == "stalled"
            && query["lag_records"] == PARTITIONS as u64 * (RECORDS - DEAD_AT)
            && query["problem"].is_null()
    };
    let report = http::get(&format!("{url}?partitions=false")).json();
    report["queries"].as_array().unwrap().iter().filter(is_judged).count()
}
