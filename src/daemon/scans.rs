//! Rescans each glob on its own, so that a store that hangs holds up no other.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::scan::Scan;
use super::services::Services;
use crate::listener::Inbox;
use crate::panics::end_process_on_panic;
use crate::store::Stores;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Scans {
    /// In the order of the configuration's queries.
    pub latest: Vec<Scan>,
    /// Queries that have not been scanned yet.
    awaited: BTreeSet<usize>,
    results: mpsc::Receiver<(usize, Scan)>,
    _scanners: JoinSet<()>,
}

impl Scans {
    /// `before` are the scans of the configuration that this one replaces.
    pub fn start(services: &Services, inbox: &Arc<Inbox>, before: &[Scan]) -> Self {
        let (sender, results) = mpsc::channel(64);
        let (mut latest, mut awaited, mut scanners) = (Vec::new(), BTreeSet::new(), JoinSet::new());
        let before: HashMap<_, _> = before.iter().map(|scan| (&scan.query.name, scan)).collect();
        for (index, query) in services.config.queries.iter().enumerate() {
            let before =
                before.get(&query.name).filter(|it| it.query.checkpoint == query.checkpoint);
            let scan = Scan::before_looking(query.clone(), before.copied());
            if query.checkpoint.is_glob() {
                awaited.extend(before.is_none().then_some(index));
                let (stores, inbox) = (services.stores.clone(), inbox.clone());
                let rescan = rescan(index, scan.clone(), stores, inbox, sender.clone());
                scanners.spawn(end_process_on_panic(rescan));
            }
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
            self.awaited.remove(&index);
            self.latest[index] = scan;
        }
    }
}

async fn rescan(
    index: usize,
    mut scan: Scan,
    stores: Arc<Stores>,
    inbox: Arc<Inbox>,
    results: mpsc::Sender<(usize, Scan)>,
) {
    let mut unknown_queries = inbox.unknown_queries();
    let rules = scan.query.rules.clone();
    let (mut sent, mut hurried_pause) = (None::<Scan>, rules.busy_poll_interval());
    loop {
        // Boxed, so that a waiting scanner does not hold the memory of a working one.
        Box::pin(scan.renew(&stores)).await;
        let is_news = !sent.as_ref().is_some_and(|sent| scan.repeats(sent));
        if is_news && results.send((index, sent.insert(scan.clone()).clone())).await.is_err() {
            return;
        }
        let intervals = scan.found.iter().map(|found| found.assignment.rules.rescan_interval());
        let mut pause = intervals.fold(rules.rescan_interval(), Duration::min);
        // The first job should show soon, and so should a checkpoint that is made anew. The hurry
        // wears off, since neither may ever come.
        if scan.found.is_empty() || scan.found.iter().any(|found| found.missing.is_some()) {
            pause = pause.min(hurried_pause);
            hurried_pause = pause * 2;
        } else {
            hurried_pause = rules.busy_poll_interval();
        }
        sleep(pause.min(SHORTEST_PAUSE)).await;
        let _ = timeout(pause.saturating_sub(SHORTEST_PAUSE), unknown_queries.changed()).await;
    }
}
