//! Real Spark, running `queries.py`: a driver whose queries a test starts and stops.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::spark::{Spark, Submit};
use super::wait::eventually;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/queries.py");

pub struct Driver {
    pub spark: Spark,
    orders: TempDir,
    count: usize,
}

/// The options of a Kafka source that starts at the earliest offsets.
pub fn source(bootstrap: &str, strategy: &str, topics: &str) -> Value {
    json!({ "kafka.bootstrap.servers": bootstrap, strategy: topics, "startingOffsets": "earliest" })
}

impl Driver {
    /// `flags` are for spark-submit.
    pub fn start(submit: Submit, flags: &[&str]) -> Self {
        let orders = TempDir::new().unwrap();
        let spark = submit.run(&[flags, &[SCRIPT, orders.path().to_str().unwrap()]].concat());
        Self { spark, orders, count: 0 }
    }

    /// Stops the query of this name, if there is one, and starts it anew if the order has a source.
    pub fn order(&mut self, order: &Value) {
        let file = |name: &str| self.orders.path().join(name);
        fs::write(file("draft"), order.to_string()).unwrap();
        fs::rename(file("draft"), file(&self.count.to_string())).unwrap();
        self.count += 1;
    }

    pub fn wait_for_orders(&self) {
        let last = format!("done {}.", self.count - 1);
        eventually("Spark to carry out its orders", || {
            assert!(!self.spark.has_ended(), "Spark has ended");
            self.spark.log().contains(&last).then_some(())
        });
    }

    /// How many records Spark says that this query has read in this driver.
    pub fn records_read(&self, name: &str) -> i64 {
        let (log, start) = (self.spark.log(), format!("read {name} "));
        log.lines().filter_map(|line| line.strip_prefix(&start)?.parse::<i64>().ok()).sum()
    }
}
