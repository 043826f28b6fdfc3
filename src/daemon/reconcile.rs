//! The only place that starts and stops tasks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::desired::{Bystander, Desired};
use super::permits::Permits;
use super::services::Services;
use crate::group::{Destination, Mode, TakeOverPermit};
use crate::logged_problem::LoggedProblem;
use crate::panics::end_process_on_panic;
use crate::problem::Problem;
use crate::store::{Location, Stores, Watcher};
use crate::task::{
    Assignment, Gate, Handover, Identity, Key, Origin, Registration, Registry, Source, Standing,
    Status, StoreGate, Task,
};
use crate::text::printable;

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
    running: BTreeMap<Key, Running>,
    store_gates: HashMap<Option<Location>, StoreGate>,
    bystanders: BTreeMap<Identity, (Registration, LoggedProblem)>,
    closing: CancellationToken,
}

struct Running {
    assignment: Arc<Assignment>,
    destination: Arc<Destination>,
    stores: Arc<Stores>,
    registration: Registration,
    stop: CancellationToken,
    ended: JoinHandle<Handover>,
}

impl Tasks {
    pub fn new(mode: Mode, life: Life, registry: Arc<Registry>) -> Self {
        let (running, store_gates, bystanders) = Default::default();
        Self {
            mode,
            life,
            registry,
            watcher: None,
            running,
            store_gates,
            bystanders,
            closing: CancellationToken::new(),
        }
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Arc<Assignment>> {
        self.running.values().map(|running| &running.assignment)
    }

    pub fn reconcile(&mut self, desired: Desired, services: &Services, permits: &Permits) {
        for (_, gone) in self.running.extract_if(.., |key, _| !desired.tasks.contains_key(key)) {
            gone.stop.cancel();
            gone.assignment.identity.span().in_scope(|| info!("no longer synced"));
        }
        let (mut bystanders, mut gates) = (desired.bystanders, HashMap::new());
        for (key, assignment) in &desired.tasks {
            let destination = &services.destinations[&key.0];
            let is_current = |running: &Running| {
                (Arc::ptr_eq(&running.assignment, assignment) || running.assignment == *assignment)
                    && Arc::ptr_eq(&running.destination, destination)
                    && Arc::ptr_eq(&running.stores, &services.stores)
            };
            if self.running.get(key).is_some_and(is_current) {
                continue;
            }
            let before = self.running.remove(key);
            let gate = gates
                .entry(root_of(assignment))
                .or_insert_with_key(|root| {
                    self.store_gates.entry(root.map(Location::top)).or_default().for_root()
                })
                .clone();
            match self.start(assignment, services, before, gate, permits.of(assignment)) {
                Ok(running) => drop(self.running.insert(key.clone(), running)),
                Err(problem) => drop(
                    bystanders
                        .insert(assignment.identity_without_group(), Bystander::Failing(problem)),
                ),
            }
        }
        self.show(bystanders);
    }

    /// Waits for tasks whose life is `Once`.
    pub async fn ended(&mut self) {
        join_all(self.running.values_mut().map(|running| &mut running.ended)).await;
    }

    /// Lets each task sync one last time, but does not wait for a store or broker that hangs.
    /// No task sends anything afterwards.
    pub async fn close(mut self) {
        self.closing.cancel();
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
    ) -> Result<Running, Problem> {
        let (destination, stores) =
            (&services.destinations[&assignment.identity.cluster], &services.stores);
        let is_same_origin = before
            .as_ref()
            .is_some_and(|it| it.assignment.identity.checkpoint == assignment.identity.checkpoint);
        let known = before
            .as_ref()
            .filter(|_| is_same_origin)
            .and_then(|it| it.registration.status.lock().progress.clone());
        if self.life == Life::UntilStopped && assignment.location().is_some_and(|it| it.is_local())
        {
            self.watcher.get_or_insert_default();
        }
        // Made while the task before it still follows the listener, so that there is no gap.
        let known_query_id = known.as_ref().and_then(|progress| progress.query_id.as_deref());
        let source = Source::new(
            assignment.clone(),
            stores,
            self.watcher.as_ref(),
            &self.registry.inbox,
            known_query_id,
        );
        before.iter().for_each(|before| before.stop.cancel());
        let source = source?;

        // What the guard knows holds for the same group on the same cluster.
        let is_same_group = before
            .as_ref()
            .is_some_and(|it| it.destination.bootstrap_server == destination.bootstrap_server);
        let is_same_job = before.as_ref().is_some_and(|it| {
            is_same_origin && it.assignment.rules.selection() == assignment.rules.selection()
        });
        let (registration, predecessor) = match before {
            Some(before) => (before.registration, Some(before.ended)),
            None => (self.registry.register(), None),
        };
        registration.status.lock().identity = assignment.identity.clone();
        let (status, registry) = (registration.status.clone(), self.registry.clone());
        // Boxed, since the future would hold it twice.
        let mut task = Box::new(Task::new(
            assignment.clone(),
            self.mode,
            source,
            destination,
            status,
            registry,
        ));
        let (stop, closing) = (self.closing.child_token(), self.closing.clone());
        let (stopped, life) = (stop.clone(), self.life);
        let work = async move {
            // One writer at a time for a group.
            let handover = match predecessor {
                Some(ended) => ended.await.ok().filter(|_| is_same_group),
                None => None,
            };
            let handover: Handover = handover.unwrap_or_default();
            task.take_on(if is_same_job { handover } else { handover.of_group_only() }, permit);
            // `run_until_cancelled` would hold the task's future twice.
            tokio::select! {
                biased;
                () = stopped.cancelled() => {}
                () = async {
                    match life {
                        Life::UntilStopped => task.follow(&gate).await,
                        Life::Once => task.once(&gate).await,
                    }
                } => {}
            }
            if closing.is_cancelled() {
                let _ = timeout(LAST_SYNC_LIMIT, task.finish()).await;
            }
            task.hand_over()
        };
        let ended = tokio::spawn(end_process_on_panic(work));
        Ok(Running {
            assignment: assignment.clone(),
            destination: destination.clone(),
            stores: stores.clone(),
            registration,
            stop,
            ended,
        })
    }

    fn show(&mut self, bystanders: BTreeMap<Identity, Bystander>) {
        for (identity, (_, mut logged)) in
            self.bystanders.extract_if(.., |it, _| !bystanders.contains_key(it))
        {
            identity.span().in_scope(|| logged.clear());
        }
        for (identity, bystander) in bystanders {
            let _in_span = identity.span().entered();
            let mut status = Status { identity: Arc::new(identity.clone()), ..Status::default() };
            let new = || (self.registry.register(), LoggedProblem::default());
            let (registration, logged) = self.bystanders.entry(identity).or_insert_with(new);
            match bystander {
                Bystander::Failing(problem) => {
                    status.problem = Some(Box::new(problem.clone()));
                    logged.fail(problem);
                }
                Bystander::Challenger(problem) => {
                    status.warnings.push(problem.clone());
                    logged.warn(Some(problem));
                }
                Bystander::Waiting => logged.clear(),
                Bystander::Resting(standing) => {
                    logged.clear();
                    status.standing = standing;
                }
            }
            let before = std::mem::replace(&mut *registration.status.lock(), status.clone());
            if let Standing::Superseded(by) = &status.standing
                && before.standing != status.standing
            {
                info!(
                    checkpoint = status.identity.checkpoint,
                    "retired: it is superseded by {}",
                    printable(by)
                );
            }
        }
    }
}

/// A task must not outlive the daemon that is its only way to be stopped.
impl Drop for Tasks {
    fn drop(&mut self) {
        self.running.values().for_each(|running| running.ended.abort());
    }
}

fn root_of(assignment: &Assignment) -> Option<&Location> {
    match &assignment.origin {
        Origin::Checkpoint { found_by, .. } => Some(found_by.root()),
        Origin::Listener { .. } => None,
    }
}
