//! HTTP for requests that carry a secret.

use reqwest::{ClientBuilder, Response};

/// A client for `url`. It follows no redirect, since that would take the secret to a place that
/// the user did not name.
pub fn client_for(url: &str) -> ClientBuilder {
    let client = reqwest::Client::builder()
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none());
    // Plain HTTP needs no authorities, and loading the system's fails on a machine that has none.
    if url.starts_with("http:") { client.tls_certs_only([]) } else { client }
}

/// Stops reading once it has more than `limit` bytes, so an endless answer cannot fill the memory.
pub async fn body(mut response: Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(body)
}

/// Null unless the body is JSON of at most 1 MiB.
pub async fn json(response: Response) -> reqwest::Result<serde_json::Value> {
    Ok(serde_json::from_slice(&body(response, 1 << 20).await?).unwrap_or_default())
}
