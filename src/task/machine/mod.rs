//! A task without its I/O. `next_step` says what to do, and `hear` takes in what came of it.
//! Both get the time from their caller.

mod hear;
mod member;
mod next_step;
mod publish;
mod state;

pub use state::{Handover, Machine};
