//! A real cluster, seen through clients that share no code with the daemon's commit path.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::wait::{PATIENCE, eventually, eventually_eq};
use super::{Offsets, stack, unique};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Kafka {
    pub bootstrap: String,
    admin: AdminClient<DefaultClientContext>,
}

impl Kafka {
    /// The cluster that the suite started.
    pub fn from_env() -> Self {
        Self::at(&stack::var("KAFKA_BOOTSTRAP"))
    }

    /// A cluster with a plain listener at this address.
    pub fn at(bootstrap: &str) -> Self {
        Self { bootstrap: bootstrap.to_owned(), admin: client_config(bootstrap).create().unwrap() }
    }

    pub fn client_config(&self) -> ClientConfig {
        client_config(&self.bootstrap)
    }

    /// Creates a topic with a name of its own, and returns the name.
    pub fn new_topic(&self, partitions: i32) -> String {
        let topic = unique("topic");
        self.create_topic(&topic, partitions);
        topic
    }

    pub fn create_topic(&self, topic: &str, partitions: i32) {
        let new = NewTopic::new(topic, partitions, TopicReplication::Fixed(-1));
        block_on(self.admin.create_topics([&new], &admin_options())).unwrap().remove(0).unwrap();
        self.wait_for_partitions(topic, partitions);
    }

    pub fn grow_topic(&self, topic: &str, partitions: i32) {
        let new = NewPartitions::new(topic, partitions.try_into().unwrap());
        block_on(self.admin.create_partitions([&new], &admin_options()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.wait_for_partitions(topic, partitions);
    }

    pub fn set_retention(&self, topic: &str, millis: &str) {
        let config = AlterConfig::new(ResourceSpecifier::Topic(topic)).set("retention.ms", millis);
        block_on(self.admin.alter_configs([&config], &admin_options())).unwrap().remove(0).unwrap();
    }

    pub fn delete_records(&self, topic: &str, partition: i32, before: i64) {
        let list = partition_list(&[((topic.to_owned(), partition), before)].into());
        block_on(self.admin.delete_records(&list, &admin_options())).unwrap();
        assert_eq!(self.log_range(topic, partition).0, before);
    }

    /// Where a partition's log starts, and its high watermark.
    pub fn log_range(&self, topic: &str, partition: i32) -> (i64, i64) {
        let client: BaseConsumer =
            self.client_config().set("isolation.level", "read_uncommitted").create().unwrap();
        eventually("a log's range", || client.fetch_watermarks(topic, partition, CALL_TIMEOUT).ok())
    }

    pub fn delete_topic(&self, topic: &str) {
        block_on(self.admin.delete_topics(&[topic], &admin_options())).unwrap().remove(0).unwrap();
        eventually("the topic to go", || (!self.topics().contains(topic)).then_some(()));
    }

    pub fn topics(&self) -> BTreeSet<String> {
        let metadata =
            eventually("metadata", || self.admin.inner().fetch_metadata(None, CALL_TIMEOUT).ok());
        metadata.topics().iter().map(|topic| topic.name().to_owned()).collect()
    }

    /// For each partition of the offsets topic, its leader and how many replicas are in sync.
    pub fn offsets_leaders(&self) -> Option<Vec<(i32, usize)>> {
        // A new client each time, since an old one keeps asking a frozen broker.
        let client: BaseConsumer = self.client_config().create().unwrap();
        let known =
            client.fetch_metadata(Some("__consumer_offsets"), Duration::from_secs(1)).ok()?;
        let partitions = known.topics().first()?.partitions().iter();
        Some(partitions.map(|partition| (partition.leader(), partition.isr().len())).collect())
    }

    fn wait_for_partitions(&self, topic: &str, partitions: i32) {
        eventually("the leaders of a topic's partitions", || {
            // A new client each time, since one that has heard "no such partition" keeps to that.
            let client: BaseConsumer = self.client_config().create().unwrap();
            let known = client.fetch_metadata(Some(topic), CALL_TIMEOUT).ok()?;
            let answers =
                |partition| client.fetch_watermarks(topic, partition, CALL_TIMEOUT).is_ok();
            let is_whole = known.topics()[0].partitions().len() == partitions as usize;
            (is_whole && (0..partitions).all(answers)).then_some(())
        });
    }

    /// Appends `counts[p]` records to each partition `p`.
    pub fn produce(&self, topic: &str, counts: &[i64]) {
        let producer: BaseProducer = self.client_config().create().unwrap();
        for (partition, &count) in (0..).zip(counts) {
            for _ in 0..count {
                let record = BaseRecord::<(), _>::to(topic).partition(partition).payload("record");
                producer.send(record).map_err(|(error, _)| error).unwrap();
            }
            producer.flush(PATIENCE).unwrap();
        }
    }

    /// Gives each partition `count` records, dated one a second up to now. Returns the first's date.
    pub fn produce_history(&self, topic: &str, partitions: i32, count: i64) -> SystemTime {
        let producer: BaseProducer = self.client_config().create().unwrap();
        let first = SystemTime::now() - Duration::from_secs(count as u64);
        let millis = first.duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
        for partition in 0..partitions {
            for offset in 0..count {
                let record = BaseRecord::<(), _>::to(topic).partition(partition).payload("record");
                producer.send(record.timestamp(millis + offset * 1000)).map_err(|it| it.0).unwrap();
            }
            producer.flush(PATIENCE).unwrap();
        }
        first
    }

    pub fn group(&self, name: &str) -> Group {
        let mut config = self.client_config();
        // By default it would keep to a frozen coordinator for minutes.
        config.set("coordinator.query.interval.ms", "2000").set("socket.timeout.ms", "10000");
        let consumer = config.set("group.id", name).create().unwrap();
        Group { name: name.to_owned(), consumer }
    }

    /// Runs what Kafka ships as `kafka-TOOL.sh`. That starts a JVM, so do not poll with it.
    #[track_caller]
    pub fn tool(&self, tool: &str, arguments: &[&str]) -> String {
        stack::call(
            &[&["kafka_tool", tool, "--bootstrap-server", &self.bootstrap], arguments].concat(),
        )
    }

    /// A group as `kafka-consumer-groups.sh --describe` shows it.
    #[track_caller]
    pub fn describe(&self, group: &str) -> Described {
        let table =
            self.tool("consumer-groups", &["--describe", "--group", group, "--timeout", "120000"]);
        let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let header = rows.find(|row| row.first() == Some(&"GROUP"));
        let header = header.unwrap_or_else(|| panic!("no table for {group}:\n{table}"));
        let mut described = Described::default();
        for row in rows.filter(|row| row.first() == Some(&group)) {
            let cell = |column| row[header.iter().position(|name| *name == column).unwrap()];
            let partition = (cell("TOPIC").to_owned(), cell("PARTITION").parse().unwrap());
            described.lag.extend(cell("LAG").parse().map(|lag| (partition.clone(), lag)));
            described
                .offsets
                .extend(cell("CURRENT-OFFSET").parse().map(|offset| (partition, offset)));
        }
        described
    }

    /// The groups that `kafka-consumer-groups.sh --list` shows.
    #[track_caller]
    pub fn list_groups(&self) -> BTreeSet<String> {
        let list = self.tool("consumer-groups", &["--list", "--timeout", "120000"]);
        list.lines().map(str::to_owned).collect()
    }
}

#[derive(Debug, Default)]
pub struct Described {
    pub offsets: Offsets,
    pub lag: Offsets,
}

/// An ordinary consumer of a group, which does not join it. Cheap enough to poll.
pub struct Group {
    pub name: String,
    consumer: BaseConsumer,
}

impl Group {
    /// What the group holds for the partitions of `like`.
    pub fn offsets(&self, like: &Offsets) -> Offsets {
        let mut offsets = Offsets::new();
        for entry in self.committed(like).elements() {
            if let Offset::Offset(offset) = entry.offset() {
                offsets.insert((entry.topic().to_owned(), entry.partition()), offset);
            }
        }
        offsets
    }

    /// The metadata that is stored with each of those offsets.
    pub fn marks(&self, like: &Offsets) -> Vec<String> {
        self.committed(like).elements().iter().map(|entry| entry.metadata().to_owned()).collect()
    }

    /// Waits until the group holds these offsets. It may hold other partitions too.
    #[track_caller]
    pub fn wait_for(&self, expected: &Offsets) {
        eventually_eq(&format!("the offsets of {}", self.name), expected, || {
            self.offsets(expected)
        });
    }

    /// Commits as some other application would.
    pub fn commit(&self, offsets: &Offsets) {
        let list = partition_list(offsets);
        eventually("a plain commit", || self.consumer.commit(&list, CommitMode::Sync).ok());
    }

    fn committed(&self, like: &Offsets) -> TopicPartitionList {
        eventually("the group's coordinator", || {
            // Drains the client's events, which nothing else reads.
            while self.consumer.poll(Duration::ZERO).is_some() {}
            let mut asked = TopicPartitionList::new();
            for (topic, partition) in like.keys() {
                asked.add_partition(topic, *partition);
            }
            self.consumer.committed_offsets(asked, CALL_TIMEOUT).ok()
        })
    }
}

pub fn partition_list(offsets: &Offsets) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), &offset) in offsets {
        list.add_partition_offset(topic, *partition, Offset::Offset(offset)).unwrap();
    }
    list
}

fn client_config(bootstrap: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", bootstrap).set("allow.auto.create.topics", "false");
    config.set("enable.auto.commit", "false").set("reconnect.backoff.max.ms", "500");
    config
}

fn admin_options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}
