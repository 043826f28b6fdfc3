//! `/api/v1/queries`.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;

use super::reports::stream;
use super::shared::Shared;
use crate::report::{Choice, Order, QueryState};
use crate::text::printable;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    filter: Option<String>,
    name: Option<String>,
    group: Option<String>,
    state: Option<QueryState>,
    #[serde(default)]
    order: Order,
    limit: Option<usize>,
    partitions: Option<bool>,
}

pub async fn serve(
    State(shared): State<Arc<Shared>>,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Response {
    let Query(Parameters { filter, name, group, state, order, limit, partitions }) =
        match parameters {
            Ok(parameters) => parameters,
            // It quotes what the client sent.
            Err(rejection) => {
                return (StatusCode::BAD_REQUEST, printable(&rejection.body_text()) + "\n")
                    .into_response();
            }
        };
    let filter = filter.unwrap_or_default().to_lowercase();
    let omits_partitions = partitions == Some(false);
    let choice = Choice { filter, name, group, state, order, limit, omits_partitions };
    stream("application/json", shared.reports.get().await.json(choice))
}
