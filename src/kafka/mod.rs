//! The only user of rdkafka.

mod api;
mod bootstrap;
mod brokers;
mod by_time;
mod client;
mod cluster;
mod code;
mod commit;
mod connection;
mod describe;
mod errors;
#[allow(unsafe_code)]
mod ffi;
mod group;
mod logs;
mod lookup;
mod member;
mod membership;
mod open_files;
mod replace;
mod sample;
mod sampler;
pub mod security;

pub use api::{
    Answer, Asked, Committed, Group, GroupOffsets, Groups, Member, MemberState, Question, Refused,
    Topics,
};
#[cfg(test)]
pub use api::{Answers, ByTopic, Layout, Members};
pub use cluster::Cluster;
pub use errors::{live_members, missing_partition, taken_place};
pub use logs::Logs;
pub use membership::{Membership, Seat, Share};
pub use replace::{has_joined, replace_our_member};
pub use sample::LogEnd;
pub use sampler::Sampler;
