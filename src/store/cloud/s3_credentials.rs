//! Keeps a bucket's AWS credentials, and renews them before they end.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_credential_types::Credentials;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::bucket::Bucket;
use super::setup::{LOGIN_PAUSE, header_safe};
use crate::credentials::aws::AwsLogin;
use crate::store::fault::Fault;

/// Credentials are renewed this long before their end. Those without an end are read again this often.
const MARGIN: Duration = Duration::from_secs(300);

pub struct S3Credentials {
    login: AwsLogin,
    region: Region,
    /// How long a call to the store may take.
    timeout: Duration,
    cached: Mutex<Option<Cached>>,
}

struct Cached {
    outcome: Result<Credentials, Fault>,
    renew_at: Instant,
}

impl S3Credentials {
    pub fn new(login: AwsLogin, region: Region, timeout: Duration) -> Self {
        Self { login, region, timeout, cached: Mutex::default() }
    }

    async fn fetch(&self) -> Result<Credentials, Fault> {
        // If the renewal hangs, the other half is left for a call with the old credentials.
        let limit = self.timeout / 2;
        match tokio::time::timeout(limit, Box::pin(self.login.credentials(&self.region))).await {
            Ok(Ok(credentials)) if time_left(&credentials).is_zero() => {
                Err(refused("they have expired"))
            }
            Ok(result) => result.map_err(|why| refused(&why)),
            Err(_) => Err(refused("their source did not answer in time")),
        }
    }
}

#[async_trait]
impl CredentialProvider for S3Credentials {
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
            // An outage of STS is no reason to stop while the old credentials last.
            (Err(_), Some(old)) if !time_left(&old).is_zero() => {
                let keep_for = time_left(&old).min(LOGIN_PAUSE * 6);
                (Ok(old), keep_for)
            }
            (Err(fault), _) => (Err(fault), LOGIN_PAUSE),
        };
        Self { outcome, renew_at: Instant::now() + keep_for }
    }
}

/// The result is capped at a day. Credentials without an end also get a day.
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

impl fmt::Debug for S3Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3Credentials").finish_non_exhaustive()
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
