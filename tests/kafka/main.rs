//! The daemon against a real broker, with checkpoints that the tests write.

mod bad_input;
mod changes;
mod forget;
mod guard;
mod job;
mod lives;
mod logs;
mod running;
#[path = "../support/mod.rs"]
mod support;
mod waiting;
