//! A request to an OAuth token endpoint, whichever client's keys described it.

use std::path::PathBuf;
use std::time::SystemTime;

use url::Url;

use super::super::keys::{self, Keys};
use super::super::tls::Authorities;
use super::assertion::Assertion;
use crate::credentials::oauth::{self, Issued, Refusal};
use crate::credentials::web;
use crate::problem::Problem;
use crate::secret::Secret;

pub const URL_ENCODE: &str = "sasl.oauthbearer.header.urlencode";
pub const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
pub const JWT_ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// A value that may be new at each login.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Fixed(Secret),
    /// Something else keeps the file fresh.
    File(PathBuf),
    Signed(Box<Assertion>),
}

impl Field {
    pub fn value(&self) -> Result<Secret, Problem> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::File(path) => match keys::read(path) {
                Ok(bytes) => Ok(Secret::new(String::from_utf8_lossy(&bytes).trim())),
                Err(error) => Err(Problem::login(
                    format!("the token file {} cannot be read: {error}", path.display()),
                    "Check the path and its permissions",
                )),
            },
            Self::Signed(assertion) => assertion.sign(SystemTime::now()).map_err(|error| {
                Problem::login(
                    format!("the assertion cannot be signed: {error}"),
                    "Check its private key",
                )
            }),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    /// Its query may hold a key.
    url: Secret,
    /// The URL without its query.
    pub shown_url: String,
    pub authorities: Option<Authorities>,
    pub verifies_host: bool,
    /// The client's id and secret, for a Basic header.
    client: Option<(String, Secret)>,
    pub form: Vec<(&'static str, Field)>,
    /// The next step when the endpoint's certificate is not trusted.
    trust_advice: &'static str,
}

impl Grant {
    /// `None` unless `url` is an https or http URL.
    pub fn at(url: &str, trust_advice: &'static str) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "https" | "http"))?;
        Some(Self {
            shown_url: format!("{}{}", url.origin().ascii_serialization(), url.path()),
            url: Secret::new(url),
            authorities: None,
            verifies_host: true,
            client: None,
            form: Vec::new(),
            trust_advice,
        })
    }

    pub fn is_unencrypted(&self) -> bool {
        self.shown_url.starts_with("http:")
    }

    pub fn add(&mut self, name: &'static str, text: &str) {
        self.form.push((name, Field::Fixed(Secret::new(text))));
    }

    /// RFC 6749 has the id and the secret URL-encoded. Some providers expect them raw.
    pub fn set_client(&mut self, keys: &mut Keys, id: &str, secret: &str, encodes: bool) {
        let [sent_id, sent_secret] = [id, secret].map(|text| match encodes {
            true => url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
            false => text.to_owned(),
        });
        keys.redactor.add(secret);
        keys.redactor.add(&format!("{sent_id}:{sent_secret}"));
        self.client = Some((sent_id, Secret::new(sent_secret)));
    }

    pub fn place(&self) -> String {
        format!("the token endpoint {}", self.shown_url)
    }

    pub async fn request(&self) -> Result<Issued, Problem> {
        let values = self.form.iter().map(|(name, field)| Ok((*name, field.value()?)));
        let values: Vec<_> = values.collect::<Result<_, Problem>>()?;
        self.post(&values).await.map_err(|refusal| {
            let what = format!("{} {refusal}", self.place());
            Problem::login(what, self.advice(&refusal))
        })
    }

    async fn post(&self, values: &[(&str, Secret)]) -> Result<Issued, Refusal> {
        let mut client = web::client_for(&self.shown_url);
        if let Some(Authorities { pem }) = &self.authorities {
            client = client
                .tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes())?)
                .tls_danger_accept_invalid_hostnames(!self.verifies_host);
        }
        let form: Vec<_> = values.iter().map(|(name, value)| (name, value.expose())).collect();
        let mut request = client.build()?.post(self.url.expose()).form(&form);
        if let Some((id, secret)) = &self.client {
            request = request.basic_auth(id, Some(secret.expose()));
        }
        oauth::ask(request).await
    }

    fn advice(&self, refusal: &Refusal) -> &'static str {
        let sends = |field| self.form.iter().any(|(name, _)| *name == field);
        match refusal {
            Refusal::Unreachable(why) if why.contains("certificate") => self.trust_advice,
            Refusal::Unreachable(_) => "Check the URL, and that this machine can reach it",
            Refusal::NoToken => "Check the URL",
            _ if !refusal.is_about_credentials() => "Check the URL and the identity provider",
            _ if sends("assertion") || sends("client_assertion") => {
                "Check that the identity provider knows the assertion's key, issuer and audience, \
                 and check this machine's clock"
            }
            _ if sends("refresh_token") => "Get a new refresh token, and check the client id",
            _ if sends("password") => "Check the user name, the password and the client id",
            _ => "Check the client id, the client secret and the scope",
        }
    }
}
