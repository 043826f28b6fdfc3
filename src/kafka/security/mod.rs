//! Turns the settings that users have into a secured client.

mod access;
mod bootstrap;
mod context;
mod diagnosis;
mod jaas;
mod keys;
mod login;
mod other_keys;
mod probe;
mod properties;
mod providers;
mod redact;
mod settings;
#[cfg(test)]
mod testing;
mod tls;
mod wrong_file;

pub use access::Access;
pub use context::{Context, poll};
pub use settings::ClientSettings;
