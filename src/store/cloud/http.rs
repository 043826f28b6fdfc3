//! Sits between `object_store` and the network, to keep what its errors would lose.

use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

use super::listing::without_unusable_names;
use super::refusal::Refusal;
use crate::store::StoreSettings;
use crate::store::fault::Fault;

#[derive(Debug)]
pub struct Connector {
    timeout: Duration,
    allow_http: bool,
}

impl Connector {
    /// Plain HTTP is allowed only if the user wrote such an endpoint.
    pub fn new(settings: &StoreSettings, endpoint: Option<&str>) -> Self {
        let allow_http =
            endpoint.is_some_and(|endpoint| endpoint.to_ascii_lowercase().starts_with("http:"));
        Self { timeout: settings.timeout(), allow_http }
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // This is longer than the root's deadline, so a frozen store always gives the root's message.
        let mut options = options.clone().with_timeout(self.timeout * 2);
        if self.allow_http {
            options = options.with_allow_http(true);
        }
        let client = ReqwestConnector::default()
            .connect(&options)
            .map_err(|error| Fault::no_https_client(&error))?;
        Ok(HttpClient::new(Service(client)))
    }
}

#[derive(Debug)]
struct Service(HttpClient);

#[async_trait]
impl HttpService for Service {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let uri = request.uri().clone();
        let query = uri.query().unwrap_or_default();
        let host = uri.authority().map_or("", |authority| authority.as_str());
        let unreachable =
            |error: HttpError| HttpError::new(error.kind(), Fault::unreachable(host, &error));

        let response = self.0.execute(request).await.map_err(unreachable)?;
        let is_listing = query.split('&').any(|pair| pair.starts_with("delimiter="));
        if response.status().is_success() && !is_listing {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await.map_err(unreachable)?;
        let body = String::from_utf8_lossy(&body);
        if head.status.is_success() {
            let listing = without_unusable_names(&body)
                .map_err(|fault| HttpError::new(HttpErrorKind::Decode, fault))?;
            return Ok(HttpResponse::from_parts(head, listing.into()));
        }
        let refusal = Refusal::new(head.status.as_u16(), &head.headers, &body, query, is_listing);
        // `object_store` retries a `Request` error, and does not retry an `Unknown` one.
        let kind =
            if refusal.is_passing() { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
        Err(HttpError::new(kind, refusal))
    }
}
