//! The only user of rdkafka.

pub mod security;
