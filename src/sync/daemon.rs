//! The daemon's loop: scans and reloads change what is desired, and `reconcile` makes it so.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};
use tracing::{error, info};

use super::desired::Desired;
use super::reconcile::{Life, Tasks};
use super::replica::Replica;
use super::scan::Scan;
use super::services::Services;
use super::status::{Board, Status};
use super::task::Effect;
use crate::config::Config;
use crate::problem::Problem;

const PULSE: Duration = Duration::from_secs(5);

pub struct Daemon {
    services: Services,
    effect: Effect,
    board: Arc<Board>,
}

impl Daemon {
    /// Does not wait for the network.
    pub fn new(config: Config, effect: Effect) -> Result<Self, Problem> {
        Ok(Self { services: Services::new(config, None)?, effect, board: Board::new() })
    }

    pub fn board(&self) -> Arc<Board> {
        self.board.clone()
    }

    /// Syncs each query once. The statuses can reach Kafka for as long as the daemon is kept.
    pub async fn once(&self) -> Vec<(u64, Status)> {
        let mut tasks = Tasks::new(self.effect, Life::Once, self.board());
        tasks.reconcile(
            Desired::find(&self.services.config, &self.services.stores).await,
            &self.services,
        );
        tasks.ended().await;
        self.board.statuses()
    }

    pub async fn run(
        mut self,
        mut reloads: mpsc::Receiver<Result<Config, Problem>>,
        stop: impl Future<Output = ()>,
    ) {
        let mut tasks = Tasks::new(self.effect, Life::UntilStopped, self.board());
        let mut scans = Scans::start(&self.services, Vec::new());
        let mut replica = Replica::default();
        let mut desired = Desired::default();
        let mut has_news = true;
        let mut pulse = interval(PULSE);
        tokio::pin!(stop);
        loop {
            if std::mem::replace(&mut has_news, true) {
                desired = Desired::choose(&scans.latest, &desired, SystemTime::now());
                // A replica that did not commit would leave its share of the groups without commits.
                replica.configure(
                    self.services
                        .config
                        .replicas
                        .as_ref()
                        .filter(|_| self.effect == Effect::Commit),
                );
                tasks.reconcile(replica.share_of(&desired), &self.services);
            }
            self.board.beat(scans.awaited.is_empty());
            tokio::select! {
                () = &mut stop => break,
                () = scans.changed() => {}
                () = replica.changed() => {}
                Some(config) = reloads.recv() => {
                    if self.reload(config) {
                        scans = Scans::start(&self.services, scans.latest);
                    }
                }
                _ = pulse.tick() => has_news = false,
            }
        }
        tokio::join!(tasks.close(), replica.leave());
    }

    fn reload(&mut self, config: Result<Config, Problem>) -> bool {
        match config.and_then(|config| Services::new(config, Some(&self.services))) {
            Ok(services) => {
                self.services = services;
                info!("configuration reloaded");
                true
            }
            Err(problem) => {
                error!(
                    reason = problem.reason.as_str(),
                    "configuration not reloaded, so the old one stays in force: {problem}"
                );
                false
            }
        }
    }
}

/// Each glob is rescanned on its own, so that a store that hangs holds up no other.
struct Scans {
    /// In the order of the configuration's queries.
    latest: Vec<Scan>,
    /// Globs that have not been scanned yet.
    awaited: Vec<usize>,
    results: mpsc::Receiver<(usize, Scan)>,
    _scanners: JoinSet<()>,
}

impl Scans {
    /// A glob keeps its matches from `before` until its first scan, so a reload leaves no gap.
    fn start(services: &Services, mut before: Vec<Scan>) -> Self {
        let (sender, results) = mpsc::channel(64);
        let (mut latest, mut awaited, mut scanners) = (Vec::new(), Vec::new(), JoinSet::new());
        before.retain(|scan| scan.query.checkpoint.is_glob());
        for (index, query) in services.config.queries.iter().cloned().enumerate() {
            if !query.checkpoint.is_glob() {
                latest.push(Scan::fixed(query));
                continue;
            }
            let scan = match before.iter().find(|scan| {
                scan.query.name == query.name && scan.query.checkpoint == query.checkpoint
            }) {
                Some(scan) => scan.under(query.clone()),
                None => {
                    awaited.push(index);
                    Scan { query: query.clone(), found: Vec::new(), problem: None }
                }
            };
            let (mut known, stores, sender) =
                (scan.found.clone(), services.stores.clone(), sender.clone());
            latest.push(scan);
            scanners.spawn(async move {
                loop {
                    let scan = Scan::run(query.clone(), &stores, &known).await;
                    // A root that is empty or down is looked at as often as a checkpoint would be.
                    let pause = if scan.found.is_empty() {
                        query.poll_interval.min(query.rescan_interval)
                    } else {
                        query.rescan_interval
                    };
                    known.clone_from(&scan.found);
                    if sender.send((index, scan)).await.is_err() {
                        return;
                    }
                    sleep(pause).await;
                }
            });
        }
        Self { latest, awaited, results, _scanners: scanners }
    }

    async fn changed(&mut self) {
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
