//! A configuration value that may be secret, and may come from a variable or a file.

use config::{Value, ValueKind};
use serde::Deserialize;

/// Written as `"text"`, `{ env = "NAME" }` or `{ file = "/path" }`, and read when the
/// configuration is loaded, so that a reload sees a rotated value.
#[derive(Clone, PartialEq, Eq, Deserialize, derive_more::Debug)]
#[serde(try_from = "Value")]
#[debug("[hidden]")]
pub struct Secret(String);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into())
    }

    /// Editors and `echo` add a byte order mark or a final newline.
    pub fn of_file(text: &str) -> Self {
        Self::new(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']))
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
                .map(|text| Self::of_file(&text))
                .map_err(|error| format!("cannot read the file {name}: {error}")),
            _ => Err(format!("expected {FORMS}")),
        }
    }
}

const FORMS: &str = r#"a string, { env = "NAME" } or { file = "/path" }"#;

/// No error quotes the value.
impl TryFrom<Value> for Secret {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.kind {
            ValueKind::Float(_) => Err("a number with a fraction must be in quotes".into()),
            ValueKind::Table(table) => match Vec::from_iter(table).as_slice() {
                [(from, name)] => Self::fetch(from, Self::try_from(name.clone())?.expose()),
                _ => Err(format!("expected {FORMS}")),
            },
            _ => value.into_string().map(Self).map_err(|_| format!("expected {FORMS}")),
        }
    }
}
