//! What the judge knows at one moment. Nothing here waits.

use std::sync::Arc;

use tokio::time::Instant;

use super::progress::Progress;
use crate::clock::Now;
use crate::config::Rules;
use crate::kafka::{LogEnd, Logs};
use crate::offsets::Partition;
use crate::problem::Problem;

pub struct Snapshot<'a, L> {
    pub now: Now,
    pub progress: &'a Arc<Progress>,
    /// When the reading began and ended. A batch may have finished unseen in between.
    pub read_from: Instant,
    pub read_at: Instant,
    pub logs: &'a L,
    pub rules: &'a Rules,
}

pub trait LogView {
    fn end(&self, partition: &Partition) -> Option<LogEnd>;

    /// Why `end` has no answer. `None` until the cluster has been asked.
    fn why_no_end(&self, partition: &Partition) -> Option<Problem>;

    fn start(&self, partition: &Partition) -> Option<i64>;

    /// Zero for a topic that the cluster lacks, and `None` until the cluster has answered.
    fn partition_count(&self, topic: &str) -> Option<i32>;

    /// It changes when the topic is recreated.
    fn topic_id(&self, topic: &str) -> Option<u128>;
}

impl LogView for Logs {
    fn end(&self, partition: &Partition) -> Option<LogEnd> {
        self.end(partition)
    }

    fn why_no_end(&self, partition: &Partition) -> Option<Problem> {
        self.why_no_end(partition)
    }

    fn start(&self, partition: &Partition) -> Option<i64> {
        self.start(partition)
    }

    fn partition_count(&self, topic: &str) -> Option<i32> {
        self.partition_count(topic)
    }

    fn topic_id(&self, topic: &str) -> Option<u128> {
        self.topic_id(topic)
    }
}
