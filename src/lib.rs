//! Commits a Spark Structured Streaming job's Kafka offsets to a consumer group.

mod kafka;
mod offsets;
mod problem;
mod secret;
mod store;
mod sync;
mod text;
