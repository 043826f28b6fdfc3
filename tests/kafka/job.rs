//! What nearly every test starts from: a topic, a checkpoint and its group.

use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{self, Daemon, Outcome};
use crate::support::kafka::{Group, Kafka};
use crate::support::{Offsets, offsets, unique};

/// The records in each of the topic's two partitions.
pub const RECORDS: i64 = 100;

pub struct Job {
    pub kafka: Kafka,
    pub topic: String,
    pub checkpoint: Checkpoint,
    pub group: Group,
}

impl Job {
    /// A query that has no batch yet.
    pub fn new() -> Self {
        Self::on(Kafka::from_env())
    }

    pub fn on(kafka: Kafka) -> Self {
        let topic = kafka.new_topic(2);
        kafka.produce(&topic, &[RECORDS; 2]);
        let checkpoint = Checkpoint::new(&unique("job"));
        let group = kafka.group(&checkpoint.group());
        Self { kafka, topic, checkpoint, group }
    }

    /// A query whose batch 0 ended at 10 and 20, and a daemon that has committed that.
    pub fn in_sync() -> (Self, Daemon) {
        let job = Self::new();
        let first = job.finish(0, &[10, 20]);
        let daemon = job.start(&[]);
        job.group.wait_for(&first);
        (job, daemon)
    }

    pub fn at(&self, by_partition: &[i64]) -> Offsets {
        offsets(&self.topic, by_partition)
    }

    pub fn finish(&self, batch: u64, by_partition: &[i64]) -> Offsets {
        let offsets = self.at(by_partition);
        self.checkpoint.finish(batch, &offsets);
        offsets
    }

    /// What the group holds for the topic.
    pub fn committed(&self) -> Offsets {
        self.group.offsets(&self.at(&[0, 0]))
    }

    /// `run`, with more checkpoints or flags.
    pub fn start(&self, more: &[&str]) -> Daemon {
        let run = ["run", self.checkpoint.location(), "--bootstrap-server", &self.kafka.bootstrap];
        Daemon::start(&[&run, more].concat())
    }

    #[track_caller]
    pub fn once(&self, more: &[&str]) -> Outcome {
        self.start(&[&["--once"], more].concat()).wait()
    }

    #[track_caller]
    pub fn forget(&self) -> Outcome {
        daemon::run(&["forget", &self.group.name, "--bootstrap-server", &self.kafka.bootstrap])
    }

    /// Finishes these batches, and waits for the commit of each.
    /// That shows that the daemon had time for whatever a test says it does not do.
    pub fn keep_busy(&self, batches: std::ops::Range<u64>) {
        for batch in batches {
            self.group.wait_for(&self.finish(batch, &[batch as i64 + 30; 2]));
        }
    }
}
