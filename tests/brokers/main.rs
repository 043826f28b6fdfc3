//! What the daemon asks of real brokers, and how it takes their faults.

mod error_codes;
mod job;
mod leaders;
mod lookups;
#[path = "../support/mod.rs"]
mod support;
mod tiered;
mod wire;
