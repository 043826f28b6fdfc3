//! The `oauth.*` options of Strimzi's login handler.

use super::super::keys::{JAAS, Keys, Setting, starts_with_any};
use super::super::tls::Authorities;
use super::grant::{Field, Grant, JWT_ASSERTION_TYPE, URL_ENCODE};
use super::oidc::{Oidc, Source};
use crate::problem::Problem;

/// Every option that is honoured, without its `oauth.`. Each can also be set by a variable.
const OPTIONS: [&str; 22] = [
    "access.token",
    "access.token.location",
    "audience",
    "client.assertion",
    "client.assertion.location",
    "client.assertion.type",
    "client.credentials.grant.type",
    "client.id",
    "client.secret",
    "max.token.expiry.seconds",
    "password.grant.password",
    "password.grant.username",
    "refresh.token",
    "refresh.token.location",
    "scope",
    "ssl.endpoint.identification.algorithm",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.type",
    "token.endpoint.uri",
    "username.claim",
];

/// Options that start like this tune Strimzi's Java code, or are read by its broker.
const WITHOUT_BEARING: [&str; 18] = [
    "access.token.is.jwt",
    "check.",
    "config.id",
    "connect.timeout.seconds",
    "custom.claim.check",
    "enable.metrics",
    "fail.fast",
    "fallback.username.",
    "groups.",
    "http.retr",
    "include.accept.header",
    "introspection.",
    "jwks.",
    "read.timeout.seconds",
    "ssl.secure.random.implementation",
    "userinfo.",
    "username.prefix",
    "valid.",
];

pub fn take(keys: &mut Keys) -> Result<Oidc, Problem> {
    // As in Strimzi, OAUTH_CLIENT_ID beats the option oauth.client.id.
    for option in OPTIONS.map(|option| format!("oauth.{option}")) {
        keys.set_option_from_variable(&option, &option.to_uppercase().replace('.', "_"));
    }
    // Strimzi has encoded since 0.18. Kafka's own handler does so only when it is told to.
    let encodes = keys.take(URL_ENCODE).map_or(Ok(true), |setting| setting.flag())?;
    let mut oidc = Oidc::new(match take_token(keys, "access.token") {
        Some(token) => Source::Given(token),
        None => Source::Endpoint(take_grant(keys, encodes)?),
    });
    if let Some(claim) = take_option(keys, "username.claim") {
        oidc.user_claim = claim.text().into();
    }
    // Strimzi takes any number below 1 for "no limit".
    if let Some(limit) = take_option(keys, "max.token.expiry.seconds")
        && !limit.text().parse::<i64>().is_ok_and(|seconds| seconds < 1)
    {
        oidc.longest_lifetime = oidc.longest_lifetime.min(limit.seconds()?);
    }
    oidc.take_extensions(keys, "oauth.sasl.extension.")?;

    let prefix = key_of("");
    keys.ignore(
        |key| key.strip_prefix(&prefix).is_some_and(|option| OPTIONS.contains(&option)),
        "other options decide how the token is fetched",
    );
    keys.ignore(
        |key| key.strip_prefix(&prefix).is_some_and(|it| starts_with_any(it, &WITHOUT_BEARING)),
        "only Strimzi's Java code has it",
    );
    Ok(oidc)
}

/// The order of the grants is Strimzi's: refresh token, password, client secret, assertion.
fn take_grant(keys: &mut Keys, encodes: bool) -> Result<Grant, Problem> {
    let mut grant = take_endpoint(keys)?;
    let id = required(keys, "client.id")?;
    let secret = take_option(keys, "client.secret");
    if let Some(token) = take_token(keys, "refresh.token") {
        grant.add("grant_type", "refresh_token");
        grant.form.push(("refresh_token", token));
    } else if let Some(user) = take_option(keys, "password.grant.username") {
        grant.add("grant_type", "password");
        grant.add("username", user.text());
        grant.add("password", required(keys, "password.grant.password")?.text());
    } else {
        let kind = take_option(keys, "client.credentials.grant.type");
        grant.add("grant_type", kind.as_ref().map_or("client_credentials", Setting::text));
        if secret.is_none() {
            let assertion =
                take_token(keys, "client.assertion").ok_or_else(|| missing("client.secret"))?;
            let kind = take_option(keys, "client.assertion.type");
            let kind = kind.as_ref().map_or(JWT_ASSERTION_TYPE, Setting::text);
            grant.add("client_assertion_type", kind);
            grant.form.push(("client_assertion", assertion));
        }
    }
    match secret {
        Some(secret) => grant.set_client(keys, id.text(), secret.text(), encodes),
        None => grant.add("client_id", id.text()),
    }
    for name in ["scope", "audience"] {
        if let Some(option) = take_option(keys, name) {
            grant.add(name, option.text());
        }
    }
    Ok(grant)
}

fn take_endpoint(keys: &mut Keys) -> Result<Grant, Problem> {
    const NAME_AUTHORITY: &str =
        "Name the token endpoint's authority in the JAAS option oauth.ssl.truststore.location";
    let endpoint = required(keys, "token.endpoint.uri")?;
    let mut grant = Grant::at(endpoint.text(), NAME_AUTHORITY)
        .ok_or_else(|| endpoint.problem("is not an https or http URL", "Give the whole URL"))?;
    grant.authorities = Authorities::take(keys, &key_of(""), "https")?;
    let host_check = keys.take_even_if_empty(&key_of("ssl.endpoint.identification.algorithm"));
    if grant.is_unencrypted() {
        keys.note(&endpoint, "is http, so the credentials are sent unencrypted");
    } else if let Some(off) = host_check.filter(|setting| setting.is("")) {
        // With the system's authorities, anyone with a certificate for any name would be trusted.
        if grant.authorities.is_none() {
            return Err(off.problem(
                "turns off the check of a host name, which needs a trust store",
                NAME_AUTHORITY,
            ));
        }
        keys.note(&off, "turns off the check of the token endpoint's host name");
        grant.verifies_host = false;
    }
    Ok(grant)
}

/// A token is given as text, or as the file in `NAME.location`. The file wins.
fn take_token(keys: &mut Keys, name: &str) -> Option<Field> {
    if let Some(file) = take_option(keys, &format!("{name}.location")) {
        return Some(Field::File(file.text().into()));
    }
    let token = take_option(keys, name)?;
    keys.redactor.add(token.text());
    Some(Field::Fixed(token.secret()))
}

fn key_of(option: &str) -> String {
    format!("{JAAS}oauth.{option}")
}

fn take_option(keys: &mut Keys, option: &str) -> Option<Setting> {
    keys.take(&key_of(option))
}

fn required(keys: &mut Keys, option: &str) -> Result<Setting, Problem> {
    take_option(keys, option).ok_or_else(|| missing(option))
}

fn missing(option: &str) -> Problem {
    Problem::configuration(
        format!("Strimzi's login needs oauth.{option}, and it is not set"),
        format!("Set oauth.{option}=\"...\" in sasl.jaas.config"),
    )
}
