//! A `[stores.NAME]` table: how to reach every location under one URL.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::Location;
use super::cloud::Bucket;
use super::spelling::{self, FileSystem, Kind};
use crate::problem::Problem;
use crate::secret::Secret;
use crate::text::is_made_of;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const DEFAULT_CONCURRENCY: usize = 32;
const MAX_CONCURRENCY: usize = 1024;
const DEFAULT_REQUESTS_PER_SECOND: u32 = 10;
/// Databricks allowed a whole workspace 100 requests a second in 2024.
const MAX_REQUESTS_PER_SECOND: u32 = 100;

/// Whatever is left out comes from the cloud's or Hadoop's usual environment.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StoreSettings {
    /// A `Secret` only so that a key pasted into it stays out of debug output.
    pub(super) url: Option<Secret>,
    timeout: Option<String>,
    pub(super) concurrency: Option<usize>,

    pub(super) endpoint: Option<Secret>,
    pub(super) anonymous: Option<bool>,

    pub(super) region: Option<String>,
    pub(super) profile: Option<String>,
    pub(super) access_key_id: Option<Secret>,
    pub(super) secret_access_key: Option<Secret>,
    pub(super) session_token: Option<Secret>,
    pub(super) role_arn: Option<String>,
    pub(super) external_id: Option<Secret>,
    pub(super) sts_endpoint: Option<Secret>,
    pub(super) virtual_hosted: Option<bool>,
    pub(super) requester_pays: Option<bool>,

    pub(super) service_account_key: Option<Secret>,
    pub(super) bearer_token: Option<Secret>,

    pub(super) account_key: Option<Secret>,
    pub(super) sas_token: Option<Secret>,
    pub(super) tenant_id: Option<String>,
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<Secret>,

    pub(super) hadoop_conf_dir: Option<String>,
    pub(super) namenodes: Option<String>,
    pub(super) user: Option<String>,
    pub(super) principal: Option<String>,
    pub(super) keytab: Option<String>,

    pub(super) requests_per_second: Option<u32>,
}

/// The locations that a table applies to.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    /// `s3://`
    Every(Kind),
    /// `abfss://account.dfs.core.windows.net`
    AzureAccount(String),
    Below(Location),
}

impl Scope {
    fn parse(url: &str) -> Result<Self, Problem> {
        if let Some((scheme, rest)) = url.split_once("://")
            && let Some(kind) = Kind::of_scheme(scheme)
        {
            if rest.is_empty() {
                return Ok(Self::Every(kind));
            }
            if let (Kind::Azure, Some(host)) =
                (kind, spelling::azure_host(rest.trim_end_matches('/')))
            {
                return Ok(Self::AzureAccount(host));
            }
        }
        let location = Location::parse(url)?;
        if url.contains('*') || (location.local_path().is_some() && !url.contains('/')) {
            return Err(Problem::configuration(
                "it is not the start of a location",
                "Give a prefix without wildcards, such as s3://BUCKET, s3://BUCKET/PATH or /mnt/nfs",
            ));
        }
        Ok(Self::Below(location))
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Every(kind) => *kind,
            Self::AzureAccount(_) => Kind::Azure,
            Self::Below(location) => location.file_system().kind(),
        }
    }

    /// `None` if the scope does not cover `location`. A narrower scope gives a higher number.
    pub fn closeness(&self, location: &Location) -> Option<usize> {
        match (self, location.file_system()) {
            (Self::Every(kind), file_system) => (*kind == file_system.kind()).then_some(0),
            (Self::AzureAccount(ours), FileSystem::Cloud(Bucket::Azure { host, .. })) => {
                (ours == host).then_some(1)
            }
            (Self::AzureAccount(_), _) => None,
            (Self::Below(prefix), _) => {
                prefix.contains(location).then(|| 2 + prefix.path().parts_count())
            }
        }
    }
}

/// Keys that make no sense without another.
const NEEDS: [(&str, &str); 7] = [
    ("access_key_id", "secret_access_key"),
    ("secret_access_key", "access_key_id"),
    ("session_token", "access_key_id"),
    ("external_id", "role_arn"),
    ("client_secret", "client_id"),
    ("tenant_id", "client_id"),
    ("keytab", "principal"),
];

/// Each is a way to log in, so a table may have only one.
const LOGINS: [&str; 8] = [
    "anonymous",
    "profile",
    "access_key_id",
    "service_account_key",
    "bearer_token",
    "account_key",
    "sas_token",
    "client_id",
];

impl StoreSettings {
    /// Checks the table, and says where it applies. A problem starts with the key at fault.
    pub(super) fn validate(&self, table: &str) -> Result<Scope, Problem> {
        let wrong = |key: &str, what: &str, next: &str| {
            Err(Problem::configuration(what, next).within(format!("{table}.{key}")))
        };
        let Some(url) = &self.url else {
            let next = "Give the prefix that the table applies to, such as s3://BUCKET";
            return wrong("url", "it is missing", next);
        };
        let scope = Scope::parse(url.expose()).map_err(|p| p.within(format!("{table}.url")))?;
        let given = self.given();
        let has = |key: &str| given.iter().any(|(name, ..)| *name == key);
        for (key, kinds, value) in &given {
            if !kinds.contains(&scope.kind()) {
                let what = format!("it does not apply to {} locations", scope.kind());
                return wrong(key, &what, "Remove it, or correct `url`");
            }
            // A Databricks host may name its workspace in a query.
            let value = match (scope.kind(), *key) {
                (Kind::Databricks, "endpoint") => value.split('?').next().unwrap_or(value),
                _ => value,
            };
            if let Some((what, next)) = misspelling(key, value) {
                return wrong(key, what, next);
            }
        }
        // Azure's `client_id` alone names a managed identity. Databricks has no such login.
        let service_principal = match scope.kind() {
            Kind::Databricks => ("client_id", "client_secret"),
            _ => ("client_secret", "tenant_id"),
        };
        let mut needs = NEEDS.into_iter().chain([service_principal]);
        if let Some((key, needed)) = needs.find(|(key, needed)| has(key) && !has(needed)) {
            return wrong(key, &format!("it needs `{needed}`"), "Set both, or neither");
        }
        let mut logins: Vec<_> = LOGINS.into_iter().filter(|key| has(key)).collect();
        logins.extend((has("anonymous") && has("role_arn")).then_some("role_arn"));
        if let [first, second, ..] = logins[..] {
            let what = format!("`{first}` is set too, and each is a way to log in");
            return wrong(second, &what, "Keep one of them");
        }
        if self.timeout.is_some() && self.parsed_timeout().is_none() {
            let what = "it is not a duration between 1ms and 1h";
            return wrong("timeout", what, r#"Write it like "20s""#);
        }
        if !(1..=MAX_CONCURRENCY).contains(&self.concurrency()) {
            let what = format!("it is not between 1 and {MAX_CONCURRENCY}");
            return wrong("concurrency", &what, "Give the most calls that may run at once");
        }
        if !(1..=MAX_REQUESTS_PER_SECOND).contains(&self.requests_per_second()) {
            let what = format!("it is not between 1 and {MAX_REQUESTS_PER_SECOND}");
            let next = "Give this daemon's share of the workspace's limit";
            return wrong("requests_per_second", &what, next);
        }
        Ok(scope)
    }

    /// The keys that are set and suit only some stores, with those stores and the value.
    fn given(&self) -> Vec<(&'static str, &'static [Kind], &str)> {
        use Kind::{Azure, Databricks, Gcs, Hdfs, S3};
        fn secret(value: &Option<Secret>) -> Option<&str> {
            value.as_ref().map(Secret::expose)
        }
        let flag = |value: Option<bool>| (value == Some(true)).then_some("true");
        let keys: [(_, &'static [Kind], _); _] = [
            ("endpoint", &[S3, Gcs, Azure, Databricks], secret(&self.endpoint)),
            ("anonymous", &[S3, Gcs, Azure], flag(self.anonymous)),
            ("region", &[S3], self.region.as_deref()),
            ("profile", &[S3, Databricks], self.profile.as_deref()),
            ("access_key_id", &[S3], secret(&self.access_key_id)),
            ("secret_access_key", &[S3], secret(&self.secret_access_key)),
            ("session_token", &[S3], secret(&self.session_token)),
            ("role_arn", &[S3], self.role_arn.as_deref()),
            ("external_id", &[S3], secret(&self.external_id)),
            ("sts_endpoint", &[S3], secret(&self.sts_endpoint)),
            ("virtual_hosted", &[S3], flag(self.virtual_hosted)),
            ("requester_pays", &[S3], flag(self.requester_pays)),
            ("service_account_key", &[Gcs], secret(&self.service_account_key)),
            ("bearer_token", &[Gcs, Azure, Databricks], secret(&self.bearer_token)),
            ("account_key", &[Azure], secret(&self.account_key)),
            ("sas_token", &[Azure], secret(&self.sas_token)),
            ("tenant_id", &[Azure], self.tenant_id.as_deref()),
            ("client_id", &[Azure, Databricks], self.client_id.as_deref()),
            ("client_secret", &[Azure, Databricks], secret(&self.client_secret)),
            ("hadoop_conf_dir", &[Hdfs], self.hadoop_conf_dir.as_deref()),
            ("namenodes", &[Hdfs], self.namenodes.as_deref()),
            ("user", &[Hdfs], self.user.as_deref()),
            ("principal", &[Hdfs], self.principal.as_deref()),
            ("keytab", &[Hdfs], self.keytab.as_deref()),
            ("requests_per_second", &[Databricks], self.requests_per_second.map(|_| "a number")),
        ];
        keys.into_iter().filter_map(|(key, kinds, value)| Some((key, kinds, value?))).collect()
    }

    pub(super) fn has_login(&self) -> bool {
        self.given().iter().any(|(key, ..)| LOGINS.contains(key))
    }

    fn parsed_timeout(&self) -> Option<Duration> {
        let timeout = crate::duration::parse(self.timeout.as_deref()?).ok()?;
        (Duration::from_millis(1)..=MAX_TIMEOUT).contains(&timeout).then_some(timeout)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.parsed_timeout().unwrap_or(DEFAULT_TIMEOUT)
    }

    pub(super) fn requests_per_second(&self) -> u32 {
        self.requests_per_second.unwrap_or(DEFAULT_REQUESTS_PER_SECOND)
    }

    pub(super) fn concurrency(&self) -> usize {
        self.concurrency.unwrap_or(DEFAULT_CONCURRENCY)
    }
}

/// What is wrong with a value, and what to do. Never quotes it.
fn misspelling(key: &str, value: &str) -> Option<(&'static str, &'static str)> {
    let is_json_object = || serde_json::from_str::<serde_json::Map<_, _>>(value).is_ok();
    let is_namenode = |address: &str| !address.is_empty() && spelling::is_host_and_port(address);
    Some(match key {
        _ if value.trim().is_empty() => ("it is empty", "Give a value, or remove the key"),
        "service_account_key" if is_json_object() => return None,
        "service_account_key" => {
            ("it is not a JSON key", r#"To read it from a file, write { file = "/path" }"#)
        }
        _ if value.contains(char::is_control) => {
            ("it holds a line break or another control character", "Remove that character")
        }
        "endpoint" | "sts_endpoint" if !is_endpoint(value) => (
            "it is not an http:// or https:// address without a user or query",
            "Write it like https://storage.example.com:9000",
        ),
        "region" if !is_region(value) => ("it is not a region's name", "Write it like eu-west-1"),
        "role_arn" if !value.starts_with("arn:") => {
            ("it is not an ARN", "Write it like arn:aws:iam::123456789012:role/NAME")
        }
        "account_key" if BASE64_STANDARD.decode(value.trim()).is_err() => {
            ("it is not Base64", "Give the key alone, not the connection string")
        }
        "sas_token" if !value.contains("sig=") || value.contains("://") => {
            ("it is not a SAS token", "Give the part of the SAS URL after the `?`")
        }
        "namenodes" if !value.split(',').map(str::trim).all(is_namenode) => (
            "it is not a list of addresses",
            "Write it like nn1.example.com:8020,nn2.example.com:8020",
        ),
        _ => return None,
    })
}

pub fn is_region(text: &str) -> bool {
    (1..64).contains(&text.len()) && is_made_of(text, "-_")
}

pub fn is_endpoint(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https")
            && !text.contains(|c: char| !c.is_ascii_graphic() || "@?#\"<>\\^`{|}".contains(c))
            && text.contains("://")
    })
}
