//! Typed, strict settings from flags, variables and a file, in that order. No network.

mod errors;
mod file;
mod group_name;
mod query;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use file::{ClusterTable, File, QueryTable, ReplicasTable};
pub use group_name::GroupTemplate;
pub use query::Query;
pub use values::{parse_duration, parse_listen};

use crate::kafka::security::ClientSettings;
use crate::offsets::is_topic_name;
use crate::problem::Problem;
use crate::store::{Pattern, StoreSettings, Stores};

/// The name of a cluster that only flags describe.
const DEFAULT_CLUSTER: &str = "default";
const MAX_COMMITS_PER_SECOND: u32 = 1000;
const REPLICAS_GROUP: &str = "spark-offset-sync-replicas";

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
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterSettings {
    pub client: ClientSettings,
    pub connections: NonZeroU8,
    pub max_commits_per_second: u32,
}

/// Where replicas meet to share the queries.
#[derive(Clone, Debug, PartialEq)]
pub struct Replicas {
    pub cluster: String,
    pub client: ClientSettings,
    pub topic: String,
    pub group: String,
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self, Problem> {
        Self::resolve(flags, File::load(flags.config.as_deref())?)
    }

    /// A group that the cluster's ACLs most likely cover, for the client to call its own.
    pub fn idle_group(&self, cluster: &str) -> String {
        let query = self.queries.iter().find(|query| query.cluster == cluster);
        query.map_or_else(
            || env!("CARGO_PKG_NAME").into(),
            |query| query.group.render("offset-sync"),
        )
    }

    fn resolve(flags: &Flags, mut file: File) -> Result<Self, Problem> {
        apply_cluster_flags(flags, &mut file)?;
        file.open_stores()?;
        let queries = queries(flags, &file)?;
        query::refuse_shared_groups(&queries)?;
        let mut clusters = BTreeMap::new();
        for (name, table) in &file.clusters {
            if queries.iter().any(|query| query.cluster == *name) {
                let settings = ClusterSettings {
                    client: client_settings(&file, name)?,
                    connections: table.connections.unwrap_or(NonZeroU8::MIN),
                    max_commits_per_second: table
                        .max_commits_per_second
                        .map_or(MAX_COMMITS_PER_SECOND, u32::from),
                };
                clusters.insert(name.clone(), settings);
            }
        }
        Ok(Self {
            clusters,
            queries,
            listen: flags.listen.or(file.listen.map(|listen| listen.0)),
            partition_metrics: file.partition_metrics,
            replicas: file.replicas.as_ref().map(|table| replicas(table, &file)).transpose()?,
            stores: file.stores,
        })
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

fn replicas(table: &ReplicasTable, file: &File) -> Result<Replicas, Problem> {
    if !is_topic_name(&table.topic) {
        let problem = Problem::configuration(
            "is missing, or is no topic's name",
            "Name a small topic that holds no data",
        );
        return Err(file.locate(problem, "replicas.topic"));
    }
    let group = table.group.as_deref().unwrap_or(REPLICAS_GROUP);
    GroupTemplate::parse(group).map_err(|problem| file.locate(problem, "replicas.group"))?;
    let cluster = file.cluster_named(table.cluster.as_deref().or(file.defaults.cluster.as_deref()));
    let cluster = cluster.map_err(|problem| file.locate(problem, "replicas.cluster"))?;
    Ok(Replicas {
        client: client_settings(file, &cluster)?,
        cluster,
        topic: table.topic.clone(),
        group: group.into(),
    })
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
        configured.push(Arc::new(Query::resolve(Some(name), table, flags, file)?));
    }
    if flags.checkpoints.is_empty() {
        if configured.is_empty() {
            return Err(Problem::configuration(
                "there is no checkpoint to read",
                "Give one as an argument, or as `checkpoint` in a [queries.NAME] table of the --config file",
            ));
        }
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
            chosen.push(Arc::new(Query::resolve(None, &table, flags, file)?));
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests;
