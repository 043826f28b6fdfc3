//! Real Spark and real Kafka act out incidents, and every view must agree on each.
//!
//! Most tests wait out the daemon's default patience, so they all run at once and share one Spark.

mod batches;
mod outages;
mod reading;
mod releases;
mod scene;
mod schedules;
#[path = "../support/mod.rs"]
mod support;
mod views;
