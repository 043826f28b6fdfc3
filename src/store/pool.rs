//! Threads for calls that may block for ever.
//!
//! Unlike tokio's blocking pool, this one cannot be filled up by a hung mount, and nothing waits
//! for it at exit. It keeps two workers, and has more only while calls are slow or stuck.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

const KEPT_WORKERS: usize = 2;

/// Enough to hide a network mount's latency. Only stuck calls take the pool beyond it.
const BUSY_WORKERS: usize = 16;

/// How long a call waits for a worker before the pool grows.
const PATIENCE: Duration = Duration::from_millis(20);

static POOL: Mutex<Pool> =
    Mutex::new(Pool { queue: VecDeque::new(), workers: 0, idle: 0, taken: 0 });
static WORK: Condvar = Condvar::new();
static BACKLOG: Condvar = Condvar::new();

struct Pool {
    queue: VecDeque<Box<dyn FnOnce() + Send>>,
    workers: usize,
    idle: usize,
    /// Calls that have left the queue, ever.
    taken: usize,
}

/// Starts the call. The answer is an error only if it panicked.
pub fn run<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
    static START: Once = Once::new();
    START.call_once(|| {
        add_workers(&mut POOL.lock(), KEPT_WORKERS);
        spawn("store-pool", supervise);
    });
    let (answer, answered) = oneshot::channel();
    let mut pool = POOL.lock();
    pool.queue.push_back(Box::new(move || {
        if !answer.is_closed() {
            // A worker that a panic ended would still be counted, and never be replaced.
            let _ = catch_unwind(AssertUnwindSafe(|| answer.send(call())));
        }
    }));
    let is_backlog = pool.queue.len() > pool.idle;
    drop(pool);
    WORK.notify_one();
    if is_backlog {
        BACKLOG.notify_one();
    }
    answered
}

fn work() {
    let mut pool = POOL.lock();
    loop {
        if let Some(call) = pool.queue.pop_front() {
            pool.taken += 1;
            MutexGuard::unlocked(&mut pool, call);
        } else if pool.idle >= KEPT_WORKERS {
            pool.workers -= 1;
            return;
        } else {
            pool.idle += 1;
            WORK.wait(&mut pool);
            pool.idle -= 1;
        }
    }
}

fn supervise() {
    let mut pool = POOL.lock();
    loop {
        BACKLOG.wait_while(&mut pool, |pool| pool.queue.is_empty());
        let before = pool.taken;
        MutexGuard::unlocked(&mut pool, || std::thread::sleep(PATIENCE));
        let more = growth(pool.workers, pool.taken - before, pool.idle, pool.queue.len());
        add_workers(&mut pool, more);
    }
}

/// How many workers to add, after `taken` calls left the queue within `PATIENCE`.
fn growth(workers: usize, taken: usize, idle: usize, queued: usize) -> usize {
    if idle > 0 {
        0
    } else if taken == 0 {
        // Doubling gets past many stuck calls quickly.
        workers.max(1).min(queued)
    } else {
        let is_waiting_for_network = taken < workers * 40;
        usize::from(is_waiting_for_network && workers < BUSY_WORKERS).min(queued)
    }
}

fn add_workers(pool: &mut Pool, count: usize) {
    pool.workers += (0..count).take_while(|_| spawn("store-call", work)).count();
}

/// If the machine has no thread to give, calls wait for the ones there are, and time out.
fn spawn(name: &str, body: fn()) -> bool {
    std::thread::Builder::new().name(name.into()).spawn(body).is_ok()
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[tokio::test]
    async fn stuck_calls_do_not_hold_up_the_next_one() {
        let all_started = Arc::new(Barrier::new(101));
        let calls: Vec<_> = (0..101)
            .map(|_| Arc::clone(&all_started))
            .map(|barrier| run(move || barrier.wait()))
            .collect();
        let all =
            tokio::time::timeout(Duration::from_secs(120), futures::future::try_join_all(calls));
        assert_eq!(all.await.unwrap().unwrap().len(), 101);
    }

    #[test]
    fn only_slow_or_stuck_calls_make_the_pool_grow() {
        assert_eq!(growth(2, 2000, 0, 8000), 0);
        assert_eq!(growth(2, 20, 0, 8000), 1);
        assert_eq!(growth(BUSY_WORKERS, 160, 0, 8000), 0);
        assert_eq!(growth(64, 0, 0, 8000), 64);
        assert_eq!(growth(64, 0, 0, 1), 1);
    }
}
