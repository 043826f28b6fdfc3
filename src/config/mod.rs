//! Typed, strict settings from flags, variables and a file, in that order. No network.

mod errors;
mod file;
mod group_name;
mod listener;
mod query;
mod replicas;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use file::{ClusterTable, File, QueryTable};
pub use group_name::GroupTemplate;
pub use listener::Listener;
use query::Layers;
pub use query::{Query, Rules};
pub use replicas::Replicas;
#[cfg(test)]
pub use tests::from_text;
pub use values::{parse_duration, parse_listen};

use crate::kafka::security::ClientSettings;
use crate::problem::Problem;
use crate::store::{Pattern, StoreSettings, Stores};

/// The name of a cluster that only flags describe.
const DEFAULT_CLUSTER: &str = "default";
const MAX_COMMITS_PER_SECOND: u32 = 1000;

/// What the command line says, which beats everything else.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub config: Option<PathBuf>,
    pub checkpoints: Vec<String>,
    pub cluster: Option<String>,
    pub bootstrap_server: Option<String>,
    pub command_config: Option<PathBuf>,
    pub group: Option<String>,
    pub poll_interval: Option<Duration>,
    pub stall_after: Option<Duration>,
    pub take_over: bool,
    pub listen: Option<SocketAddr>,
}

#[derive(Clone, Debug)]
pub struct Config {
    /// Only those that a query uses.
    pub clusters: BTreeMap<String, ClusterSettings>,
    pub stores: BTreeMap<String, StoreSettings>,
    pub queries: Vec<Arc<Query>>,
    pub listen: Option<SocketAddr>,
    pub partition_metrics: bool,
    pub replicas: Option<Replicas>,
    pub listener: Option<Listener>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterSettings {
    pub client: ClientSettings,
    pub connections: NonZeroU8,
    pub max_commits_per_second: u32,
    pub searches_by_time: bool,
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self, Problem> {
        Self::resolve(flags, File::load(flags.config.as_deref())?)
    }

    /// A group that the cluster's ACLs most likely cover, for the client to call its own.
    pub fn idle_group(&self, cluster: &str) -> String {
        let rules = self.rules().find(|rules| rules.cluster == cluster);
        rules.map_or_else(
            || env!("CARGO_PKG_NAME").into(),
            |rules| rules.group.render("offset-sync"),
        )
    }

    /// How to commit a query that only its listener tells of, if that is allowed.
    pub fn unwatched(&self) -> Option<&Arc<Rules>> {
        self.listener.as_ref()?.unwatched.as_ref()
    }

    fn rules(&self) -> impl Iterator<Item = &Arc<Rules>> {
        self.queries.iter().map(|query| &query.rules).chain(self.unwatched())
    }

    fn resolve(flags: &Flags, mut file: File) -> Result<Self, Problem> {
        apply_cluster_flags(flags, &mut file)?;
        file.open_stores()?;
        let queries = queries(flags, &file)?;
        query::refuse_shared_groups(&queries)?;
        let mut config = Self {
            clusters: BTreeMap::new(),
            stores: file.stores.clone(),
            queries,
            listen: flags.listen.or(file.listen.map(|listen| listen.0)),
            partition_metrics: file.partition_metrics,
            listener: file
                .listener
                .as_ref()
                .map(|table| listener::resolve(table, flags, &file))
                .transpose()?,
            replicas: file
                .replicas
                .as_ref()
                .map(|table| replicas::resolve(table, &file))
                .transpose()?,
        };
        if config.rules().next().is_none() {
            return Err(Problem::configuration(
                "there is no checkpoint to read",
                "Give one as an argument, or as `checkpoint` in a [queries.NAME] table of the --config file",
            ));
        }
        for (name, table) in &file.clusters {
            if config.rules().any(|rules| rules.cluster == *name) {
                let settings = ClusterSettings {
                    client: client_settings(&file, name)?,
                    connections: table.connections.unwrap_or(NonZeroU8::MIN),
                    searches_by_time: table.search_by_time.unwrap_or(true),
                    max_commits_per_second: table
                        .max_commits_per_second
                        .map_or(MAX_COMMITS_PER_SECOND, u32::from),
                };
                config.clusters.insert(name.clone(), settings);
            }
        }
        Ok(config)
    }
}

/// For a command that reaches no cluster.
pub fn load_stores(flags: &Flags) -> Result<Stores, Problem> {
    File::load(flags.config.as_deref())?.open_stores()
}

/// For a command that reads no checkpoint.
pub fn load_cluster(flags: &Flags) -> Result<ClientSettings, Problem> {
    let mut file = File::load(flags.config.as_deref())?;
    apply_cluster_flags(flags, &mut file)?;
    client_settings(&file, &file.cluster_named(file.defaults.cluster.as_deref())?)
}

fn apply_cluster_flags(flags: &Flags, file: &mut File) -> Result<(), Problem> {
    if flags.cluster.is_some() {
        file.defaults.cluster.clone_from(&flags.cluster);
    }
    if file.clusters.is_empty() {
        let name = flags.cluster.clone().unwrap_or_else(|| DEFAULT_CLUSTER.into());
        file.clusters.insert(name, ClusterTable::default());
    }
    if flags.bootstrap_server.is_some() || flags.command_config.is_some() {
        let name = file.cluster_named(file.defaults.cluster.as_deref())?;
        let cluster = file.clusters.entry(name).or_default();
        cluster.bootstrap_server =
            flags.bootstrap_server.clone().or(cluster.bootstrap_server.take());
        cluster.command_config = flags.command_config.clone().or(cluster.command_config.take());
    }
    Ok(())
}

fn client_settings(file: &File, name: &str) -> Result<ClientSettings, Problem> {
    let ClusterTable { bootstrap_server, command_config, properties, .. } = &file.clusters[name];
    ClientSettings::resolve(bootstrap_server.as_deref(), command_config.as_deref(), &properties.0)
        .map_err(|problem| file.locate(problem, &format!("clusters.{name}")))
}

/// Checkpoints on the command line take the place of the file's, but keep their settings there.
fn queries(flags: &Flags, file: &File) -> Result<Vec<Arc<Query>>, Problem> {
    if file.defaults.checkpoint.is_some() {
        let problem =
            Problem::configuration("is not a default", "Move it to a [queries.NAME] table");
        return Err(file.locate(problem, "defaults.checkpoint"));
    }
    let mut configured = Vec::new();
    for (name, table) in &file.queries {
        configured.push(Layers { flags, name: Some(name), table, file }.query()?);
    }
    if flags.checkpoints.is_empty() {
        return Ok(configured);
    }
    let mut chosen = Vec::<Arc<Query>>::new();
    for checkpoint in &flags.checkpoints {
        let pattern = Pattern::parse(checkpoint)?;
        if !chosen.iter().any(|query| query.checkpoint == pattern) {
            chosen.extend(configured.iter().filter(|query| query.checkpoint == pattern).cloned());
        }
        if !chosen.iter().any(|query| query.checkpoint == pattern) {
            let table =
                QueryTable { checkpoint: Some(checkpoint.clone()), ..QueryTable::default() };
            chosen.push(Layers { flags, name: None, table: &table, file }.query()?);
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests;
