//! The chart and the sidecar against a real API server. Run with `scripts/test kubernetes`.

#[path = "../support/mod.rs"]
mod support;

mod chart;
mod cluster;
mod container;
mod runbook;
mod sidecar;
