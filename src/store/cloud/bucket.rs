//! Which cloud a bucket is in, and its name there.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub enum Bucket {
    #[display("s3://{_0}")]
    S3(String),
    #[display("gs://{_0}")]
    Gcs(String),
    /// `host` is always the `dfs` one, so that `wasbs://` and `abfss://` compare equal.
    #[display("abfss://{container}@{host}")]
    Azure { container: String, host: String },
}

impl Bucket {
    pub fn login_advice(&self) -> &'static str {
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
