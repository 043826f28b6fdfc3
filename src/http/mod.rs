//! What `--listen` serves. No request waits on Kafka or a store.

mod events;
mod fleet;
mod metrics;
mod page;
mod queries;
mod reports;
mod routes;
mod server;

pub use server::Server;
