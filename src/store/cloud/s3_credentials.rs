//! Gives `object_store` a bucket's AWS credentials.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::Region;
use aws_credential_types::Credentials;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;

use super::bucket::Bucket;
use super::setup::header_safe;
use crate::credentials::aws::AwsLogin;
use crate::credentials::renewal::Cache;
use crate::store::fault::Fault;

#[derive(Debug)]
pub struct S3Credentials {
    login: AwsLogin,
    region: Region,
    /// How long a call to the store may take.
    timeout: Duration,
    cache: Cache<Credentials, Fault>,
}

impl S3Credentials {
    pub fn new(login: AwsLogin, region: Region, timeout: Duration) -> Self {
        Self { login, region, timeout, cache: Cache::new() }
    }

    async fn fetch(&self) -> Result<(Credentials, Option<SystemTime>), Fault> {
        // If the renewal hangs, the other half is left for a call with the old credentials.
        let fetched = tokio::time::timeout(self.timeout / 2, self.login.credentials(&self.region));
        let fetched = fetched.await.map_err(|_| refused("their source did not answer in time"))?;
        let credentials = fetched.map_err(|why| refused(&why))?;
        match credentials.expiry() {
            Some(end) if end <= SystemTime::now() => Err(refused("they have expired")),
            end => Ok((credentials, end)),
        }
    }
}

#[async_trait]
impl CredentialProvider for S3Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let credentials = self.cache.get(|| self.fetch()).await?;
        Ok(Arc::new(AwsCredential {
            key_id: header_safe(credentials.access_key_id())?,
            secret_key: credentials.secret_access_key().trim().to_owned(),
            token: credentials.session_token().map(header_safe).transpose()?,
        }))
    }
}

fn refused(why: &str) -> Fault {
    Fault::denied(
        format!("no AWS credentials could be obtained: {why}"),
        Bucket::S3(String::new()).login_advice(),
    )
}
