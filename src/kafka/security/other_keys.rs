//! The keys that TLS and the login did not take: each is passed on, noted or refused.

use std::collections::BTreeMap;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::keys::{JAAS, Keys, Setting, starts_with_any};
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

const DOES_NOT_APPLY: &str = "is ignored, since it does not apply to this client";

const SECURITY: &[&str] = &[
    "ssl.",
    "ssl_",
    "sasl.",
    "security.",
    "https.",
    "enable.ssl.",
    "enable.sasl.",
    "plugin.library.",
];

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

/// Keys that start like this look like security settings, but no client reads them. They turn up
/// in files that were copied from a broker.
pub const FOR_THE_BROKER: &[&str] = &[
    "sasl.enabled.mechanisms",
    "sasl.kerberos.principal.to.local.rules",
    "sasl.mechanism.controller.protocol",
    "sasl.mechanism.inter.broker.protocol",
    "sasl.oauthbearer.allow.unverified.",
    "sasl.oauthbearer.clock.skew.",
    "sasl.oauthbearer.expected.",
    "sasl.oauthbearer.jwks.",
    "sasl.oauthbearer.scope.claim.name",
    "sasl.server.",
    "security.inter.broker.protocol",
    "ssl.allow.dn.changes",
    "ssl.allow.san.changes",
    "ssl.client.auth",
    "ssl.principal.mapping.rules",
];

/// Java has these keys too, and allows numbers that librdkafka does not.
const WIDER_IN_JAVA: &[&str] = &[
    "connections.max.idle.ms",
    "max.in.flight.requests.per.connection",
    "message.max.bytes",
    "metadata.max.age.ms",
    "metadata.recovery.rebootstrap.trigger.ms",
    "reconnect.backoff.max.ms",
    "reconnect.backoff.ms",
    "retry.backoff.max.ms",
    "retry.backoff.ms",
    "socket.connection.setup.timeout.ms",
    "socket.receive.buffer.bytes",
    "socket.send.buffer.bytes",
];

/// Java's switches that are off unless they are set. All but the first are JAAS options.
const OFF_IN_JAVA: &[&str] = &[
    "sasl.oauthbearer.header.urlencode",
    "clearPass",
    "debug",
    "storePass",
    "tryFirstPass",
    "useFirstPass",
];

/// Whether the setting only spells out what Java or librdkafka does without it, as templates do.
pub fn is_default(setting: &Setting) -> bool {
    let key = setting.key.strip_prefix(JAAS).unwrap_or(&setting.key);
    let native = ClientConfig::new().create_native_config().and_then(|config| config.get(key));
    native.is_ok_and(|value| setting.is(&value))
        || OFF_IN_JAVA.contains(&key) && setting.is("false")
}

/// Whether the key's value can matter to this client.
pub fn is_used(key: &str) -> bool {
    matches!(key, "bootstrap.servers" | "request.timeout.ms")
        || starts_with_any(key, CONNECTION)
        || starts_with_any(key, SECURITY)
}

/// Takes every key that is left, and gives those that librdkafka should have.
pub fn take(keys: &mut Keys) -> Result<BTreeMap<String, Secret>, Problem> {
    let mut native = BTreeMap::new();
    for setting in keys.take_rest() {
        if let Some(meant) = guess(&setting.key) {
            return Err(setting.problem("is not a Kafka property", format!("Did you mean {meant}")));
        } else if setting.text().is_empty() {
            keys.note(&setting, "is ignored, since it has no value");
        } else if starts_with_any(&setting.key, SECURITY) && is_default(&setting) {
            keys.note(&setting, "is ignored, since it has its default value");
        } else if starts_with_any(&setting.key, SECURITY) {
            return Err(setting.problem(
                "is a security setting that cannot be honoured",
                "Remove it if the connection is safe without it; docs/kafka.md lists what is read",
            ));
        } else if starts_with_any(&setting.key, CONNECTION) {
            native.extend(native_value(&setting, keys)?.map(|value| (setting.key, value)));
        } else if setting.key.contains("auto.commit") || setting.key.contains("auto.create") {
            keys.note(&setting, "is ignored: auto-commit and topic creation are always off");
        } else {
            keys.note(&setting, DOES_NOT_APPLY);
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

/// The value for librdkafka, or `None` and a note if it is left out.
fn native_value(setting: &Setting, keys: &mut Keys) -> Result<Option<Secret>, Problem> {
    let value = match (setting.key.as_str(), setting.text()) {
        // Each client has its own way to say "never".
        ("connections.max.idle.ms", "-1") => "0",
        (_, value) => value,
    };
    let is_right_for_java = match setting.key.as_str() {
        "client.dns.lookup" => setting.is("default"),
        key => WIDER_IN_JAVA.contains(&key) && value.parse::<i64>().is_ok(),
    };
    let note = match ClientConfig::new().set(&setting.key, value).create_native_config() {
        Ok(_) => return Ok(Some(Secret::new(value))),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => DOES_NOT_APPLY,
        Err(_) if is_right_for_java => "is ignored, since only Java accepts its value",
        // librdkafka's own message quotes the value.
        Err(_) => {
            return Err(setting.problem(
                "has a value that librdkafka does not accept",
                "Remove it, or see librdkafka's CONFIGURATION.md for its range",
            ));
        }
    };
    keys.note(setting, note);
    Ok(None)
}
