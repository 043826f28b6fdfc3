//! The daemon against a real broker, with checkpoints that the tests write.

#[path = "../support/mod.rs"]
mod support;
