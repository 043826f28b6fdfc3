//! Commits a Spark Structured Streaming job's Kafka offsets to a consumer group, so that lag
//! monitors can see the job. This is a program: the library's only item is its entry point.

mod checkpoint;
mod cli;
mod config;
mod http;
mod kafka;
mod offsets;
mod problem;
mod secret;
mod status;
mod store;
mod sync;
mod text;

pub use cli::main;
