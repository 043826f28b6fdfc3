//! Everything that a client needs to reach one cluster, checked and held in memory.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use super::keys::{Keys, Setting};
use super::login::Login;
use super::redact::Redactor;
use super::tls::Tls;
use super::{bootstrap, other_keys, providers};
use crate::problem::Problem;
use crate::secret::Secret;

/// Equal settings give the same client. Certificates and keys count by content, not by path.
#[derive(Clone, Debug, PartialEq)]
pub struct ClientSettings {
    pub(super) bootstrap_server: String,
    protocol: &'static str,
    pub(super) tls: Option<Tls>,
    pub(super) login: Option<Login>,
    tuning: BTreeMap<String, Secret>,
    pub(super) redactor: Redactor,
    request_timeout: Option<Duration>,
    notes: Vec<String>,
}

impl ClientSettings {
    /// Reads files but uses no network. `bootstrap_server` beats `properties`, which beat the file.
    pub fn resolve(
        bootstrap_server: Option<&str>,
        command_config: Option<&Path>,
        properties: &BTreeMap<String, Secret>,
    ) -> Result<Self, Problem> {
        let mut keys = Keys::load(command_config, properties)?;
        keys.ignore_starting(other_keys::FOR_THE_BROKER, "only a broker reads it");
        providers::fill_in(&mut keys, other_keys::is_used)?;
        let protocol = take_protocol(&mut keys)?;
        let (uses_tls, uses_sasl) = (protocol.ends_with("SSL"), protocol.starts_with("SASL"));

        let listed = keys.take("bootstrap.servers");
        let list = bootstrap_server.or(listed.as_ref().map(Setting::text)).unwrap_or_default();
        let bootstrap_server = bootstrap::normalise(list, uses_tls)?;

        let unused = format!("security.protocol is {protocol}");
        let tls = uses_tls.then(|| Tls::take(&mut keys)).transpose()?;
        if !uses_tls {
            keys.ignore_starting(&["ssl.", "enable.ssl."], &unused);
        }
        let login =
            uses_sasl.then(|| Login::take(&mut keys, &bootstrap_server, uses_tls)).transpose()?;
        if !uses_sasl {
            keys.ignore_starting(&["sasl.", "enable.sasl."], &unused);
        }
        let request_timeout = take_request_timeout(&mut keys)?;
        let tuning = other_keys::take(&mut keys)?;
        let Keys { notes, redactor, .. } = keys;
        Ok(Self {
            bootstrap_server,
            protocol,
            tls,
            login,
            tuning,
            redactor,
            request_timeout,
            notes,
        })
    }

    /// One line for each key that is ignored or that weakens the connection.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn without_client_id(&self) -> Self {
        let mut settings = self.clone();
        settings.tuning.remove("client.id");
        settings
    }

    pub fn bootstrap_server(&self) -> &str {
        &self.bootstrap_server
    }

    /// The user's `request.timeout.ms`.
    pub fn request_timeout(&self) -> Option<Duration> {
        self.request_timeout
    }

    /// How the client connects, such as `SASL_SSL with SCRAM-SHA-512`.
    pub fn security(&self) -> String {
        match (&self.login, self.tls.as_ref().and_then(Tls::subject)) {
            (Some(login), _) => format!("{} with {}", self.protocol, login.name()),
            (None, Some(_)) => format!("{} with a client certificate", self.protocol),
            (None, None) => self.protocol.to_owned(),
        }
    }

    pub(super) fn native(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        let tuning = self.tuning.iter().map(|(key, value)| (key.as_str(), value.expose()));
        for (key, value) in defaults.iter().copied().chain(tuning) {
            config.set(key, value);
        }
        space_out_reconnects(&mut config);
        if let Some(tls) = &self.tls {
            tls.configure(&mut config);
        }
        if let Some(login) = &self.login {
            login.configure(&mut config);
        }
        // The diagnosis needs the lines that librdkafka logs at Info.
        let debugs = self.tuning.contains_key("debug");
        config
            .set_log_level(if debugs { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Info })
            .set("log.thread.name", "false")
            .set("log.connection.close", "true")
            .set("bootstrap.servers", &self.bootstrap_server)
            .set("security.protocol", self.protocol)
            .set("enable.auto.commit", "false")
            .set("allow.auto.create.topics", "false");
        config
    }
}

/// While no broker accepts it, librdkafka starts over from the bootstrap list and forgets its
/// backoff. Its attempts are then only half of the first delay apart, which by default makes 20
/// logins a second.
fn space_out_reconnects(config: &mut ClientConfig) {
    let millis = |key| config.get(key).and_then(|value| value.parse::<u32>().ok());
    let longest = millis("reconnect.backoff.max.ms").unwrap_or(10_000);
    let first = millis("reconnect.backoff.ms").unwrap_or(longest.min(1000));
    // librdkafka refuses a limit below the first delay, and the user may have set only one.
    config
        .set("reconnect.backoff.ms", first.to_string())
        .set("reconnect.backoff.max.ms", longest.max(first).to_string());
}

fn take_request_timeout(keys: &mut Keys) -> Result<Option<Duration>, Problem> {
    let Some(setting) = keys.take("request.timeout.ms") else { return Ok(None) };
    let millis = setting.text().trim().parse::<u32>().ok().filter(|millis| *millis > 0);
    let millis = millis.ok_or_else(|| {
        setting.problem("is not a number of milliseconds", "Give one such as 30000, or remove it")
    })?;
    // librdkafka takes no longer time-out on a socket.
    Ok(Some(Duration::from_millis(millis.into()).min(Duration::from_secs(290))))
}

fn take_protocol(keys: &mut Keys) -> Result<&'static str, Problem> {
    // An empty value may be a variable that was not set, and must not mean plaintext.
    let Some(setting) = keys.take_even_if_empty("security.protocol") else {
        return Ok("PLAINTEXT");
    };
    let mut protocols = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"].into_iter();
    protocols.find(|protocol| setting.is(protocol)).ok_or_else(|| {
        setting.problem("is not a protocol", "Use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
    })
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod vendors_tests;
