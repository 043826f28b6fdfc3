//! One root's deadline and concurrency limit.
//!
//! A call to a hung mount cannot be ended, and keeps its thread. So that one such checkpoint
//! cannot use up the places of its neighbours under a glob, an overdue call moves to a second,
//! larger allowance, and its path is tried again ever more rarely until an answer comes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout_at};

use super::fault::Fault;

/// Past this many, overdue calls keep their ordinary places, which bounds the threads.
const OVERDUE_CALLS: usize = 256;

#[derive(Debug)]
pub struct Limit {
    timeout: Duration,
    running: Arc<Semaphore>,
    overdue: Arc<Semaphore>,
    hung: Mutex<HashMap<Path, Hung>>,
}

#[derive(Debug)]
struct Hung {
    pause: Duration,
    retry_at: Instant,
}

impl Limit {
    pub fn new(timeout: Duration, concurrency: usize) -> Self {
        Self {
            timeout,
            running: Arc::new(Semaphore::new(concurrency)),
            overdue: Arc::new(Semaphore::new(OVERDUE_CALLS)),
            hung: Mutex::default(),
        }
    }

    /// For a call that ends when it is dropped.
    pub async fn run<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        let deadline = Instant::now() + self.timeout;
        let _place = self.place(deadline).await?;
        timeout_at(deadline, call).await.unwrap_or_else(|_| Err(self.timed_out()))
    }

    /// For a call that cannot be ended: it holds a place until it returns, whatever the caller does.
    pub async fn run_to_the_end<T: Send + 'static>(
        self: &Arc<Self>,
        path: &Path,
        call: impl Future<Output = Result<T, Fault>> + Send + 'static,
    ) -> Result<T, Fault> {
        if self.hung.lock().get(path).is_some_and(|hung| Instant::now() < hung.retry_at) {
            return Err(self.timed_out());
        }
        let deadline = Instant::now() + self.timeout;
        let place = self.place(deadline).await?;
        let (answer, answered) = oneshot::channel();
        let (limit, path) = (Arc::clone(self), path.clone());
        tokio::spawn(async move {
            let mut call = std::pin::pin!(call);
            if let Ok(result) = timeout_at(deadline, &mut call).await {
                limit.hung.lock().remove(&path);
                let _ = answer.send(result);
            } else {
                let _place = limit.set_aside(&path, place);
                drop(answer);
                let _ = call.await;
                limit.hung.lock().remove(&path);
            }
        });
        answered.await.unwrap_or_else(|_| Err(self.timed_out()))
    }

    async fn place(&self, deadline: Instant) -> Result<OwnedSemaphorePermit, Fault> {
        let place = timeout_at(deadline, Arc::clone(&self.running).acquire_owned()).await;
        place.ok().and_then(Result::ok).ok_or_else(|| self.timed_out())
    }

    /// The path is not given up for good, since a remount leaves the old call hanging for ever.
    fn set_aside(&self, path: &Path, place: OwnedSemaphorePermit) -> OwnedSemaphorePermit {
        let mut hung = self.hung.lock();
        let pause = hung.get(path).map_or(Duration::ZERO, |hung| hung.pause * 2 + self.timeout);
        hung.insert(path.clone(), Hung { pause, retry_at: Instant::now() + pause });
        Arc::clone(&self.overdue).try_acquire_owned().unwrap_or(place)
    }

    fn timed_out(&self) -> Fault {
        Fault::timed_out(self.timeout)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(20);

    /// Counts the calls that start. None of them returns.
    async fn hang(limit: &Arc<Limit>, path: &str, started: &Arc<AtomicUsize>) {
        let started = Arc::clone(started);
        let call = async move {
            started.fetch_add(1, SeqCst);
            pending::<Result<(), Fault>>().await
        };
        assert_eq!(limit.run_to_the_end(&path.into(), call).await, Err(Fault::timed_out(TIMEOUT)));
    }

    async fn answers(limit: &Arc<Limit>, path: &str) -> bool {
        limit.run_to_the_end(&path.into(), async { Ok(()) }).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn calls_take_turns_and_the_wait_counts_toward_the_deadline() {
        let limit = Limit::new(TIMEOUT, 2);
        let slow = || async {
            sleep(Duration::from_secs(8)).await;
            Ok(())
        };
        let results = join_all((0..6).map(|_| limit.run(slow()))).await;
        assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_path_that_hangs_all_day_costs_few_threads_and_none_of_its_neighbours_places() {
        let (limit, started) = (Arc::new(Limit::new(TIMEOUT, 1)), Arc::default());
        let end = Instant::now() + Duration::from_hours(24);
        while Instant::now() < end {
            hang(&limit, "hung", &started).await;
            assert!(answers(&limit, "neighbour").await);
            sleep(Duration::from_secs(60)).await;
        }
        assert!((2..=14).contains(&started.load(SeqCst)), "{started:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_whole_hung_mount_holds_a_bounded_number_of_threads() {
        let (limit, started) = (Arc::new(Limit::new(TIMEOUT, 4)), Arc::default());
        for job in 0..2 * OVERDUE_CALLS {
            hang(&limit, &job.to_string(), &started).await;
        }
        assert_eq!(started.load(SeqCst), OVERDUE_CALLS + 4);
    }

    #[tokio::test(start_paused = true)]
    async fn a_path_is_tried_again_as_soon_as_its_hung_call_returns() {
        let limit = Arc::new(Limit::new(TIMEOUT, 1));
        let (release, released) = oneshot::channel::<()>();
        let call = async { released.await.map_err(|_| Fault::file_for_folder()) };
        assert!(limit.run_to_the_end(&"hung".into(), call).await.is_err());
        hang(&limit, "hung", &Arc::default()).await;
        assert!(!answers(&limit, "hung").await);

        release.send(()).unwrap();
        sleep(Duration::from_millis(1)).await;
        assert!(answers(&limit, "hung").await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_keeps_its_place_when_its_caller_goes_away() {
        let limit = Arc::new(Limit::new(TIMEOUT, 1));
        let _ = tokio::time::timeout(TIMEOUT / 4, hang(&limit, "hung", &Arc::default())).await;
        assert_eq!(limit.running.available_permits(), 0);
    }
}
