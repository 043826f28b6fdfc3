//! The program itself, in everything that needs no service.

mod bad_checkpoints;
mod check;
mod configuration;
mod history;
mod inspect;
mod links;
mod outage;
#[path = "../support/mod.rs"]
mod support;
mod surface;

/// Nothing listens there.
const NO_BROKER: &str = "127.0.0.1:1";
