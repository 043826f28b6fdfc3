//! Hostile files, settings and clients. Each test's daemon has a cap on its memory, and a healthy
//! query that must keep committing.

mod clients;
mod files;
mod folders;
mod rig;
mod settings;
#[path = "../support/mod.rs"]
mod support;
