//! What a panic ends. One that comes of reading a query fails that query. One in the daemon's own
//! work ends the process, since a daemon that only looks alive is worse than none.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

use crate::problem::{Problem, Reason};

/// Async tasks and calls to local disks run on these. Every other thread serves all queries.
const THREADS_THAT_READ_QUERIES: [&str; 2] = [ASYNC_THREAD, "store-call"];
pub const ASYNC_THREAD: &str = "tokio-worker";

pub fn install_hook() {
    std::panic::set_hook(Box::new(|panic| {
        // A formatted message can quote what was being read, and so a secret.
        let message = panic.payload().downcast_ref::<&str>().unwrap_or(&"");
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        tracing::error!("panicked at {place}: {message}");
        let thread = std::thread::current();
        if !thread.name().is_some_and(|name| THREADS_THAT_READ_QUERIES.contains(&name)) {
            abort();
        }
    }));
}

/// Turns a panic in `work` into a problem.
pub fn contain<T>(
    work: impl Future<Output = Result<T, Problem>>,
) -> impl Future<Output = Result<T, Problem>> {
    // An `async fn` would hold `work` twice.
    AssertUnwindSafe(work).catch_unwind().map(|end| end.unwrap_or_else(|_| Err(bug())))
}

/// For a spawned task that all queries depend on.
pub fn end_process_on_panic<T>(work: impl Future<Output = T>) -> impl Future<Output = T> {
    AssertUnwindSafe(work).catch_unwind().map(|end| end.unwrap_or_else(|_| abort()))
}

/// Starts such a task. It runs for as long as the result is kept.
pub fn spawn_vital<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(end_process_on_panic(work)))
}

fn abort() -> ! {
    crate::log_queue::close();
    std::process::abort()
}

pub fn bug() -> Problem {
    Problem::new(
        Reason::Internal,
        "spark-offset-sync ran into a bug of its own",
        "Other queries go on, and this is tried again. Please report the log line that names the place in the code",
    )
}
