//! What a task publishes about itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::assignment::Identity;
use super::diagnosis::Diagnosis;
use super::progress::Progress;
use crate::kafka::Logs;
use crate::listener::SparkRates;
use crate::offsets::Offsets;
use crate::problem::{Problem, Reason};

#[derive(Clone, Default)]
pub struct Status {
    pub identity: Arc<Identity>,
    pub standing: Standing,
    /// The last good reading, which outlives a problem.
    pub progress: Option<Arc<Progress>>,
    /// Every partition that counts, with the offset that its lag counts from.
    pub counted: Offsets,
    /// The same, but past transaction markers that the job will never read.
    pub waits_from: Offsets,
    /// When the job was last seen to move. An older sample cannot show that it has caught up.
    pub moved_at: Option<Instant>,
    pub logs: Option<Logs>,
    /// `None` until the task can tell whether the job is stalled.
    pub pace: Option<Pace>,
    /// Set exactly when the job is stalled.
    pub diagnosis: Option<Arc<Diagnosis>>,
    /// The query's name in Spark, if a listener reports it.
    pub spark_name: Option<String>,
    /// Only while a listener reports that the query runs.
    pub spark_rates: Option<SparkRates>,
    /// What stops the query.
    pub problem: Option<Box<Problem>>,
    /// What does not.
    pub warnings: Vec<Problem>,
    /// Rounds of reading, deciding and, where due, committing.
    pub syncs: u64,
    pub failures: BTreeMap<Reason, u64>,
    pub lost_records_total: u64,
    pub last_success: Option<SystemTime>,
    pub committed_batch_id: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Standing {
    #[default]
    Current,
    NoKafkaSource,
    /// It has had no batch for longer than `retire_after`.
    Retired,
    /// By the release with this checkpoint.
    Superseded(Arc<str>),
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub stall_after: Duration,
}

impl Standing {
    pub fn is_retired(&self) -> bool {
        matches!(self, Self::Retired | Self::Superseded(_))
    }
}
