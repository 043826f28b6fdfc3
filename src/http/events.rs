//! The route that Spark's listener posts to.

use std::sync::Arc;
use std::time::SystemTime;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response, Result};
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
pub async fn receive(State(shared): State<Arc<Shared>>, request: Request) -> Result<StatusCode> {
    let inbox = &shared.registry.inbox;
    let credentials =
        request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked(7));
    let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
    inbox.admit(bearer.map_or(b"", |(_, token)| token))?;
    let too_large = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 4 MiB\n");
    let size = request.body().size_hint();
    if size.lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large.into());
    }
    let is_small = size.upper().is_some_and(|bytes| bytes <= SMALL_BODY_BYTES);
    let _turn = if is_small { None } else { LARGE_BODIES.acquire().await.ok() };
    let body = to_bytes(request.into_body(), MAX_BODY_BYTES).await.map_err(|_| too_large)?;
    let snapshot = Snapshot::parse(&body, SystemTime::now()).map_err(|cause| {
        (StatusCode::BAD_REQUEST, format!("bad snapshot: {:.500}\n", printable(&cause)))
    })?;
    inbox.accept(snapshot)?;
    Ok(StatusCode::NO_CONTENT)
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = format!("{self}\n");
        match self {
            Self::Off => (StatusCode::NOT_FOUND, text).into_response(),
            Self::WrongToken => {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], text).into_response()
            }
            Self::TooManyQueries(_) => (StatusCode::TOO_MANY_REQUESTS, text).into_response(),
        }
    }
}
