//! What a task's decisions know of the logs. Nothing here waits.

use crate::kafka::{LogEnd, Logs};
use crate::offsets::Partition;

pub trait LogView {
    fn end(&self, partition: &Partition) -> Option<LogEnd>;

    fn start(&self, partition: &Partition) -> Option<i64>;

    /// Zero for a topic that the cluster lacks, and `None` until the cluster has answered.
    fn partition_count(&self, topic: &str) -> Option<i32>;

    /// The log's end, if it lies past `offset`.
    fn end_past(&self, partition: &Partition, offset: i64) -> Option<LogEnd> {
        self.end(partition).filter(|end| end.offset > offset)
    }
}

impl LogView for Logs {
    fn end(&self, partition: &Partition) -> Option<LogEnd> {
        self.end(partition)
    }

    fn start(&self, partition: &Partition) -> Option<i64> {
        self.start(partition)
    }

    fn partition_count(&self, topic: &str) -> Option<i32> {
        self.partition_count(topic)
    }
}
