//! `/api/v1/queries`.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::reports::stream;
use super::shared::Shared;
use crate::report::Choice;
use crate::text::printable;

pub async fn serve(
    State(shared): State<Arc<Shared>>,
    choice: Result<Query<Choice>, QueryRejection>,
) -> Response {
    match choice {
        Ok(Query(choice)) => stream("application/json", shared.reports.get().await.json(choice)),
        // It quotes what the client sent.
        Err(why) => (StatusCode::BAD_REQUEST, printable(&why.body_text()) + "\n").into_response(),
    }
}
