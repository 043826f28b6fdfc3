//! The daemon's loop: scans, rulings and reloads change what is desired, and `reconcile` makes it so.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep};
use tracing::{error, info, warn};

use super::arbiters::Arbiters;
use super::connector::Connector;
use super::desired::Bystander;
use super::permits::Permits;
use super::plan::Plan;
use super::reconcile::{Life, Tasks};
use super::replica::Replica;
use super::scan::{Scan, Scanner};
use super::scans::Scans;
use super::services::Services;
use crate::config::Config;
use crate::group::Mode;
use crate::listener::Unwatched;
use crate::problem::{Problem, Reason};
use crate::task::{Assignment, Registry, Status};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// The time that a reported query's checkpoint gets to be found, before it counts as unwatched.
const GRACE: Duration = Duration::from_secs(5);
/// A pass takes longer the more queries there are, so news that comes in a stream is gathered first.
const GATHER_PER_QUERY: Duration = Duration::from_micros(20);

pub struct Daemon {
    connector: Box<dyn Connector>,
    services: Arc<Services>,
    mode: Mode,
    registry: Arc<Registry>,
}

/// What came of syncing each query once.
pub struct SinglePass {
    /// They can reach Kafka for as long as the daemon is kept.
    pub statuses: Vec<(u64, Status)>,
    pub assignments: Vec<Arc<Assignment>>,
    pub notices: Vec<Problem>,
}

/// What the loop keeps from one pass to the next.
struct Parts {
    scans: Scans,
    arbiters: Arbiters,
    replica: Replica,
    permits: Permits,
    tasks: Tasks,
    /// Queries that only a listener tells of.
    reported: Vec<Unwatched>,
    logged_notices: HashSet<String>,
}

impl Daemon {
    /// Does not wait for the network.
    pub fn new(
        config: Config,
        mode: Mode,
        connector: impl Connector + 'static,
    ) -> Result<Self, Problem> {
        let registry = Registry::new();
        registry.inbox.configure(config.listener.as_ref());
        let services = Services::new(config, &connector, None)?;
        Ok(Self { connector: Box::new(connector), services, mode, registry })
    }

    pub fn registry(&self) -> Arc<Registry> {
        self.registry.clone()
    }

    /// The groups that the configuration wants, and whatever kept some from being known.
    pub async fn wanted_groups(&self) -> (Vec<Arc<Assignment>>, Vec<Problem>) {
        let plan = Plan::of(&self.scan_once().await, |_| true);
        let desired = Arbiters::new(self.mode).settle_once(plan, &self.services).await;
        let problems = desired.bystanders.into_values().filter_map(|bystander| match bystander {
            // What is refused for good has no group in use.
            Bystander::Failing(problem) if problem.reason != Reason::ClusterUnknown => {
                Some(problem)
            }
            _ => None,
        });
        (desired.tasks.into_values().collect(), problems.collect())
    }

    pub async fn once(&self) -> SinglePass {
        let (scans, mut permits) = (self.scan_once().await, Permits::default());
        permits.review(assignments(&scans), |_| true, Instant::now());
        let plan = Plan::of(&scans, |_| true);
        let notices = plan.notices.clone();
        log_notices(&notices, &mut HashSet::new());
        let desired = Arbiters::new(self.mode).settle_once(plan, &self.services).await;
        let mut tasks = Tasks::new(self.mode, Life::Once, self.registry());
        tasks.reconcile(desired, &self.services, &permits);
        tasks.ended().await;
        let assignments = tasks.assignments().cloned().collect();
        SinglePass { statuses: self.registry.statuses().collect(), assignments, notices }
    }

    pub async fn run(
        mut self,
        mut reloads: mpsc::Receiver<Result<Config, Problem>>,
        stop: impl Future<Output = ()>,
    ) {
        let inbox = self.registry.inbox.clone();
        let mut parts = Parts {
            scans: Scans::start(&self.services, &inbox, &[]),
            arbiters: Arbiters::new(self.mode),
            replica: Replica::default(),
            permits: Permits::default(),
            tasks: Tasks::new(self.mode, Life::UntilStopped, self.registry()),
            reported: Vec::new(),
            logged_notices: HashSet::new(),
        };
        let mut unknown_queries = inbox.unknown_queries();
        let (mut has_news, mut heartbeat) = (true, interval(HEARTBEAT));
        tokio::pin!(stop);
        loop {
            let grace =
                if self.services.config.queries.is_empty() { Duration::ZERO } else { GRACE };
            let reported_before = std::mem::replace(&mut parts.reported, inbox.unwatched(grace));
            let has_passed = has_news || parts.reported != reported_before;
            if has_passed {
                self.pass(&mut parts);
            }
            self.registry.beat(parts.scans.is_complete());
            if has_passed {
                sleep(GATHER_PER_QUERY.mul_f64(self.registry.count() as f64)).await;
            }
            has_news = tokio::select! {
                biased;
                () = &mut stop => break,
                () = parts.replica.changed() => true,
                Some(config) = reloads.recv() => {
                    if self.reload(config) {
                        parts.scans = Scans::start(&self.services, &inbox, &parts.scans.latest);
                    }
                    true
                }
                () = parts.scans.changed() => true,
                () = parts.arbiters.changed() => true,
                _ = unknown_queries.changed() => false,
                _ = heartbeat.tick() => false,
            };
        }
        // In this order, or the next owner of a group could commit before our last commit lands.
        parts.tasks.close().await;
        parts.replica.leave().await;
    }

    fn pass(&self, parts: &mut Parts) {
        let Parts { scans, arbiters, replica, permits, tasks, reported, logged_notices } = parts;
        let config = &self.services.config;
        // A replica that did not commit would leave its share of the groups without commits.
        let replicas = config.replicas.as_ref().filter(|_| self.mode == Mode::Commit);
        replica.configure(replicas, |replicas| self.connector.join(replicas));
        let share = replica.share();
        self.registry.share.lock().clone_from(&share);
        let is_mine = |group: &str| share.as_ref().is_none_or(|share| share.has(group));

        let plan = Plan::of(&scans.latest, is_mine);
        log_notices(&plan.notices, logged_notices);
        let mut desired = arbiters.settle(plan, &self.services, tasks.assignments());
        if let Some(rules) = config.unwatched() {
            desired.add_reported(reported.clone(), rules);
        }
        desired.bystanders.extend(replica.trouble());
        let only_reported =
            desired.tasks.values().filter(|it| it.location().is_none()).map(|it| &**it);
        permits.review(assignments(&scans.latest).chain(only_reported), is_mine, Instant::now());
        tasks.reconcile(desired, &self.services, permits);
    }

    async fn scan_once(&self) -> Vec<Scan> {
        let scans = self.services.config.queries.iter().map(async |query| {
            let mut scanner = Scanner::new(Scan::before_looking(query.clone(), None));
            if scanner.latest.needs_store() {
                Box::pin(scanner.scan(&self.services.stores)).await;
            }
            scanner.latest
        });
        join_all(scans).await
    }

    fn reload(&mut self, config: Result<Config, Problem>) -> bool {
        let services =
            config.and_then(|config| Services::new(config, &*self.connector, Some(&self.services)));
        self.registry.was_reload_refused.store(services.is_err(), Ordering::Relaxed);
        match services {
            Ok(services) => {
                self.registry.inbox.configure(services.config.listener.as_ref());
                self.services = services;
                info!("configuration reloaded");
                true
            }
            Err(problem) => {
                let reason = problem.reason.as_str();
                error!(
                    reason,
                    "configuration not reloaded, so the old one stays in force: {problem}"
                );
                false
            }
        }
    }
}

fn assignments(scans: &[Scan]) -> impl Iterator<Item = &Assignment> {
    scans.iter().flat_map(|scan| scan.found.iter()).map(|found| &*found.assignment)
}

fn log_notices(notices: &[Problem], logged: &mut HashSet<String>) {
    let before = std::mem::replace(logged, notices.iter().map(|it| it.what.clone()).collect());
    for notice in notices.iter().filter(|notice| !before.contains(&notice.what)) {
        warn!(reason = notice.reason.as_str(), "{notice}");
    }
}
