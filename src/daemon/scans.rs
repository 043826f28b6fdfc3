//! Rescans each glob on its own, so that a store that hangs holds up no other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::scan::Scan;
use super::services::Services;
use crate::store::Stores;
use crate::task::status::Registry;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Scans {
    /// In the order of the configuration's queries.
    pub latest: Vec<Scan>,
    /// Globs that have not been scanned yet.
    awaited: Vec<usize>,
    results: mpsc::Receiver<(usize, Scan)>,
    _scanners: JoinSet<()>,
}

impl Scans {
    /// A glob keeps its matches from `before` until its first scan, so a reload leaves no gap.
    pub fn start(services: &Services, registry: &Arc<Registry>, mut before: Vec<Scan>) -> Self {
        let (sender, results) = mpsc::channel(64);
        let (mut latest, mut awaited, mut scanners) = (Vec::new(), Vec::new(), JoinSet::new());
        before.retain(|scan| scan.query.checkpoint.is_glob());
        for (index, query) in services.config.queries.iter().cloned().enumerate() {
            if !query.checkpoint.is_glob() {
                latest.push(Scan::fixed(query));
                continue;
            }
            let is_same = |scan: &&Scan| {
                scan.query.name == query.name && scan.query.checkpoint == query.checkpoint
            };
            let scan =
                before.iter().find(is_same).map(|scan| scan.under(query.clone())).unwrap_or_else(
                    || {
                        awaited.push(index);
                        Scan { query, found: Vec::new(), problem: None }
                    },
                );
            scanners.spawn(rescan(
                index,
                scan.clone(),
                services.stores.clone(),
                registry.clone(),
                sender.clone(),
            ));
            latest.push(scan);
        }
        Self { latest, awaited, results, _scanners: scanners }
    }

    pub fn is_complete(&self) -> bool {
        self.awaited.is_empty()
    }

    pub async fn changed(&mut self) {
        let mut results = Vec::new();
        if self.results.recv_many(&mut results, usize::MAX).await == 0 {
            std::future::pending::<()>().await;
        }
        for (index, scan) in results {
            self.awaited.retain(|awaited| *awaited != index);
            self.latest[index] = scan;
        }
    }
}

async fn rescan(
    index: usize,
    mut scan: Scan,
    stores: Arc<Stores>,
    registry: Arc<Registry>,
    results: mpsc::Sender<(usize, Scan)>,
) {
    let (query, mut unknown_queries) = (scan.query.clone(), registry.inbox.unknown_queries());
    loop {
        let next = Scan::run(query.clone(), &stores, &scan.found, &registry.being_read()).await;
        let is_news = !next.repeats(&scan);
        scan = next;
        if is_news && results.send((index, scan.clone())).await.is_err() {
            return;
        }
        // A root that is empty or down is looked at as often as a checkpoint would be.
        let soonest = if scan.found.is_empty() { query.rules.poll_interval } else { Duration::MAX };
        let pause = query.rescan_interval.min(soonest);
        sleep(pause.min(SHORTEST_PAUSE)).await;
        let _ = timeout(pause.saturating_sub(SHORTEST_PAUSE), unknown_queries.changed()).await;
    }
}
