//! The daemon's way to stderr. Lines queue there, so that a reader that stops does not stop it.

use std::io::{Write, stderr};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};

/// One for each query of a large fleet, which is what an outage brings at once.
const MOST_LINES: usize = 10_000;
const CLOSE_WITHIN: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<(NonBlocking, Mutex<Option<WorkerGuard>>)> = OnceLock::new();

pub fn open() {
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MOST_LINES);
    let (queue, guard) = builder.finish(stderr());
    let _ = QUEUE.set((queue, Mutex::new(Some(guard))));
}

/// Plain stderr, unless the queue was opened.
pub fn writer() -> Box<dyn Write> {
    QUEUE.get().map_or(Box::new(stderr()), |(queue, _)| Box::new(queue.clone()))
}

pub fn dropped_lines() -> usize {
    QUEUE.get().map_or(0, |(queue, _)| queue.error_counter().dropped_lines())
}

/// Before the process ends: waits briefly for the last lines to be written.
pub fn close() {
    let Some(guard) = QUEUE.get().and_then(|(_, guard)| guard.lock().take()) else { return };
    // The guard complains of a full queue on stdout, which may be the same pipe.
    let (closing, closed) = mpsc::channel::<()>();
    let _ = std::thread::Builder::new().spawn(move || drop((guard, closing)));
    let _ = closed.recv_timeout(CLOSE_WITHIN);
}
