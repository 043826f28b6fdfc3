//! The reader and the poller, on a store in memory that counts requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;

use super::{Checkpoint, Hints, Poller, Reader, Selection};
use crate::offsets::of;
use crate::store::Location;

#[derive(Debug, Default)]
struct Counting {
    files: InMemory,
    reads: AtomicUsize,
    lists: AtomicUsize,
}

impl std::fmt::Display for Counting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.files.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for Counting {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.reads.fetch_add(1, Relaxed);
        self.files.get_opts(path, options).await
    }
    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.lists.fetch_add(1, Relaxed);
        self.files.list_with_delimiter(prefix).await
    }
    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        unreachable!("a recursive listing would enter state/")
    }
    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        unreachable!("readers do not write")
    }
    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("readers do not write")
    }
    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        unreachable!("readers do not write")
    }
    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("readers do not write")
    }
}

const POLL: Duration = Duration::from_secs(5);
const WAITING: Hints = Hints { expects_news: false, has_records_waiting: true };

/// A job whose batch N ends at offset 10 N.
struct Job {
    store: Arc<Counting>,
    poller: Poller,
}

impl Job {
    async fn with(batches: impl IntoIterator<Item = u64>) -> Self {
        let store = Arc::<Counting>::default();
        let poller =
            Poller::new(Reader::new(store.clone(), Location::parse("s3://bucket/job").unwrap()));
        let job = Self { store, poller };
        job.write("metadata", r#"{"id":"q"}"#).await;
        for id in batches {
            job.finish(id).await;
        }
        job
    }

    async fn write(&self, file: &str, text: &str) {
        self.store.files.put(&format!("job/{file}").into(), text.to_owned().into()).await.unwrap();
    }

    async fn delete(&self, file: &str) {
        self.store.files.delete(&format!("job/{file}").into()).await.unwrap();
    }

    async fn plan(&self, id: u64) {
        self.write(&format!("offsets/{id}"), &format!("v1\n{{}}\n{{\"t\":{{\"0\":{}}}}}", id * 10))
            .await;
    }

    async fn finish(&self, id: u64) {
        self.plan(id).await;
        self.write(&format!("commits/{id}"), "v1\n{}").await;
    }

    async fn purge(&self, id: u64) {
        self.delete(&format!("offsets/{id}")).await;
        self.delete(&format!("commits/{id}")).await;
    }

    async fn poll(&mut self, hints: Hints) -> std::result::Result<Checkpoint, String> {
        tokio::time::advance(POLL).await;
        self.poller.poll(hints).await.cloned().map_err(|problem| problem.what)
    }

    /// The finished and the planned batch.
    async fn ids(&mut self) -> (Option<u64>, Option<u64>) {
        let checkpoint = self.poll(Hints::default()).await.unwrap();
        (checkpoint.finished_id(), checkpoint.planned.map(|batch| batch.id))
    }

    async fn time_until(
        &mut self,
        hints: Hints,
        is_seen: impl Fn(Option<Checkpoint>) -> bool,
    ) -> Duration {
        for polls in 1..1000 {
            if is_seen(self.poll(hints).await.ok()) {
                return POLL * polls;
            }
        }
        panic!("the change was never seen");
    }

    /// Reads and listings since the last call.
    fn requests(&self) -> (usize, usize) {
        (self.store.reads.swap(0, Relaxed), self.store.lists.swap(0, Relaxed))
    }
}

fn has_finished(id: u64) -> impl Fn(Option<Checkpoint>) -> bool {
    move |checkpoint| checkpoint.is_some_and(|checkpoint| checkpoint.finished_id() == Some(id))
}

#[tokio::test(start_paused = true)]
async fn without_a_commit_log_every_batch_but_the_newest_is_finished() {
    let mut job = Job::with([]).await;
    job.write("sources/0/0", "\0v1\n{\"t\":{\"0\":7}}").await;
    job.plan(0).await;
    let checkpoint = job.poll(Hints::default()).await.unwrap();
    assert_eq!(Selection::default().merge(checkpoint.position()), of(&[("t", 0, 7)]));
    job.plan(1).await;
    assert_eq!(job.ids().await, (Some(0), Some(1)));
    job.delete("offsets/0").await;
    assert!(job.poll(Hints::default()).await.unwrap_err().contains("no finished batch before it"));
}

#[tokio::test(start_paused = true)]
async fn initial_offsets_go_by_the_name_of_their_line() {
    let mut job = Job::with([]).await;
    job.write("sources/0/0", "\0v1\n{\"a\":{\"0\":1}}").await;
    job.write("sources/1/0", "\0v1\n{\"b\":{\"0\":2}}").await;
    job.write("offsets/0", "v1\n{}\n{\"a\":{\"0\":5}}\n{\"a\":{\"0\":5}}\n{\"b\":{\"0\":6}}").await;
    let third = Selection { sources: vec!["2".into()], ..Selection::default() };
    assert_eq!(
        third.merge(job.poll(Hints::default()).await.unwrap().position()),
        of(&[("b", 0, 2)])
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_cut_between_two_sources_is_refused() {
    let mut job = Job::with([0]).await;
    job.write("offsets/0", "v1\n{}\n{\"t\":{\"0\":0}}\n{\"u\":{\"0\":1}}").await;
    assert_eq!(job.ids().await, (Some(0), None));
    job.finish(1).await;
    assert!(
        job.poll(Hints::default())
            .await
            .unwrap_err()
            .contains("it has 1 of the 2 sources of batch 0")
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_hour_costs_one_read_a_poll_and_one_listing_in_five_minutes() {
    let mut job = Job::with(0..=99).await;
    job.ids().await;
    job.requests();
    for _ in 0..720 {
        assert_eq!(job.ids().await, (Some(99), None));
    }
    assert_eq!(job.requests(), (720, 12));
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_seen_planned_and_finished_for_four_more_requests() {
    let mut job = Job::with(0..=99).await;
    job.ids().await;
    job.requests();
    job.plan(100).await;
    assert_eq!(job.ids().await, (Some(99), Some(100)));
    job.finish(100).await;
    job.plan(101).await;
    assert_eq!(job.ids().await, (Some(100), Some(101)));
    assert_eq!(job.requests(), (2 + 4, 0));
}

#[tokio::test(start_paused = true)]
async fn a_log_with_gaps_or_a_short_retention_is_listed_at_every_poll() {
    for batches in [[0, 5, 9], [6, 7, 8]] {
        let mut job = Job::with(batches).await;
        job.ids().await;
        job.finish(15).await;
        assert_eq!(job.ids().await, (Some(15), None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_gap_is_found_at_once_with_an_event_and_soon_with_records_waiting() {
    for (hints, limit) in
        [(Hints { expects_news: true, ..WAITING }, 5), (WAITING, 15), (Hints::default(), 300)]
    {
        let mut job = Job::with(0..3).await;
        job.ids().await;
        job.finish(7).await;
        assert_eq!(job.time_until(hints, has_finished(7)).await, Duration::from_secs(limit));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rewind_an_edit_and_a_deletion_are_found_within_five_minutes() {
    let five_minutes = Duration::from_secs(300);
    let mut job = Job::with(0..2).await;
    job.ids().await;
    job.purge(1).await;
    assert!(job.time_until(Hints::default(), has_finished(0)).await <= five_minutes);

    job.write("offsets/0", "v1\n{}\n{\"t\":{\"0\":3}}").await;
    let is_edited = |checkpoint: Option<Checkpoint>| {
        Selection::default().merge(checkpoint.unwrap().position()) == of(&[("t", 0, 3)])
    };
    assert!(job.time_until(Hints::default(), is_edited).await <= five_minutes);

    job.purge(0).await;
    job.delete("metadata").await;
    assert!(
        job.time_until(Hints::default(), |checkpoint| checkpoint.is_none()).await <= five_minutes
    );
}

#[tokio::test(start_paused = true)]
async fn whatever_the_pace_of_batches_each_poll_agrees_with_a_fresh_listing() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut job = Job::with([0]).await;
        let (mut next, mut is_planned) = (1, false);
        for _ in 0..100 {
            for _ in 0..[0, 0, 1, 2, 3, 9][random.usize(..6)] {
                if std::mem::replace(&mut is_planned, true) {
                    job.write(&format!("commits/{next}"), "v1\n{}").await;
                    (next, is_planned) = (next + 1, false);
                } else {
                    job.plan(next).await;
                }
            }
            let polled = job.poll(WAITING).await.unwrap();
            let listed = job.poller.reader.read().await.unwrap();
            assert_eq!(polled.finished, listed.finished, "seed {seed}");
            assert_eq!(polled.finished_id(), Some(next - 1), "seed {seed}");
        }
    }
}
