//! What a task publishes about itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;

use super::assignment::Identity;
use crate::job::{Progress, Verdict};
use crate::kafka::Logs;
use crate::listener::SparkRates;
use crate::problem::{Problem, Reason};

#[derive(Clone, Default)]
pub struct Status {
    pub identity: Arc<Identity>,
    pub standing: Standing,
    /// It stands for a glob or for the replicas, and not for a job.
    pub is_of_daemon: bool,
    /// The last good reading, which outlives a problem.
    pub progress: Option<Arc<Progress>>,
    /// The verdict on that reading.
    pub verdict: Arc<Verdict>,
    /// When the reading is too old to go by, unless another has come.
    pub overdue_at: Option<Instant>,
    pub logs: Option<Logs>,
    /// The query's name in Spark, if a listener reports it.
    pub spark_name: Option<Arc<str>>,
    /// Only while a listener reports that the query runs.
    pub spark_rates: Option<Arc<SparkRates>>,
    /// What keeps the checkpoint from being read, or the group from being written.
    pub problem: Option<Box<Problem>>,
    /// The group's lesser troubles. The job's own are in the verdict.
    pub warnings: Vec<Problem>,
    /// Rounds of reading, deciding and, where due, committing.
    pub syncs: u64,
    pub failures: BTreeMap<Reason, u64>,
    pub last_success: Option<SystemTime>,
    pub committed_batch_id: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Standing {
    #[default]
    Current,
    NoKafkaSource,
    /// It had had no batch for longer than `retire_after` when it was found.
    Retired,
    /// The configuration says `retired = true`.
    Declared,
    /// By the release with this checkpoint.
    Superseded(Arc<str>),
}

impl Standing {
    pub fn is_retired(&self) -> bool {
        matches!(self, Self::Retired | Self::Declared | Self::Superseded(_))
    }
}
