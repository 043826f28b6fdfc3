//! The only user of rdkafka.

mod api;
mod brokers;
mod by_time;
mod client;
mod cluster;
mod code;
mod connection;
mod describe;
mod errors;
#[allow(unsafe_code)]
mod ffi;
mod group;
mod leader_outages;
mod logs;
mod lookup;
mod membership;
mod retention;
mod sampler;
pub mod security;
mod topics;

pub use api::{Answer, Asked, Committed, Group, GroupOffsets, Groups, Question, Refused, Topics};
#[cfg(test)]
pub use api::{Answers, ByTopic, Layout};
pub use cluster::Cluster;
pub use errors::missing_partition;
pub use logs::Logs;
pub use membership::{Membership, Share};
pub use sampler::{LogEnd, Sampler};
