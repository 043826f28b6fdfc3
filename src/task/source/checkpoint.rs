//! A query whose checkpoint is read. File events and its listener only bring a look forward.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Reading;
use super::reports::Reports;
use super::rewinds::RewindFilter;
use crate::checkpoint::{Hints, Poller, Reader, Selection};
use crate::clock;
use crate::job::{PastBatch, Progress, batches_to_read};
use crate::listener::Inbox;
use crate::offsets::Offsets;
use crate::problem::Problem;
use crate::store::Watch;

pub struct CheckpointSource {
    pub poller: Poller,
    watch: Option<Watch>,
    /// What has happened since the last reading.
    hints: Hints,
    pub rewinds: RewindFilter,
    inbox: Arc<Inbox>,
    /// `None` without a listener. The task is replaced when that changes.
    unknown_queries: Option<watch::Receiver<()>>,
    pub reports: Reports,
    /// The last reading that was believed.
    progress: Option<Arc<Progress>>,
}

impl CheckpointSource {
    /// `known_id` is the query id that an earlier task read at the same location.
    pub fn new(
        reader: Reader,
        watch: Option<Watch>,
        inbox: &Arc<Inbox>,
        known_id: Option<Arc<str>>,
    ) -> Self {
        // Without this, the query would count as unwatched for as long as its store is down.
        let subscription =
            known_id.filter(|_| inbox.is_open()).map(|id| inbox.subscribe(&id, true));
        Self {
            poller: Poller::new(reader),
            watch,
            hints: Hints::default(),
            rewinds: RewindFilter::default(),
            inbox: inbox.clone(),
            unknown_queries: inbox.is_open().then(|| inbox.unknown_queries()),
            reports: Reports::of(subscription),
            progress: None,
        }
    }

    pub async fn hinted(&mut self) {
        let unknown = self.unknown_queries.as_mut().filter(|_| self.reports.subscription.is_none());
        tokio::select! {
            biased;
            Some(()) = OptionFuture::from(self.watch.as_ref().map(Watch::changed)) => self.hints.file_arrived = true,
            () = self.reports.changed() => {
                let reported = self.reports.newest().and_then(|it| Some(it.finished.as_ref()?.id));
                self.hints.expects_news = reported.is_some() && reported != self.progress.as_ref().and_then(|it| it.position.batch);
            }
            Some(_) = OptionFuture::from(unknown.map(|it| Box::pin(it.changed()))) => {}
        }
    }

    /// `None` while a step back is in doubt.
    pub async fn read(
        &mut self,
        hints: Hints,
        selection: &Selection,
    ) -> Result<Option<Reading>, Problem> {
        let began_at = Instant::now();
        // Taken first, so that the checkpoint is at least as new as it.
        let mut snapshot = self.reports.newest();
        let Hints { expects_news, file_arrived, .. } = std::mem::take(&mut self.hints);
        let expects_news = expects_news || hints.expects_news || self.rewinds.is_in_doubt();
        self.watch.iter().filter(|_| self.poller.is_about_to_list()).for_each(Watch::renew);
        let checkpoint = self.poller.poll(Hints { expects_news, file_arrived, ..hints }).await?;
        let progress = Progress::new(checkpoint, selection, clock::wall());
        if !self.rewinds.believes(Instant::now(), &progress.position) {
            return Ok(None);
        }
        let same = self.progress.take().filter(|known| **known == progress);
        let progress = same.unwrap_or_else(|| Arc::new(progress));
        self.progress = Some(progress.clone());

        let query_id = progress.query_id.as_deref().filter(|_| self.inbox.is_open());
        if query_id != self.reports.subscription.as_ref().map(|it| &*it.query_id) {
            self.reports.subscription = query_id.map(|id| self.inbox.subscribe(id, true));
            snapshot = self.reports.newest();
        }
        let job_failure = self.reports.job_failure(snapshot, progress.position.batch);
        let at = Instant::now();
        Ok(Some(Reading { progress, began_at, at, job_failure, may_be_outdated: false }))
    }

    pub async fn history(&mut self, selection: &Selection) -> Result<Vec<PastBatch>, Problem> {
        Ok(PastBatch::all(self.poller.history(batches_to_read).await?, selection))
    }

    pub async fn start(&self, selection: &Selection) -> Result<Offsets, Problem> {
        let batch = self.poller.last().and_then(|checkpoint| checkpoint.finished.as_ref());
        Ok(selection.merge(&self.poller.reader.initial(batch).await?))
    }
}
