//! What tasks publish about themselves. Reading it never waits on Kafka or a store.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::time::Instant;

use super::progress::Progress;
use crate::kafka::Logs;
use crate::listener::{Inbox, SparkRates};
use crate::problem::{Problem, Reason};

#[derive(Clone, Default)]
pub struct Status {
    pub name: String,
    pub cluster: String,
    /// `None` for a glob with a problem, and for a match that lost its group to another.
    pub group: Option<String>,
    /// A location or a glob.
    pub checkpoint: String,
    /// The last good reading, which outlives a problem.
    pub progress: Option<Arc<Progress>>,
    pub logs: Option<Logs>,
    pub pace: Option<Pace>,
    /// The query's name in Spark, if a listener reports it.
    pub spark_name: Option<String>,
    /// Only while a listener reports that the query runs.
    pub spark_rates: Option<SparkRates>,
    pub is_retired: bool,
    pub is_past_log_end: bool,
    /// What stops the query.
    pub problem: Option<Problem>,
    /// What does not.
    pub warnings: Vec<Problem>,
    /// Rounds of reading, deciding and, where due, committing.
    pub syncs: u64,
    pub failures: BTreeMap<Reason, u64>,
    pub last_success: Option<SystemTime>,
    pub committed_batch_id: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub stall_after: Duration,
    pub is_stalled: bool,
}

pub struct Registry {
    statuses: Mutex<BTreeMap<u64, Arc<Mutex<Status>>>>,
    next_id: AtomicU64,
    /// When the daemon's loop last turned, and whether every query had been scanned by then.
    heartbeat: Mutex<(Instant, bool)>,
    pub was_reload_refused: AtomicBool,
    pub sync_seconds: Histogram,
    /// The one thing that comes in over HTTP.
    pub inbox: Arc<Inbox>,
}

impl Registry {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            statuses: Mutex::default(),
            next_id: AtomicU64::new(0),
            heartbeat: Mutex::new((Instant::now(), false)),
            was_reload_refused: AtomicBool::new(false),
            inbox: Arc::default(),
            sync_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
        })
    }

    /// Each status, with an id that lasts as long as its task.
    pub fn statuses(&self) -> Vec<(u64, Status)> {
        let statuses: Vec<_> =
            self.statuses.lock().iter().map(|(id, status)| (*id, status.clone())).collect();
        statuses.into_iter().map(|(id, status)| (id, status.lock().clone())).collect()
    }

    /// The checkpoints whose last reading worked.
    pub fn being_read(&self) -> HashSet<String> {
        let statuses = self.statuses.lock();
        let read = statuses.values().map(|status| status.lock()).filter(|status| {
            status.progress.is_some()
                && status.problem.as_ref().is_none_or(|it| !it.reason.is_about_checkpoint())
        });
        read.map(|status| status.checkpoint.clone()).collect()
    }

    pub fn count(&self) -> usize {
        self.statuses.lock().len()
    }

    /// Whether the daemon's loop turns, whatever the state of Kafka and the stores.
    pub fn is_alive(&self) -> bool {
        self.heartbeat.lock().0.elapsed() < Duration::from_secs(30)
    }

    /// Whether every configured query has been looked for, so that none is missing here.
    pub fn is_complete(&self) -> bool {
        self.heartbeat.lock().1
    }

    pub fn beat(&self, is_complete: bool) {
        *self.heartbeat.lock() = (Instant::now(), is_complete);
    }

    pub fn post(self: &Arc<Self>, status: Status) -> Post {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let status = Arc::new(Mutex::new(status));
        self.statuses.lock().insert(id, status.clone());
        Post { id, status, registry: self.clone() }
    }
}

/// A status stays on the registry until this is dropped.
pub struct Post {
    id: u64,
    pub status: Arc<Mutex<Status>>,
    registry: Arc<Registry>,
}

impl Drop for Post {
    fn drop(&mut self) {
        self.registry.statuses.lock().remove(&self.id);
    }
}
