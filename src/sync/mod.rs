//! Keeps each group in step with its checkpoint.

mod assignment;
mod budget;
mod complaint;
mod crowd;
mod daemon;
mod desired;
mod guard;
mod listener;
mod log_end_check;
mod pacing;
mod progress;
mod reconcile;
mod replica;
mod scan;
mod scans;
mod services;
mod sink;
mod source;
mod status;
mod task;

pub use assignment::Assignment;
pub use daemon::Daemon;
pub use desired::Desired;
pub use guard::Guard;
pub use listener::{Refusal, Snapshot};
pub use log_end_check::past_log_end;
pub use pacing::Mark;
pub use progress::Progress;
#[cfg(test)]
pub use status::Pace;
pub use status::{Board, Status};
pub use task::Effect;
