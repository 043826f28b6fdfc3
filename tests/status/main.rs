//! `lag` and `--listen`, read by Kafka's own tools, Prometheus and Chromium.

mod batches;
mod browser;
mod check;
mod dashboard;
mod incidents;
mod jobs;
mod lag;
mod listener;
mod manual;
mod metrics;
mod page;
mod prometheus;
mod server;
mod starting_offsets;
#[path = "../support/mod.rs"]
mod support;
mod time_lag;
