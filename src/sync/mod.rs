//! Keeps each group in step with its checkpoint.

mod assignment;
mod budget;
mod complaint;
mod daemon;
mod desired;
mod events;
mod guard;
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

pub use assignment::{Assignment, Origin};
pub use daemon::Daemon;
pub use desired::Desired;
pub use events::{Pulse, Refusal, Snapshot};
pub use guard::Guard;
pub use log_end_check::past_log_end;
pub use pacing::{Mark, QueryTag};
pub use progress::{BatchTimes, Progress};
pub use services::Services;
pub use status::{Board, Pace, Status};
pub use task::Effect;
