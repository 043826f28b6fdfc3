//! The configuration file's tables, with the variables that override them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::{Path, PathBuf};

use config::{Environment, FileFormat};
use serde::Deserialize;

use super::ClusterSettings;
use super::errors::{Origins, VARIABLE_PREFIX};
use super::values::{Properties, list, listen};
use crate::kafka::security::ClientSettings;
use crate::problem::Problem;
use crate::secret::Secret;
use crate::store::{StoreSettings, Stores};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    #[serde(deserialize_with = "listen")]
    pub listen: Option<SocketAddr>,
    pub partition_metrics: bool,
    pub defaults: QueryTable,
    pub clusters: BTreeMap<String, ClusterTable>,
    pub stores: BTreeMap<String, StoreSettings>,
    pub queries: BTreeMap<String, QueryTable>,
    pub overrides: BTreeMap<String, QueryTable>,
    pub replicas: Option<ReplicasTable>,
    pub listener: Option<ListenerTable>,
    #[serde(skip)]
    pub origins: Origins,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterTable {
    pub bootstrap_server: Option<String>,
    pub command_config: Option<PathBuf>,
    pub properties: Properties,
    pub connections: Option<NonZeroU8>,
    pub max_commits_per_second: Option<NonZeroU32>,
    pub max_members: Option<u16>,
    pub search_by_time: Option<bool>,
}

/// `Rules` knows its keys.
pub type QueryTable = config::Map<String, config::Value>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReplicasTable {
    pub topic: String,
    pub group: Option<String>,
    pub cluster: Option<String>,
    pub advertise: Option<SocketAddr>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListenerTable {
    pub token: Option<Secret>,
    pub commit_unwatched: bool,
    pub max_queries: Option<NonZeroU32>,
}

impl File {
    pub fn load(path: Option<&Path>) -> Result<Self, Problem> {
        let text_of = |it: OsString| it.to_string_lossy().into_owned();
        let variables = std::env::vars_os()
            .map(|(name, value)| (text_of(name), text_of(value)))
            // Helm renders a value that is not set as an empty one.
            .filter(|(name, value)| name.starts_with(VARIABLE_PREFIX) && !is_unset(name, value));
        let text = path.map(read).transpose()?.unwrap_or_default();
        Self::parse(path, &text, variables.collect())
    }

    pub fn parse(
        path: Option<&Path>,
        text: &str,
        variables: config::Map<String, String>,
    ) -> Result<Self, Problem> {
        let file = path.map(|path| path.display().to_string());
        let origins = Origins { file, variables: variables.keys().cloned().collect() };
        let (prefix, text) =
            (VARIABLE_PREFIX.trim_end_matches('_'), text.trim_start_matches('\u{feff}'));
        config::Config::builder()
            .add_source(config::File::from_str(text, FileFormat::Toml))
            .add_source(Environment::with_prefix(prefix).separator("__").source(Some(variables)))
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(|error| origins.explain(error, ""))
            .map(|file| Self { origins, ..file })
    }

    /// Puts the key, and the file or variable that sets it, in front of a problem.
    pub fn locate(&self, problem: Problem, key: &str) -> Problem {
        self.origins.locate(problem, key)
    }

    pub fn open_stores(&self) -> Result<Stores, Problem> {
        Stores::new(&self.stores).map_err(|problem| self.origins.in_file(problem))
    }

    pub fn cluster_settings(&self, name: &str) -> Result<ClusterSettings, Problem> {
        let table = &self.clusters[name];
        let (servers, file) = (table.bootstrap_server.as_deref(), table.command_config.as_deref());
        let client = ClientSettings::resolve(servers, file, &table.properties.0);
        Ok(ClusterSettings {
            client: client.map_err(|problem| self.locate(problem, &format!("clusters.{name}")))?,
            connections: table.connections.unwrap_or(NonZeroU8::MIN),
            max_commits_per_second: table.max_commits_per_second.map_or(1000, u32::from),
            max_members: table.max_members.unwrap_or(100),
            searches_by_time: table.search_by_time.unwrap_or(true),
        })
    }

    pub fn clusters_named(&self, mut names: Vec<String>) -> Result<Vec<String>, Problem> {
        // A name may itself hold a comma.
        if self.clusters.contains_key(&names.join(",")) {
            return Ok(vec![names.join(",")]);
        }
        if names.is_empty() {
            return Err(Problem::configuration("names no cluster", "Name one, or remove the key"));
        }
        names.sort();
        names.dedup();
        names.iter().map(|name| self.cluster_named(Some(name))).collect()
    }

    /// For what needs exactly one cluster, and has no evidence to go by.
    pub fn default_cluster(&self) -> Result<String, Problem> {
        let names = self.defaults.get("cluster").and_then(|it| list(it.clone()).ok());
        let names = names.map(|names| self.clusters_named(names)).transpose()?;
        self.cluster_named(names.filter(|names| names.len() == 1).as_ref().map(|names| &*names[0]))
    }

    /// Only a single cluster goes without saying.
    pub fn cluster_named(&self, name: Option<&str>) -> Result<String, Problem> {
        let known: Vec<_> = self.clusters.keys().map(String::as_str).collect();
        let what = match (name, &known[..]) {
            (Some(name), _) if known.contains(&name) => return Ok(name.into()),
            (None, &[only]) => return Ok(only.into()),
            (Some(name), _) => format!("there is no cluster {name}"),
            (None, _) => "several clusters are configured, and none is named".into(),
        };
        let next = format!("Set `cluster` or --cluster to one of: {}", known.join(", "));
        Err(Problem::configuration(what, next))
    }
}

/// An empty Kafka property is passed on, so that an empty `security.protocol` cannot mean plaintext.
fn is_unset(name: &str, value: &str) -> bool {
    value.is_empty() && !name.contains("__PROPERTIES__")
}

fn read(path: &Path) -> Result<String, Problem> {
    std::fs::read_to_string(path).map_err(|error| {
        let next = match error.kind() {
            std::io::ErrorKind::InvalidData => "Save it as UTF-8",
            _ => "Check the path given to --config, and that this user may read it",
        };
        Problem::configuration(format!("cannot read {}: {error}", path.display()), next)
    })
}
