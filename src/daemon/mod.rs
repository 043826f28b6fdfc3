//! What should run. Scans find checkpoints, the plan sorts them by group, arbiters settle which
//! checkpoint and cluster a contested group gets, and `reconcile` starts and stops the tasks.

mod arbiter;
mod arbiters;
mod connector;
mod desired;
mod found;
mod holder;
mod main_loop;
mod notices;
mod permits;
mod placement;
mod plan;
mod reconcile;
mod replica;
mod rival;
mod scan;
mod scans;
mod services;

#[cfg(test)]
pub use connector::Connector;
pub use connector::RealConnector;
pub use main_loop::Daemon;
#[cfg(test)]
pub use replica::Seat;
