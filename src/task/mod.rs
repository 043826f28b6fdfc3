//! One query's loop: read, sample, judge, publish the verdict, and hand it to the writer.

mod assignment;
mod job_log;
mod observer;
mod registry;
mod runner;
mod scheduling;
mod source;
mod status;

pub use assignment::{Assignment, Identity, Key, Origin, Presence};
pub use registry::{Registration, Registry};
pub use runner::{Handover, Task};
pub use scheduling::{Gate, StoreGate};
pub use source::Source;
pub use status::{Standing, Status};
