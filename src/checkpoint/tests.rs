//! The reader and the poller, on a store in memory that counts requests.

use std::sync::Arc;
use std::time::Duration;

use super::{Checkpoint, Hints, Poller, Reader, Selection};
use crate::offsets::of;
use crate::store::{Location, MemoryStore, Store};

const POLL: Duration = Duration::from_secs(5);
const WAITING: Hints =
    Hints { expects_news: false, has_records_waiting: true, file_arrived: false };

/// A job whose batch N ends at offset 10 N.
struct Job {
    store: Arc<MemoryStore>,
    poller: Poller,
}

impl Job {
    fn with(batches: impl IntoIterator<Item = u64>) -> Self {
        let store = Arc::<MemoryStore>::default();
        let poller = Poller::new(Reader::new(
            Store::new(store.clone()),
            Location::parse("s3://bucket/job").unwrap(),
        ));
        let job = Self { store, poller };
        job.write("metadata", r#"{"id":"q"}"#);
        for id in batches {
            job.finish(id);
        }
        job
    }

    fn write(&self, file: &str, text: &str) {
        self.store.write(&format!("job/{file}"), text);
    }

    fn delete(&self, file: &str) {
        self.store.delete(&format!("job/{file}"));
    }

    fn plan(&self, id: u64) {
        self.write(&format!("offsets/{id}"), &format!("v1\n{{}}\n{{\"t\":{{\"0\":{}}}}}", id * 10));
    }

    fn finish(&self, id: u64) {
        self.plan(id);
        self.write(&format!("commits/{id}"), "v1\n{}");
    }

    fn purge(&self, id: u64) {
        self.delete(&format!("offsets/{id}"));
        self.delete(&format!("commits/{id}"));
    }

    async fn poll(&mut self, hints: Hints) -> Result<Checkpoint, String> {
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
        self.store.take_requests()
    }
}

fn has_finished(id: u64) -> impl Fn(Option<Checkpoint>) -> bool {
    move |checkpoint| checkpoint.is_some_and(|checkpoint| checkpoint.finished_id() == Some(id))
}

#[tokio::test(start_paused = true)]
async fn without_a_commit_log_every_batch_but_the_newest_is_finished() {
    let mut job = Job::with([]);
    job.write("sources/0/0", "\0v1\n{\"t\":{\"0\":7}}");
    job.plan(0);
    let checkpoint = job.poll(Hints::default()).await.unwrap();
    assert_eq!(Selection::default().merge(checkpoint.position()), of(&[("t", 0, 7)]));
    job.plan(1);
    assert_eq!(job.ids().await, (Some(0), Some(1)));
    job.delete("offsets/0");
    assert!(job.poll(Hints::default()).await.unwrap_err().contains("no finished batch before it"));
}

#[tokio::test(start_paused = true)]
async fn initial_offsets_go_by_the_name_of_their_line() {
    let mut job = Job::with([]);
    job.write("sources/0/0", "\0v1\n{\"a\":{\"0\":1}}");
    job.write("sources/1/0", "\0v1\n{\"b\":{\"0\":2}}");
    job.write("offsets/0", "v1\n{}\n{\"a\":{\"0\":5}}\n{\"a\":{\"0\":5}}\n{\"b\":{\"0\":6}}");
    let third = Selection { sources: vec!["2".into()], ..Selection::default() };
    assert_eq!(
        third.merge(job.poll(Hints::default()).await.unwrap().position()),
        of(&[("b", 0, 2)])
    );
}

#[tokio::test(start_paused = true)]
async fn a_file_cut_between_two_sources_is_refused() {
    let mut job = Job::with([0]);
    job.write("offsets/0", "v1\n{}\n{\"t\":{\"0\":0}}\n{\"u\":{\"0\":1}}");
    assert_eq!(job.ids().await, (Some(0), None));
    job.finish(1);
    assert!(
        job.poll(Hints::default())
            .await
            .unwrap_err()
            .contains("it has 1 of the 2 sources of batch 0")
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_hour_costs_one_read_a_poll_and_one_listing_in_five_minutes() {
    let mut job = Job::with(0..=99);
    job.ids().await;
    job.requests();
    for _ in 0..720 {
        assert_eq!(job.ids().await, (Some(99), None));
    }
    assert_eq!(job.requests(), (720, 12));
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_seen_planned_and_finished_for_four_more_requests() {
    let mut job = Job::with(0..=99);
    job.ids().await;
    job.requests();
    job.plan(100);
    assert_eq!(job.ids().await, (Some(99), Some(100)));
    job.finish(100);
    job.plan(101);
    assert_eq!(job.ids().await, (Some(100), Some(101)));
    assert_eq!(job.requests(), (2 + 4, 0));
}

#[tokio::test(start_paused = true)]
async fn a_log_with_gaps_or_a_short_retention_is_listed_at_every_poll() {
    for batches in [[0, 5, 9], [6, 7, 8]] {
        let mut job = Job::with(batches);
        job.ids().await;
        job.finish(15);
        assert_eq!(job.ids().await, (Some(15), None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_first_gap_is_found_at_once_with_an_event_and_soon_with_records_waiting() {
    for (hints, limit) in
        [(Hints { expects_news: true, ..WAITING }, 5), (WAITING, 15), (Hints::default(), 300)]
    {
        let mut job = Job::with(0..3);
        job.ids().await;
        job.finish(7);
        assert_eq!(job.time_until(hints, has_finished(7)).await, Duration::from_secs(limit));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rewind_an_edit_and_a_deletion_are_found_within_five_minutes() {
    let five_minutes = Duration::from_secs(300);
    let mut job = Job::with(0..2);
    job.ids().await;
    job.purge(1);
    assert!(job.time_until(Hints::default(), has_finished(0)).await <= five_minutes);

    job.write("offsets/0", "v1\n{}\n{\"t\":{\"0\":3}}");
    let is_edited = |checkpoint: Option<Checkpoint>| {
        Selection::default().merge(checkpoint.unwrap().position()) == of(&[("t", 0, 3)])
    };
    assert!(job.time_until(Hints::default(), is_edited).await <= five_minutes);

    job.purge(0);
    job.delete("metadata");
    assert!(
        job.time_until(Hints::default(), |checkpoint| checkpoint.is_none()).await <= five_minutes
    );
}

#[tokio::test(start_paused = true)]
async fn an_idle_checkpoint_loses_its_warning_once_its_metadata_is_restored() {
    let mut job = Job::with(0..3);
    job.delete("metadata");
    assert!(job.poll(Hints::default()).await.unwrap().flaw.is_some());
    job.write("metadata", r#"{"id":"q"}"#);
    tokio::time::advance(super::poller::LIST_EVERY).await;
    assert_eq!(job.poll(Hints::default()).await.unwrap().flaw, None);
}

#[tokio::test(start_paused = true)]
async fn whatever_the_pace_of_batches_each_poll_agrees_with_a_fresh_listing() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut job = Job::with([0]);
        let (mut next, mut is_planned) = (1, false);
        for _ in 0..100 {
            for _ in 0..[0, 0, 1, 2, 3, 9][random.usize(..6)] {
                if std::mem::replace(&mut is_planned, true) {
                    job.write(&format!("commits/{next}"), "v1\n{}");
                    (next, is_planned) = (next + 1, false);
                } else {
                    job.plan(next);
                }
            }
            let polled = job.poll(WAITING).await.unwrap();
            let listed = job.poller.reader.read().await.unwrap();
            assert_eq!(polled.finished, listed.finished, "seed {seed}");
            assert_eq!(polled.finished_id(), Some(next - 1), "seed {seed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_driver_clock_that_is_behind_the_stores_lengthens_no_batch_and_costs_two_reads() {
    crate::clock::simulate();
    let job = Job::with([]);
    for id in 0..50 {
        let stamp = 1_000_000 + id * 600_000;
        job.write(&format!("offsets/{id}"), &format!("v1\n{{\"batchTimestampMs\":{stamp}}}\n-"));
        tokio::time::advance(POLL).await;
        job.write(&format!("commits/{id}"), "v1\n{}");
        tokio::time::advance(Duration::from_secs(600) - POLL).await;
    }
    let history = job.poller.reader.history(None, |_| Vec::new()).await.unwrap();
    assert!(history.iter().all(|batch| batch.timing.duration(false) == Some(5.0)));
    assert_eq!((history.len(), job.requests()), (50, (2, 2)));
}

#[tokio::test(start_paused = true)]
async fn the_history_ends_at_the_batch_that_was_read_though_the_job_has_gone_on() {
    let history = Job::with(0..6).poller.reader.history(Some(3), |_| vec![2, 3]).await.unwrap();
    let has_sources = Vec::from_iter(history.iter().map(|it| (it.timing.id, it.sources.is_some())));
    assert_eq!(has_sources, [(0, false), (1, false), (2, true), (3, true)]);
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_sources_holds_before_the_first_batch_too() {
    let mut job = Job::with([]);
    for source in 0..1001 {
        job.write(&format!("sources/{source}/0"), "\0v1\n{\"t\":{\"0\":0}}");
    }
    let error = job.poll(WAITING).await.unwrap_err();
    assert!(error.contains("sources") && error.contains("over the limit of 1000"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_batch_does_not_shorten_the_gap_between_the_batches_that_spark_writes() {
    crate::clock::simulate();
    let mut job = Job::with([]);
    for (id, seconds) in [(0, 12), (4, 1)] {
        job.plan(id);
        tokio::time::advance(Duration::from_secs(seconds)).await;
        job.write(&format!("commits/{id}"), "v1\n{}");
        tokio::time::advance(Duration::from_secs(15 - seconds)).await;
    }
    assert_eq!(job.poll(WAITING).await.unwrap().write_gap, Some(Duration::from_secs(15)));
}
