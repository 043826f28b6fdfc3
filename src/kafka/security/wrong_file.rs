//! Refuses a file of another kind that was given as the properties file.
//!
//! Almost any text parses as properties. Such a file would set nothing, and so mean PLAINTEXT.

use super::properties::Property;
use crate::problem::Problem;

/// The keys of Kafka's clients and of Spark's source that have no dot.
const KEYS_WITHOUT_A_DOT: [&str; 9] = [
    "acks",
    "assign",
    "debug",
    "failOnDataLoss",
    "maxOffsetsPerTrigger",
    "retries",
    "startingOffsets",
    "subscribe",
    "subscribePattern",
];

const GIVE_PROPERTIES: &str =
    "Give the client's file of key=value lines, such as security.protocol=SASL_SSL";

pub fn refuse(properties: &[Property]) -> Result<(), Problem> {
    let Some(first) = properties.first() else { return Ok(()) };
    // A misspelled key counts too. It gets a better message later, with the right spelling.
    let sets_security = properties.iter().any(|property| {
        let key = property.key.to_lowercase().replace(['_', '-'], ".");
        key.ends_with("security.protocol") || key.ends_with("sasl.jaas.config")
    });
    let (what, next) = if first.key.starts_with('{') {
        ("this is a JSON file, not a properties file", GIVE_PROPERTIES)
    } else if first.key.starts_with('<') {
        ("this is an XML file, not a properties file", GIVE_PROPERTIES)
    } else if sets_security {
        return Ok(());
    } else if properties.iter().any(starts_a_login_module) {
        (
            "this is a JAAS file, not a properties file",
            "Give a properties file that sets security.protocol and sasl.mechanism, and has the \
             text between KafkaClient's braces on one line as sasl.jaas.config",
        )
    } else if properties.iter().any(is_a_setting) {
        return Ok(());
    } else if properties.iter().any(|property| property.key == "-----BEGIN") {
        (
            "this is a PEM file, not a properties file",
            "Give a properties file that sets security.protocol, and names this file in \
             ssl.truststore.location or ssl.keystore.location",
        )
    } else {
        ("no line of this file is a Kafka property", GIVE_PROPERTIES)
    };
    Err(Problem::configuration(what, next))
}

/// The module's class may be on a line of its own, or follow `KafkaClient {`.
fn starts_a_login_module(Property { key, value, .. }: &Property) -> bool {
    let opens_a_section = key.ends_with('{') || value.starts_with('{');
    key.ends_with("LoginModule") || (opens_a_section && value.contains("LoginModule"))
}

fn is_a_setting(Property { key, .. }: &Property) -> bool {
    let is_dotted = key.starts_with(|c: char| c.is_ascii_lowercase()) && key.contains('.');
    is_dotted || KEYS_WITHOUT_A_DOT.contains(&key.as_str())
}
