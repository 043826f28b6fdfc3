//! Keeps one group in step with one query.

pub mod assignment;
pub mod budget;
pub mod complaint;
pub mod crowd;
pub mod guard;
pub mod log_end_check;
pub mod progress;
pub mod runner;
mod sink;
pub mod source;
pub mod status;

pub use assignment::Assignment;
pub use guard::Guard;
pub use log_end_check::past_log_end;
#[cfg(test)]
pub use progress::Progress;
pub use runner::Mode;
#[cfg(test)]
pub use status::Pace;
pub use status::{Registry, Status};

mod destination;
pub use destination::Destination;
