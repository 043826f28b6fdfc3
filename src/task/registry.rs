//! Where tasks publish their statuses. Reading it never waits on Kafka or a store.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::status::Status;
use crate::kafka::Share;
use crate::listener::Inbox;

pub struct Registry {
    statuses: Mutex<BTreeMap<u64, Arc<Mutex<Status>>>>,
    next_id: AtomicU64,
    /// When the daemon's loop last turned, and whether every query had been scanned by then.
    heartbeat: Mutex<(Instant, bool)>,
    pub was_reload_refused: AtomicBool,
    /// `None` unless this daemon is a replica.
    pub share: Mutex<Option<Share>>,
    /// The replicas that have the other queries. One without `--listen` has no address.
    pub peers: Mutex<Vec<Option<SocketAddr>>>,
    pub listening: Mutex<Option<SocketAddr>>,
    /// Tells the daemon's loop that a trace has changed in a way that may change a role.
    pub news: Notify,
    /// Each glob's name and text, with the number of folders that lie deeper than its `max_depth`.
    pub cut_folders: Mutex<Vec<(String, String, usize)>>,
    pub sync_seconds: Histogram,
    /// The one thing that comes in over HTTP.
    pub inbox: Arc<Inbox>,
}

/// A status stays in the registry until this is dropped.
pub struct Registration {
    id: u64,
    pub status: Arc<Mutex<Status>>,
    registry: Arc<Registry>,
}

impl Registry {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            statuses: Mutex::default(),
            next_id: AtomicU64::new(0),
            heartbeat: Mutex::new((Instant::now(), false)),
            was_reload_refused: AtomicBool::new(false),
            share: Mutex::default(),
            peers: Mutex::default(),
            listening: Mutex::default(),
            news: Notify::new(),
            cut_folders: Mutex::default(),
            inbox: Arc::default(),
            sync_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
        })
    }

    /// Each status, in the order of an id that lasts as long as its registration.
    pub fn shared_statuses(&self) -> Vec<(u64, Arc<Mutex<Status>>)> {
        self.statuses.lock().iter().map(|(id, status)| (*id, status.clone())).collect()
    }

    /// The same, with each status copied when the caller gets to it.
    pub fn statuses(&self) -> impl Iterator<Item = (u64, Status)> + use<> {
        self.shared_statuses().into_iter().map(|(id, status)| (id, status.lock().clone()))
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

    /// No view has a status that is not `is_shown`.
    pub fn register(self: &Arc<Self>, is_shown: bool) -> Registration {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let status = Arc::<Mutex<Status>>::default();
        self.statuses.lock().extend(is_shown.then(|| (id, status.clone())));
        Registration { id, status, registry: self.clone() }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.registry.statuses.lock().remove(&self.id);
    }
}
