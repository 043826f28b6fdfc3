//! The daemon's loop: scans and reloads change what is desired, and `reconcile` makes it so.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use tokio::sync::mpsc;
use tokio::time::interval;
use tracing::{error, info};

use super::desired::Desired;
use super::reconcile::{Life, Tasks};
use super::replica::Replica;
use super::scans::Scans;
use super::services::Services;
use crate::config::Config;
use crate::problem::Problem;
use crate::task::runner::Mode;
use crate::task::status::{Registry, Status};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// The time that a reported query's checkpoint gets to be found, before it counts as unwatched.
const GRACE: Duration = Duration::from_secs(5);

pub struct Daemon {
    services: Services,
    mode: Mode,
    registry: Arc<Registry>,
}

impl Daemon {
    /// Does not wait for the network.
    pub fn new(config: Config, mode: Mode) -> Result<Self, Problem> {
        let registry = Registry::new();
        registry.inbox.configure(config.listener.as_ref());
        Ok(Self { services: Services::new(config, None)?, mode, registry })
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.registry.clone()
    }

    /// Syncs each query once. The statuses can reach Kafka for as long as the daemon is kept.
    pub async fn once(&self) -> Vec<(u64, Status)> {
        let mut tasks = Tasks::new(self.mode, Life::Once, self.registry());
        tasks.reconcile(
            Desired::find(&self.services.config, &self.services.stores).await,
            &self.services,
        );
        tasks.ended().await;
        self.registry.statuses()
    }

    pub async fn run(
        mut self,
        mut reloads: mpsc::Receiver<Result<Config, Problem>>,
        stop: impl Future<Output = ()>,
    ) {
        let mut tasks = Tasks::new(self.mode, Life::UntilStopped, self.registry());
        let inbox = self.registry.inbox.clone();
        let mut scans = Scans::start(&self.services, &self.registry, Vec::new());
        let mut unknown_queries = inbox.unknown_queries();
        let mut replica = Replica::default();
        let (mut desired, mut reported) = (Desired::default(), Vec::new());
        let mut has_news = true;
        let mut heartbeat = interval(HEARTBEAT);
        tokio::pin!(stop);
        loop {
            let config = &self.services.config;
            let grace = if config.queries.is_empty() { Duration::ZERO } else { GRACE };
            let reported_before = std::mem::replace(&mut reported, inbox.unwatched(grace));
            if has_news || reported != reported_before {
                desired = Desired::choose(&scans.latest, &desired, SystemTime::now());
                if let Some(rules) = config.unwatched() {
                    desired.add_reported(reported.clone(), rules);
                }
                // A replica that did not commit would leave its share of the groups without commits.
                replica.configure(config.replicas.as_ref().filter(|_| self.mode == Mode::Commit));
                tasks.reconcile(replica.share_of(&desired), &self.services);
            }
            self.registry.beat(scans.is_complete());
            has_news = tokio::select! {
                () = &mut stop => break,
                () = scans.changed() => true,
                () = replica.changed() => true,
                Some(config) = reloads.recv() => {
                    let is_reloaded = self.reload(config);
                    self.registry.was_reload_refused.store(!is_reloaded, Ordering::Relaxed);
                    if is_reloaded {
                        scans = Scans::start(&self.services, &self.registry, scans.latest);
                    }
                    true
                }
                _ = unknown_queries.changed() => false,
                _ = heartbeat.tick() => false,
            };
        }
        tokio::join!(tasks.close(), replica.leave());
    }

    fn reload(&mut self, config: Result<Config, Problem>) -> bool {
        match config.and_then(|config| Services::new(config, Some(&self.services))) {
            Ok(services) => {
                self.registry.inbox.configure(services.config.listener.as_ref());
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
