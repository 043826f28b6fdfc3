//! One query with very many partitions.

use std::thread::sleep;
use std::time::Duration;

use crate::Scale;
use crate::bare::Client;
use crate::fleet::{Observed, finish, new_topics};
use crate::measure::Percentiles;
use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::Kafka;
use crate::support::process::peak_mb;
use crate::support::{offsets, unique};
use crate::table::{LINEAR, Row, count, is_linear, series, time};

const BATCHES: u64 = 5;
/// Twice this is enough for pacing to hold nothing back.
const PAUSE: Duration = Duration::from_millis(550);

struct Width {
    partitions: usize,
    ours: Duration,
    bare: Duration,
    peak_mb: f64,
}

pub fn run(scale: Scale) -> Vec<Row> {
    let (kafka, partitions) = (Kafka::from_env(), scale.count(100));
    let mut topics = Vec::new();
    let widths = [1, 10, 100].map(|wanted| {
        // The controller takes at most 10,000 changes at once.
        while topics.len() < wanted {
            topics.extend(new_topics(&kafka, (wanted - topics.len()).min(30), partitions));
        }
        measure(&kafka, &topics, partitions)
    });
    let all = series(&widths, |width| count(width.partitions));
    vec![
        Row {
            what: format!("a batch of one query with {all} partitions, p50"),
            target: LINEAR,
            result: series(&widths, |width| time(width.ours)),
            baseline: format!("a bare commit: {}", series(&widths, |width| time(width.bare))),
            is_met: Some(is_linear(&widths, |width| width.ours.as_secs_f64())),
        },
        Row {
            what: "its peak memory".into(),
            target: LINEAR,
            result: series(&widths, |width| format!("{:.0} MB", width.peak_mb)),
            baseline: String::new(),
            is_met: Some(is_linear(&widths, |width| width.peak_mb)),
        },
    ]
}

/// The topics stay empty: offsets past the log end are committed like any others.
fn measure(kafka: &Kafka, topics: &[String], partitions: usize) -> Width {
    let position = |batch: u64| {
        topics.iter().flat_map(|topic| offsets(topic, &vec![batch as i64; partitions])).collect()
    };
    let (checkpoint, group) = (Checkpoint::new("wide"), unique("bare"));
    checkpoint.finish(0, &position(0));
    let mut observed = Observed::start(kafka, checkpoint.location());
    observed.first_sync(1);
    let client = Client::connect(&kafka.bootstrap);
    client.time_commit(&group, &position(0));

    let samples = (1..=BATCHES).map(|batch| {
        let finished = finish(&checkpoint, batch, &position(batch));
        sleep(PAUSE);
        let both = (observed.delay(&finished), client.time_commit(&group, &position(batch)));
        sleep(PAUSE);
        both
    });
    let (ours, bare): (Vec<_>, Vec<_>) = samples.unzip();
    Width {
        partitions: topics.len() * partitions,
        ours: Percentiles::of(ours).p50,
        bare: Percentiles::of(bare).p50,
        peak_mb: peak_mb(observed.daemon.pid()),
    }
}
