//! The daemon's loop: scans, readings and reloads change what is desired, and `reconcile` makes it so.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep};
use tracing::{error, info, warn};

use super::connector::Connector;
use super::permits::Permits;
use super::plan::{Owner, Plan};
use super::reconcile::{Life, Tasks};
use super::replica::Replica;
use super::scan::Scan;
use super::scans::Scans;
use super::services::Services;
use super::strays::Strays;
use super::surveys::Surveys;
use crate::config::Config;
use crate::group::Mode;
use crate::listener::Unwatched;
use crate::problem::Problem;
use crate::task::{Assignment, Duty, Registry, Status};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// The time that a reported query's checkpoint gets to be found, before it counts as unwatched.
const GRACE: Duration = Duration::from_secs(5);
/// A pass takes longer the more queries there are, so news that comes in a stream is gathered first.
const GATHER_PER_QUERY: Duration = Duration::from_micros(20);

const MOST_PASSES: usize = 12;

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
    /// Overrides and exclusions that fit none of these checkpoints.
    pub unused: Vec<Problem>,
}

/// What the loop keeps from one pass to the next.
struct Parts {
    scans: Scans,
    plan: Plan,
    surveys: Surveys,
    strays: Strays,
    /// Without one, every group is ours.
    replica: Option<Replica>,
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

    /// What one pass reads decides the roles of the next, so it takes a few until they stay.
    pub async fn once(&self) -> SinglePass {
        let (scans, mut permits) = (self.scan_once().await, Permits::default());
        let (surveys, mut strays, mut has_searched) = (Surveys::new(), Strays::default(), false);
        let mut tasks = Tasks::new(self.mode, Life::Once, self.registry());
        let mut notices = Vec::new();
        for _ in 0..MOST_PASSES {
            let plan = Plan::of(&scans, &mut strays, |_| Owner::Us);
            notices = plan.notices;
            if surveys.make_once(&plan.to_survey, &self.services).await {
                continue;
            }
            permits.review(plan.present.iter().map(|it| &*it.assignment), |_| true, Instant::now());
            if tasks.reconcile(plan.desired, &self.services, &permits) {
                tasks.ended().await;
            } else if !std::mem::replace(&mut has_searched, true) {
                strays.search_once(&self.services).await;
            } else {
                break;
            }
        }
        log_notices(&notices, &mut HashSet::new());
        let assignments = tasks.assignments().cloned().collect();
        let unused = super::notices::about_unused(&scans);
        SinglePass { statuses: self.registry.statuses().collect(), assignments, notices, unused }
    }

    pub async fn run(
        mut self,
        mut reloads: mpsc::Receiver<Result<Config, Problem>>,
        stop: impl Future<Output = ()>,
    ) {
        let inbox = self.registry.inbox.clone();
        let mut parts = Parts {
            scans: Scans::start(&self.services, &inbox, &[]),
            plan: Plan::default(),
            surveys: Surveys::new(),
            strays: Strays::default(),
            replica: None,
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
                Some(()) = OptionFuture::from(parts.replica.as_mut().map(Replica::changed)) => true,
                Some(config) = reloads.recv() => {
                    if self.reload(config) {
                        parts.scans = Scans::start(&self.services, &inbox, &parts.scans.latest);
                        parts.surveys = Surveys::new();
                        parts.strays.stop_searching(&self.services);
                    }
                    true
                }
                () = parts.scans.changed() => true,
                () = self.registry.news.notified() => true,
                _ = unknown_queries.changed() => false,
                _ = heartbeat.tick() => parts.plan.is_outdated(),
            };
        }
        // In this order, or the next owner of a group could commit before our last commit lands.
        parts.tasks.close().await;
        OptionFuture::from(parts.replica.map(Replica::leave)).await;
    }

    fn pass(&self, parts: &mut Parts) {
        let Parts { scans, plan, surveys, strays, replica, permits, tasks, reported, .. } = parts;
        let config = &self.services.config;
        // A replica that did not commit would leave its share of the groups without commits.
        let replicas = config.replicas.as_ref().filter(|_| self.mode == Mode::Commit);
        let (before, listening) = (replica.take(), *self.registry.listening.lock());
        *replica = replicas
            .map(|it| Replica::update(before, it, listening, |name| self.connector.join(it, name)));
        *self.registry.share.lock() = replica.as_ref().map(|it| it.share.clone());
        *self.registry.peers.lock() = replica.iter().flat_map(Replica::peers).collect();
        let owners = replica.as_ref().map(Replica::owners);
        let owner_of = |group: &str| owners.as_ref().map_or(Owner::Us, |owner_of| owner_of(group));

        *plan = Plan::of(&scans.latest, strays, owner_of);
        log_notices(&plan.notices, &mut parts.logged_notices);
        let (mut desired, present) =
            (std::mem::take(&mut plan.desired), std::mem::take(&mut plan.present));
        surveys.keep_making(&std::mem::take(&mut plan.to_survey), &self.services, &self.registry);
        if scans.is_complete() {
            strays.keep_searching(&self.services, &self.registry);
        }
        if let Some(rules) = config.unwatched() {
            let is_out = |problem: &Problem| problem.reason.is_outage();
            let is_blind = !scans.is_complete()
                || desired.troubles.values().any(is_out)
                || present
                    .iter()
                    .map(|it| it.presence().lock())
                    .any(|it| it.progress.is_none() && it.problem.as_deref().is_none_or(is_out));
            let fed =
                tasks.assignments().filter(|it| it.role.duty == Duty::Feed).map(|it| it.group());
            desired.add_reported(reported.clone(), rules, is_blind.then(|| fed.collect()));
        }
        desired.troubles.extend(replica.as_ref().and_then(Replica::trouble));
        let cuts = scans.latest.iter().filter(|it| it.too_deep > 0);
        *self.registry.cut_folders.lock() = cuts
            .map(|it| (it.query.name.clone(), it.query.checkpoint.to_string(), it.too_deep))
            .collect();
        let only_reported = desired.tasks.values().filter(|it| it.location().is_none());
        let all = present.iter().map(|it| &it.assignment).chain(only_reported);
        permits.review(all.map(|it| &**it), |group| owner_of(group) == Owner::Us, Instant::now());
        tasks.reconcile(desired, &self.services, permits);
    }

    async fn scan_once(&self) -> Vec<Scan> {
        let scans = self.services.config.queries.iter().map(async |query| {
            let mut scan = Scan::before_looking(query.clone(), None);
            Box::pin(scan.renew(&self.services.stores)).await;
            scan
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

fn log_notices(notices: &[Problem], logged: &mut HashSet<String>) {
    let before = std::mem::replace(logged, notices.iter().map(|it| it.what.clone()).collect());
    for notice in notices.iter().filter(|notice| !before.contains(&notice.what)) {
        warn!(reason = notice.reason.as_str(), "{notice}");
    }
}
