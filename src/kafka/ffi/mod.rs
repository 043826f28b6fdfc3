//! The librdkafka calls that rdkafka does not wrap, or wraps unsoundly. All of the project's
//! `unsafe` is here.

mod admin;
mod consumer;
mod raw;
mod reply;

pub use admin::{Handle, Isolation, Request};
pub use consumer::{Metadata, group_names, metadata, poll, set_oauth_token};
pub use reply::{Described, Reply, Row};
