//! What every token login yields.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::secret::Secret;

#[derive(Debug)]
pub struct Token {
    pub value: Secret,
    pub expires_at: SystemTime,
    /// The user that the broker will see, if the token says.
    pub user: Option<String>,
    /// SASL extensions, such as Confluent Cloud's `logicalCluster`.
    pub extensions: Vec<(String, String)>,
}

/// The claims of a JWT, unchecked. Any other token has none.
pub fn claims(token: &Secret) -> Value {
    let payload =
        token.expose().split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
    payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

/// A JWT's header and claims, encoded and joined. A dot and the signature come after them.
pub fn unsigned_jwt(header: &Value, claims: &Value) -> String {
    [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}
