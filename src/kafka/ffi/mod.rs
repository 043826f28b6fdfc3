//! The librdkafka calls that rdkafka does not wrap, or wraps unsoundly.

mod admin;
mod consumer;
mod events;
mod raw;
mod reply;

pub use admin::{Handle, Isolation, Request};
pub use consumer::{Metadata, close, cluster_id, commit, group_names, metadata, set_oauth_token};
pub use events::{Event, assign, list_of, next_event, unassign};
pub use reply::{Described, MEMBER_NAME, Reply, Row};
