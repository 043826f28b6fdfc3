//! `/api/v1/queries`.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::fleet;
use super::reports::stream;
use super::routes::Shared;
use crate::report::Choice;
use crate::text::printable;

pub async fn serve(
    State(shared): State<Arc<Shared>>,
    RawQuery(parameters): RawQuery,
    choice: Result<Query<Choice>, QueryRejection>,
) -> Response {
    let peers = shared.registry.peers.lock().clone();
    match choice {
        Ok(Query(choice)) if peers.is_empty() || choice.peers == Some(false) => {
            stream("application/json", shared.reports.get().await.json(choice))
        }
        Ok(Query(choice)) => {
            let _turn = shared.fleet_turns.acquire().await;
            let own = shared.reports.get().await.json(choice.clone()).collect();
            let all = fleet::join(own, &peers, &parameters.unwrap_or_default(), &choice).await;
            ([(CONTENT_TYPE, "application/json")], all).into_response()
        }
        // It quotes what the client sent.
        Err(why) => (StatusCode::BAD_REQUEST, printable(&why.body_text()) + "\n").into_response(),
    }
}
