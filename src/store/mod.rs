//! Where checkpoints live: locations, read-only clients with deadlines, discovery and change hints.

mod backend;
mod cloud;
mod discovery;
mod exclusions;
mod fault;
mod guarded;
mod hdfs;
mod limit;
mod local;
mod location;
mod pattern;
mod pool;
mod settings;
mod spelling;
mod stores;
#[cfg(test)]
mod testing;
mod watcher;

pub use discovery::discover;
pub use exclusions::Exclusions;
pub use fault::explain;
pub use location::Location;
pub use pattern::Pattern;
pub use settings::StoreSettings;
pub use stores::Stores;
pub use watcher::{Watch, Watcher};
