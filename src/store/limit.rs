//! One root's deadline and concurrency limit.
//!
//! A call to a hung mount cannot be ended, and keeps its thread. So that one such checkpoint
//! cannot use up the places of its neighbours under a glob, an overdue call moves to a second,
//! larger allowance, and its path is tried again ever more rarely until an answer comes.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use object_store::path::Path;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::fault::Fault;

/// Past this many, overdue calls keep their ordinary places, which bounds the threads.
const OVERDUE_CALLS: usize = 256;

/// Keeps the sockets to one bucket few, however many roots lie in it.
const CALLS_TO_ONE_STORE: usize = 128;

#[derive(Debug)]
pub struct Limit {
    timeout: Duration,
    running: Arc<Semaphore>,
    overdue: Arc<Semaphore>,
    hung: Mutex<HashMap<Path, Hung>>,
    line: Arc<Line>,
}

/// What the roots of one bucket or cluster share. A local root has its own, as it may be any mount.
#[derive(Debug)]
pub struct Line {
    running: Arc<Semaphore>,
    last_answer: Mutex<Instant>,
}

#[derive(Debug)]
struct Hung {
    pause: Duration,
    retry_at: Instant,
}

/// A call that cannot be ended keeps this until it returns.
#[derive(Clone, Default)]
pub struct Ticket(Arc<OnceLock<Overdue>>);

struct Overdue {
    limit: Arc<Limit>,
    path: Path,
    _place: OwnedSemaphorePermit,
}

/// If it is dropped before the answer, the call's ticket takes over a place.
struct Waiting<'a> {
    limit: &'a Arc<Limit>,
    path: &'a Path,
    ticket: Ticket,
    place: Option<OwnedSemaphorePermit>,
}

impl Line {
    pub fn new(concurrency: usize) -> Arc<Self> {
        let running = Arc::new(Semaphore::new(concurrency.max(CALLS_TO_ONE_STORE)));
        Arc::new(Self { running, last_answer: Mutex::new(Instant::now()) })
    }
}

impl Limit {
    pub fn new(timeout: Duration, concurrency: usize, line: Arc<Line>) -> Arc<Self> {
        Arc::new(Self {
            timeout,
            running: Arc::new(Semaphore::new(concurrency)),
            overdue: Arc::new(Semaphore::new(OVERDUE_CALLS)),
            hung: Mutex::default(),
            line,
        })
    }

    /// For a call that ends when it is dropped.
    pub async fn run<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let since = Instant::now();
        let _places =
            (self.place(&self.running, since).await?, self.place(&self.line.running, since).await?);
        self.answer(call).await?
    }

    /// For a call that goes on when it is dropped.
    pub async fn run_to_the_end<F: Future>(
        self: &Arc<Self>,
        path: &Path,
        start: impl FnOnce(Ticket) -> F,
    ) -> Result<F::Output, Fault> {
        let since = Instant::now();
        if self.hung.lock().get(path).is_some_and(|hung| since < hung.retry_at) {
            return Err(Fault::timed_out(self.timeout));
        }
        let place = Some(self.place(&self.running, since).await?);
        let mut waiting = Waiting { limit: self, path, ticket: Ticket::default(), place };
        let answer = self.answer(start(waiting.ticket.clone())).await?;
        waiting.place = None;
        self.hung.lock().remove(path);
        Ok(answer)
    }

    async fn answer<F: Future>(&self, call: F) -> Result<F::Output, Fault> {
        let answer =
            timeout(self.timeout, call).await.map_err(|_| Fault::timed_out(self.timeout))?;
        *self.line.last_answer.lock() = Instant::now();
        Ok(answer)
    }

    /// Waits for as long as the calls ahead keep being answered: a long queue is no outage.
    async fn place(
        &self,
        places: &Arc<Semaphore>,
        since: Instant,
    ) -> Result<OwnedSemaphorePermit, Fault> {
        let mut turn = pin!(Arc::clone(places).acquire_owned());
        let deadline = || since.max(*self.line.last_answer.lock()) + self.timeout;
        while Instant::now() < deadline() {
            if let Ok(Ok(place)) = timeout_at(deadline(), &mut turn).await {
                return Ok(place);
            }
        }
        Err(Fault::timed_out(self.timeout))
    }
}

impl Drop for Waiting<'_> {
    /// The path is not given up for good, since a remount leaves the old call hanging for ever.
    fn drop(&mut self) {
        let Some(place) = self.place.take() else { return };
        let (limit, path) = (Arc::clone(self.limit), self.path.clone());
        let mut hung = limit.hung.lock();
        let pause = hung.get(&path).map_or(Duration::ZERO, |hung| hung.pause * 2 + limit.timeout);
        hung.insert(path.clone(), Hung { pause, retry_at: Instant::now() + pause });
        drop(hung);
        let _place = Arc::clone(&limit.overdue).try_acquire_owned().unwrap_or(place);
        let _ = self.ticket.0.set(Overdue { limit, path, _place });
    }
}

impl Drop for Overdue {
    fn drop(&mut self) {
        self.limit.hung.lock().remove(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(20);

    fn limit(concurrency: usize) -> Arc<Limit> {
        Limit::new(TIMEOUT, concurrency, Line::new(concurrency))
    }

    async fn slow() -> Result<(), Fault> {
        sleep(Duration::from_secs(8)).await;
        Ok(())
    }

    /// A call that starts hangs until its ticket is taken out of `threads`.
    async fn hang(limit: &Arc<Limit>, path: &str, threads: &mut Vec<Ticket>) {
        let start = |ticket| {
            threads.push(ticket);
            pending::<()>()
        };
        assert_eq!(limit.run_to_the_end(&path.into(), start).await, Err(Fault::timed_out(TIMEOUT)));
    }

    async fn answers(limit: &Arc<Limit>, path: &str) -> bool {
        limit.run_to_the_end(&path.into(), |_| async {}).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn calls_take_turns_and_a_queue_that_moves_is_no_time_out() {
        let (limit, start) = (limit(2), Instant::now());
        let results = join_all((0..100).map(|_| limit.run(slow()))).await;
        assert!(results.iter().all(Result::is_ok));
        assert_eq!(start.elapsed().as_secs(), 50 * 8);
    }

    #[tokio::test(start_paused = true)]
    async fn the_roots_of_one_bucket_take_turns_too() {
        let (line, start) = (Line::new(2), Instant::now());
        let roots: Vec<_> =
            (0..5 * CALLS_TO_ONE_STORE).map(|_| Limit::new(TIMEOUT, 2, line.clone())).collect();
        assert!(
            join_all(roots.iter().map(|root| root.run(slow()))).await.iter().all(Result::is_ok)
        );
        assert_eq!(start.elapsed().as_secs(), 5 * 8);
    }

    #[tokio::test(start_paused = true)]
    async fn a_queue_behind_a_frozen_store_fails_as_a_whole() {
        let (limit, start) = (limit(2), Instant::now());
        let results = join_all((0..100).map(|_| limit.run(pending::<Result<(), _>>()))).await;
        assert!(results.iter().all(Result::is_err));
        assert!(start.elapsed() <= 2 * TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_path_that_hangs_all_day_costs_few_threads_and_none_of_its_neighbours_places() {
        let (limit, mut threads) = (limit(1), vec![]);
        let end = Instant::now() + Duration::from_hours(24);
        while Instant::now() < end {
            hang(&limit, "hung", &mut threads).await;
            assert!(answers(&limit, "neighbour").await);
            sleep(Duration::from_secs(60)).await;
        }
        assert!((2..=14).contains(&threads.len()), "{}", threads.len());
    }

    #[tokio::test(start_paused = true)]
    async fn a_whole_hung_mount_holds_a_bounded_number_of_threads() {
        let (limit, mut threads) = (limit(4), vec![]);
        for job in 0..2 * OVERDUE_CALLS {
            hang(&limit, &job.to_string(), &mut threads).await;
        }
        assert_eq!(threads.len(), OVERDUE_CALLS + 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_path_is_tried_again_as_soon_as_a_hung_call_returns() {
        let (limit, mut threads) = (limit(1), vec![]);
        hang(&limit, "hung", &mut threads).await;
        hang(&limit, "hung", &mut threads).await;
        assert!(!answers(&limit, "hung").await);
        threads.pop();
        assert!(answers(&limit, "hung").await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_counts_until_it_returns_even_if_its_caller_goes_away() {
        let (limit, mut threads) = (limit(1), vec![]);
        let _ = timeout(TIMEOUT / 4, hang(&limit, "hung", &mut threads)).await;
        assert_eq!(limit.overdue.available_permits(), OVERDUE_CALLS - 1);
        threads.clear();
        assert_eq!(limit.overdue.available_permits(), OVERDUE_CALLS);
    }
}
