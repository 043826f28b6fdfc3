//! Reads a checkpoint's group on each cluster that it may be on, and finds which one is the job's.
//! A checkpoint does not say that.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info};

use super::fit;
use super::found::Found;
use super::services::Services;
use crate::job::{Progress, choose_cluster};
use crate::panics::{self, spawn_vital};
use crate::problem::Problem;
use crate::task::{Gate, Registry, Survey, Trace};

/// A job that waits for a cluster should start soon after that is back.
const PAUSE_IN_OUTAGE: Duration = Duration::from_secs(15);

/// Each runs by itself, so that a cluster that hangs holds up no other.
#[derive(Default)]
pub struct Surveys {
    /// By the address of the checkpoint's presence, which the survey keeps alive.
    running: HashMap<usize, AbortOnDropHandle<()>>,
    gate: Gate,
}

impl Surveys {
    /// Returns whether there was any to make.
    pub async fn make_once(&self, all: &[Found], services: &Services) -> bool {
        let is_new = |it: &Trace| it.survey.is_none() && it.survey_problem.is_none();
        let new = all.iter().filter(|it| is_due(it) && is_new(&it.presence().lock()));
        !join_all(new.map(|found| self.gate.pass(|| make(found, services)))).await.is_empty()
    }

    pub fn keep_making(
        &mut self,
        all: &[Found],
        services: &Arc<Services>,
        registry: &Arc<Registry>,
    ) {
        let mut before = std::mem::take(&mut self.running);
        for found in all.iter().filter(|found| is_due(found)) {
            let key = Arc::as_ptr(found.presence()).addr();
            let work =
                || repeat(found.clone(), services.clone(), registry.clone(), self.gate.clone());
            let running = before.remove(&key).filter(|it| !it.is_finished());
            let running = running.unwrap_or_else(|| spawn_vital(work()));
            self.running.insert(key, running);
        }
    }
}

/// A job that goes on past its cluster's log ends reads another cluster. One that merely stands
/// there may have had its topic recreated.
fn has_left_its_cluster(trace: &Trace) -> bool {
    let batch = trace.progress.as_ref().and_then(|progress| progress.position.batch);
    trace.misfit_since.is_some() && trace.misfit_since < batch
}

/// A cluster is found by the job's offsets.
pub fn can_be_surveyed(found: &Found, trace: &Trace) -> bool {
    found.missing.is_none()
        && found.assignment.identity.group.is_some()
        && trace.progress.as_ref().is_some_and(|it| it.no_offsets.is_none() || !found.is_unplaced())
}

fn is_due(found: &Found) -> bool {
    let trace = &*found.presence().lock();
    let is_current =
        trace.survey.as_ref().zip(trace.progress.as_ref()).is_some_and(|(it, progress)| {
            it.query == progress.position.query
                && found.assignment.rules.clusters.contains(&it.cluster)
                && !(found.is_unplaced() && (it.is_provisional || has_left_its_cluster(trace)))
        });
    !is_current && can_be_surveyed(found, trace)
}

async fn repeat(found: Found, services: Arc<Services>, registry: Arc<Registry>, gate: Gate) {
    let mut pause = Duration::from_secs(1);
    while is_due(&found) {
        if gate.pass(|| make(&found, &services)).await {
            registry.news.notify_one();
        }
        let is_out =
            found.presence().lock().survey_problem.as_ref().is_some_and(|it| it.reason.is_outage());
        sleep(pause).await;
        let usual = found.assignment.rules.rescan_interval();
        pause = (pause * 2).min(if is_out { PAUSE_IN_OUTAGE } else { usual });
    }
}

/// Returns whether the result is news.
async fn make(found: &Found, services: &Services) -> bool {
    let before = found.presence().lock().clone();
    let Some(progress) = &before.progress else { return false };
    let work = panics::contain(survey(found, progress, &before, services));
    let made = Box::pin(work.instrument(found.assignment.identity.span())).await;
    let trace = &mut *found.presence().lock();
    trace.survey_problem =
        made.map(|survey| trace.survey = Some(Arc::new(survey))).err().map(Box::new);
    if trace.survey.as_ref().map(|it| &it.cluster) != before.survey.as_ref().map(|it| &it.cluster) {
        trace.misfit_since = None;
    }
    (&trace.survey, &trace.survey_problem) != (&before.survey, &before.survey_problem)
}

async fn survey(
    found: &Found,
    progress: &Progress,
    trace: &Trace,
    services: &Services,
) -> Result<Survey, Problem> {
    let (assignment, query) = (&found.assignment, progress.position.query);
    let before = trace.survey.as_deref().filter(|it| it.query == query);
    let has_left =
        |name: &str| before.is_some_and(|it| it.cluster == name) && has_left_its_cluster(trace);
    let (presence, is_unplaced) = (found.presence(), found.is_unplaced());
    let own_mark = |held| presence.lock().note_group(&held, &progress.position, is_unplaced);
    let clusters =
        assignment.rules.clusters.iter().filter_map(|name| services.destinations.get(name));
    let marks = join_all(clusters.map(async |cluster| {
        let marked = match (cluster.groups.open(assignment.group()).offsets().await, before) {
            (Err(problem), _) if problem.reason.is_outage() => Err(problem),
            _ if has_left(&cluster.name) => Ok(None),
            // Our own commits since then are no evidence.
            (_, Some(before)) if before.cluster == cluster.name => Ok(before.marked),
            // `lag` needs no permission on the group, and does without the mark.
            (held, _) => Ok(own_mark(held.unwrap_or_default())),
        };
        (cluster, marked)
    }))
    .await;
    let written_at = |at: usize| marks[at].1.as_ref().ok()?.map(|it| it.written_at);
    let newest = (0..marks.len()).filter_map(written_at).reduce(f64::max);
    // A mirror's copy of a mark is never newer than the mark.
    let marked = Vec::from_iter((0..marks.len()).filter(|&at| written_at(at) == newest));
    let (at, evidence) = match marked[..] {
        _ if !is_unplaced => (0, None),
        [at] if newest.is_some() => {
            (at, Some(format!("its group bears the job's mark on {}", marks[at].0.name)))
        }
        _ => {
            let fits = join_all(marked.iter().map(async |&at| match &marks[at] {
                // Its group may bear the mark.
                (it, Err(problem)) => (&*it.name, Err(problem.clone())),
                (it, _) => (&*it.name, fit::measure(it.logs.clone(), progress).await),
            }));
            let (chosen, evidence) = choose_cluster(&fits.await, &assignment.identity.checkpoint)?;
            (marked[chosen], Some(evidence))
        }
    };
    let (cluster, marked) = (marks[at].0.name.clone(), marks[at].1.clone()?);
    if let Some(evidence) =
        evidence.as_ref().filter(|_| before.is_none_or(|it| it.cluster != cluster))
    {
        info!(cluster, "found the job's cluster: {evidence}");
    }
    let evidence = evidence.map(Into::into);
    let is_provisional = marks.iter().any(|it| it.1.is_err());
    Ok(Survey { query, cluster, evidence, marked, is_provisional })
}
