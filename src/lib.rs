//! Commits a Spark Structured Streaming job's Kafka offsets to a consumer group, so that lag
//! monitors can see the job. This is a program: the library's only item is its entry point.

mod checkpoint;
mod cli;
mod clock;
mod config;
mod credentials;
mod daemon;
mod duration;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod group;
mod http;
mod job;
mod kafka;
mod listener;
mod log_queue;
mod logged_problem;
mod offsets;
mod panics;
mod problem;
mod rare;
mod report;
mod secret;
#[cfg(test)]
mod simulation;
mod store;
mod task;
mod text;

pub use cli::main;
