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
