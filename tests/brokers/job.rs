//! A job with waiting records, and a daemon for it.

use std::process::Command;

use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::{Group, Kafka};
use crate::support::site::Site;
use crate::support::{Offsets, offsets, unique};

/// The records in each partition.
pub const RECORDS: i64 = 20;

/// Keeps a busy machine from adding time-outs to the fault that a test is about.
pub const PATIENT: (&str, &str) = ("PROPERTIES__REQUEST_TIMEOUT_MS", "60000");

pub struct Job {
    pub topic: String,
    pub checkpoint: Checkpoint,
    pub group: Group,
    pub partitions: usize,
}

impl Job {
    /// On the suite's tiered broker, with an ordinary topic of its own.
    pub fn new(partitions: usize) -> Self {
        let kafka = Kafka::from_env();
        Self::on(&kafka, kafka.new_topic(partitions as i32), partitions)
    }

    /// Fills the topic, and finishes batch 0.
    pub fn on(kafka: &Kafka, topic: String, partitions: usize) -> Self {
        kafka.produce(&topic, &vec![RECORDS; partitions]);
        let checkpoint = Checkpoint::new(&unique("job"));
        let job = Self { topic, group: kafka.group(&checkpoint.group()), checkpoint, partitions };
        job.finish(0);
        job
    }

    /// Each batch takes one record of each partition.
    pub fn after(&self, batch: u64) -> Offsets {
        offsets(&self.topic, &vec![batch as i64 + 1; self.partitions])
    }

    pub fn finish(&self, batch: u64) -> Offsets {
        self.checkpoint.finish(batch, &self.after(batch));
        self.after(batch)
    }

    /// A daemon that listens. `cluster_keys` are variables for the cluster's table.
    pub fn watch(&self, bootstrap: &str, cluster_keys: &[(&str, &str)]) -> Site {
        let mut command = self.command(bootstrap, cluster_keys);
        Site::of(Daemon::spawn(command.args(["--listen", "127.0.0.1:0"])))
    }

    pub fn command(&self, bootstrap: &str, cluster_keys: &[(&str, &str)]) -> Command {
        let mut command = daemon::command(&["run", self.checkpoint.location()]);
        for (key, value) in cluster_keys.iter().chain(&[("BOOTSTRAP_SERVER", bootstrap)]) {
            command.env(format!("SPARK_OFFSET_SYNC__CLUSTERS__MAIN__{key}"), value);
        }
        command
    }
}
