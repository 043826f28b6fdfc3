//! AWS credentials from the SDK's own chain, cached and renewed.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Bucket, LOGIN_PAUSE, header_safe, s3};
use crate::store::StoreSettings;
use crate::store::fault::{Fault, causes, root_cause};

/// How long before their end credentials are renewed, and how often those without one are read again.
const MARGIN: Duration = Duration::from_secs(300);

pub struct AwsLogin {
    settings: Arc<StoreSettings>,
    region: Region,
    cached: Mutex<Option<Cached>>,
}

struct Cached {
    outcome: Result<Credentials, Fault>,
    renew_at: Instant,
}

impl AwsLogin {
    pub fn new(settings: Arc<StoreSettings>, region: Region) -> Self {
        Self { settings, region, cached: Mutex::default() }
    }

    async fn fetch(&self) -> Result<Credentials, Fault> {
        // Leaves time to make the call with the old credentials.
        let limit = self.settings.timeout() / 2;
        let fetch = Box::pin(async { self.provider().await.provide_credentials().await });
        match tokio::time::timeout(limit, fetch).await {
            Ok(Ok(credentials)) if time_left(&credentials).is_zero() => {
                Err(refused("they have expired"))
            }
            Ok(result) => {
                result.map_err(|error| refused(&describe(&error, self.settings.profile.as_deref())))
            }
            Err(_) => Err(refused("their source did not answer in time")),
        }
    }

    /// Made anew each time, since a provider reads the profile files only once.
    async fn provider(&self) -> SharedCredentialsProvider {
        let (settings, region) = (&self.settings, &self.region);
        let source =
            if let (Some(id), Some(key)) = (&settings.access_key_id, &settings.secret_access_key) {
                let token = settings.session_token.as_ref().map(|token| token.expose().to_owned());
                SharedCredentialsProvider::new(Credentials::new(
                    id.expose(),
                    key.expose(),
                    token,
                    None,
                    "table",
                ))
            } else if let Some(name) = &settings.profile {
                // Not the default chain, in which AWS_ACCESS_KEY_ID would beat the table's profile.
                let config = ProviderConfig::without_region().with_region(Some(region.clone()));
                let profile =
                    ProfileFileCredentialsProvider::builder().configure(&config).profile_name(name);
                SharedCredentialsProvider::new(profile.build())
            } else {
                SharedCredentialsProvider::new(
                    DefaultCredentialsChain::builder().region(region.clone()).build().await,
                )
            };
        let Some(role_arn) = &settings.role_arn else { return source };

        let mut loader = s3::loader(settings, region).credentials_provider(source);
        if let Some(endpoint) = &settings.sts_endpoint {
            loader = loader.endpoint_url(endpoint.expose());
        }
        let mut role = AssumeRoleProvider::builder(role_arn).session_name(env!("CARGO_PKG_NAME"));
        if let Some(id) = &settings.external_id {
            role = role.external_id(id.expose());
        }
        SharedCredentialsProvider::new(role.configure(&loader.load().await).build().await)
    }
}

#[async_trait]
impl CredentialProvider for AwsLogin {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut slot = self.cached.lock().await;
        let outcome = match &*slot {
            Some(cached) if Instant::now() < cached.renew_at => cached.outcome.clone(),
            _ => {
                let fetched = self.fetch().await;
                let old = slot.take().and_then(|cached| cached.outcome.ok());
                slot.insert(Cached::new(fetched, old)).outcome.clone()
            }
        };
        let credentials = outcome?;
        Ok(Arc::new(AwsCredential {
            key_id: header_safe(credentials.access_key_id())?,
            secret_key: credentials.secret_access_key().trim().to_owned(),
            token: credentials.session_token().map(header_safe).transpose()?,
        }))
    }
}

impl Cached {
    fn new(fetched: Result<Credentials, Fault>, old: Option<Credentials>) -> Self {
        let (outcome, keep_for) = match (fetched, old) {
            (Ok(new), _) => {
                let left = time_left(&new);
                let keep_for =
                    if new.expiry().is_some() { left - MARGIN.min(left / 2) } else { MARGIN };
                (Ok(new), keep_for)
            }
            // An outage of STS is no reason to stop while the old ones last.
            (Err(_), Some(old)) if !time_left(&old).is_zero() => {
                let keep_for = time_left(&old).min(LOGIN_PAUSE * 6);
                (Ok(old), keep_for)
            }
            (Err(fault), _) => (Err(fault), LOGIN_PAUSE),
        };
        Self { outcome, renew_at: Instant::now() + keep_for }
    }
}

/// At most a day, which also stands for "no end".
fn time_left(credentials: &Credentials) -> Duration {
    let day = Duration::from_hours(24);
    credentials
        .expiry()
        .map_or(day, |end| end.duration_since(SystemTime::now()).unwrap_or_default().min(day))
}

fn refused(why: &str) -> Fault {
    Fault::denied(
        format!("no AWS credentials could be obtained: {why}"),
        Bucket::S3(String::new()).login_advice(),
    )
}

/// The SDK's own text holds request ids, and whatever a credential process printed.
fn describe(error: &CredentialsError, profile: Option<&str>) -> String {
    let cause = root_cause(error);
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return match profile {
            Some(name) => format!("the profile {name} does not exist, or has none"),
            None => {
                "there are none in the environment, a profile or the workload's identity".into()
            }
        };
    }
    let quoted = |field: &str| {
        let start = format!("{field}: \"");
        causes(error).find_map(|cause| {
            Some(cause.to_string().split_once(&start)?.1.split('"').next()?.to_owned())
        })
    };
    match (quoted("code"), quoted("message")) {
        (Some(code), Some(message)) if message.contains("is not authorized") => {
            format!("{code}: {message}")
        }
        (Some(code), _) => format!("STS answered {code}"),
        _ => cause.split(". Stderr").next().unwrap_or_default().to_owned(),
    }
}

impl fmt::Debug for AwsLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AwsLogin").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lasting(seconds: u64) -> Credentials {
        Credentials::new(
            "id",
            "key",
            None,
            Some(SystemTime::now() + Duration::from_secs(seconds)),
            "test",
        )
    }

    #[tokio::test(start_paused = true)]
    async fn credentials_are_renewed_well_before_their_end() {
        for (seconds, renewed_after) in [(3600, 3240..=3300), (200, 70..=100)] {
            let wait = Cached::new(Ok(lasting(seconds)), None).renew_at - Instant::now();
            assert!(renewed_after.contains(&wait.as_secs()), "{wait:?}");
        }
    }

    #[test]
    fn old_credentials_outlast_a_failed_renewal_until_they_end() {
        assert!(Cached::new(Err(refused("down")), Some(lasting(200))).outcome.is_ok());
        assert!(Cached::new(Err(refused("down")), Some(lasting(0))).outcome.is_err());
    }
}
