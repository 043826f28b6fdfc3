//! The Spark side of a task: where the job stands, and when to look again.

mod checkpoint;
mod listener;
mod reports;
mod rewinds;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use self::checkpoint::CheckpointSource;
use self::reports::Reports;
use self::rewinds::RewindFilter;
use super::assignment::{Assignment, Origin};
use crate::checkpoint::{Hints, Reader};
use crate::job::{PastBatch, Progress};
use crate::listener::{Inbox, SparkRates};
use crate::offsets::Offsets;
use crate::problem::Problem;
use crate::store::{Stores, Watcher};

/// Records wake an idle task, so its timer only has to find what they do not announce.
const IDLE_POLL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Reading {
    pub progress: Arc<Progress>,
    pub began_at: Instant,
    /// When it ended.
    pub at: Instant,
    /// What the listener said the job died of, until a batch shows that it runs again.
    pub job_failure: Option<Box<Problem>>,
    /// A run that has ended may have been followed by one that has not reported to us yet.
    pub may_be_outdated: bool,
}

pub struct Source {
    assignment: Arc<Assignment>,
    kind: Kind,
}

#[expect(clippy::large_enum_variant, reason = "nearly every source is the large kind")]
enum Kind {
    Checkpoint(CheckpointSource),
    Listener(Reports),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Busy,
    Idle,
    /// It is retired, or is not being judged.
    Watched,
}

impl Source {
    pub fn new(
        assignment: Arc<Assignment>,
        stores: &Stores,
        watcher: Option<&Watcher>,
        inbox: &Arc<Inbox>,
    ) -> Self {
        let kind = match &assignment.origin {
            Origin::Checkpoint { location, found_by, presence } => {
                let reader = Reader::new(stores.open(found_by.root()), location.clone());
                let watch = watcher.and_then(|watcher| watcher.watch(location));
                let known_id = presence.lock().progress.as_ref().and_then(|it| it.query_id.clone());
                Kind::Checkpoint(CheckpointSource::new(reader, watch, inbox, known_id))
            }
            Origin::Listener { query_id } => {
                Kind::Listener(Reports::of(Some(inbox.subscribe(query_id, false))))
            }
        };
        Self { assignment, kind }
    }

    pub async fn read(&mut self, hints: Hints) -> Result<Option<Reading>, Problem> {
        let selection = &self.assignment.rules.selection();
        match &mut self.kind {
            Kind::Checkpoint(source) => source.read(hints, selection).await,
            Kind::Listener(reports) => Ok(listener::read(reports, selection)),
        }
    }

    /// What can be told of a checkpoint that is too damaged to read.
    pub async fn read_despite_damage(&self) -> Option<Arc<Progress>> {
        let Kind::Checkpoint(source) = &self.kind else { return None };
        let checkpoint = source.poller.reader.read_despite_damage().await.ok()?;
        Some(Arc::new(Progress::new(&checkpoint, &Default::default(), crate::clock::wall())))
    }

    /// The finished batches that Spark has kept, up to that of the last reading.
    pub async fn history(&mut self, progress: &Progress) -> Result<Vec<PastBatch>, Problem> {
        match &mut self.kind {
            Kind::Checkpoint(source) => source.history(&self.assignment.rules.selection()).await,
            Kind::Listener(_) => {
                let offsets = Some(progress.position.offsets.clone());
                Ok(Vec::from_iter(progress.finished.map(|timing| PastBatch { timing, offsets })))
            }
        }
    }

    /// The query's initial offsets, which a listener does not tell.
    pub async fn start(&self, progress: &Progress) -> Result<Offsets, Problem> {
        match &self.kind {
            _ if progress.position.batch.is_none() => Ok(progress.position.offsets.clone()),
            Kind::Checkpoint(source) => source.start(&self.assignment.rules.selection()).await,
            Kind::Listener(_) => Ok(Offsets::default()),
        }
    }

    /// Ends when there is a reason to look before the timer says so.
    pub fn hinted(&mut self) -> impl Future<Output = ()> {
        match &mut self.kind {
            Kind::Checkpoint(source) => source.hinted().left_future(),
            Kind::Listener(reports) => reports.changed().right_future(),
        }
    }

    pub fn time_to_next_look(&self, activity: Activity) -> Duration {
        let rules = &self.assignment.rules;
        let usual = rules.busy_poll_interval();
        // Keeps many tasks from polling in step, at the same rate on average.
        let spread = |interval: Duration| interval.mul_f64(0.9 + fastrand::f64() / 5.0);
        match (&self.kind, activity) {
            (Kind::Checkpoint(it), _) if it.rewinds.is_in_doubt() => RewindFilter::HOLD.min(usual),
            (Kind::Listener(_), _) | (_, Activity::Busy) => spread(usual),
            // Idle tasks are spread by their repeated commits.
            (_, Activity::Idle) => IDLE_POLL,
            (_, Activity::Watched) => spread(usual.max(rules.rescan_interval())),
        }
    }

    /// The query's name in Spark and, while it runs, its rates.
    pub fn reported(&self) -> (Option<Arc<str>>, Option<Arc<SparkRates>>) {
        match &self.kind {
            Kind::Checkpoint(source) => source.reports.name_and_rates(),
            Kind::Listener(reports) => reports.name_and_rates(),
        }
    }
}
