//! Many queries that finish batches.

use std::thread;
use std::time::{Duration, Instant};

use crate::Scale;
use crate::bare::{self, Client, marked};
use crate::fleet::{Fleet, Observed, position, topics_for};
use crate::measure::{Percentiles, between, sleep_until};
use crate::support::kafka::Kafka;
use crate::support::{Offsets, stack, unique};
use crate::table::{Row, count, time};

const ROUNDS: u64 = 3;

pub fn every_ten_seconds(scale: Scale) -> Vec<Row> {
    let (busy, all) = (scale.count(1000), scale.count(10_000));
    let interval = scale.seconds(10);
    let (alone, among_all) = (delays(busy, busy, interval), delays(busy, all, interval));
    vec![Row {
        what: format!(
            "{} of {} queries finish a batch every {} s",
            count(busy),
            count(all),
            interval.as_secs()
        ),
        target: "p99 of 9 ms or less",
        result: among_all.to_string(),
        baseline: format!("the same {}, alone: {alone}", count(busy)),
        is_met: Some(among_all.p99 <= Duration::from_millis(9)),
    }]
}

fn delays(busy: usize, all: usize, interval: Duration) -> Percentiles {
    let kafka = Kafka::from_env();
    let fleet = Fleet::new(&topics_for(&kafka, all), all);
    let (mut daemon, _) = fleet.sync(&kafka);
    fleet.feed(&kafka, busy, ROUNDS + 1);
    let (mut finished, mut turn) = (Vec::new(), Instant::now());
    for batch in 1..=ROUNDS {
        for query in 0..busy {
            finished.push(fleet.finish(query, batch));
            turn += interval / busy as u32;
            sleep_until(turn);
        }
    }
    Percentiles::of(finished.iter().map(|batch| daemon.delay(batch)))
}

/// The broker waits 10 ms before it writes, and serves one request at a time on a connection.
pub fn slow_broker(scale: Scale) -> Vec<Row> {
    let (kafka, queries) = (Kafka::at(&stack::var("SLOW_BOOTSTRAP")), scale.count(400));
    bare::warm_up(&kafka.bootstrap, scale.count(100));
    let offsets = position(&topics_for(&kafka, 1)[0], 0);
    let client = Client::connect(&kafka.bootstrap);
    let one = Percentiles::of((0..20).map(|_| client.time_commit("one", &offsets))).p50;
    let rate = |took: Duration| count((queries as f64 / took.as_secs_f64()) as usize);
    let [single, several] = [1, 8].map(|clients| bare_burst(&kafka, &offsets, queries, clients));

    let ours = [1, 8].map(|connections| our_burst(&kafka, queries, connections));
    vec![Row {
        what: format!("commits a second to one broker, when each takes {}", time(one)),
        target: "",
        result: format!("{}; with `connections = 8`, {}", rate(ours[0]), rate(ours[1])),
        baseline: format!("one bare client: {}; eight: {}", rate(single), rate(several)),
        is_met: None,
    }]
}

fn our_burst(kafka: &Kafka, queries: usize, connections: usize) -> Duration {
    let fleet = Fleet::new(&topics_for(kafka, queries), queries);
    let mut command = Observed::command(kafka, &fleet.glob());
    command.env("SPARK_OFFSET_SYNC__CLUSTERS__DEFAULT__CONNECTIONS", connections.to_string());
    let mut daemon = Observed::spawn(&mut command);
    daemon.first_sync(queries);
    fleet.feed(kafka, queries, 1);
    let finished: Vec<_> = (0..queries).map(|query| fleet.finish(query, 1)).collect();
    let last = finished.iter().map(|it| daemon.acknowledgement(&it.query, it.batch)).max();
    between(finished[0].at, last.unwrap())
}

fn bare_burst(kafka: &Kafka, offsets: &Offsets, commits: usize, clients: usize) -> Duration {
    let share = || {
        let (client, list) = (Client::connect(&kafka.bootstrap), marked(offsets));
        let started = Instant::now();
        (0..commits / clients).for_each(|_| client.commit(&unique("bare"), &list));
        client.drain();
        (started, Instant::now())
    };
    let (starts, ends): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let threads: Vec<_> = (0..clients).map(|_| scope.spawn(share)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).unzip()
    });
    *ends.iter().max().unwrap() - *starts.iter().min().unwrap()
}
