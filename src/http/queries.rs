//! `/api/v1/queries`.

use std::sync::Arc;

use axum::extract;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use super::reports::stream;
use super::shared::Shared;
use crate::report::{Choice, QueryState};
use crate::text::printable;

pub async fn serve(extract::State(shared): extract::State<Arc<Shared>>, uri: Uri) -> Response {
    match parse(uri.query().unwrap_or_default()) {
        Ok(choice) => stream("application/json", shared.reports.get().await.json(choice)),
        Err(complaint) => (StatusCode::BAD_REQUEST, printable(&complaint) + "\n").into_response(),
    }
}

fn parse(parameters: &str) -> Result<Choice, String> {
    let mut choice = Choice::default();
    for (key, value) in url::form_urlencoded::parse(parameters.as_bytes()) {
        let bad = |expected: &str| format!("{key}={value}: expected {expected}");
        match &*key {
            "filter" => choice.filter = value.to_lowercase(),
            "group" => choice.group = Some(value.into()),
            "state" => {
                let state = QueryState::ALL.into_iter().find(|state| state.as_str() == value);
                let states =
                    || format!("one of {}", QueryState::ALL.map(QueryState::as_str).join(", "));
                choice.state = Some(state.ok_or_else(|| bad(&states()))?);
            }
            "limit" => choice.limit = Some(value.parse().map_err(|_| bad("a whole number"))?),
            "partitions" => {
                choice.omits_partitions =
                    !value.parse::<bool>().map_err(|_| bad("true or false"))?;
            }
            _ => return Err(bad("filter, group, state, limit or partitions")),
        }
    }
    Ok(choice)
}
