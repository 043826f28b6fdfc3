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

/// For each group and partition, the batch and time of each commit, oldest first.
pub struct History(BTreeMap<(String, i64), Vec<(u64, SystemTime)>>);

impl History {
    /// Fails at a commit of offsets where no batch ends.
    pub fn read(kafka: &Kafka, jobs: &Jobs) -> Self {
        let mut commits = BTreeMap::<_, Vec<_>>::new();
        for record in (0..PARTITIONS).flat_map(|partition| records(kafka, partition)) {
            let (key, value) = (&record["key"]["data"], &record["value"]["data"]);
            let Some(group) = key["group"].as_str().filter(|it| it.starts_with(&jobs.name)) else {
                continue;
            };
            let partition = key["partition"].as_i64().unwrap();
            let batch = batch_of(partition, value["offset"].as_i64().unwrap());
            let batch = batch.unwrap_or_else(|| panic!("no batch ends here: {record}"));
            // Kafka cuts its times to milliseconds.
            let millis = Duration::from_millis(value["commitTimestamp"].as_u64().unwrap() + 1);
            let commit = (batch, SystemTime::UNIX_EPOCH + millis);
            commits.entry((group.into(), partition)).or_default().push(commit);
        }
        Self(commits)
    }

    /// Each commit came after its batch had finished, and the last is the newest batch's.
    /// Returns how many there were.
    pub fn check(&self, jobs: &Jobs) -> usize {
        assert_eq!(self.0.len(), jobs.groups().count() * 2);
        for (partition, commits) in &self.0 {
            for &(batch, at) in commits {
                let had_finished = jobs.finished_after(batch).is_some_and(|after| after <= at);
                assert!(had_finished, "{partition:?} got batch {batch} too early");
            }
            assert_eq!(commits.last().unwrap().0, jobs.newest(), "{partition:?}");
        }
        self.0.values().map(Vec::len).sum::<usize>() / 2
    }

    /// When the last group got this batch, or a later one.
    pub fn all_reached(&self, batch: u64) -> SystemTime {
        let reached = |commits: &Vec<(u64, _)>| commits.iter().find(|it| it.0 >= batch).unwrap().1;
        self.0.values().map(reached).max().unwrap()
    }
}

/// By partition, since a consumer in a group would write to the topic itself.
fn records(kafka: &Kafka, partition: i32) -> Vec<Value> {
    let client: BaseConsumer = kafka.client_config().create().unwrap();
    let ask = || client.fetch_watermarks(TOPIC, partition, Duration::from_secs(5)).ok();
    let length = eventually("the length of the offsets topic", ask).1;
    let flags = format!(
        "--topic {TOPIC} --partition {partition} --offset earliest --max-messages {length} \
         --timeout-ms 120000 --formatter org.apache.kafka.tools.consumer.OffsetsMessageFormatter"
    );
    let printed = kafka.tool("console-consumer", &Vec::from_iter(flags.split(' ')));
    serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect()
}
