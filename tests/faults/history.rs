//! Every commit that the cluster stored, as Kafka's own formatter prints `__consumer_offsets`.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::Value;

use crate::jobs::{Jobs, batch_of};
use crate::support::kafka::Kafka;
use crate::support::wait::eventually;

const TOPIC: &str = "__consumer_offsets";
const PARTITIONS: i32 = 6;

/// Checks that each commit was a finished batch's exact value, and the last the newest batch's.
/// Returns how many commits there were.
pub fn check(kafka: &Kafka, jobs: &Jobs) -> usize {
    let (mut last, mut count) = (BTreeMap::new(), 0);
    for record in read(kafka) {
        let (key, value) = (&record["key"]["data"], &record["value"]["data"]);
        if !key["group"].as_str().is_some_and(|group| group.starts_with(&jobs.name)) {
            continue;
        }
        let partition = key["partition"].as_i64().unwrap();
        let batch = batch_of(partition, value["offset"].as_i64().unwrap());
        let batch = batch.unwrap_or_else(|| panic!("no batch ends here: {record}"));
        // Kafka cuts its times to milliseconds.
        let millis = Duration::from_millis(value["commitTimestamp"].as_u64().unwrap() + 1);
        let was_finished = |after| after <= SystemTime::UNIX_EPOCH + millis;
        assert!(jobs.finished_after(batch).is_some_and(was_finished), "too early: {record}");
        last.insert((key["group"].as_str().unwrap().to_owned(), partition), batch);
        count += usize::from(partition == 0);
    }
    let partitions =
        jobs.groups().flat_map(|group| [0, 1].map(|index| (group.name.clone(), index)));
    assert_eq!(last, partitions.map(|partition| (partition, jobs.newest())).collect());
    count
}

fn read(kafka: &Kafka) -> Vec<Value> {
    let client: BaseConsumer = kafka.client_config().create().unwrap();
    let length = |partition| {
        let ask = || client.fetch_watermarks(TOPIC, partition, Duration::from_secs(5)).ok();
        eventually("the length of the offsets topic", ask).1
    };
    let records = (0..PARTITIONS).map(length).sum::<i64>().to_string();
    let formatter = "org.apache.kafka.tools.consumer.OffsetsMessageFormatter";
    let flags = ["--from-beginning", "--timeout-ms", "120000", "--max-messages", &records];
    let printed = kafka.tool(
        "console-consumer",
        &[&["--topic", TOPIC, "--formatter", formatter], &flags[..]].concat(),
    );
    serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
}
