//! The route that Spark's listener posts to.

use std::sync::Arc;
use std::time::SystemTime;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;

use super::routes::Shared;
use crate::listener::{Refusal, Snapshot};
use crate::text::printable;

const MAX_BODY_BYTES: usize = 4 << 20;
/// Room for a few thousand partitions. A post of this size never waits for another.
const SMALL_BODY_BYTES: u64 = 64 << 10;

/// Larger posts take turns, so that senders that stall cannot fill the memory.
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);

/// The token is checked before any of the body is read.
pub async fn receive(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let inbox = &shared.registry.inbox;
    let credentials =
        request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
    let token = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "))
        .unwrap_or_default()
        .1;
    if let Err(refusal) = inbox.admit(token) {
        return refuse(&refusal);
    }
    let too_large = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 4 MiB\n");
    let size = request.body().size_hint();
    if size.lower() > MAX_BODY_BYTES as u64 {
        return too_large.into_response();
    }
    let is_small = size.upper().is_some_and(|bytes| bytes <= SMALL_BODY_BYTES);
    let _turn = if is_small { None } else { LARGE_BODIES.acquire().await.ok() };
    let Ok(body) = to_bytes(request.into_body(), MAX_BODY_BYTES).await else {
        return too_large.into_response();
    };
    match Snapshot::parse(&body, SystemTime::now()).map(|snapshot| inbox.accept(snapshot)) {
        Ok(Ok(())) => StatusCode::NO_CONTENT.into_response(),
        Ok(Err(refusal)) => refuse(&refusal),
        Err(cause) => {
            (StatusCode::BAD_REQUEST, format!("bad snapshot: {:.500}\n", printable(&cause)))
                .into_response()
        }
    }
}

fn refuse(refusal: &Refusal) -> Response {
    match refusal {
        Refusal::Off => {
            (StatusCode::NOT_FOUND, "this route is off: set listener.token\n").into_response()
        }
        Refusal::WrongToken => (
            StatusCode::UNAUTHORIZED,
            [(WWW_AUTHENTICATE, "Bearer")],
            "the token is missing or wrong\n",
        )
            .into_response(),
        Refusal::TooManyQueries(limit) => {
            let text = format!("{limit} queries report already: raise listener.max_queries\n");
            (StatusCode::TOO_MANY_REQUESTS, text).into_response()
        }
    }
}
