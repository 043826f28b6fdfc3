//! The daemon against every kind of store, with a real broker to read the result from.

#[path = "../support/mod.rs"]
mod support;

mod aws;
mod azure;
mod databricks;
mod databricks_settings;
mod every_store;
mod gcs;
mod globs;
mod hdfs;
mod hints;
mod local;
mod rig;
mod slow;
