//! One query's loop: read, sample, judge, publish the verdict, and hand it to the writer.

mod assignment;
mod job_log;
mod look;
mod observer;
mod registry;
mod role;
mod runner;
mod scheduling;
mod source;
mod status;
mod trace;

pub use assignment::{Assignment, Identity, Key, Origin};
pub use registry::{Registration, Registry};
pub use role::{Duty, Role};
pub use runner::{Handover, Task};
pub use scheduling::{Gate, StoreGate};
pub use source::Source;
pub use status::{Standing, Status};
pub use trace::{Presence, Survey, Trace};
