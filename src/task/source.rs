//! The Spark side of a task: where the job stands, and when to look again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tracing::{info, warn};

use super::assignment::{Assignment, Origin};
use super::progress::{Progress, RewindFilter};
use crate::checkpoint::{Checkpoint, Hints, LIST_EVERY, Poller, SourceOffset};
use crate::listener::{Inbox, RunState, Snapshot, SparkRates, Subscription};
use crate::pacing::{PastBatch, Position};
use crate::problem::{Problem, Reason};
use crate::store::{Stores, Watch, Watcher};

pub struct Source {
    assignment: Arc<Assignment>,
    /// `None` for a query that only its listener tells of.
    poller: Option<Poller>,
    watch: Option<Watch>,
    file_arrived: Arc<Notify>,
    expects_news: bool,
    rewinds: RewindFilter,
    inbox: Arc<Inbox>,
    unknown_queries: watch::Receiver<()>,
    subscription: Option<Subscription>,
    /// The newest snapshot, and the batch that was finished when it came.
    snapshot: Option<(Arc<Snapshot>, Option<u64>)>,
    /// The last reading that was believed.
    pub progress: Option<Arc<Progress>>,
    pub is_retired: bool,
}

impl Source {
    pub fn new(
        assignment: Arc<Assignment>,
        stores: &Stores,
        watcher: Option<&Watcher>,
        inbox: Arc<Inbox>,
    ) -> Result<Self, Problem> {
        let file_arrived = Arc::new(Notify::new());
        let poller = assignment.reader(stores)?.map(Poller::new);
        let (watch, subscription) = match &assignment.origin {
            Origin::Checkpoint { location, .. } => {
                (watcher.map(|watcher| watcher.watch(location, file_arrived.clone())), None)
            }
            Origin::Listener { query_id } => (None, Some(inbox.subscribe(query_id, false))),
        };
        Ok(Self {
            assignment,
            poller,
            watch,
            file_arrived,
            expects_news: false,
            rewinds: RewindFilter::default(),
            unknown_queries: inbox.unknown_queries(),
            inbox,
            subscription,
            snapshot: None,
            progress: None,
            is_retired: false,
        })
    }

    /// Ends when there is a reason to look before the timer says so.
    pub async fn hinted(&mut self) {
        let reported = async {
            match &self.subscription {
                Some(subscription) => subscription.changed().await,
                None => drop(self.unknown_queries.changed().await),
            }
        };
        tokio::select! {
            () = self.file_arrived.notified() => self.expects_news = true,
            () = reported => {
                let reported = self.newest_snapshot().and_then(|snapshot| Some(snapshot.finished.as_ref()?.id));
                self.expects_news = reported.is_some() && reported != self.finished_id();
            }
        }
    }

    /// Makes the next reading sure to find whatever is there.
    pub fn expect_news(&mut self) {
        self.expects_news = true;
    }

    pub fn time_to_next_look(&self) -> Duration {
        let poll_interval = self.assignment.rules.poll_interval;
        let interval = match &self.assignment.origin {
            _ if self.rewinds.is_in_doubt() => return RewindFilter::HOLD.min(poll_interval),
            Origin::Checkpoint { query, .. } if self.is_retired => {
                poll_interval.max(query.rescan_interval)
            }
            _ => poll_interval,
        };
        // Keeps many tasks from polling in step, at the same rate on average.
        let spread = interval.mul_f64(0.9 + fastrand::f64() / 5.0);
        match &self.poller {
            Some(poller) if interval < LIST_EVERY => spread.min(poller.time_to_listing()),
            _ => spread,
        }
    }

    /// `None` while a step back is in doubt.
    pub async fn read(
        &mut self,
        has_records_waiting: bool,
    ) -> Result<Option<Arc<Progress>>, Problem> {
        // Taken first, so that the checkpoint is at least as new as it.
        let snapshot = self.newest_snapshot();
        let expects_news = std::mem::take(&mut self.expects_news) || self.rewinds.is_in_doubt();
        let reported;
        let checkpoint = match (&mut self.poller, &snapshot) {
            (Some(poller), _) => {
                self.watch.iter().filter(|_| poller.is_about_to_list()).for_each(Watch::renew);
                poller.poll(Hints { expects_news, has_records_waiting }).await?
            }
            (None, Some(snapshot)) => {
                let (query_id, finished) =
                    (Some(snapshot.query_id.clone()), snapshot.finished.clone());
                reported = Checkpoint { query_id, finished, ..Checkpoint::default() };
                &reported
            }
            (None, None) => return Ok(None),
        };
        let progress = Progress::new(checkpoint, &self.assignment.rules.selection);
        let is_checkpoint = matches!(self.assignment.origin, Origin::Checkpoint { .. });
        if is_checkpoint && !self.rewinds.believes(Instant::now(), &progress.position) {
            return Ok(None);
        }
        let is_retired = progress
            .last_active
            .is_some_and(|last| self.assignment.is_retired(last, SystemTime::now()));
        if !is_retired {
            explain_no_offsets(
                checkpoint,
                self.progress.as_ref().map(|before| &before.position),
                &progress.position,
            );
        }
        self.note_retirement(is_retired);
        if self.progress.as_deref() != Some(&progress) {
            self.progress = Some(Arc::new(progress));
        }
        self.follow_listener(snapshot);
        Ok(self.progress.clone())
    }

    /// The finished batches that Spark has kept, with offsets for the newest `depth`.
    pub async fn history(&self, depth: usize) -> Result<Vec<PastBatch>, Problem> {
        let Some(poller) = &self.poller else { return Ok(Vec::new()) };
        let batches =
            poller.reader.history(depth).await?.into_iter().map(|(times, sources)| PastBatch {
                id: times.id,
                planned_at: times.planned_at,
                finished_at: times.finished_at,
                offsets: sources.map(|sources| self.assignment.rules.selection.merge(&sources)),
            });
        Ok(batches.collect())
    }

    /// What the listener said the job died of, until a batch shows that it runs again.
    pub fn job_failure(&self) -> Option<Problem> {
        let (snapshot, finished_then) = self.snapshot.as_ref()?;
        let RunState::Failed(error) = &snapshot.state else { return None };
        let next = "See the driver's log, and restart the job";
        (*finished_then == self.finished_id())
            .then(|| Problem::new(Reason::JobFailed, format!("the job failed: {error}"), next))
    }

    /// A run that has ended may have been followed by one that has not reported to us yet.
    pub fn may_be_outdated(&self) -> bool {
        self.poller.is_none()
            && self
                .snapshot
                .as_ref()
                .is_some_and(|(snapshot, _)| snapshot.state != RunState::Running)
    }

    /// The query's name in Spark and, while it runs, its rates.
    pub fn reported(&self) -> (Option<String>, Option<SparkRates>) {
        let newest = self.subscription.as_ref().and_then(Subscription::newest);
        newest.map_or((None, None), |(snapshot, is_live)| {
            (snapshot.name.clone(), snapshot.spark_rates.filter(|_| is_live))
        })
    }

    fn finished_id(&self) -> Option<u64> {
        self.progress.as_ref()?.position.batch
    }

    fn newest_snapshot(&self) -> Option<Arc<Snapshot>> {
        Some(self.subscription.as_ref()?.newest()?.0)
    }

    fn follow_listener(&mut self, mut snapshot: Option<Arc<Snapshot>>) {
        let query_id = self.progress.as_ref().and_then(|progress| progress.query_id.as_ref());
        let query_id = query_id.filter(|_| self.inbox.is_open());
        if query_id != self.subscription.as_ref().map(|subscription| &subscription.query_id) {
            self.subscription = query_id.map(|id| self.inbox.subscribe(id, true));
            snapshot = self.newest_snapshot();
        }
        if snapshot.as_ref().map(Arc::as_ptr)
            != self.snapshot.as_ref().map(|(known, _)| Arc::as_ptr(known))
        {
            self.snapshot = snapshot.map(|snapshot| (snapshot, self.finished_id()));
        }
    }

    fn note_retirement(&mut self, is_retired: bool) {
        match (std::mem::replace(&mut self.is_retired, is_retired), is_retired) {
            (false, true) => {
                info!(checkpoint = %self.assignment.origin, "retired: it has had no batch for longer than retire_after")
            }
            (true, false) => info!("no longer retired"),
            _ => {}
        }
    }
}

/// Says once why a query's group gets no commit.
fn explain_no_offsets(checkpoint: &Checkpoint, before: Option<&Position>, now: &Position) {
    let was_explained = before.is_some_and(|before| {
        before.offsets.is_empty() && before.batch.is_some() == now.batch.is_some()
    });
    if !now.offsets.is_empty() || was_explained {
        return;
    }
    let sources = checkpoint.position();
    if sources.iter().any(|source| source.offset.kafka().is_some()) {
        warn!("nothing to commit: the source and topic filters leave no partition");
    } else if now.batch.is_some()
        && sources.iter().all(|source| source.offset == SourceOffset::Other)
    {
        info!("nothing to commit: the query has no Kafka source");
    } else {
        info!("waiting for the query's first Kafka offsets");
    }
}
