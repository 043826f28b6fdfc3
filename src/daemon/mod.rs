//! Decides which tasks should run, and starts and stops them.

mod desired;
mod main_loop;
mod reconcile;
mod replica;
mod scan;
mod scans;
mod services;

pub use desired::Desired;
pub use main_loop::Daemon;
