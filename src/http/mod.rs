//! What `--listen` serves. No request waits on Kafka or a store.

mod events;
mod metrics;
mod page;
mod queries;
mod reports;
mod routes;
mod server;

pub use server::Server;
