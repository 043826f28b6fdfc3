//! Kafka's config providers, which fill in `${env:NAME}`, `${file:PATH:KEY}` and
//! `${dir:FOLDER:FILE}`. The user chooses the names before the first colon.

use std::path::Path;

use regex_lite::Regex;

use super::keys::{self, Keys, Setting};
use super::properties;
use crate::problem::Problem;
use crate::secret::Secret;

const PROVIDERS: &str = "config.providers";

#[derive(Clone, Copy)]
enum Kind {
    Variables,
    PropertiesFile,
    Folder,
}

const CLASSES: [(&str, Kind); 4] = [
    ("kafka.common.config.provider.EnvVarConfigProvider", Kind::Variables),
    ("kafka.common.config.provider.FileConfigProvider", Kind::PropertiesFile),
    ("kafka.common.config.provider.DirectoryConfigProvider", Kind::Folder),
    // Strimzi had this one before Kafka did.
    ("strimzi.kafka.EnvVarConfigProvider", Kind::Variables),
];

struct Provider {
    name: String,
    class: Option<Setting>,
    allowed_variables: Option<Setting>,
    allowed_paths: Option<Setting>,
}

/// Fills in the values of the keys that `is_used`. A variable that only an ignored key needs may
/// well be missing on this machine.
pub fn fill_in(keys: &mut Keys, is_used: impl Fn(&str) -> bool) -> Result<(), Problem> {
    let providers = take_providers(keys);
    let with_references =
        |setting: &Setting| is_used(&setting.key) && setting.text().contains("${");
    let mut filled = Vec::new();
    while let Some(setting) = keys.find(with_references).cloned() {
        keys.take(&setting.key);
        filled.push(setting.with_text(&filled_in(&setting, &providers, keys)?));
    }
    // They go back only now, so that a `${` inside a password is not taken for a reference.
    filled.into_iter().try_for_each(|setting| keys.insert(setting))
}

fn take_providers(keys: &mut Keys) -> Vec<Provider> {
    let list = keys.take(PROVIDERS);
    let names = list.iter().flat_map(|list| list.text().split(',')).map(str::trim);
    let provider = |name: &str| {
        let mut take = |key| keys.take(&format!("{PROVIDERS}.{name}.{key}"));
        Provider {
            name: name.to_owned(),
            class: take("class"),
            allowed_variables: take("param.allowlist.pattern"),
            allowed_paths: take("param.allowed.paths"),
        }
    };
    names.map(provider).collect()
}

fn filled_in(
    setting: &Setting,
    providers: &[Provider],
    keys: &mut Keys,
) -> Result<String, Problem> {
    let (mut filled, mut rest) = (String::new(), setting.text());
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inside, after)) = after.split_once('}')
    {
        filled.push_str(before);
        let reference = inside.split_once(':');
        let named = |name| providers.iter().rfind(|provider| provider.name == name);
        match reference.and_then(|(name, target)| Some((named(name)?, target))) {
            Some((provider, target)) => filled.push_str(provider.get(target, setting)?.expose()),
            None => {
                if reference.is_some() {
                    let note = "keeps its ${...} as it stands, since config.providers does not list that name";
                    keys.note(setting, note);
                }
                filled.extend(["${", inside, "}"]);
            }
        }
        rest = after;
    }
    Ok(filled + rest)
}

impl Provider {
    /// `target` is what follows the provider's name in a reference in `user`. Where Kafka finds
    /// no value it sends the reference itself. That can never be meant, so here it is an error.
    fn get(&self, target: &str, user: &Setting) -> Result<Secret, Problem> {
        let name = &self.name;
        let (path, key) = target.split_once(':').unwrap_or(("", target));
        let found = match self.kind(user)? {
            Kind::Variables if path.is_empty() => {
                self.check_variable(key)?;
                Secret::fetch("env", key)
            }
            Kind::Variables => Err(format!("a variable is written as ${{{name}:NAME}}")),
            _ if path.is_empty() => Err(format!("it must be written as ${{{name}:PATH:KEY}}")),
            Kind::PropertiesFile => {
                self.check_path(path)?;
                property(path, key)
            }
            Kind::Folder if key.contains('/') => Err("the file's name holds a slash".into()),
            Kind::Folder => {
                self.check_path(path)?;
                text_of_file(&format!("{path}/{key}"))
            }
        };
        found.map_err(|why| {
            user.problem(
                format_args!(
                    "has a reference to the provider {name} that cannot be filled in: {why}"
                ),
                "Correct the reference, or give this process the variable or file that it names",
            )
        })
    }

    fn kind(&self, user: &Setting) -> Result<Kind, Problem> {
        let name = &self.name;
        let class = self.class.as_ref().ok_or_else(|| {
            user.problem(
                format_args!("uses the provider {name}, which has no class"),
                format!("Set {PROVIDERS}.{name}.class"),
            )
        })?;
        let known = CLASSES.iter().find(|(known, _)| class.is_class(known));
        known.map(|(_, kind)| *kind).ok_or_else(|| {
            class.problem(
                "names Java code, which cannot run here",
                "Use Kafka's EnvVarConfigProvider, FileConfigProvider or DirectoryConfigProvider",
            )
        })
    }

    fn check_variable(&self, variable: &str) -> Result<(), Problem> {
        let Some(pattern) = &self.allowed_variables else { return Ok(()) };
        let whole = Regex::new(&format!("^(?:{})$", pattern.text())).map_err(|_| {
            pattern.problem(
                "is not a regular expression that can be read here",
                "Write it without look-around and back-references",
            )
        })?;
        if whole.is_match(variable) {
            return Ok(());
        }
        Err(pattern.problem(
            format_args!("does not allow the variable {variable}"),
            "Widen the pattern, or use another variable",
        ))
    }

    fn check_path(&self, path: &str) -> Result<(), Problem> {
        let Some(list) = &self.allowed_paths else { return Ok(()) };
        // Resolving links and `..` keeps a path from leading out of an allowed folder.
        let real = |path: &str| Path::new(path.trim()).canonicalize().ok();
        let mut allowed = list.text().split(',').filter_map(real);
        // A path that does not exist gets a better message when it is read.
        if real(path).is_none_or(|path| allowed.any(|folder| path.starts_with(folder))) {
            return Ok(());
        }
        Err(list.problem(format_args!("does not allow {path}"), "Add it, or use another path"))
    }
}

fn text_of_file(path: &str) -> Result<Secret, String> {
    let bytes =
        keys::read(path.as_ref()).map_err(|error| format!("cannot read {path}: {error}"))?;
    str::from_utf8(&bytes).map(Secret::of_file).map_err(|_| format!("{path} is not UTF-8"))
}

/// Unlike the client's own file, this one is UTF-8 to Kafka. The last line with the key wins.
fn property(path: &str, key: &str) -> Result<Secret, String> {
    let properties = properties::parse_text(text_of_file(path)?.expose())
        .map_err(|problem| problem.within(path).what)?;
    let found = properties.into_iter().rfind(|property| property.key == key);
    found.map(|property| Secret::new(property.value)).ok_or(format!("{path} has no key {key}"))
}
