//! A place in a store, jobs that keep checkpoints there, and a daemon that follows them.

pub mod files_api;
mod job;
mod places;
mod run;
mod wire;

pub use job::Job;
pub use places::{Kind, Place, account_sas, hdfs_address, minio};
pub use run::Run;
pub use wire::{Requests, http, proxy_to};
