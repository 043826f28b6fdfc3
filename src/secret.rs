//! A configuration value that may be secret, and may come from a variable or a file.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};

/// Written as `"text"`, `{ env = "NAME" }` or `{ file = "/path" }`, and read when the
/// configuration is loaded, so that a reload sees a rotated value.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Reads the value that `{ env = NAME }` or `{ file = PATH }` points to.
    pub fn fetch(from: &str, name: &str) -> Result<Self, String> {
        match from {
            "env" => match std::env::var_os(name).map(|value| value.into_string()) {
                Some(Ok(value)) => Ok(Self(value)),
                Some(Err(_)) => Err(format!("the variable {name} is not UTF-8")),
                None => Err(format!("the variable {name} is not set")),
            },
            "file" => std::fs::read_to_string(name)
                // Editors and `echo` add a byte order mark or a final newline.
                .map(|text| {
                    Self::new(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']))
                })
                .map_err(|error| format!("cannot read the file {name}: {error}")),
            _ => Err(format!("expected {FORMS}")),
        }
    }
}

const FORMS: &str = r#"a string, { env = "NAME" } or { file = "/path" }"#;

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor)
    }
}

struct SecretVisitor;

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_str<E>(self, value: &str) -> Result<Secret, E> {
        Ok(Secret::new(value))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Secret, E> {
        Ok(Secret(value.to_string()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Secret, E> {
        Ok(Secret(value.to_string()))
    }

    /// Serde's own message would quote the value.
    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Secret, E> {
        Err(E::custom("a number with a fraction must be in quotes"))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
        let table =
            BTreeMap::<String, Secret>::deserialize(de::value::MapAccessDeserializer::new(map))?;
        match table.first_key_value() {
            Some((from, name)) if table.len() == 1 => Secret::fetch(from, name.expose()),
            _ => Err(format!("expected {FORMS}")),
        }
        .map_err(de::Error::custom)
    }
}
