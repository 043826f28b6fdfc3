//! S3, GCS and Azure, through `object_store`.

mod azure;
mod bucket;
mod gcs;
mod http;
mod listing;
mod refusal;
mod s3;
mod s3_credentials;
mod setup;
mod xml;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{Error, ListResult, ObjectStoreExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

pub use self::bucket::Bucket;
use self::refusal::Refusal;
use self::setup::Client;
use super::StoreSettings;
use super::backend::{Backend, File, Want};
use super::fault::{Fault, causes, find_cause};
use super::pool;
use crate::problem::Reason;

/// However many queries share a bucket, its client is made anew no more often than this.
const LOGIN_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Cloud {
    bucket: Bucket,
    settings: Arc<StoreSettings>,
    connection: Mutex<Connection>,
}

#[derive(Debug, Default)]
struct Connection {
    /// The client and when it was made. Making it reads files and may use the network, so that
    /// waits for the first call.
    client: Option<(Result<Client, Fault>, Instant)>,
    /// Where S3 said that the bucket is.
    region: Option<String>,
}

impl Cloud {
    pub fn new(bucket: Bucket, settings: &StoreSettings) -> Self {
        Self { bucket, settings: Arc::new(settings.clone()), connection: Mutex::default() }
    }

    async fn client(&self) -> Result<Client, Fault> {
        let mut connection = self.connection.lock().await;
        if let Some((client, made)) = &connection.client
            && (client.is_ok() || made.elapsed() < LOGIN_PAUSE)
        {
            return client.clone();
        }
        let client = self.connect(connection.region.clone()).await;
        connection.client = Some((client.clone(), Instant::now()));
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
            let mut connection = self.connection.lock().await;
            if connection.region.as_ref() != Some(&region) {
                *connection = Connection { client: None, region: Some(region) };
            }
            drop(connection);
            result = call(self.client().await?).await;
        }
        let fault = match result {
            Ok(value) => return Ok(value),
            Err(error) => self.fault(&error),
        };
        if fault.reason == Reason::StoreDenied {
            // A new client reads the credentials afresh, in case their file was rotated.
            self.connection.lock().await.client.take_if(|(_, made)| made.elapsed() >= LOGIN_PAUSE);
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

/// `object_store` does not export the types of these errors, so their text is matched.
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
    /// Sends a GET even when the content is not wanted. The 404 to a HEAD has no body, so a
    /// missing bucket would pass for a missing file.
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
        // Hadoop marks a folder with an empty object of the same name. Such a marker is not a file.
        let ListResult { objects, common_prefixes, .. } = &mut listing;
        objects.retain(|object| {
            object.location != *folder
                && (object.size > 0 || common_prefixes.binary_search(&object.location).is_err())
        });
        Ok(listing)
    }
}
