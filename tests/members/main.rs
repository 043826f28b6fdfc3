//! The daemon as a member of its groups, against real brokers and a real monitor.

mod changes;
mod fleet;
mod job;
mod kommitted;
mod lifecycle;
mod strangers;
#[path = "../support/mod.rs"]
mod support;
#[path = "../brokers/wire.rs"]
#[allow(dead_code)]
mod wire;
