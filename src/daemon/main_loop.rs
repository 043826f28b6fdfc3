//! The daemon's loop: scans, readings and reloads change what is desired, and `reconcile` makes it so.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep};
use tracing::{error, info};

use super::connector::Connector;
use super::notices;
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
use crate::task::{Assignment, Duty, Registry, Status, Trace};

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

/// What the loop keeps from one pass to the next, beside the scans and the tasks.
#[derive(Default)]
struct Parts {
    plan: Plan,
    surveys: Surveys,
    strays: Strays,
    /// Without one, every group is ours.
    replica: Option<Replica>,
    permits: Permits,
    /// Queries that only a listener tells of.
    reported: Vec<Unwatched>,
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
        let scans = self.services.config.queries.iter().map(async |query| {
            let mut scan = Scan::before_looking(query.clone(), None);
            Box::pin(scan.renew(&self.services.stores)).await;
            scan
        });
        let scans = join_all(scans).await;
        let Parts { surveys, mut strays, mut permits, .. } = Parts::default();
        let mut tasks = Tasks::new(self.mode, Life::Once, self.registry());
        let (mut notices, mut has_searched) = (Vec::new(), false);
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
        notices::log(&notices, &[]);
        let assignments = tasks.assignments().cloned().collect();
        let unused = notices::about_unused(&scans);
        SinglePass { statuses: self.registry.statuses().collect(), assignments, notices, unused }
    }

    pub async fn run(
        mut self,
        mut reloads: mpsc::Receiver<Result<Config, Problem>>,
        stop: impl Future<Output = ()>,
    ) {
        let inbox = self.registry.inbox.clone();
        let (mut scans, mut parts) = (Scans::start(&self.services, &inbox, &[]), Parts::default());
        let mut tasks = Tasks::new(self.mode, Life::UntilStopped, self.registry());
        let mut unknown_queries = inbox.unknown_queries();
        let (mut has_news, mut heartbeat) = (true, interval(HEARTBEAT));
        tokio::pin!(stop);
        loop {
            let grace =
                if self.services.config.queries.is_empty() { Duration::ZERO } else { GRACE };
            let reported_before = std::mem::replace(&mut parts.reported, inbox.unwatched(grace));
            if has_news || parts.reported != reported_before {
                self.pass(&scans, &mut tasks, &mut parts);
                self.registry.beat(scans.is_complete());
                sleep(GATHER_PER_QUERY.mul_f64(self.registry.count() as f64)).await;
            }
            self.registry.beat(scans.is_complete());
            has_news = tokio::select! {
                biased;
                () = &mut stop => break,
                Some(()) = OptionFuture::from(parts.replica.as_mut().map(Replica::changed)) => true,
                Some(config) = reloads.recv() => {
                    if self.reload(config).is_ok() {
                        scans = Scans::start(&self.services, &inbox, &scans.latest);
                        parts.surveys = Surveys::default();
                        parts.strays.stop_searching(&self.services);
                    }
                    true
                }
                () = scans.changed() => true,
                () = self.registry.news.notified() => true,
                _ = unknown_queries.changed() => false,
                _ = heartbeat.tick() => parts.plan.is_outdated(),
            };
        }
        // In this order, or the next owner of a group could commit before our last commit lands.
        tasks.close().await;
        OptionFuture::from(parts.replica.map(Replica::leave)).await;
    }

    fn pass(&self, scans: &Scans, tasks: &mut Tasks, parts: &mut Parts) {
        let Parts { plan, surveys, strays, replica, permits, reported } = parts;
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

        let before = std::mem::replace(plan, Plan::of(&scans.latest, strays, owner_of));
        notices::log(&plan.notices, &before.notices);
        let (mut desired, present) =
            (std::mem::take(&mut plan.desired), std::mem::take(&mut plan.present));
        surveys.keep_making(&std::mem::take(&mut plan.to_survey), &self.services, &self.registry);
        if scans.is_complete() {
            strays.keep_searching(&self.services, &self.registry);
        }
        if let Some(rules) = config.unwatched() {
            let is_out = |problem: &Problem| problem.reason.is_outage();
            let is_unread =
                |it: &Trace| it.progress.is_none() && it.problem.as_deref().is_none_or(is_out);
            let is_blind = !scans.is_complete()
                || desired.troubles.values().any(is_out)
                || present.iter().any(|it| is_unread(&it.presence().lock()));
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

    fn reload(&mut self, config: Result<Config, Problem>) -> Result<(), Problem> {
        let services =
            config.and_then(|it| Services::new(it, &*self.connector, Some(&self.services)));
        self.registry.was_reload_refused.store(services.is_err(), Ordering::Relaxed);
        self.services = services.inspect_err(|problem| {
            let reason = problem.reason.as_str();
            error!(reason, "configuration not reloaded, so the old one stays in force: {problem}");
        })?;
        self.registry.inbox.configure(self.services.config.listener.as_ref());
        info!("configuration reloaded");
        Ok(())
    }
}
