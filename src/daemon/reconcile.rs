//! The only place that starts and stops tasks.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{MaybeDone, OptionFuture, maybe_done};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::desired::{Desired, Slot};
use super::permits::Permits;
use super::services::Services;
use crate::group::{Destination, Mode, TakeOverPermit};
use crate::logged_problem::LoggedProblem;
use crate::panics::spawn_vital;
use crate::problem::Problem;
use crate::store::{Location, Pattern, Stores, Watcher};
use crate::task::{
    Assignment, Duty, Gate, Handover, Identity, Registration, Registry, Source, Status, StoreGate,
    Task,
};

/// Well within the 30 s that Kubernetes gives a pod, part of which the job has used.
const LAST_SYNC_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// One sync each.
    Once,
    UntilStopped,
}

pub struct Tasks {
    mode: Mode,
    life: Life,
    registry: Arc<Registry>,
    /// Started with the first checkpoint on a disk.
    watcher: Option<Watcher>,
    /// Boxed, since half the room in a map is unused.
    running: BTreeMap<Slot, Box<Running>>,
    store_gates: HashMap<Option<Location>, StoreGate>,
    troubles: BTreeMap<Identity, (Registration, LoggedProblem)>,
}

struct Running {
    assignment: Arc<Assignment>,
    destination: Arc<Destination>,
    stores: Arc<Stores>,
    has_listener: bool,
    registration: Registration,
    /// The task stops when this is dropped. A message asks it for a last sync first.
    stop: Option<oneshot::Sender<()>>,
    ended: Ended,
}

/// The handover is boxed, so that no room is kept for it while the task runs.
type Ended = MaybeDone<AbortOnDropHandle<Box<Handover>>>;

impl Tasks {
    pub fn new(mode: Mode, life: Life, registry: Arc<Registry>) -> Self {
        let (watcher, running, store_gates, troubles) = Default::default();
        Self { mode, life, registry, watcher, running, store_gates, troubles }
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Arc<Assignment>> {
        self.running.values().map(|running| &running.assignment)
    }

    /// Returns whether it has started a task.
    pub fn reconcile(&mut self, desired: Desired, services: &Services, permits: &Permits) -> bool {
        for (_, gone) in self.running.extract_if(.., |key, _| !desired.tasks.contains_key(key)) {
            tokio::spawn(gone.ended);
            if gone.assignment.role.duty == Duty::Feed {
                gone.assignment.identity.span().in_scope(|| info!("no longer synced"));
            }
        }
        let (mut gates, mut has_started) = (HashMap::new(), false);
        for (key, assignment) in &desired.tasks {
            let destination = services.destination_of(assignment);
            let is_current = |running: &Running| {
                (Arc::ptr_eq(&running.assignment, assignment) || running.assignment == *assignment)
                    && Arc::ptr_eq(&running.destination, destination)
                    && Arc::ptr_eq(&running.stores, &services.stores)
                    && running.has_listener == services.config.listener.is_some()
            };
            if self.running.get(key).is_some_and(|it| is_current(it)) {
                continue;
            }
            let before = self.running.remove(key).map(|it| *it);
            let root = assignment.found_by().map(Pattern::root);
            let new_gate =
                || self.store_gates.entry(root.map(Location::top)).or_default().for_root();
            let gate = gates.entry(root).or_insert_with(new_gate).clone();
            let running = self.start(assignment, services, before, gate, permits.of(assignment));
            self.running.insert(key.clone(), Box::new(running));
            has_started = true;
        }
        self.show(desired.troubles);
        has_started
    }

    /// Waits for tasks whose life is `Once`.
    pub async fn ended(&mut self) {
        for running in self.running.values_mut() {
            (&mut running.ended).await;
        }
    }

    /// Lets each task sync one last time, but does not wait for a store or broker that hangs.
    /// No task sends anything afterwards.
    pub async fn close(mut self) {
        self.running.values_mut().filter_map(|it| it.stop.take()).for_each(|it| _ = it.send(()));
        if timeout(LAST_SYNC_LIMIT, self.ended()).await.is_err() {
            warn!(
                "stopping without a last sync of every query: a store or Kafka did not answer in time"
            );
        }
    }

    fn start(
        &mut self,
        assignment: &Arc<Assignment>,
        services: &Services,
        before: Option<Running>,
        gate: Gate,
        permit: TakeOverPermit,
    ) -> Running {
        let (destination, stores) = (services.destination_of(assignment), &services.stores);
        if self.life == Life::UntilStopped && assignment.location().is_some_and(|it| it.is_local())
        {
            self.watcher.get_or_insert_default();
        }
        // Made while the task before it still follows the listener, so that there is no gap.
        let (watcher, inbox) = (self.watcher.as_ref(), &self.registry.inbox);
        let source = Source::new(assignment.clone(), stores, watcher, inbox);

        let was = |test: &dyn Fn(&Running) -> bool| before.as_ref().is_some_and(test);
        let Assignment { identity, rules, role, .. } = &**assignment;
        // What the guard knows holds for the same group on the same cluster.
        let is_same_group =
            was(&|it| it.destination.bootstrap_server == destination.bootstrap_server);
        let is_same_job = was(&|it| it.assignment.identity.checkpoint == identity.checkpoint)
            && was(&|it| it.assignment.rules.selection() == rules.selection());
        let is_shown_alike = was(&|it| it.assignment.role.is_hidden == role.is_hidden);
        let (registration, predecessor) = before.map(|it| (it.registration, it.ended)).unzip();
        let registration = registration.filter(|_| is_shown_alike);
        let registration = registration.unwrap_or_else(|| self.registry.register(!role.is_hidden));
        registration.status.lock().identity = assignment.shown_identity();
        let (status, registry) = (registration.status.clone(), self.registry.clone());
        let task = Task::new(assignment.clone(), self.mode, source, destination, status, registry);
        // Boxed, since the future would hold it twice.
        let mut task = Box::new(task);
        let ((stop, stopped), life) = (oneshot::channel(), self.life);
        let predecessor = predecessor.map(|it| Box::pin(handover_of(it)));
        let work = async move {
            // One writer at a time for a group.
            let handover = OptionFuture::from(predecessor).await.flatten();
            let mut handover = handover.filter(|_| is_same_group).unwrap_or_default();
            handover.job.take_if(|_| !is_same_job);
            task.take_on(handover, permit);
            let is_closing = tokio::select! {
                biased;
                message = stopped => message.is_ok(),
                () = match life {
                    Life::UntilStopped => task.follow(&gate).left_future(),
                    Life::Once => task.once(&gate).right_future(),
                } => false,
            };
            if is_closing {
                let _ = timeout(LAST_SYNC_LIMIT, task.finish()).await;
            }
            Box::new(task.hand_over())
        };
        Running {
            assignment: assignment.clone(),
            destination: destination.clone(),
            stores: stores.clone(),
            has_listener: services.config.listener.is_some(),
            registration,
            stop: Some(stop),
            ended: maybe_done(spawn_vital(work)),
        }
    }

    fn show(&mut self, troubles: BTreeMap<Identity, Problem>) {
        for (identity, (_, mut logged)) in
            self.troubles.extract_if(.., |it, _| !troubles.contains_key(it))
        {
            identity.span().in_scope(|| logged.clear());
        }
        for (identity, problem) in troubles {
            let new = || (self.registry.register(true), LoggedProblem::default());
            let (registration, logged) = self.troubles.entry(identity.clone()).or_insert_with(new);
            identity.span().in_scope(|| logged.fail(problem.clone()));
            let (identity, problem) = (Arc::new(identity), Some(Box::new(problem)));
            *registration.status.lock() =
                Status { identity, problem, is_of_daemon: true, ..Status::default() };
        }
    }
}

async fn handover_of(mut ended: Ended) -> Option<Box<Handover>> {
    (&mut ended).await;
    Pin::new(&mut ended).take_output()?.ok()
}
