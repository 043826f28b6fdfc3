//! Keeps members and further clients from using up the process's open files, which would stop every query.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Resource, getrlimit};

use super::security::ClientSettings;
use crate::problem::Problem;

/// They leave a quarter of the limit to everything else, and at least this many.
const ALWAYS_SPARED: usize = 128;

static RESERVED: AtomicUsize = AtomicUsize::new(0);

/// One client's share of the limit, until it is dropped.
pub struct Reservation(usize);

impl Reservation {
    /// librdkafka opens a pipe for each broker and each bootstrap server, two more pipes, and
    /// usually up to three connections.
    pub fn for_client(settings: &ClientSettings, brokers: usize) -> Result<Self, Problem> {
        let addresses = brokers + settings.bootstrap_server().split(',').count();
        let needed = 2 * (addresses + 2) + 3;
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize;
        let before = RESERVED.fetch_add(needed, Ordering::Relaxed);
        let reservation = Self(needed);
        if before + needed + (limit / 4).max(ALWAYS_SPARED) <= limit {
            return Ok(reservation);
        }
        Err(Problem::configuration(
            format!(
                "a member needs {needed} open files, and too few of this process's {limit} are left"
            ),
            "Raise the limit, with `ulimit -n` or systemd's LimitNOFILE",
        ))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.0, Ordering::Relaxed);
    }
}
