//! The configuration file's tables, with the variables that override them.

use std::collections::BTreeMap;
use std::num::{NonZeroU8, NonZeroU32};
use std::path::{Path, PathBuf};

use config::{Environment, FileFormat};
use serde::Deserialize;

use super::errors::Origins;
use super::values::{Interval, List, Listen, Properties};
use crate::problem::Problem;
use crate::secret::Secret;
use crate::store::{StoreSettings, Stores};

/// Kubernetes never puts two underscores in the variables that it injects, so these can be strict.
pub const VARIABLE_PREFIX: &str = "SPARK_OFFSET_SYNC__";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub listen: Option<Listen>,
    pub partition_metrics: bool,
    pub defaults: QueryTable,
    pub clusters: BTreeMap<String, ClusterTable>,
    pub stores: BTreeMap<String, StoreSettings>,
    pub queries: BTreeMap<String, QueryTable>,
    pub replicas: Option<ReplicasTable>,
    pub listener: Option<ListenerTable>,
    #[serde(skip)]
    origins: Origins,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterTable {
    pub bootstrap_server: Option<String>,
    pub command_config: Option<PathBuf>,
    pub properties: Properties,
    pub connections: Option<NonZeroU8>,
    pub max_commits_per_second: Option<NonZeroU32>,
    pub search_by_time: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueryTable {
    pub checkpoint: Option<String>,
    pub cluster: Option<String>,
    pub group: Option<String>,
    pub take_over: Option<bool>,
    pub poll_interval: Option<Interval>,
    pub stall_after: Option<Interval>,
    pub sources: Option<List>,
    pub exclude_sources: Option<List>,
    pub topics: Option<List>,
    pub exclude_topics: Option<List>,
    pub exclude: Option<List>,
    pub max_depth: Option<u8>,
    pub rescan_interval: Option<Interval>,
    pub retire_after: Option<Interval>,
    pub newest_wins: Option<bool>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReplicasTable {
    pub topic: String,
    pub group: Option<String>,
    pub cluster: Option<String>,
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
        let variables = std::env::vars_os()
            .map(|(name, value)| {
                (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
            })
            .filter(|(name, _)| name.starts_with(VARIABLE_PREFIX));
        let text = path.map(read).transpose()?.unwrap_or_default();
        Self::parse(path, &text, variables.collect())
    }

    pub fn parse(
        path: Option<&Path>,
        text: &str,
        variables: config::Map<String, String>,
    ) -> Result<Self, Problem> {
        let origins = Origins::new(path, variables.keys().cloned().collect());
        let prefix = VARIABLE_PREFIX.trim_end_matches('_');
        config::Config::builder()
            .add_source(config::File::from_str(
                text.trim_start_matches('\u{feff}'),
                FileFormat::Toml,
            ))
            .add_source(Environment::with_prefix(prefix).separator("__").source(Some(variables)))
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(|error| origins.explain(error))
            .map(|file| Self { origins, ..file })
    }

    /// Puts the key, and the file or variable that sets it, in front of a problem.
    pub fn locate(&self, problem: Problem, key: &str) -> Problem {
        self.origins.locate(problem, key)
    }

    pub fn open_stores(&self) -> Result<Stores, Problem> {
        Stores::new(&self.stores).map_err(|problem| self.origins.in_file(problem))
    }

    /// A checkpoint does not name its cluster, so only a single one goes without saying.
    pub fn cluster_named(&self, name: Option<&str>) -> Result<String, Problem> {
        let known: Vec<_> = self.clusters.keys().map(String::as_str).collect();
        let what = match (name, &known[..]) {
            (Some(name), _) if known.contains(&name) => return Ok(name.into()),
            (None, &[only]) => return Ok(only.into()),
            (Some(name), _) => format!("there is no cluster {name}"),
            (None, _) => "several clusters are configured, and none is named".into(),
        };
        Err(Problem::configuration(
            what,
            format!("Set `cluster` or --cluster to one of: {}", known.join(", ")),
        ))
    }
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
