//! A job on a real broker, and its group as a client that is not the daemon sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Buf;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::groups::GroupInfo;

use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{self, Daemon, Outcome};
use crate::support::kafka::Kafka;
use crate::support::wait::{eventually, eventually_eq};
use crate::support::{Offsets, offsets, stack, unique};

/// The variables that give the suite's brokers.
pub const KAFKA_3_9: &str = "OLD_BOOTSTRAP";
pub const KAFKA_4_4: &str = "KAFKA_BOOTSTRAP";

pub type Partitions = BTreeSet<(String, i32)>;

/// Runs a story on both versions of Kafka at once.
pub fn on_both(story: impl Fn(Job) + Sync) {
    std::thread::scope(|scope| {
        for (name, broker) in [("Kafka 3.9", KAFKA_3_9), ("Kafka 4.4", KAFKA_4_4)] {
            let thread = std::thread::Builder::new().name(name.into());
            thread.spawn_scoped(scope, || story(Job::start(broker))).unwrap();
        }
    });
}

#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub state: String,
    /// Each member's partitions.
    pub members: Vec<Partitions>,
}

impl Seen {
    pub fn stable(committed: &Offsets) -> Self {
        Self { state: "Stable".into(), members: vec![committed.keys().cloned().collect()] }
    }

    pub fn empty() -> Self {
        Self { state: "Empty".into(), members: Vec::new() }
    }

    fn of(group: &GroupInfo) -> Self {
        let members =
            group.members().iter().map(|it| partitions(it.assignment().unwrap_or_default()));
        Self { state: group.state().into(), members: members.collect() }
    }
}

/// Reads the consumer protocol's assignment.
fn partitions(mut bytes: &[u8]) -> Partitions {
    let mut partitions = Partitions::new();
    let topics = if bytes.try_get_i16().is_ok() { bytes.get_i32() } else { 0 };
    for _ in 0..topics {
        let length = bytes.get_u16().into();
        let topic = String::from_utf8(bytes.copy_to_bytes(length).to_vec()).unwrap();
        for _ in 0..bytes.get_i32() {
            partitions.insert((topic.clone(), bytes.get_i32()));
        }
    }
    partitions
}

/// One group, or all of them.
pub fn describe(client: &BaseConsumer, group: Option<&str>) -> BTreeMap<String, Seen> {
    let list =
        eventually("the groups", || client.fetch_group_list(group, Duration::from_secs(10)).ok());
    list.groups().iter().map(|group| (group.name().into(), Seen::of(group))).collect()
}

pub struct Job {
    pub kafka: Kafka,
    pub topic: String,
    pub checkpoint: Checkpoint,
    pub group: String,
    /// Where the newest batch ends.
    pub finished: Offsets,
    batches: u64,
    observer: BaseConsumer,
}

impl Job {
    /// It has finished one batch on a topic with two partitions of 100 records.
    pub fn start(broker: &str) -> Self {
        let kafka = Kafka::at(&stack::var(broker));
        let (topic, checkpoint) = (kafka.new_topic(2), Checkpoint::new(&unique("job")));
        kafka.produce(&topic, &[100, 100]);
        let (group, observer) = (checkpoint.group(), kafka.client_config().create().unwrap());
        let finished = offsets(&topic, &[0, 0]);
        let mut job = Self { kafka, topic, checkpoint, group, finished, batches: 0, observer };
        job.run_batch();
        job
    }

    /// Reads one more record of each partition.
    pub fn run_batch(&mut self) {
        self.run_batch_ago(Duration::ZERO);
    }

    pub fn run_batch_ago(&mut self, ago: Duration) {
        self.finished.values_mut().for_each(|offset| *offset += 1);
        self.checkpoint.finish_ago(self.batches, &self.finished, ago);
        self.batches += 1;
    }

    pub fn command(&self, command: &str, flags: &[&str]) -> Daemon {
        let common =
            [command, self.checkpoint.location(), "--bootstrap-server", &self.kafka.bootstrap];
        Daemon::start(&[&common, flags].concat())
    }

    /// A daemon whose member has joined.
    #[track_caller]
    pub fn member(&self) -> Daemon {
        let mut daemon = self.command("run", &["--member"]);
        daemon.wait_for_log(&["joined the group"]);
        self.expect(&Seen::stable(&self.finished));
        daemon
    }

    pub fn forget(&self) -> Outcome {
        daemon::run(&["forget", &self.group, "--bootstrap-server", &self.kafka.bootstrap])
    }

    pub fn seen(&self) -> Option<Seen> {
        describe(&self.observer, Some(&self.group)).remove(&self.group)
    }

    /// Waits until the group is like this and holds the newest batch.
    #[track_caller]
    pub fn expect(&self, expected: &Seen) {
        let started = Instant::now();
        self.kafka.group(&self.group).wait_for(&self.finished);
        eventually_eq("the group", &Some(expected.clone()), || self.seen());
        assert!(started.elapsed() < Duration::from_secs(60), "it took {:?}", started.elapsed());
    }

    #[track_caller]
    pub fn expect_for(&self, seconds: u64, expected: &Seen) {
        let started = Instant::now();
        eventually("time to pass", || {
            assert_eq!(self.seen().as_ref(), Some(expected));
            (started.elapsed().as_secs() >= seconds).then_some(())
        });
    }
}

#[track_caller]
pub fn assert_no_complaint(log: &str) {
    let complaint = log.lines().find(|line| line.contains("WARN") || line.contains("ERROR"));
    assert_eq!(complaint, None, "{log}");
}
