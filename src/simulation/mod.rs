//! The real daemon against a fake store and a fake cluster, in simulated time.
//!
//! `seeded` draws what happens and checks the promises after every step. The files named after a
//! subject act out one case each. `pacing` runs days of one task under a model of Burrow.

mod cluster;
mod company;
mod coordinator;
mod costs;
mod incidents;
mod job;
mod life;
mod members;
mod one_writer;
mod overload;
mod pacing;
mod promises;
mod replicas;
mod roster;
mod seeded;
mod verdicts;
mod world;
