//! Google Cloud Storage.

use object_store::gcp::GoogleCloudStorageBuilder;

use super::http::Connector;
use super::setup::{Client, bearer_token, built, endpoint, retries};
use crate::store::StoreSettings;
use crate::store::fault::Fault;

pub fn build(bucket: &str, settings: &StoreSettings) -> Result<Client, Fault> {
    // A table's own login must not lose to one in the environment.
    let mut builder = if settings.has_login() {
        GoogleCloudStorageBuilder::new()
    } else {
        GoogleCloudStorageBuilder::from_env()
    };
    let endpoint = endpoint(settings, &["GOOGLE_BASE_URL"])?;
    if let Some(endpoint) = &endpoint {
        builder = builder.with_base_url(endpoint);
    }
    if let Some(key) = &settings.service_account_key {
        builder = builder.with_service_account_key(key.expose());
    }
    if let Some(token) = bearer_token(settings, "GOOGLE_BEARER_TOKEN")? {
        builder = builder.with_bearer_token(token);
    }
    if settings.anonymous == Some(true) {
        // The token is never sent. It stops the search for other credentials.
        builder = builder.with_skip_signature(true).with_bearer_token("none");
    }
    let connector = Connector::new(settings, endpoint.as_deref());
    builder = builder.with_bucket_name(bucket).with_http_connector(connector).with_retry(retries());
    built(
        builder.build(),
        Fault::denied(
            "the Google credentials are missing, damaged, or of a type that is not supported",
            "Give a service account's JSON key or gcloud's user login, in `service_account_key` or \
             GOOGLE_APPLICATION_CREDENTIALS. An external_account file does not work",
        ),
    )
}
