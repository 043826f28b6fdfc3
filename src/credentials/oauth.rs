//! Asks an OAuth token endpoint for a token, and reads the answer.

use std::error::Error;
use std::time::Duration;

use reqwest::{RequestBuilder, Response, StatusCode};
use serde_json::Value;

use super::web;
use crate::secret::Secret;

pub struct Issued {
    pub access_token: Secret,
    pub lifetime: Option<Duration>,
    /// Says who logged in. Only some grants have it.
    pub id_token: Option<Secret>,
}

/// Each text continues a sentence that starts with the endpoint, and holds no secret.
#[derive(Debug, derive_more::Display)]
pub enum Refusal {
    #[display("cannot be reached: {_0}")]
    Unreachable(String),
    #[display("answered without an access_token")]
    NoToken,
    #[display("answered {status}{}", code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default())]
    Status { status: StatusCode, code: Option<String> },
}

impl Refusal {
    /// Whether the endpoint works, and the fault lies with what it was sent.
    pub fn is_about_credentials(&self) -> bool {
        matches!(self, Self::Status { status, .. } if matches!(status.as_u16(), 400 | 401 | 403))
    }
}

impl From<reqwest::Error> for Refusal {
    /// Keeps every cause, since the outermost rarely says what happened. The URL may hold a key.
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Self::Unreachable(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

pub async fn ask(request: RequestBuilder) -> Result<Issued, Refusal> {
    read(request.header(reqwest::header::ACCEPT, "application/json").send().await?).await
}

pub async fn read(response: Response) -> Result<Issued, Refusal> {
    let status = response.status();
    let answer = web::json(response).await?;
    if !status.is_success() {
        // The description beside this code may quote the request, and differs each time.
        let is_code = |code: &&str| code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
        let code = answer["error"].as_str().filter(is_code).map(str::to_owned);
        return Err(Refusal::Status { status, code });
    }
    Ok(Issued {
        access_token: answer["access_token"].as_str().map(Secret::new).ok_or(Refusal::NoToken)?,
        lifetime: seconds(&answer["expires_in"]),
        id_token: answer["id_token"].as_str().map(Secret::new),
    })
}

/// Some providers write numbers as strings.
pub fn seconds(value: &Value) -> Option<Duration> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Duration::try_from_secs_f64(number).ok()
}

/// Whether `text` can be sent as a bearer token.
pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}
