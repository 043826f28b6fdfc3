//! Google Managed Kafka's login, with application default credentials.
//!
//! `object_store` finds the same credentials for GCS, but tells neither whose token it got nor
//! when the token ends. The broker needs both.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::super::{keys, tls};
use super::assertion::Assertion;
use super::grant::{Field, Grant, JWT_BEARER_GRANT};
use super::token::{self, Token, unsigned_jwt};
use crate::clock::since_1970;
use crate::credentials::oauth::{self, Issued, Refusal};
use crate::credentials::renewal::{ASSUMED_LIFETIME, LONGEST_LIFETIME};
use crate::credentials::web;
use crate::problem::Problem;
use crate::secret::Secret;
use crate::text::variable;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_ENDPOINT: &str = "https://oauth2.googleapis.com/token";
const PRINCIPAL: &str = "GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL";
const GIVE_CREDENTIALS: &str = "Point GOOGLE_APPLICATION_CREDENTIALS to a service account's JSON \
    key, run `gcloud auth application-default login`, or run on Google Cloud with a service account";

#[derive(Clone, Debug, PartialEq)]
pub struct Google {
    source: Source,
    /// The identity's email address, if it is known before logging in.
    principal: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
enum Source {
    Endpoint(Grant),
    MetadataServer { host: String },
}

impl Google {
    /// Looks where Google's own libraries look, in their order. Uses no network.
    pub fn find() -> Result<Self, Problem> {
        let gcloud = variable("CLOUDSDK_CONFIG")
            .or_else(|| Some(variable("HOME")? + "/.config/gcloud"))
            .map(|folder| Path::new(&folder).join("application_default_credentials.json"));
        let file = variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        let mut google = match file.or(gcloud.filter(|file| file.exists())) {
            Some(file) => Self::from_file(&file)?,
            None => {
                let host =
                    variable("GCE_METADATA_HOST").unwrap_or("metadata.google.internal".into());
                Self { source: Source::MetadataServer { host }, principal: None }
            }
        };
        google.principal = variable(PRINCIPAL).or(google.principal);
        Ok(google)
    }

    fn from_file(file: &Path) -> Result<Self, Problem> {
        // The variable is sometimes given the key itself in place of its path.
        let is_path = file.as_os_str().len() <= 255 && !file.to_string_lossy().contains('{');
        let shown = if is_path { file } else { Path::new("in GOOGLE_APPLICATION_CREDENTIALS") };
        let unusable = |why: &str| {
            let what = format!("the Google credentials file {} {why}", shown.display());
            Problem::configuration(what, GIVE_CREDENTIALS)
        };
        let bytes =
            keys::read(file).map_err(|error| unusable(&format!("cannot be read: {error}")))?;
        let json: Value = serde_json::from_slice(&bytes).map_err(|_| unusable("is not JSON"))?;
        let field =
            |name: &str| json[name].as_str().ok_or_else(|| unusable(&format!("has no {name}")));

        let endpoint = field("token_uri").unwrap_or(TOKEN_ENDPOINT);
        let mut grant =
            Grant::at(endpoint, "Install the system's CA certificates, or set SSL_CERT_FILE")
                .ok_or_else(|| unusable("has a token_uri that is not a URL"))?;
        let principal = match field("type")? {
            "service_account" => {
                let email = field("client_email")?;
                let key = tls::private_key(field("private_key")?, None).ok();
                let mut assertion = (key.as_ref().and_then(Assertion::signed_with))
                    .ok_or_else(|| unusable("has a damaged private_key"))?;
                assertion
                    .header
                    .extend(field("private_key_id").ok().map(|id| ("kid".into(), id.into())));
                let claims = [("iss", email), ("scope", SCOPE), ("aud", TOKEN_ENDPOINT)];
                assertion.claims.extend(claims.map(|(name, value)| (name.into(), value.into())));
                grant.add("grant_type", JWT_BEARER_GRANT);
                grant.form.push(("assertion", Field::Signed(Box::new(assertion))));
                Some(email.to_owned())
            }
            "authorized_user" => {
                grant.add("grant_type", "refresh_token");
                for name in ["client_id", "client_secret", "refresh_token"] {
                    grant.add(name, field(name)?);
                }
                None
            }
            _ => return Err(unusable("is neither a service account's key nor a user's login")),
        };
        Ok(Self { source: Source::Endpoint(grant), principal })
    }

    pub fn place(&self) -> String {
        match &self.source {
            Source::Endpoint(grant) => grant.place(),
            Source::MetadataServer { host } => format!("Google's metadata server {host}"),
        }
    }

    pub async fn fetch(&self) -> Result<Token, Problem> {
        let (issued, email) = match &self.source {
            Source::Endpoint(grant) => {
                let issued = grant.request().await?;
                let claims = issued.id_token.as_ref().map(token::claims).unwrap_or_default();
                (issued, claims["email"].as_str().map(str::to_owned))
            }
            Source::MetadataServer { host } => {
                ask_metadata_server(host).await.map_err(|refusal| {
                    let place = self.place();
                    let what =
                        format!("there is no Google credentials file, and {place} {refusal}");
                    Problem::login(what, GIVE_CREDENTIALS)
                })?
            }
        };
        let principal = self.principal.clone().or(email).ok_or_else(|| {
            Problem::login(
                format!("{} did not say whose token it gave", self.place()),
                format!("Set {PRINCIPAL} to the identity's email address"),
            )
        })?;
        Ok(wrap(&issued, principal, SystemTime::now()))
    }
}

/// The machine's token, and the email address of its service account.
async fn ask_metadata_server(host: &str) -> Result<(Issued, Option<String>), Refusal> {
    let account = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default");
    // The server is local to this machine, so a proxy would reach another machine's.
    let client = web::client_for(&account).no_proxy().build()?;
    let get = |item| client.get(format!("{account}/{item}")).header("Metadata-Flavor", "Google");
    let issued = oauth::ask(get("token")).await?;
    let answer = get("email").send().await?;
    let is_given = answer.status().is_success();
    let email = String::from_utf8(web::body(answer, 1024).await?).ok().filter(|_| is_given);
    Ok((issued, email.map(|email| email.trim().to_owned())))
}

/// Google's brokers take something shaped like a JWT, with the access token where the signature
/// would be.
fn wrap(issued: &Issued, principal: String, now: SystemTime) -> Token {
    let expires_at = now + issued.lifetime.unwrap_or(ASSUMED_LIFETIME).min(LONGEST_LIFETIME);
    let [iat, exp] = [now, expires_at].map(|time| since_1970(time).as_secs());
    let claims = json!({"sub": principal, "scope": "kafka", "iat": iat, "exp": exp});
    let start = unsigned_jwt(&json!({"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"}), &claims);
    let value = format!("{start}.{}", URL_SAFE_NO_PAD.encode(issued.access_token.expose()));
    Token { value: Secret::new(value), expires_at, user: Some(principal), extensions: Vec::new() }
}
