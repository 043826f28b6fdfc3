//! Where checkpoints live: locations, read-only clients with deadlines, discovery and change hints.

mod backend;
mod cloud;
mod databricks;
mod discovery;
mod exclusions;
mod fault;
mod hdfs;
pub mod layout;
mod limit;
mod local;
mod location;
#[cfg(test)]
mod memory;
mod pattern;
mod pool;
mod reading;
mod settings;
mod spelling;
mod stores;
#[cfg(test)]
mod testing;
mod unsupported;
mod watcher;

pub use backend::{MAX_FILE_SIZE, Want};
pub use discovery::{Bounds, Cut, Discovery, Match, discover, match_path};
pub use exclusions::Exclusions;
pub use location::Location;
#[cfg(test)]
pub use memory::MemoryStore;
pub use pattern::Pattern;
pub use reading::Store;
pub use settings::StoreSettings;
pub use stores::Stores;
pub use watcher::{Watch, Watcher};
