//! Turns the settings that users have into a secured client.

mod context;
mod diagnosis;
mod redact;
mod settings;

pub use context::{Context, poll};
pub use settings::ClientSettings;
