//! Real Spark, running `queries.py`: a driver whose queries a test starts and stops.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::spark::{Spark, Submit};
use super::wait::patiently;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/queries.py");

pub struct Driver {
    pub spark: Spark,
    orders: TempDir,
    count: AtomicUsize,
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
        Self { spark, orders, count: AtomicUsize::new(0) }
    }

    /// Stops the query of this name, if there is one, and starts it anew if the order has a source.
    pub fn order(&self, order: &Value) {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let file = self.orders.path().join(number.to_string());
        fs::write(file.with_extension("draft"), order.to_string()).unwrap();
        fs::rename(file.with_extension("draft"), file).unwrap();
    }

    pub fn wait_for_orders(&self) {
        let last = format!("done {}.", self.count.load(Ordering::Relaxed) - 1);
        patiently("Spark to carry out its orders", || {
            assert!(!self.spark.has_ended(), "Spark has ended");
            self.spark.log().contains(&last).then_some(())
        });
    }

    /// Spark's own progress event for each batch that this query has finished in this driver.
    pub fn batches(&self, name: &str) -> Vec<Value> {
        let mut events = self.events("progress", name);
        events.retain(|event| event["durationMs"]["addBatch"].is_number());
        events
    }

    pub fn records_read(&self, name: &str) -> i64 {
        self.batches(name).iter().map(|batch| batch["numInputRows"].as_i64().unwrap()).sum()
    }

    /// For each of the query's runs that has ended, its error or null.
    pub fn ends(&self, name: &str) -> Vec<Value> {
        self.events("ended", name)
    }

    fn events(&self, word: &str, name: &str) -> Vec<Value> {
        let (log, start) = (self.spark.log(), format!("{word} {name} "));
        let texts = log.lines().filter_map(|line| line.strip_prefix(&start));
        texts.filter_map(|text| serde_json::from_str(text).ok()).collect()
    }
}
