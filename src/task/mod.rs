//! One query and its group: a source, a pure step, and a short loop that performs the step.

mod assignment;
mod budget;
mod coverage;
mod destination;
mod diagnosis;
mod group_state;
mod guard;
mod log_view;
mod logged_problem;
mod losses;
mod machine;
mod markers;
mod past_log_end;
mod probe;
mod progress;
mod registry;
mod runner;
mod scheduling;
mod sink;
mod source;
mod stall;
mod status;
mod step;

pub use assignment::{Assignment, Identity, Key, Origin, Presence};
pub use coverage::{beyond_the_last, finished_offsets};
pub use destination::Destination;
pub use diagnosis::Diagnosis;
pub use guard::{Guard, TakeOverPermit};
#[cfg(test)]
pub use log_view::LogView;
pub use logged_problem::LoggedProblem;
pub use machine::Handover;
#[cfg(test)]
pub use machine::Machine;
pub use past_log_end::is_past_log_end;
pub use progress::{NoOffsets, Progress, past_batches};
pub use registry::{Registration, Registry};
pub use runner::Task;
pub use scheduling::{Gate, StoreGate};
pub use source::Source;
#[cfg(test)]
pub use status::Pace;
pub use status::{Standing, Status};
pub use step::Mode;
#[cfg(test)]
pub use step::{Outcome, Reading, Step, Timing};
