//! `lag` and `--listen`, read by Kafka's own tools, Prometheus and Chromium.

mod browser;
mod jobs;
mod lag;
mod listener;
mod metrics;
mod page;
mod server;
#[path = "../support/mod.rs"]
mod support;
mod time_lag;
