//! The keys that TLS and the login did not take: each is passed on, noted or refused.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::keys::{Keys, Setting};
use crate::problem::Problem;
use crate::secret::Secret;

/// Keys that start like this tune the connection. Nothing else reaches librdkafka, so no
/// property can turn on auto-commit or topic creation, or make a replica join the user's group.
const CONNECTION: &[&str] = &[
    "api.version.",
    "broker.",
    "client.",
    "connections.",
    "debug",
    "enable.metrics.push",
    "max.in.flight",
    "message.max.bytes",
    "metadata.",
    "receive.message.max.bytes",
    "reconnect.",
    "retry.backoff.",
    "socket.",
    "topic.metadata.",
];

const SECURITY: &[&str] =
    &["ssl.", "ssl_", "sasl.", "security.", "https.", "enable.ssl.", "enable.sasl.", "plugin."];

/// A slip in one of these would weaken the connection if it passed as an unknown key.
const WORTH_A_GUESS: &[&str] = &[
    "security.protocol",
    "sasl.mechanism",
    "sasl.jaas.config",
    "sasl.username",
    "sasl.password",
    "ssl.ca.location",
    "ssl.crl.location",
    "ssl.cipher.suites",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
];

/// Kafka replaces `${provider:...}` by running Java classes; here it would be sent as it stands.
pub fn refuse_config_providers(keys: &Keys) -> Result<(), Problem> {
    let has_providers = keys.find(|setting| setting.key == "config.providers").is_some();
    match keys.find(|setting| has_providers && setting.text().contains("${")) {
        Some(setting) => Err(setting.problem(
            "needs config.providers, which are Java classes",
            r#"Set it in the cluster's `properties` table, as { env = "NAME" } or { file = "/path" }"#,
        )),
        None => Ok(()),
    }
}

/// Takes every key that is left, and gives those that librdkafka should have.
pub fn take(keys: &mut Keys) -> Result<BTreeMap<String, Secret>, Problem> {
    let mut native = BTreeMap::new();
    for setting in keys.take_rest() {
        let starts_with_any = |starts: &[&str]| starts.iter().any(|s| setting.key.starts_with(s));
        if let Some(meant) = guess(&setting.key) {
            return Err(setting.problem("is not a Kafka property", format!("Did you mean {meant}")));
        } else if setting.text().is_empty() {
            keys.note(&setting, "is ignored, since it has no value");
        } else if starts_with_any(SECURITY) {
            return Err(setting.problem(
                "is a security setting that cannot be honoured",
                "Remove it if the connection is safe without it; docs/security.md lists what is read",
            ));
        } else if starts_with_any(CONNECTION)
            && let Some(value) = native_value(&setting)?
        {
            native.insert(setting.key, value);
        } else if setting.key.contains("auto.commit") || setting.key.contains("auto.create") {
            keys.note(&setting, "is ignored: auto-commit and topic creation are always off");
        } else {
            keys.note(&setting, "is ignored, since it does not apply to this client");
        }
    }
    Ok(native)
}

fn guess(key: &str) -> Option<&'static str> {
    if WORTH_A_GUESS.contains(&key) {
        return None;
    }
    let key = key.to_lowercase().replace(['_', '-'], ".");
    // Kafka Connect and Spark's configuration put their own prefixes in front.
    let is_near = |known: &&str| {
        let is_prefixed = *known == "security.protocol" && key.ends_with("kafka.security.protocol");
        is_prefixed || strsim::damerau_levenshtein(&key, known) <= 2
    };
    WORTH_A_GUESS.iter().copied().find(is_near)
}

/// The value for librdkafka, or `None` if it has no such key.
fn native_value(setting: &Setting) -> Result<Option<Secret>, Problem> {
    let value = match (setting.key.as_str(), setting.text()) {
        // Each client has its own way to say "never".
        ("connections.max.idle.ms", "-1") => "0",
        (_, value) => value,
    };
    match ClientConfig::new().set(&setting.key, value).create_native_config() {
        Ok(_) => Ok(Some(Secret::new(value))),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => Ok(None),
        // librdkafka's own message quotes the value.
        Err(_) => Err(setting.problem(
            "has a value that librdkafka does not accept",
            "Remove it, or see librdkafka's CONFIGURATION.md for its range",
        )),
    }
}
