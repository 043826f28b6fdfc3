//! S3, GCS and Azure, through `object_store`.

mod aws_login;
mod azure;
mod gcs;
mod http;
mod listing;
mod refusal;
mod s3;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{BackoffConfig, Error, ListResult, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::sync::Mutex;
use tokio::time::Instant;

use self::refusal::Refusal;
use super::StoreSettings;
use super::backend::{Backend, File, Want};
use super::fault::{Fault, causes, find_cause};
use super::pool;
use super::settings::is_endpoint;
use crate::problem::Reason;
use crate::secret::Secret;

/// However many queries share a bucket, a failed login is tried again no sooner than this.
const LOGIN_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Bucket {
    S3(String),
    Gcs(String),
    Azure { container: String, host: String },
}

#[derive(Debug)]
pub struct Cloud {
    bucket: Bucket,
    settings: Arc<StoreSettings>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Made on first use, since that reads files and may ask the network. With its time.
    client: Option<(Result<Client, Fault>, Instant)>,
    /// Where S3 said that the bucket is.
    region: Option<String>,
}

type Client = Arc<dyn ObjectStore>;

impl Cloud {
    pub fn new(bucket: Bucket, settings: &StoreSettings) -> Self {
        Self { bucket, settings: Arc::new(settings.clone()), state: Mutex::default() }
    }

    async fn client(&self) -> Result<Client, Fault> {
        let mut state = self.state.lock().await;
        if let Some((client, made)) = &state.client
            && (client.is_ok() || made.elapsed() < LOGIN_PAUSE)
        {
            return client.clone();
        }
        let client = self.connect(state.region.clone()).await;
        state.client = Some((client.clone(), Instant::now()));
        client
    }

    async fn connect(&self, region: Option<String>) -> Result<Client, Fault> {
        let settings = Arc::clone(&self.settings);
        // Building a client reads certificates and key files, so it stays off the async threads.
        let built = match self.bucket.clone() {
            Bucket::S3(bucket) => {
                let builder = s3::builder(&bucket, &settings, region).await?;
                pool::run(move || s3::build(builder)).await
            }
            Bucket::Gcs(bucket) => pool::run(move || gcs::build(&bucket, &settings)).await,
            Bucket::Azure { container, host } => {
                pool::run(move || azure::build(&container, &host, &settings)).await
            }
        };
        built.map_err(|error| Fault::unavailable(error.to_string(), "Report this as a bug"))?
    }

    /// Makes a call, and makes it once more if S3 names another region.
    async fn call<T, F>(&self, call: impl Fn(Client) -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut result = call(self.client().await?).await;
        if let Some(region) = result.as_ref().err().and_then(|error| self.region_to_follow(error)) {
            let mut state = self.state.lock().await;
            if state.region.as_ref() != Some(&region) {
                *state = State { client: None, region: Some(region) };
            }
            drop(state);
            result = call(self.client().await?).await;
        }
        let fault = match result {
            Ok(value) => return Ok(value),
            Err(error) => self.fault(&error),
        };
        if fault.reason == Reason::StoreDenied {
            // A new client reads the credentials afresh, in case their file was rotated.
            self.state.lock().await.client.take_if(|(_, made)| made.elapsed() >= LOGIN_PAUSE);
        }
        Err(fault)
    }

    fn region_to_follow(&self, error: &Error) -> Option<String> {
        let may_follow = matches!(self.bucket, Bucket::S3(_)) && self.settings.region.is_none();
        find_cause::<Refusal>(error).filter(|_| may_follow)?.region.clone()
    }

    /// Never quotes `error` itself, which holds the URL (with any SAS token) and the time taken.
    fn fault(&self, error: &Error) -> Fault {
        let refusal = find_cause::<Refusal>(error);
        let found = find_cause::<Fault>(error);
        if causes(error).any(|cause| is_token_failure(&cause.to_string())) {
            let why = refusal.map(Refusal::summary).or(found.map(|fault| fault.why.clone()));
            let why = why
                .unwrap_or_else(|| "the identity's token file or the answer cannot be read".into());
            return Fault::denied(
                format!("no access token could be obtained: {why}"),
                self.bucket.login_advice(),
            );
        }
        match (refusal, found) {
            (Some(refusal), _) => refusal.fault(&self.bucket),
            (None, Some(fault)) => fault.clone(),
            (None, None) => Fault::unavailable(
                "the store's answer was cut short or cannot be understood",
                "Check `endpoint` in the [stores.NAME] table, and any proxy on the way",
            ),
        }
    }
}

/// `object_store` keeps these errors' types to itself.
fn is_token_failure(message: &str) -> bool {
    [
        "Error performing token request",
        "Error getting token response",
        "Error reading federated token",
    ]
    .iter()
    .any(|start| message.starts_with(start))
}

#[async_trait]
impl Backend for Cloud {
    /// Always a GET: the 404 to a HEAD has no body, so a missing bucket would pass for a missing file.
    async fn read(&self, file: &Path, want: Want) -> Result<Option<File>, Fault> {
        self.call(|client| async move {
            let found = match client.get(file).await {
                Err(error)
                    if find_cause::<Refusal>(&error).is_some_and(Refusal::is_absent_file) =>
                {
                    return Ok(None);
                }
                found => found?,
            };
            let meta = found.meta.clone();
            if !want.reads(&meta) {
                return Ok(Some(File { meta, content: Bytes::new() }));
            }
            Ok(Some(File { meta, content: found.bytes().await? }))
        })
        .await
    }

    async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
        let mut listing = self
            .call(|client| async move { client.list_with_delimiter(Some(folder)).await })
            .await?;
        // Hadoop marks folders with empty objects: the folder's own name, or that of a subfolder.
        let ListResult { objects, common_prefixes, .. } = &mut listing;
        objects.retain(|object| {
            object.location != *folder
                && (object.size > 0 || common_prefixes.binary_search(&object.location).is_err())
        });
        Ok(listing)
    }
}

impl Bucket {
    fn login_advice(&self) -> &'static str {
        match self {
            Self::S3(_) => {
                "Check the AWS credentials: `profile`, `access_key_id` or `role_arn` in a \
                 [stores.NAME] table, else AWS_PROFILE, AWS_ACCESS_KEY_ID or the workload's role"
            }
            Self::Gcs(_) => {
                "Check the Google credentials: `service_account_key` or `bearer_token` in a \
                 [stores.NAME] table, else GOOGLE_APPLICATION_CREDENTIALS or the workload's identity"
            }
            Self::Azure { .. } => {
                "Check the Azure credentials: `account_key`, `sas_token` or `client_id` in a \
                 [stores.NAME] table, else the AZURE_ variables or the workload's identity"
            }
        }
    }
}

/// Few and quick, since the next poll tries again anyway.
fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..Default::default() };
    RetryConfig { backoff, max_retries: 2, retry_timeout: Duration::from_secs(5) }
}

/// The table's endpoint, else that of the first of `variables` that is set.
fn endpoint(settings: &StoreSettings, variables: &[&str]) -> Result<Option<String>, Fault> {
    if let Some(endpoint) = &settings.endpoint {
        return Ok(Some(endpoint.expose().trim_end_matches('/').to_owned()));
    }
    let set = variables.iter().find_map(|name| Some((name, variable(name)?)));
    set.map(|(name, value)| checked_endpoint(&value, name)).transpose()
}

fn checked_endpoint(endpoint: &str, origin: &str) -> Result<String, Fault> {
    if !is_endpoint(endpoint) {
        return Err(Fault::misconfigured(
            format!("{origin} is not an http:// or https:// address without a user or query"),
            "Write it like https://storage.example.com:9000",
        ));
    }
    Ok(endpoint.trim_end_matches('/').to_owned())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// `object_store` panics on a credential that cannot be an HTTP header.
fn header_safe(credential: &str) -> Result<String, Fault> {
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
fn bearer_token(settings: &StoreSettings, name: &str) -> Result<Option<String>, Fault> {
    let token = settings.bearer_token.as_ref().map(Secret::expose).map(str::to_owned);
    let token = token.or_else(|| variable(name).filter(|_| !settings.has_login()));
    token.as_deref().map(header_safe).transpose()
}

/// A builder's own message may quote the key that it could not parse, so `otherwise` stands for it.
fn built(client: Result<impl ObjectStore, Error>, otherwise: Fault) -> Result<Client, Fault> {
    match client {
        Ok(client) => Ok(Arc::new(client)),
        Err(error) => Err(find_cause::<Fault>(&error).cloned().unwrap_or(otherwise)),
    }
}
