//! The limits that all the queries in one workspace share. The workspace's own limits are low, and
//! the user's jobs need most of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::rate::{Paused, Rate};
use crate::store::StoreSettings;
use crate::store::fault::Fault;
use crate::store::limit::{Limit, Line};

const DEFAULT_CONCURRENCY: usize = 4;

/// A shorter queue, such as the one at a start with a few queries, is not worth a warning.
const CROWDED_FOR: Duration = Duration::from_secs(5);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Limits {
    requests_per_second: u32,
    concurrency: usize,
    pub timeout: Duration,
}

impl Limits {
    /// The lowest of each limit in the tables of one workspace.
    pub fn strictest<'a>(tables: impl Iterator<Item = &'a StoreSettings>) -> Self {
        let lowest = tables.map(Self::of).reduce(|a, b| Self {
            requests_per_second: a.requests_per_second.min(b.requests_per_second),
            concurrency: a.concurrency.min(b.concurrency),
            timeout: a.timeout.min(b.timeout),
        });
        lowest.unwrap_or_else(|| Self::of(&StoreSettings::default()))
    }

    fn of(table: &StoreSettings) -> Self {
        Self {
            requests_per_second: table.requests_per_second(),
            concurrency: table.concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            timeout: table.timeout(),
        }
    }
}

#[derive(Debug)]
pub struct Workspace {
    host: String,
    pub limits: Limits,
    calls: Arc<Limit>,
    pub rate: Rate,
    warned_of_crowding: Mutex<Option<Instant>>,
    warned_of_throttling: Mutex<Option<Instant>>,
}

impl Workspace {
    /// There is one for the whole process, so that a reload neither doubles the rate nor ends a pause.
    pub fn shared(host: &str, limits: Limits) -> Arc<Self> {
        static IN_USE: Mutex<BTreeMap<(String, Limits), Weak<Workspace>>> =
            Mutex::new(BTreeMap::new());
        let mut in_use = IN_USE.lock();
        in_use.retain(|_, workspace| workspace.strong_count() > 0);
        let slot = in_use.entry((host.to_owned(), limits)).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let Limits { requests_per_second, concurrency, timeout } = limits;
            // A call's deadline runs while it waits for its turn, so at most a second's worth may wait.
            let concurrency = concurrency.min(requests_per_second as usize);
            let workspace = Arc::new(Self {
                host: host.to_owned(),
                limits,
                calls: Limit::new(timeout, concurrency, Line::new(concurrency)),
                rate: Rate::new(requests_per_second),
                warned_of_crowding: Mutex::default(),
                warned_of_throttling: Mutex::default(),
            });
            *slot = Arc::downgrade(&workspace);
            workspace
        })
    }

    /// Makes one request when its turn has come.
    pub async fn run<T>(
        &self,
        request: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        self.calls.run(async {
            // The other half of the time is left for the request itself.
            let turn = self.rate.turn(Instant::now() + self.limits.timeout / 2).await;
            if turn.map_err(|Paused| too_many_requests())? >= CROWDED_FOR && is_due(&self.warned_of_crowding) {
                tracing::warn!(
                    parent: None,
                    workspace = self.host,
                    requests_per_second = self.limits.requests_per_second,
                    "the daemon's own rate limit slows the polls of Databricks volumes. Set `poll_interval` to 1m or more, \
                     or `requests_per_second` in a [stores.NAME] table"
                );
            }
            request.await
        })
        .await
    }

    /// The workspace refused a request as one too many.
    pub fn throttled(&self, retry_after: Option<Duration>) {
        self.rate.pause(retry_after);
        if is_due(&self.warned_of_throttling) {
            let Fault { why, next, .. } = too_many_requests();
            tracing::warn!(parent: None, workspace = self.host, "{why}, which slows the polls. {next}");
        }
    }
}

pub fn too_many_requests() -> Fault {
    Fault::unavailable(
        "the Databricks workspace is throttling requests",
        "Its limit is shared with your jobs. Set `poll_interval` to 1m or more, or lower `requests_per_second` in a [stores.NAME] table",
    )
}

/// Whether a warning may be given again. If so, it counts as given.
fn is_due(last_warning: &Mutex<Option<Instant>>) -> bool {
    let mut last = last_warning.lock();
    let is_due = last.is_none_or(|at| at.elapsed() >= BETWEEN_WARNINGS);
    if is_due {
        *last = Some(Instant::now());
    }
    is_due
}
