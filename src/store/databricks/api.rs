//! One GET of the Files API, with its retries, and what a refusal means for the user.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use object_store::path::Path;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderMap, LAST_MODIFIED, RETRY_AFTER};
use reqwest::{Client, StatusCode};
use tokio::sync::OnceCell;

use super::access::{ADVICE, Access, Login};
use super::workspace::{Workspace, too_many_requests};
use crate::credentials::renewal::Cache;
use crate::credentials::web;
use crate::secret::Secret;
use crate::store::backend::MAX_FILE_SIZE;
use crate::store::fault::Fault;
use crate::store::pool;

/// Few, since the next poll tries again anyway.
const RETRIES: usize = 2;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug)]
pub struct Api {
    workspace: Arc<Workspace>,
    pub access: Access,
    issued: Cache<Secret, Fault>,
    /// Making it reads the system's certificates, so that waits for the first call.
    client: OnceCell<Client>,
}

pub enum Resource<'a> {
    File,
    Folder { page_size: u32, page_token: Option<&'a str> },
}

pub struct Answer {
    status: StatusCode,
    retry_after: Option<Duration>,
    pub last_modified: Option<SystemTime>,
    pub size: u64,
    /// Incomplete if `size` is over the limit on a file's size.
    pub body: Vec<u8>,
}

impl Api {
    pub fn new(workspace: Arc<Workspace>, access: Access) -> Self {
        Self { workspace, access, issued: Cache::new(), client: OnceCell::new() }
    }

    /// `None` if there is no such file or folder.
    pub async fn get(&self, resource: Resource<'_>, path: &Path) -> Result<Option<Answer>, Fault> {
        let url = self.url(&resource, path);
        let mut retries = 0..RETRIES;
        loop {
            let (token, answer) = self.workspace.run(Box::pin(self.send(&url))).await?;
            let may_pass = if answer.is_throttling() {
                self.workspace.throttled(answer.retry_after);
                true
            } else {
                self.workspace.rate.got_through();
                answer.status.is_server_error()
                    || (answer.refuses_token() && self.may_replace(&token).await)
            };
            match answer.status {
                StatusCode::OK => return Ok(Some(answer)),
                StatusCode::NOT_FOUND => return Ok(None),
                _ if may_pass && retries.next().is_some() => {}
                _ => return Err(answer.fault()),
            }
        }
    }

    fn url(&self, resource: &Resource, path: &Path) -> String {
        let escaped = |text| utf8_percent_encode(text, ESCAPED);
        let (start, path) = (format!("{}/api/2.0/fs", self.access.host), escaped(path.as_ref()));
        match resource {
            Resource::File => format!("{start}/files/{path}"),
            Resource::Folder { page_size, page_token } => {
                let from = page_token.map(|token| format!("&page_token={}", escaped(token)));
                format!(
                    "{start}/directories/{path}?page_size={page_size}{}",
                    from.unwrap_or_default()
                )
            }
        }
    }

    /// Gives the token that was sent, too.
    async fn send(&self, url: &str) -> Result<(Secret, Answer), Fault> {
        let client = self.client.get_or_try_init(|| self.connect()).await?;
        let token = self.token(client).await?;
        let mut request = client.get(url).bearer_auth(token.expose());
        if let Some(id) = &self.access.workspace_id {
            request = request.header("X-Databricks-Workspace-Id", id);
        }
        let response = self.access.send(request).await?;
        let unreachable =
            |error: reqwest::Error| Fault::unreachable(&self.access.host, &error.without_url());
        let (status, headers) = (response.status(), response.headers());
        let retry_after = retry_after(headers);
        let last_modified = headers
            .get(LAST_MODIFIED)
            .and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        let (size, body) = match response.content_length() {
            Some(size) if size > MAX_FILE_SIZE => (size, Vec::new()),
            _ => {
                let body =
                    web::body(response, MAX_FILE_SIZE as usize).await.map_err(unreachable)?;
                (body.len() as u64, body)
            }
        };
        Ok((token, Answer { status, retry_after, last_modified, size, body }))
    }

    async fn token(&self, client: &Client) -> Result<Secret, Fault> {
        let (id, secret) = match &self.access.login {
            Login::Token(token) => return Ok(token.clone()),
            Login::ServicePrincipal { id, secret } => (id, secret),
        };
        // If a renewal hangs, there is time left for a request with the old token.
        let limit = self.workspace.limits.timeout / 2;
        let fetch = || async {
            let fetched = tokio::time::timeout(limit, self.access.log_in(client, id, secret)).await;
            fetched.unwrap_or_else(|_| Err(Fault::timed_out(limit)))
        };
        self.issued.get(fetch).await
    }

    async fn may_replace(&self, refused: &Secret) -> bool {
        !matches!(self.access.login, Login::Token(_)) && self.issued.forget(refused).await
    }

    async fn connect(&self) -> Result<Client, Fault> {
        let builder = web::client_for(&self.access.host);
        let built = pool::run(move || builder.build()).await;
        let built =
            built.map_err(|error| Fault::unavailable(error.to_string(), "Report this as a bug"))?;
        built.map_err(|error| Fault::no_https_client(&error))
    }
}

/// The header holds either a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date =
        || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

impl Answer {
    fn is_throttling(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
            || (self.status == StatusCode::SERVICE_UNAVAILABLE && self.retry_after.is_some())
    }

    /// Databricks answers 403 for some bad tokens, as it does for a missing grant.
    fn refuses_token(&self) -> bool {
        let says = |words: &[&str]| {
            let text = String::from_utf8_lossy(&self.body).to_lowercase();
            words.iter().any(|words| text.contains(words))
        };
        self.status == StatusCode::UNAUTHORIZED
            || (self.status == StatusCode::FORBIDDEN
                && says(&["invalid token", "invalid access token", "token is expired"]))
    }

    /// Never quotes the body, which may hold a request's id or its token.
    fn fault(&self) -> Fault {
        let status = self.status.as_u16();
        match status {
            _ if self.is_throttling() => too_many_requests(),
            _ if self.refuses_token() => Fault::denied(
                format!("the token was rejected or has expired (HTTP {status})"),
                ADVICE,
            ),
            403 => Fault::denied(
                "access is denied (HTTP 403)",
                "Grant READ VOLUME on the volume, USE SCHEMA on its schema and USE CATALOG on its \
                 catalog. Check the workspace's IP access list too",
            ),
            500.. => Fault::unavailable(
                format!("the workspace is failing (HTTP {status})"),
                "Check the workspace",
            ),
            _ => Fault::unavailable(
                format!("the workspace refused the request (HTTP {status})"),
                CHECK_HOST,
            ),
        }
    }
}

const CHECK_HOST: &str = "Check the location, and that DATABRICKS_HOST or `endpoint` in the [stores.NAME] table is the workspace's URL";

pub fn not_understood() -> Fault {
    Fault::unavailable("the answer is not one of the Files API", CHECK_HOST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_a_number_of_seconds_or_a_date() {
        let read = |text: &str| {
            retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]))
                .map(|pause| pause.as_secs())
        };
        assert_eq!([read("7"), read("soon"), read("-1")], [Some(7), None, None]);
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
        assert!((60..=100).contains(&read(&date).unwrap()));
    }
}
