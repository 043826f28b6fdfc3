//! The only place that starts and stops tasks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, error_span, info, warn};

use super::desired::{Desired, Unassigned};
use super::services::Services;
use crate::problem::Problem;
use crate::store::{Stores, Watcher};
use crate::task::Destination;
use crate::task::assignment::{Assignment, Key};
use crate::task::complaint::LoggedProblem;
use crate::task::crowd::Gate;
use crate::task::guard::Guard;
use crate::task::runner::{Mode, Task};
use crate::task::source::Source;
use crate::task::status::{Post, Registry, Status};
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
    watcher: Option<Watcher>,
    running: BTreeMap<Key, Running>,
    unassigned: BTreeMap<Unassigned, (Post, LoggedProblem)>,
    closing: CancellationToken,
}

struct Running {
    assignment: Arc<Assignment>,
    destination: Arc<Destination>,
    stores: Arc<Stores>,
    post: Post,
    stop: CancellationToken,
    ended: Option<JoinHandle<Guard>>,
}

impl Tasks {
    pub fn new(mode: Mode, life: Life, registry: Arc<Registry>) -> Self {
        let (running, unassigned) = Default::default();
        Self {
            mode,
            life,
            registry,
            watcher: (life == Life::UntilStopped).then(Watcher::new),
            running,
            unassigned,
            closing: CancellationToken::new(),
        }
    }

    pub fn reconcile(&mut self, desired: Desired, services: &Services) {
        for (_, gone) in self.running.extract_if(.., |key, _| !desired.tasks.contains_key(key)) {
            gone.stop.cancel();
            span(&gone.assignment).in_scope(|| info!("no longer synced"));
        }
        let mut unassigned = desired.unassigned;
        // One for each configured query, so that a frozen store holds back no other.
        let mut gates = HashMap::<_, Gate>::new();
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
            let gate = gates.entry(Arc::as_ptr(&assignment.rules)).or_default().clone();
            match self.start(assignment, destination, &services.stores, before, gate) {
                Ok(running) => drop(self.running.insert(key.clone(), running)),
                Err(problem) => drop(unassigned.insert(assignment.as_ref().into(), problem)),
            }
        }
        self.report(unassigned);
    }

    /// Waits for tasks whose life is `Once`.
    pub async fn ended(&mut self) {
        join_all(self.running.values_mut().filter_map(|running| running.ended.take())).await;
    }

    /// Lets each task sync one last time, but does not wait for a store or broker that hangs.
    pub async fn close(&mut self) {
        self.closing.cancel();
        if timeout(LAST_SYNC_LIMIT, self.ended()).await.is_err() {
            warn!(
                "stopping without a last sync of every query: a store or Kafka did not answer in time"
            );
        }
    }

    fn start(
        &self,
        assignment: &Arc<Assignment>,
        destination: &Arc<Destination>,
        stores: &Arc<Stores>,
        before: Option<Running>,
        gate: Gate,
    ) -> Result<Running, Problem> {
        let (post, predecessor) = match before {
            Some(before) => {
                before.stop.cancel();
                // What the guard knows holds for the same group, until the user asks to take it over.
                let is_asked_anew =
                    assignment.rules.take_over && !before.assignment.rules.take_over;
                let keeps_guard = !is_asked_anew
                    && before.destination.bootstrap_server == destination.bootstrap_server;
                (before.post, before.ended.map(|ended| (ended, keeps_guard)))
            }
            None => (self.registry.post(Status::default()), None),
        };
        let Assignment { name, group, origin, rules } = &**assignment;
        {
            let mut status = post.status.lock();
            (status.name, status.cluster) = (name.clone(), rules.cluster.clone());
            (status.group, status.checkpoint) = (Some(group.clone()), origin.to_string());
        }
        let source = Source::new(
            assignment.clone(),
            stores,
            self.watcher.as_ref(),
            self.registry.inbox.clone(),
        )?;
        // Boxed, since the future would hold it twice.
        let mut task = Box::new(Task::new(
            assignment.clone(),
            self.mode,
            source,
            destination.clone(),
            post.status.clone(),
            self.registry.clone(),
        ));
        let (stop, closing) = (self.closing.child_token(), self.closing.clone());
        let (stopped, life) = (stop.clone(), self.life);
        let work = async move {
            // One writer at a time for a group.
            if let Some((ended, keeps_guard)) = predecessor
                && let Ok(guard) = ended.await
                && keeps_guard
            {
                *task.guard() = guard;
            }
            match life {
                Life::UntilStopped => stopped.run_until_cancelled(task.follow(&gate)).await,
                Life::Once => stopped.run_until_cancelled(task.once()).await,
            };
            if closing.is_cancelled() {
                task.finish().await;
            }
            std::mem::take(task.guard())
        };
        let ended = Some(tokio::spawn(work.instrument(span(assignment))));
        Ok(Running {
            assignment: assignment.clone(),
            destination: destination.clone(),
            stores: stores.clone(),
            post,
            stop,
            ended,
        })
    }

    fn report(&mut self, problems: BTreeMap<Unassigned, Problem>) {
        let span = |item: &Unassigned| error_span!("sync", query = %printable(&item.name));
        for (item, (_, mut complaint)) in
            self.unassigned.extract_if(.., |item, _| !problems.contains_key(item))
        {
            span(&item).in_scope(|| complaint.clear());
        }
        for (item, problem) in problems {
            let _in_span = span(&item).entered();
            let Unassigned { name, cluster, checkpoint } = item.clone();
            let new = || {
                (
                    self.registry.post(Status { name, cluster, checkpoint, ..Status::default() }),
                    LoggedProblem::default(),
                )
            };
            let (post, complaint) = self.unassigned.entry(item).or_insert_with(new);
            post.status.lock().problem = Some(problem.clone());
            complaint.fail(problem);
        }
    }
}

/// At the level of errors, so that no log level hides which query a line is about.
fn span(assignment: &Assignment) -> Span {
    error_span!("sync", query = %printable(&assignment.name), group = %printable(&assignment.group))
}
