//! The Spark side of a task: where the job stands, and when to look again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;
use tokio::time::Instant;
use tracing::{info, warn};

use super::desired::Assignment;
use super::pacing::{PastBatch, Position};
use super::progress::{Progress, RewindFilter};
use crate::checkpoint::{Checkpoint, Hints, LIST_EVERY, Poller, Reader, SourceOffset};
use crate::problem::Problem;
use crate::store::{Watch, Watcher};

pub struct Source {
    assignment: Arc<Assignment>,
    poller: Poller,
    watch: Option<Watch>,
    file_arrived: Arc<Notify>,
    expects_news: bool,
    rewinds: RewindFilter,
    /// The last reading that was believed.
    pub progress: Option<Arc<Progress>>,
    pub is_retired: bool,
}

impl Source {
    pub fn new(assignment: Arc<Assignment>, reader: Reader, watcher: Option<&Watcher>) -> Self {
        let file_arrived = Arc::new(Notify::new());
        Self {
            watch: watcher.map(|watcher| watcher.watch(&assignment.location, file_arrived.clone())),
            assignment,
            poller: Poller::new(reader),
            file_arrived,
            expects_news: false,
            rewinds: RewindFilter::default(),
            progress: None,
            is_retired: false,
        }
    }

    /// Ends when there is a reason to look before the timer says so.
    pub async fn hinted(&mut self) {
        self.file_arrived.notified().await;
        self.expects_news = true;
    }

    /// Makes the next reading sure to find whatever is there.
    pub fn expect_news(&mut self) {
        self.expects_news = true;
    }

    pub fn time_to_next_look(&self) -> Duration {
        let query = &self.assignment.query;
        let interval = match self.is_retired {
            _ if self.rewinds.is_in_doubt() => return RewindFilter::HOLD.min(query.poll_interval),
            true => query.poll_interval.max(query.rescan_interval),
            false => query.poll_interval,
        };
        // Keeps many tasks from polling in step, at the same rate on average.
        let spread = interval.mul_f64(0.9 + fastrand::f64() / 5.0);
        if interval < LIST_EVERY { spread.min(self.poller.time_to_listing()) } else { spread }
    }

    /// `None` while a step back is in doubt.
    pub async fn read(
        &mut self,
        has_records_waiting: bool,
    ) -> Result<Option<Arc<Progress>>, Problem> {
        if let Some(watch) = self.watch.as_ref().filter(|_| self.poller.is_about_to_list()) {
            watch.renew();
        }
        let expects_news = std::mem::take(&mut self.expects_news) || self.rewinds.is_in_doubt();
        let checkpoint = self.poller.poll(Hints { expects_news, has_records_waiting }).await?;
        let progress = Progress::new(checkpoint, &self.assignment.query.selection);
        if !self.rewinds.believes(Instant::now(), &progress.position) {
            return Ok(None);
        }
        let is_retired = progress
            .last_active
            .is_some_and(|last| self.assignment.is_retired(last, SystemTime::now()));
        match (std::mem::replace(&mut self.is_retired, is_retired), is_retired) {
            (false, true) => {
                info!(checkpoint = %self.assignment.location, "retired: it has had no batch for longer than retire_after")
            }
            (true, false) => info!("no longer retired"),
            _ => {}
        }
        if self.progress.as_deref() != Some(&progress) {
            if !is_retired {
                explain_no_offsets(
                    checkpoint,
                    self.progress.as_ref().map(|before| &before.position),
                    &progress.position,
                );
            }
            self.progress = Some(Arc::new(progress));
        }
        Ok(self.progress.clone())
    }

    /// The finished batches that Spark has kept, with offsets for the newest `depth`.
    pub async fn history(&self, depth: usize) -> Result<Vec<PastBatch>, Problem> {
        let history = self.poller.reader.history(depth).await?;
        let batches = history.into_iter().map(|(times, sources)| PastBatch {
            id: times.id,
            planned_at: times.planned_at,
            finished_at: times.finished_at,
            offsets: sources.map(|sources| self.assignment.query.selection.merge(&sources)),
        });
        Ok(batches.collect())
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
