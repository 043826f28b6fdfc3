//! Hands reports to requests, and sends their text a piece at a time.

use std::convert::Infallible;
use std::sync::{Arc, Weak};

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use tokio::sync::Mutex;

use crate::panics::end_process_on_panic;
use crate::report::{Report, Reporter};

/// A report on thousands of queries takes megabytes, and a slow reader holds on to its own.
const MOST_IN_USE: usize = 2;
const CHUNK_BYTES: usize = 64 * 1024;

pub struct Reports {
    reporter: Arc<Reporter>,
    /// Oldest first.
    in_use: Arc<Mutex<Vec<Weak<Report>>>>,
}

impl Reports {
    pub fn new(reporter: Arc<Reporter>) -> Self {
        Self { reporter, in_use: Arc::default() }
    }

    /// A new one or, under load, the newest that another request is still sending.
    pub async fn get(&self) -> Arc<Report> {
        let (mut in_use, reporter) =
            (self.in_use.clone().lock_owned().await, self.reporter.clone());
        let make = move || {
            in_use.retain(|report| report.strong_count() > 0);
            in_use.get(MOST_IN_USE - 1).and_then(Weak::upgrade).unwrap_or_else(|| {
                let report = Arc::new(reporter.report());
                in_use.push(Arc::downgrade(&report));
                report
            })
        };
        // If no report can be made, the daemon is blind and must not look alive.
        end_process_on_panic(async {
            tokio::task::spawn_blocking(make).await.expect("a report can be made")
        })
        .await
    }
}

pub fn stream(
    content_type: &'static str,
    pieces: impl Iterator<Item = String> + Send + 'static,
) -> Response {
    let chunks = futures::stream::unfold(pieces.fuse(), |mut pieces| async {
        // The threads are shared with the tasks.
        tokio::task::yield_now().await;
        let mut chunk = String::with_capacity(2 * CHUNK_BYTES);
        while chunk.len() < CHUNK_BYTES
            && let Some(piece) = pieces.next()
        {
            chunk.push_str(&piece);
        }
        (!chunk.is_empty()).then_some((Ok::<_, Infallible>(chunk), pieces))
    });
    ([(CONTENT_TYPE, content_type)], Body::from_stream(chunks)).into_response()
}
