//! The OAUTHBEARER keys of Kafka's own handler, and librdkafka's names for them.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};
use url::{Host, Url};

use super::super::keys::{JAAS, Keys, Setting, missing};
use super::super::tls::{self, Authorities, Fault};
use super::assertion::Assertion;
use super::grant::{Field, Grant, JWT_ASSERTION_TYPE, JWT_BEARER_GRANT, URL_ENCODE};
use super::oidc::{Oidc, Source};
use crate::problem::Problem;

const ENDPOINT: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: (&str, &str) = ("sasl.oauthbearer.client.id", "clientId");
const CLIENT_SECRET: (&str, &str) = ("sasl.oauthbearer.client.secret", "clientSecret");
const ASSERTION: &str = "sasl.oauthbearer.assertion.";
const TRUST_ADVICE: &str =
    "Name its authority in https.ca.location, or in the JAAS option ssl.truststore.location";

/// The only values of these keys that can be honoured.
const FIXED: [(&str, &[&str]); 3] = [
    ("sasl.oauthbearer.method", &["oidc", "default"]),
    ("sasl.oauthbearer.metadata.authentication.type", &["none"]),
    ("enable.sasl.oauthbearer.unsecure.jwt", &["false"]),
];

/// `is_jwt_bearer` says that a Java class asked for that grant. librdkafka has a key for it.
pub fn take(keys: &mut Keys, is_jwt_bearer: bool) -> Result<Oidc, Problem> {
    for (key, allowed) in FIXED {
        take_one_of(keys, key, allowed)?;
    }
    let grant_types = ["client_credentials", JWT_BEARER_GRANT];
    let grant_type = take_one_of(keys, "sasl.oauthbearer.grant.type", &grant_types)?;
    let is_jwt_bearer = is_jwt_bearer || grant_type.is_some_and(|kind| kind.is(JWT_BEARER_GRANT));
    let endpoint = keys.take(ENDPOINT).ok_or_else(|| {
        Problem::configuration(
            "OAUTHBEARER has no source of tokens",
            format!("Set {ENDPOINT}, or name the vendor's sasl.login.callback.handler.class"),
        )
    })?;
    let scheme = if is_bare_loopback(endpoint.text()) { "http://" } else { "" };
    let url = format!("{scheme}{}", endpoint.text());
    let source = if let Some(grant) = Grant::at(&url, TRUST_ADVICE) {
        Source::Endpoint(take_grant(keys, grant, &endpoint, is_jwt_bearer)?)
    } else {
        let url = Url::parse(endpoint.text()).ok().filter(|url| url.scheme() == "file");
        let path = url.and_then(|url| url.to_file_path().ok()).ok_or_else(|| {
            endpoint.problem("is not an https, http or file URL", "Give the whole URL")
        })?;
        Source::Given(Field::File(path))
    };
    let mut oidc = Oidc::new(source);
    if let Some(claim) = keys.take("sasl.oauthbearer.sub.claim.name") {
        oidc.user_claim = claim.text().into();
    }
    oidc.take_extensions(keys, "extension_")?;
    if let Some(list) = keys.take("sasl.oauthbearer.extensions") {
        for pair in list.text().split(',') {
            let (name, value) = pair.trim().split_once('=').unwrap_or_default();
            oidc.add_extension(&list, name, value)?;
        }
    }
    Ok(oidc)
}

/// Google's recipe for librdkafka names a local server without a scheme, which curl takes for http.
/// For any other host, that guess would send the secret over the network unencrypted.
fn is_bare_loopback(address: &str) -> bool {
    Url::parse(&format!("http://{address}")).is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}

fn take_one_of(keys: &mut Keys, key: &str, allowed: &[&str]) -> Result<Option<Setting>, Problem> {
    match keys.take(key) {
        Some(setting) if !allowed.iter().any(|value| setting.is(value)) => Err(setting.problem(
            "asks for a kind of token that is not supported",
            format!("Use client credentials, a JWT assertion, or a file: URL in {ENDPOINT}"),
        )),
        setting => Ok(setting),
    }
}

fn take_grant(
    keys: &mut Keys,
    mut grant: Grant,
    endpoint: &Setting,
    is_jwt_bearer: bool,
) -> Result<Grant, Problem> {
    let encodes = keys.take(URL_ENCODE).map_or(Ok(false), |s| s.flag())?;
    let [id, secret] =
        [CLIENT_ID, CLIENT_SECRET].map(|(key, option)| keys.take_key_or_option(key, option));
    let has = |key| keys.has(&format!("{ASSERTION}{key}"));
    // Kafka prefers an assertion to a secret if its file or its issuer is set.
    let uses_assertion = is_jwt_bearer
        || has("file")
        || has("claim.iss")
        || (secret.is_none() && (has("private.key.file") || has("private.key.pem")));
    if is_jwt_bearer {
        grant.add("grant_type", JWT_BEARER_GRANT);
        grant.form.push(("assertion", take_assertion(keys, Map::new())?));
    } else if uses_assertion {
        // RFC 7523 requires these claims, so they are sent even if no key sets them.
        let mut claims = Map::from_iter([("aud".into(), grant.shown_url.as_str().into())]);
        grant.add("grant_type", "client_credentials");
        if let Some(id) = &id {
            claims.extend(["iss", "sub"].map(|claim| (claim.into(), id.text().into())));
            grant.add("client_id", id.text());
        }
        grant.add("client_assertion_type", JWT_ASSERTION_TYPE);
        grant.form.push(("client_assertion", take_assertion(keys, claims)?));
    } else {
        grant.add("grant_type", "client_credentials");
        let lacks = |(key, option)| missing("the token endpoint", key, option);
        let id = id.as_ref().ok_or_else(|| lacks(CLIENT_ID))?;
        let secret = secret.as_ref().ok_or_else(|| lacks(CLIENT_SECRET))?;
        grant.set_client(keys, id.text(), secret.text(), encodes);
        keys.ignore_starting(&[ASSERTION], "the client secret is used");
    }
    if let Some(secret) = secret.filter(|_| uses_assertion) {
        keys.note(&secret, "is ignored, since an assertion is used");
    }
    if let Some(scope) = keys.take_key_or_option("sasl.oauthbearer.scope", "scope") {
        grant.add("scope", scope.text());
    }
    if grant.is_unencrypted() {
        let sent = if uses_assertion { "assertion" } else { "client secret" };
        keys.note(endpoint, format_args!("is http, so the {sent} is sent unencrypted"));
    }
    keys.ignore_options(&["ssl.protocol"], "only Java has it");
    grant.authorities = Authorities::take(keys, JAAS, "https")?;
    Ok(grant)
}

#[derive(Deserialize)]
struct Template {
    #[serde(default)]
    header: Map<String, Value>,
    #[serde(default)]
    payload: Map<String, Value>,
}

/// As in Kafka, the template's claims beat those of the keys. Both beat `default_claims`.
fn take_assertion(keys: &mut Keys, default_claims: Map<String, Value>) -> Result<Field, Problem> {
    let full = |key: &str| format!("{ASSERTION}{key}");
    if let Some(file) = keys.take(&full("file")) {
        keys.ignore_starting(&[ASSERTION], "the assertion comes from a file");
        return Ok(Field::File(file.text().into()));
    }
    let mut assertion = take_key(keys)?;
    let mut take = |key: &str| keys.take(&full(key));
    assertion.claims = default_claims;
    for claim in ["aud", "iss", "sub"] {
        let value = take(&format!("claim.{claim}"));
        assertion.claims.extend(value.map(|value| (claim.into(), value.text().into())));
    }
    if let Some(file) = take("template.file") {
        let template: Template = serde_json::from_slice(&file.read_file()?).map_err(|error| {
            file.problem(
                format_args!(
                    "names {}, which is not a template at line {}",
                    file.shown_path(),
                    error.line()
                ),
                r#"Write it as JSON, like {"header": {"kid": "..."}, "payload": {"aud": "..."}}"#,
            )
        })?;
        assertion.header = template.header;
        assertion.claims.extend(template.payload);
    }
    if let Some(lifetime) = take("claim.exp.seconds") {
        assertion.lifetime = lifetime.seconds()?;
    }
    let backdating = take("claim.nbf.seconds").map_or(Ok(Duration::from_secs(60)), |s| s.seconds());
    assertion.backdating = Some(backdating?);
    assertion.has_id = take("claim.jti.include").map_or(Ok(false), |setting| setting.flag())?;
    Ok(Field::Signed(Box::new(assertion)))
}

fn take_key(keys: &mut Keys) -> Result<Assertion, Problem> {
    let [file, pem, passphrase] =
        ["file", "pem", "passphrase"].map(|key| format!("{ASSERTION}private.key.{key}"));
    let source = keys.take_one_of(&[&file, &pem]).ok_or_else(|| {
        Problem::configuration(
            "the assertion has no private key to be signed with",
            format!("Set {file}, or name a ready assertion in {ASSERTION}file"),
        )
    })?;
    let mut text = if source.key == file {
        String::from_utf8_lossy(&source.read_file()?).into_owned()
    } else {
        source.text().to_owned()
    };
    let password = keys.take(&passphrase);
    if !text.contains("-----BEGIN ") {
        // Kafka also takes the key's base64 without the lines around it.
        let label = if password.is_some() { "ENCRYPTED PRIVATE KEY" } else { "PRIVATE KEY" };
        text = format!("-----BEGIN {label}-----{text}-----END {label}-----");
    }
    let key =
        tls::private_key(&text, password.as_ref().map(Setting::text)).map_err(
            |fault| match fault {
                Fault::KeyPassword => source.problem(
                    "gives a key that the passphrase does not decrypt",
                    format!("Correct {passphrase}"),
                ),
                _ => source.problem("does not give one whole private key", "Give the key as PEM"),
            },
        )?;
    let assertion = Assertion::signed_with(&key).ok_or_else(|| {
        source
            .problem("gives a key that suits neither RS256 nor ES256", "Use an RSA or a P-256 key")
    })?;
    match keys.take(&format!("{ASSERTION}algorithm")) {
        Some(algorithm) if !algorithm.is(assertion.algorithm) => Err(algorithm.problem(
            "does not suit the private key",
            format!("Set it to {}, or use another key", assertion.algorithm),
        )),
        _ => Ok(assertion),
    }
}
