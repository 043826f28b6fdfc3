//! What should run. Scans find checkpoints, the plan sorts them into families and gives each a role,
//! and `reconcile` starts and stops the tasks.

mod connector;
mod desired;
mod family;
mod fit;
mod found;
mod main_loop;
mod notices;
mod permits;
mod plan;
mod reconcile;
mod replica;
mod scan;
mod scans;
mod services;
mod strays;
mod surveys;

#[cfg(test)]
pub use connector::Connector;
pub use connector::RealConnector;
pub use main_loop::Daemon;
