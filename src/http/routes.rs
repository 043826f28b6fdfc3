//! Every route, and the headers that all of them share.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use tokio::sync::Semaphore;

use super::reports::Reports;
use super::{events, metrics, page, queries};
use crate::report::Reporter;
use crate::task::Registry;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// What the handlers work with.
pub struct Shared {
    pub registry: Arc<Registry>,
    pub reports: Reports,
    pub partition_metrics: bool,
    /// An answer for a whole fleet is held in memory, so only a few are made at once.
    pub fleet_turns: Semaphore,
}

pub fn router(registry: Arc<Registry>, reporter: Arc<Reporter>, partition_metrics: bool) -> Router {
    Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics::serve))
        .route("/api/v1/queries", get(queries::serve))
        .merge(page::routes())
        .route("/api/v1/events", post(events::receive))
        .fallback((StatusCode::NOT_FOUND, "not found: try /, /metrics or /api/v1/queries\n"))
        .layer(map_response(add_headers))
        .with_state(Arc::new(Shared {
            registry,
            reports: Reports::new(reporter),
            partition_metrics,
            fleet_turns: Semaphore::new(8),
        }))
}

async fn health(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    verdict(shared.registry.is_alive(), "the daemon's loop has stopped turning\n")
}

/// An outage leaves the daemon ready, since that is when its metrics are needed most.
async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    verdict(shared.registry.is_complete(), "still looking for checkpoints\n")
}

fn verdict(is_good: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if is_good { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}

async fn add_headers(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
