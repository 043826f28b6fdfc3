//! OAUTHBEARER tokens from an OIDC client credentials grant, or from a file.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::StatusCode;
use serde_json::Value;
use url::Url;

use super::super::keys::{self, JAAS, Keys, Setting};
use super::super::tls::Authorities;
use super::token::{Token, with_causes};
use crate::problem::{Problem, Reason};
use crate::secret::Secret;

const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
const LARGEST_ANSWER: usize = 1 << 20;
/// For a token that does not say when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);
const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// Keys that start like this are the broker's to check.
const FOR_THE_BROKER: [&str; 4] = [
    "sasl.oauthbearer.expected.",
    "sasl.oauthbearer.jwks.",
    "sasl.oauthbearer.clock.skew.",
    "sasl.oauthbearer.scope.claim.name",
];

/// The only values of these keys that can be honoured.
const FIXED: [(&str, &[&str]); 4] = [
    ("sasl.oauthbearer.method", &["oidc", "default"]),
    ("sasl.oauthbearer.grant.type", &["client_credentials"]),
    ("sasl.oauthbearer.metadata.authentication.type", &["none"]),
    ("enable.sasl.oauthbearer.unsecure.jwt", &["false"]),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Oidc {
    source: Source,
    user_claim: String,
    extensions: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Source {
    Endpoint(Grant),
    File(std::path::PathBuf),
}

#[derive(Clone, Debug, PartialEq)]
struct Grant {
    /// Its query may hold a key.
    url: Secret,
    shown_url: String,
    client_id: String,
    client_secret: Secret,
    scope: Option<String>,
    authorities: Option<Authorities>,
}

impl Oidc {
    pub fn take(keys: &mut Keys) -> Result<Self, Problem> {
        for (key, allowed) in FIXED {
            if let Some(setting) = keys.take(key).filter(|s| !allowed.iter().any(|v| s.is(v))) {
                return Err(setting.problem(
                    "asks for a kind of token that is not supported",
                    format!("Use client credentials, or a file: URL in {ENDPOINT}"),
                ));
            }
        }
        keys.ignore(
            |key| FOR_THE_BROKER.iter().any(|start| key.starts_with(start)),
            "the broker checks tokens",
        );
        let endpoint = keys.take(ENDPOINT).ok_or_else(|| {
            Problem::configuration("OAUTHBEARER has no source of tokens", format!("Set {ENDPOINT}"))
        })?;
        let bad_url =
            || endpoint.problem("is not an https, http or file URL", "Give the whole URL");
        let url = Url::parse(endpoint.text()).map_err(|_| bad_url())?;
        let source = match url.scheme() {
            "https" | "http" => Source::Endpoint(Grant::take(keys, &endpoint, &url)?),
            "file" => Source::File(url.to_file_path().map_err(|()| bad_url())?),
            _ => return Err(bad_url()),
        };
        let user_claim = keys.take("sasl.oauthbearer.sub.claim.name");
        let user_claim = user_claim.as_ref().map_or("sub", Setting::text).to_owned();
        Ok(Self { source, user_claim, extensions: take_extensions(keys)? })
    }

    pub fn place(&self) -> String {
        match &self.source {
            Source::Endpoint(grant) => format!("the token endpoint {}", grant.shown_url),
            Source::File(path) => format!("the token file {}", path.display()),
        }
    }

    pub async fn fetch(&self) -> Result<Token, Problem> {
        let fetched = match &self.source {
            Source::Endpoint(grant) => grant.request().await,
            Source::File(path) => keys::read(path)
                .map(|bytes| (String::from_utf8_lossy(&bytes).trim().to_owned(), None))
                .map_err(|error| {
                    (format!("cannot be read: {error}"), "Check the path and its permissions")
                }),
        };
        fetched
            .and_then(|(value, lifetime)| self.token(value, lifetime, SystemTime::now()))
            .map_err(|(what, next)| {
                Problem::new(Reason::KafkaLogin, format!("{} {what}", self.place()), next)
            })
    }

    /// The broker checks the token. Its claims are read only to time the renewal and name the user.
    fn token(
        &self,
        value: String,
        lifetime: Option<Duration>,
        now: SystemTime,
    ) -> Result<Token, Failure> {
        if value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err((
                "gave something that is not a token".into(),
                "Check that it is the right one",
            ));
        }
        let payload = value.split('.').nth(1).and_then(|part| URL_SAFE_NO_PAD.decode(part).ok());
        let claims: Value =
            payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let since_epoch = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let lifetime =
            match (seconds(&claims["exp"]).map(|exp| exp.saturating_sub(since_epoch)), lifetime) {
                // This machine's clock is ahead of the issuer's.
                (Some(Duration::ZERO), Some(stated)) => stated,
                (Some(left), Some(stated)) => left.min(stated),
                (left, stated) => left.or(stated).unwrap_or(ASSUMED_LIFETIME),
            };
        if lifetime.is_zero() {
            return Err((
                "gave a token that has expired".into(),
                "Check what renews it, and this machine's clock",
            ));
        }
        Ok(Token {
            user: claims[&self.user_claim].as_str().map(str::to_owned),
            value: Secret::new(value),
            expires_at: now + lifetime.min(LONGEST_LIFETIME),
            extensions: self.extensions.clone(),
        })
    }
}

/// What the source did, and the next step.
type Failure = (String, &'static str);

impl Grant {
    fn take(keys: &mut Keys, endpoint: &Setting, url: &Url) -> Result<Self, Problem> {
        let encodes =
            keys.take("sasl.oauthbearer.header.urlencode").map_or(Ok(false), |s| s.flag())?;
        let mut credential = |key: &str, option: &str| {
            let setting = keys.take_key_or_option(key, option).ok_or_else(|| {
                Problem::configuration(
                    format!("the token endpoint needs a {option}, and none is set"),
                    format!("Set {option}=\"...\" in sasl.jaas.config, or set {key}"),
                )
            })?;
            let encoded = url::form_urlencoded::byte_serialize(setting.text().as_bytes());
            Ok::<_, Problem>((
                setting.secret(),
                if encodes { encoded.collect() } else { setting.text().to_owned() },
            ))
        };
        let (_, client_id) = credential("sasl.oauthbearer.client.id", "clientId")?;
        let (as_typed, client_secret) =
            credential("sasl.oauthbearer.client.secret", "clientSecret")?;
        keys.redactor.add(as_typed.expose());
        keys.redactor.add(&format!("{client_id}:{client_secret}"));
        if url.scheme() == "http" {
            keys.note(endpoint, "is http, so the client secret is sent unencrypted");
        }
        keys.ignore(|key| key.strip_prefix(JAAS) == Some("ssl.protocol"), "only Java has it");
        Ok(Self {
            url: endpoint.secret(),
            shown_url: format!("{}{}", url.origin().ascii_serialization(), url.path()),
            client_id,
            client_secret: Secret::new(client_secret),
            scope: keys
                .take_key_or_option("sasl.oauthbearer.scope", "scope")
                .map(|s| s.text().into()),
            authorities: Authorities::take(keys, JAAS, "https")?,
        })
    }

    async fn request(&self) -> Result<(String, Option<Duration>), Failure> {
        let (status, answer) = self.post().await.map_err(|error| {
            let why = with_causes(&error.without_url());
            let next = match why.contains("certificate") {
                true => "Name its authority in https.ca.location, or in the JAAS option ssl.truststore.location",
                false => "Check the URL, and that this machine can reach it",
            };
            (format!("cannot be reached: {why}"), next)
        })?;
        match answer["access_token"].as_str() {
            Some(token) if status.is_success() => {
                Ok((token.to_owned(), seconds(&answer["expires_in"])))
            }
            _ if status.is_success() => {
                Err(("answered without an access_token".into(), "Check the URL"))
            }
            _ => {
                // The description beside this code may quote the request, and differs each time.
                let is_code =
                    |code: &&str| code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
                let code =
                    answer["error"].as_str().filter(is_code).map(|code| format!(" ({code})"));
                let next = match status.as_u16() {
                    400 | 401 | 403 => "Check the client id, the client secret and the scope",
                    _ => "Check the URL and the identity provider",
                };
                Err((format!("answered {status}{}", code.unwrap_or_default()), next))
            }
        }
    }

    async fn post(&self) -> reqwest::Result<(StatusCode, Value)> {
        // A redirect would take the secret to a place that the user did not name.
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if let Some(Authorities { pem }) = &self.authorities {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?);
        } else if self.shown_url.starts_with("http:") {
            // Loading the system's authorities fails on a machine that has none.
            client = client.tls_certs_only([]);
        }
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let mut response = (client.build()?.post(self.url.expose()))
            .basic_auth(&self.client_id, Some(self.client_secret.expose()))
            .header(reqwest::header::ACCEPT, "application/json")
            .form(&form)
            .send()
            .await?;
        let mut body = Vec::new();
        while body.len() < LARGEST_ANSWER
            && let Some(chunk) = response.chunk().await?
        {
            body.extend(chunk);
        }
        Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
    }
}

/// Some providers write numbers as strings.
fn seconds(value: &Value) -> Option<Duration> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Duration::try_from_secs_f64(number).ok()
}

fn take_extensions(keys: &mut Keys) -> Result<Vec<(String, String)>, Problem> {
    let checked = |setting: &Setting, name: &str, value: &str| {
        let is_name =
            !name.is_empty() && name != "auth" && name.bytes().all(|b| b.is_ascii_alphabetic());
        if is_name && !value.is_empty() && value.bytes().all(|b| matches!(b, b' '..=b'~')) {
            return Ok((name.to_owned(), value.to_owned()));
        }
        Err(setting.problem(
            "is not a valid SASL extension",
            "Give each a name of letters and an ASCII value",
        ))
    };
    let prefix = format!("{JAAS}extension_");
    let mut extensions = std::collections::BTreeMap::new();
    for option in keys.take_all(|key| key.starts_with(&prefix)) {
        extensions.extend([checked(&option, &option.key[prefix.len()..], option.text())?]);
    }
    if let Some(list) = keys.take("sasl.oauthbearer.extensions") {
        for pair in list.text().split(',') {
            let (name, value) = pair.trim().split_once('=').unwrap_or_default();
            extensions.extend([checked(&list, name, value)?]);
        }
    }
    Ok(extensions.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lifetime(claims: &str, stated: Option<u64>) -> Result<u64, String> {
        let oidc =
            Oidc { source: Source::File("t".into()), user_claim: "sub".into(), extensions: vec![] };
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1000);
        let jwt = format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims));
        let token =
            oidc.token(jwt, stated.map(Duration::from_secs), now).map_err(|(what, _)| what)?;
        Ok(token.expires_at.duration_since(now).unwrap().as_secs())
    }

    #[test]
    fn a_token_lasts_until_the_earlier_of_its_claim_and_the_stated_lifetime() {
        assert_eq!(lifetime(r#"{"exp":1060}"#, Some(90)), Ok(60));
        assert_eq!(lifetime(r#"{"exp":1060}"#, Some(30)), Ok(30));
        assert_eq!(lifetime(r#"{"exp":"1060"}"#, None), Ok(60));
        assert_eq!(lifetime("opaque", None), Ok(300));
        assert_eq!(lifetime(r#"{"exp":1e19}"#, None), Ok(86400));
    }

    #[test]
    fn an_expired_token_is_refused_unless_the_issuer_says_that_it_is_new() {
        assert_eq!(lifetime(r#"{"exp":900}"#, None), Err("gave a token that has expired".into()));
        assert_eq!(lifetime(r#"{"exp":900}"#, Some(30)), Ok(30));
    }
}
