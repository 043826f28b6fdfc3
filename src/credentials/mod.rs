//! The logins that stores and Kafka have in common.

pub mod aws;
pub mod oauth;
pub mod renewal;
pub mod web;
