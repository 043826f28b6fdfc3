//! What the three clouds' clients are set up with.

use std::sync::Arc;
use std::time::Duration;

use object_store::{BackoffConfig, Error, ObjectStore, RetryConfig};

use crate::secret::Secret;
use crate::store::StoreSettings;
use crate::store::fault::{Fault, find_cause};
use crate::store::settings::is_endpoint;
use crate::text::variable;

pub type Client = Arc<dyn ObjectStore>;

/// Retries are few and quick, since the next poll tries again anyway.
pub fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..Default::default() };
    RetryConfig { backoff, max_retries: 2, retry_timeout: Duration::from_secs(5) }
}

/// The table's endpoint, else that of the first of `variables` that is set.
pub fn endpoint(settings: &StoreSettings, variables: &[&str]) -> Result<Option<String>, Fault> {
    if let Some(endpoint) = &settings.endpoint {
        return Ok(Some(endpoint.expose().trim_end_matches('/').to_owned()));
    }
    let set = variables.iter().find_map(|name| Some((name, variable(name)?)));
    set.map(|(name, value)| checked_endpoint(&value, name)).transpose()
}

pub fn checked_endpoint(endpoint: &str, origin: &str) -> Result<String, Fault> {
    if !is_endpoint(endpoint) {
        return Err(Fault::misconfigured(
            format!("{origin} is not an http:// or https:// address without a user or query"),
            "Write it like https://storage.example.com:9000",
        ));
    }
    Ok(endpoint.trim_end_matches('/').to_owned())
}

/// `object_store` panics on a credential that cannot be an HTTP header.
pub fn header_safe(credential: &str) -> Result<String, Fault> {
    let credential = credential.trim();
    if !credential.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
        return Err(Fault::denied(
            "a key or token holds a line break or a character outside ASCII",
            "Copy the credential again from where it was issued",
        ));
    }
    Ok(credential.to_owned())
}

/// The table's token, else that of a variable.
pub fn bearer_token(settings: &StoreSettings, name: &str) -> Result<Option<String>, Fault> {
    let token = settings.bearer_token.as_ref().map(Secret::expose).map(str::to_owned);
    let token = token.or_else(|| variable(name).filter(|_| !settings.has_login()));
    token.as_deref().map(header_safe).transpose()
}

/// A builder's own message may quote the key that it could not parse, so `otherwise` is shown instead.
pub fn built(client: Result<impl ObjectStore, Error>, otherwise: Fault) -> Result<Client, Fault> {
    match client {
        Ok(client) => Ok(Arc::new(client)),
        Err(error) => Err(find_cause::<Fault>(&error).cloned().unwrap_or(otherwise)),
    }
}
