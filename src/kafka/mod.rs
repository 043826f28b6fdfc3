//! The only user of rdkafka.

mod brokers;
mod client;
mod cluster;
mod errors;
#[allow(unsafe_code)]
mod ffi;
mod group;
mod logs;
mod lookup;
mod membership;
mod retention;
pub mod security;
mod topics;

pub use cluster::Cluster;
pub use errors::missing_partition;
pub use group::{Committed, Group, GroupOffsets};
pub use logs::Logs;
pub use lookup::{Answer, Question};
pub use membership::{Membership, Share};
