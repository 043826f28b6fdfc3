//! Queries that finish a batch each second, and the replicas that commit them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{Daemon, command};
use crate::support::kafka::Kafka;
use crate::support::proxy::Proxy;
use crate::support::wait::eventually;
use crate::support::{Offsets, offsets, stack, unique};

pub const QUERIES: usize = 24;
const BATCH_EVERY: Duration = Duration::from_secs(1);

pub struct Fleet {
    pub kafka: Kafka,
    pub coordination_topic: String,
    pub checkpoints: Vec<Checkpoint>,
    pub replicas: Vec<Daemon>,
    root: TempDir,
    topic: String,
    batch: u64,
}

/// One commit, as a replica logged it.
struct Commit {
    replica: usize,
    group: String,
    batch: u64,
    at: SystemTime,
}

impl Fleet {
    /// With 0 partitions, the coordination topic does not exist.
    pub fn new(partitions: i32) -> Self {
        let (kafka, root) = (Kafka::from_env(), TempDir::new().unwrap());
        let coordination_topic = unique("replicas");
        if partitions > 0 {
            kafka.create_topic(&coordination_topic, partitions);
        }
        let prefix = unique("query");
        let checkpoints =
            (0..QUERIES).map(|index| Checkpoint::at(root.path().join(format!("{prefix}-{index}"))));
        let checkpoints = checkpoints.collect();
        let topic = kafka.new_topic(1);
        let fleet = Self {
            kafka,
            coordination_topic,
            checkpoints,
            replicas: Vec::new(),
            root,
            topic,
            batch: 0,
        };
        fleet.write_batch();
        fleet
    }

    pub fn add_replica(&mut self) {
        self.add_replica_meeting_at(&stack::var("KAFKA_BOOTSTRAP"));
    }

    /// Its commits still go straight to the broker.
    pub fn add_replica_with_coordinator_behind_proxy(&mut self) -> Proxy {
        let proxy = Proxy::start(&stack::var("KAFKA_PROXY"), &stack::var("KAFKA_BEHIND_PROXY"));
        self.add_replica_meeting_at(&stack::var("KAFKA_PROXY"));
        proxy
    }

    fn add_replica_meeting_at(&mut self, address: &str) {
        let glob = format!("{}/*", self.root.path().display());
        let mut run = command(&[
            "run",
            &glob,
            "--cluster",
            "main",
            "--log-level",
            "debug",
            "--log-format",
            "json",
        ]);
        for (key, value) in [
            ("CLUSTERS__MAIN__BOOTSTRAP_SERVER", &*stack::var("KAFKA_BOOTSTRAP")),
            ("CLUSTERS__MEETING__BOOTSTRAP_SERVER", address),
            ("REPLICAS__CLUSTER", "meeting"),
            ("REPLICAS__TOPIC", &self.coordination_topic),
            ("REPLICAS__GROUP", &self.coordination_topic),
        ] {
            run.env(format!("SPARK_OFFSET_SYNC__{key}"), value);
        }
        self.replicas.push(Daemon::spawn(&mut run));
    }

    pub fn newest_offsets(&self) -> Offsets {
        offsets(&self.topic, &[self.batch as i64])
    }

    pub fn assert_groups_hold_the_newest_batch(&self) {
        for checkpoint in &self.checkpoints {
            self.kafka.group(&checkpoint.group()).wait_for(&self.newest_offsets());
        }
    }

    /// Returns how many commits of the last of these batches each replica has made by then.
    pub fn run_batches(&mut self, count: usize) -> Vec<usize> {
        for _ in 0..count {
            self.batch += 1;
            self.write_batch();
            std::thread::sleep(BATCH_EVERY);
        }
        let newest: Vec<_> =
            self.commits().into_iter().filter(|commit| commit.batch == self.batch).collect();
        (0..self.replicas.len())
            .map(|replica| newest.iter().filter(|commit| commit.replica == replica).count())
            .collect()
    }

    /// Runs batches until, twice in a row, `active` replicas have committed each query exactly once.
    pub fn settle(&mut self, active: usize) -> Vec<usize> {
        let mut before = Vec::new();
        eventually(&format!("{active} replicas to share the queries"), || {
            let shares = self.run_batches(1);
            let commits = self.commits().into_iter().filter(|commit| commit.batch == self.batch);
            let groups: BTreeSet<_> = commits.map(|commit| commit.group).collect();
            let is_settled = groups.len() == QUERIES
                && shares.iter().sum::<usize>() == QUERIES
                && shares.iter().filter(|share| **share > 0).count() == active;
            (std::mem::replace(&mut before, shares.clone()) == shares && is_settled)
                .then_some(shares)
        })
    }

    /// The longest time between two commits to one group, from now until the replicas settle.
    pub fn longest_gap_until_shared_by(&mut self, active: usize) -> Duration {
        let first_batch = self.batch;
        self.settle(active);
        let mut commits = self.commits();
        commits.retain(|commit| commit.batch >= first_batch);
        commits.sort_by_key(|commit| commit.at);
        let mut last = BTreeMap::new();
        let gaps = commits.into_iter().filter_map(|commit| {
            commit.at.duration_since(last.insert(commit.group, commit.at)?).ok()
        });
        gaps.max().unwrap()
    }

    fn write_batch(&self) {
        self.kafka.produce(&self.topic, &[i64::from(self.batch > 0)]);
        self.checkpoints
            .iter()
            .for_each(|checkpoint| checkpoint.finish(self.batch, &self.newest_offsets()));
    }

    fn commits(&self) -> Vec<Commit> {
        let of_replica = |(replica, daemon): (usize, &Daemon)| {
            daemon.lines_with(&[r#""message":"committed""#]).into_iter().map(move |line| {
                let line: Value = serde_json::from_str(&line).unwrap();
                Commit {
                    replica,
                    group: line["span"]["group"].as_str().unwrap().into(),
                    batch: line["batch"].as_u64().unwrap(),
                    at: humantime::parse_rfc3339(line["timestamp"].as_str().unwrap()).unwrap(),
                }
            })
        };
        self.replicas.iter().enumerate().flat_map(of_replica).collect()
    }
}
