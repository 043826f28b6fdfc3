//! From a local commit file to the broker's acknowledgement.

use std::time::{Duration, Instant};

use crate::Scale;
use crate::bare::Client;
use crate::fleet::{Fleet, position, topics_for};
use crate::measure::{Percentiles, sleep_until};
use crate::support::kafka::Kafka;
use crate::support::unique;
use crate::table::Row;

/// Queries take turns, since pacing holds back one that has more than a batch a second.
const QUERIES: usize = 25;
const TURN: Duration = Duration::from_millis(50);

pub fn run(scale: Scale) -> Vec<Row> {
    let rounds = scale.count(20) as u64 + 1;
    let kafka = Kafka::from_env();
    let topics = topics_for(&kafka, QUERIES);
    let fleet = Fleet::new(&topics, QUERIES);
    let (mut daemon, _) = fleet.sync(&kafka);
    fleet.feed(&kafka, QUERIES, rounds);
    let (client, group) = (Client::connect(&kafka.bootstrap), unique("bare"));

    // The two alternate, so both meet the same broker after the same pause.
    let (mut finished, mut bare, mut turn) = (Vec::new(), Vec::new(), Instant::now());
    for batch in 1..=rounds {
        for query in 0..QUERIES {
            finished.push(fleet.finish(query, batch));
            sleep_until(turn + TURN / 2);
            bare.push(
                client.time_commit(&format!("{group}-{query}"), &position(&topics[0], batch)),
            );
            turn = (turn + TURN).max(Instant::now() + TURN / 4);
            sleep_until(turn);
        }
    }

    // The first round creates the bare client's groups.
    let ours = Percentiles::of(finished[QUERIES..].iter().map(|batch| daemon.delay(batch)));
    let bare = Percentiles::of(bare.split_off(QUERIES));
    let ms = Duration::from_millis;
    vec![Row {
        what: "local `commits/N` appears, to the broker's acknowledgement".into(),
        target: "p50 within 2 ms of the baseline, p99 within 2x + 5 ms",
        result: ours.to_string(),
        baseline: format!("a bare commit from a warm client: {bare}"),
        is_met: Some(ours.p50 <= bare.p50 + ms(2) && ours.p99 <= bare.p99 * 2 + ms(5)),
    }]
}
