//! Lag in time, against records whose timestamps are known.

use std::time::UNIX_EPOCH;

use rdkafka::producer::{BaseProducer, Producer};
use serde_json::{Value, json};

use crate::jobs::{
    HOUR, Steady, delete_before, evenly, finish_at, lag_of, now, produce_at, send_at,
};
use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::Kafka;
use crate::support::site::Site;
use crate::support::wait::PATIENCE;
use crate::support::{offsets, report, unique};

/// By the clock of the report itself, so that a slow machine does not matter.
fn true_age(query: &Value, written: f64) -> f64 {
    let batch = &query["last_batch"];
    let finished_at = humantime::parse_rfc3339(batch["finished_at"].as_str().unwrap()).unwrap();
    let finished_at = finished_at.duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    finished_at + batch["age_seconds"].as_f64().unwrap() - written
}

fn is_close(shown: &Value, age: f64) -> bool {
    shown.as_f64().is_some_and(|shown| (shown - age).abs() <= (age * 0.05).max(2.0))
}

#[test]
fn a_rate_limited_job_an_hour_behind_reads_right_from_the_first_answer_on() {
    let (kafka, checkpoint, start) = (Kafka::from_env(), Checkpoint::new(&unique("job")), now());
    let topic = kafka.new_topic(2);
    let times = evenly(start - 2.0 * HOUR, start, 7200);
    // The second partition's traffic is uneven: it was a hundred times as busy in the first minutes.
    let uneven = [evenly(times[0], times[100], 3000), evenly(times[100], start, 2000)].concat();
    produce_at(&kafka, &topic, 0, &times);
    produce_at(&kafka, &topic, 1, &uneven);
    let batches = Steady { records: 222, every: 120.0, took: 30.0 };
    batches.write(&checkpoint, 9, &offsets(&topic, &[3600, 4200]), start);

    let site = Site::start(&[checkpoint.location(), "--bootstrap-server", &kafka.bootstrap]);
    let first = site.wait_for("any lag in time", |query| !query["lag_seconds"].is_null());
    for query in [first, lag_of(&kafka.bootstrap, &checkpoint, 0)] {
        let age = true_age(&query, times[3600]);
        report(&format!("an hour behind: {} s shown, {age:.3} s true", query["lag_seconds"]));
        assert!(is_close(&query["lag_seconds"], age), "{query}");
        let second = &query["partitions"][1]["lag_seconds"];
        assert!(is_close(second, true_age(&query, uneven[4200])), "{query}");
        assert!(is_close(&query["retention_margin_seconds"], 7.0 * 24.0 * HOUR - age), "{query}");
        // 4,400 records wait; 3.7 a second are finished, and about 1.2 arrive.
        assert_eq!(query["trend"], "catching_up");
        assert!((1500.0..2000.0).contains(&query["catch_up_seconds"].as_f64().unwrap()), "{query}");
    }

    for (batch, offset) in [(10, 5400), (11, 7190), (12, 1000)] {
        checkpoint.finish(batch, &offsets(&topic, &[offset, 5000]));
        site.wait_for("the lag in time to follow the job", |query| {
            query["last_batch"]["id"] == batch
                && is_close(&query["lag_seconds"], true_age(query, times[offset as usize]))
        });
    }
}

#[test]
fn an_idle_topic_reads_0_however_old_its_records_and_the_last_batch_are() {
    let (kafka, checkpoint, start) = (Kafka::from_env(), Checkpoint::new("job"), now());
    let topic = kafka.new_topic(2);
    produce_at(&kafka, &topic, 0, &[start - 50.0 * HOUR]);
    finish_at(&checkpoint, 0, &offsets(&topic, &[1, 0]), start - 49.0 * HOUR);
    let query = lag_of(&kafka.bootstrap, &checkpoint, 0);
    assert_eq!((&query["state"], &query["lag_seconds"]), (&json!("caught_up"), &json!(0.0)));

    // Idle time is no lag, and no stall.
    let arrived = now();
    produce_at(&kafka, &topic, 0, &[arrived]);
    let query = lag_of(&kafka.bootstrap, &checkpoint, 0);
    assert_eq!(query["state"], "running");
    assert!(is_close(&query["lag_seconds"], true_age(&query, arrived)), "{query}");
}

#[test]
fn bursts_disorder_transactions_and_losses_each_give_the_age_that_is_documented() {
    let (kafka, checkpoint, start) = (Kafka::from_env(), Checkpoint::new("job"), now());
    let topic = kafka.new_topic(6);
    let ago = |seconds: &[f64]| seconds.iter().map(|seconds| start - seconds).collect::<Vec<_>>();
    produce_at(&kafka, &topic, 0, &ago(&[[9000.0; 100], [600.0; 100], [5.0; 100]].concat()));
    produce_at(&kafka, &topic, 1, &ago(&[9000.0, 300.0, 7000.0, 10.0]));
    produce_at(&kafka, &topic, 2, &ago(&[9000.0, 8000.0, 400.0, 10.0]));
    produce_at(&kafka, &topic, 3, &ago(&[9000.0, -HOUR]));
    produce_at(&kafka, &topic, 4, &ago(&[9000.0, 8000.0]));
    delete_before(&kafka, &offsets(&topic, &[0, 0, 2, 0, 2]));
    let producer: BaseProducer =
        kafka.client_config().set("transactional.id", &topic).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    let mut written = 0.0;
    for _ in 0..3 {
        written = now();
        producer.begin_transaction().unwrap();
        send_at(&producer, &topic, 5, &[written; 2]);
        producer.commit_transaction(PATIENCE).unwrap();
    }
    // On the last partition, the job stands at the marker that ends the second transaction.
    checkpoint.finish(0, &offsets(&topic, &[150, 2, 1, 1, 1, 5]));

    let query = lag_of(&kafka.bootstrap, &checkpoint, 0);
    let shown = |partition: usize| &query["partitions"][partition]["lag_seconds"];
    for (partition, written) in
        [(0, start - 600.0), (1, start - 300.0), (2, start - 400.0), (5, written)]
    {
        assert!(is_close(shown(partition), true_age(&query, written)), "{partition}: {query}");
    }
    // A timestamp from the future, and records that are all gone.
    assert_eq!([shown(3), shown(4)], [&Value::Null; 2]);
    assert_eq!(&query["lag_seconds"], shown(0), "they do not erase the others");
}
