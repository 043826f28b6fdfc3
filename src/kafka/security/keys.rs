//! The user's properties, merged. Each part takes the keys that it understands, so that
//! whatever is left at the end is known not to have been honoured.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use super::redact::Redactor;
use super::{jaas, properties, wrong_file};
use crate::problem::Problem;
use crate::secret::Secret;
use crate::text::printable;

/// Starts the key under which an option of `sasl.jaas.config` is kept.
pub const JAAS: &str = "sasl.jaas.config option ";

/// Other spellings of a key, in librdkafka or in newer Java clients.
const ALIASES: [(&str, &str); 5] = [
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
    ("sasl.oauthbearer.assertion.jwt.template.file", "sasl.oauthbearer.assertion.template.file"),
];

const LARGEST_FILE: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    File,
    Variable,
    Table,
}

#[derive(Clone)]
pub struct Setting {
    pub key: String,
    value: Secret,
    source: Source,
    /// Names the setting in messages. It leaves out a key that could be part of a secret.
    label: String,
}

impl Setting {
    pub fn text(&self) -> &str {
        self.value.expose()
    }

    pub fn secret(&self) -> Secret {
        self.value.clone()
    }

    pub fn is(&self, word: &str) -> bool {
        self.text().eq_ignore_ascii_case(word)
    }

    /// Whether the value names a Java class. `class` is the end of the class's full name, with
    /// enough of its package to tell it from another vendor's. Shading changes only the start.
    pub fn is_class(&self, class: &str) -> bool {
        let start = self.text().strip_suffix(class);
        start.is_some_and(|start| start.is_empty() || start.ends_with('.'))
            || self.text() == short_class_name(class)
    }

    pub fn seconds(&self) -> Result<Duration, Problem> {
        let seconds = self.text().parse::<u32>().map(|seconds| Duration::from_secs(seconds.into()));
        seconds.map_err(|_| self.problem("is not a number of seconds", "Give one such as 300"))
    }

    /// The same setting with another value.
    pub fn with_text(&self, text: &str) -> Self {
        let text = if self.source == Source::File { trimmed(text) } else { text };
        Self { value: Secret::new(text), ..self.clone() }
    }

    pub fn flag(&self) -> Result<bool, Problem> {
        let flag = self.text().to_lowercase().parse();
        flag.map_err(|_| self.problem("is neither true nor false", "Set it to one of them"))
    }

    /// `what` continues a sentence that starts with the key's name, and must not quote the value.
    pub fn problem(&self, what: impl Display, next: impl AsRef<str>) -> Problem {
        let next =
            if self.is_quoted() { "Remove the quotes around its value" } else { next.as_ref() };
        Problem::configuration(format!("{} {what}", self.label), next)
    }

    /// A properties file has no quoting, so quotes around a value become part of it.
    fn is_quoted(&self) -> bool {
        let is_wrapped =
            |quote| self.text().strip_prefix(quote).is_some_and(|rest| rest.ends_with(quote));
        self.source == Source::File
            && !self.key.starts_with(JAAS)
            && ['"', '\''].into_iter().any(is_wrapped)
    }

    /// The value as a path to show, unless it looks like a file's content given by mistake.
    pub fn shown_path(&self) -> &str {
        let text = self.text();
        if text.len() > 255 || text.contains("-----") { "the file" } else { text }
    }

    pub fn read_file(&self) -> Result<Vec<u8>, Problem> {
        read(Path::new(self.text())).map_err(|error| {
            self.problem(
                format_args!("names {}, which cannot be read: {error}", self.shown_path()),
                "Give the path of a file that this user may read",
            )
        })
    }
}

#[derive(Default)]
pub struct Keys {
    settings: BTreeMap<String, Setting>,
    pub notes: Vec<String>,
    /// Holds the secrets that leave this process, and so could be quoted back.
    pub redactor: Redactor,
}

impl Keys {
    pub fn load(file: Option<&Path>, table: &BTreeMap<String, Secret>) -> Result<Self, Problem> {
        let mut keys = Self::default();
        if let Some(file) = file {
            keys.add_file(file)?;
        }
        for (key, value) in table {
            let setting = Setting {
                key: canonical(key).to_owned(),
                value: value.clone(),
                source: Source::Table,
                label: format!("the property {key}"),
            };
            let twin = keys.settings.get(&setting.key);
            if twin.is_some_and(|twin| twin.source == Source::Table && twin.value != *value) {
                return Err(setting.problem("is also set under another spelling", "Keep one"));
            }
            keys.insert(setting)?;
        }
        Ok(keys)
    }

    fn add_file(&mut self, file: &Path) -> Result<(), Problem> {
        let path = file.display();
        let bytes = read(file).map_err(|error| {
            Problem::configuration(
                format!("cannot read the Kafka properties file {path}: {error}"),
                "Give the path of a file that this user may read",
            )
        })?;
        let is_utf8 = str::from_utf8(&bytes).is_ok();
        let properties = properties::parse(&bytes).map_err(|problem| problem.within(&path))?;
        wrong_file::refuse(&properties).map_err(|problem| problem.within(&path))?;
        for property in properties {
            let value = trimmed(&property.value);
            let name =
                if looks_like_a_key(&property.key, value) { &property.key } else { "the key" };
            let setting = Setting {
                key: canonical(&property.key).to_owned(),
                value: Secret::new(value),
                source: Source::File,
                label: format!("{path}, line {}: {name}", property.line),
            };
            if setting.is_quoted() {
                self.note(&setting, "keeps the quotes around its value, as in Kafka");
            }
            if is_utf8 && is_misread_utf8(value) {
                self.note(&setting, r"is read as ISO-8859-1, as Kafka does; write UTF-8 as \uXXXX");
            }
            self.insert(setting)?;
        }
        if self.settings.is_empty() {
            self.notes.push(printable(&format!("{path} holds no properties")));
        }
        Ok(())
    }

    pub fn insert(&mut self, setting: Setting) -> Result<(), Problem> {
        if setting.text().contains('\0') {
            return Err(setting.problem("holds a NUL character", "Remove it"));
        }
        self.settings.insert(setting.key.clone(), setting);
        Ok(())
    }

    /// Makes the options of `sasl.jaas.config` keys of their own, and gives its module's class.
    pub fn open_jaas(&mut self) -> Result<Option<Setting>, Problem> {
        let Some(config) = self.take("sasl.jaas.config") else { return Ok(None) };
        let module = jaas::parse(config.text()).map_err(|what| {
            config.problem(
                what,
                r#"Write it as `Module required name="value";`, and end each line but the last with \"#,
            )
        })?;
        for (name, value) in module.options {
            self.insert(Setting {
                key: format!("{JAAS}{name}"),
                value: Secret::new(value),
                source: config.source,
                label: format!("{} option {name}", config.label),
            })?;
        }
        Ok(Some(Setting { value: Secret::new(module.class), ..config }))
    }

    /// Lets an environment variable, if it is set, replace an option of `sasl.jaas.config`.
    pub fn set_option_from_variable(&mut self, option: &str, variable: &str) {
        if let Ok(value) = std::env::var(variable) {
            let key = format!("{JAAS}{option}");
            let label = format!("the variable {variable}");
            let value = Secret::new(value.trim_end_matches(['\r', '\n']));
            self.settings
                .insert(key.clone(), Setting { key, value, source: Source::Variable, label });
        }
    }

    pub fn take_even_if_empty(&mut self, key: &str) -> Option<Setting> {
        self.settings.remove(key)
    }

    /// An empty value, as templates leave them, counts as not set.
    pub fn take(&mut self, key: &str) -> Option<Setting> {
        self.take_even_if_empty(key).filter(|setting| !setting.text().is_empty())
    }

    pub fn take_option(&mut self, name: &str) -> Option<Setting> {
        self.take(&format!("{JAAS}{name}"))
    }

    /// Takes keys that set the same thing. The table beats the file, and then the first wins.
    pub fn take_one_of(&mut self, keys: &[impl AsRef<str>]) -> Option<Setting> {
        let mut found: Vec<_> = keys.iter().filter_map(|key| self.take(key.as_ref())).collect();
        found.sort_by_key(|setting| std::cmp::Reverse(setting.source));
        let mut found = found.into_iter();
        let winner = found.next()?;
        for loser in found {
            self.note(&loser, format_args!("is ignored, since {} is set", winner.key));
        }
        Some(winner)
    }

    pub fn take_key_or_option(&mut self, key: &str, option: &str) -> Option<Setting> {
        self.take_one_of(&[key, &format!("{JAAS}{option}")])
    }

    pub fn take_all(&mut self, wanted: impl Fn(&str) -> bool) -> Vec<Setting> {
        let taken = self.settings.extract_if(.., |key, _| wanted(key)).map(|(_, setting)| setting);
        taken.filter(|setting| !setting.text().is_empty()).collect()
    }

    pub fn take_rest(&mut self) -> Vec<Setting> {
        std::mem::take(&mut self.settings).into_values().collect()
    }

    /// Takes keys that have no bearing here, with a note that gives the reason.
    pub fn ignore(&mut self, wanted: impl Fn(&str) -> bool, reason: &str) {
        for setting in self.take_all(wanted) {
            self.note(&setting, format_args!("is ignored, since {reason}"));
        }
    }

    /// The same for keys that begin with one of `starts`.
    pub fn ignore_starting(&mut self, starts: &[&str], reason: &str) {
        self.ignore(|key| starts_with_any(key, starts), reason);
    }

    /// The same for options of `sasl.jaas.config`.
    pub fn ignore_options(&mut self, names: &[&str], reason: &str) {
        self.ignore(|key| key.strip_prefix(JAAS).is_some_and(|name| names.contains(&name)), reason);
    }

    pub fn find(&self, wanted: impl Fn(&Setting) -> bool) -> Option<&Setting> {
        self.settings.values().find(|setting| wanted(setting))
    }

    pub fn has(&self, key: &str) -> bool {
        self.settings.get(key).is_some_and(|setting| !setting.text().is_empty())
    }

    pub fn note(&mut self, setting: &Setting, what: impl Display) {
        self.notes.push(printable(&format!("{} {what}", setting.label)));
    }
}

pub fn starts_with_any(key: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| key.starts_with(start))
}

/// For a value that `user` needs, and that either a key or an option of `sasl.jaas.config` gives.
pub fn missing(user: &str, key: &str, option: &str) -> Problem {
    Problem::configuration(
        format!("{user} needs a {option}, and none is set"),
        format!("Set {option}=\"...\" in sasl.jaas.config, or set {key}"),
    )
}

/// A Java class's name without its package.
pub fn short_class_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// Kafka trims values, so a blank after a password is not part of it.
fn trimmed(value: &str) -> &str {
    value.trim_matches(|c| c <= ' ')
}

fn canonical(key: &str) -> &str {
    // Spark's options carry this prefix.
    let key = key.strip_prefix("kafka.").unwrap_or(key);
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}

/// A missing backslash turns the rest of a password or a private key into a key of its own.
fn looks_like_a_key(key: &str, value: &str) -> bool {
    let plain = key.bytes().all(|byte| byte.is_ascii_lowercase() || b"._".contains(&byte));
    let has_a_known_start = starts_with_any(key, &["ssl.", "sasl.", "security."]);
    let is_one_word = ["acks", "assign", "debug", "retries", "subscribe"].contains(&key);
    is_one_word || plain && key.contains('.') && (has_a_known_start || !value.is_empty())
}

fn is_misread_utf8(value: &str) -> bool {
    let bytes: Result<Vec<u8>, _> = value.chars().map(u8::try_from).collect();
    !value.is_ascii() && bytes.is_ok_and(|bytes| str::from_utf8(&bytes).is_ok())
}

/// Reads a small file, and refuses a large or endless one that was named by mistake.
pub fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(std::io::Error::other("it is larger than 16 MiB"));
    }
    Ok(bytes)
}
