//! Typed, strict settings from flags, variables and a file, in that order. No network.

mod errors;
mod file;
mod flags;
mod listener;
mod names;
mod query;
mod replicas;
mod rules;
mod schedule;
mod template;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::NonZeroU8;
use std::sync::Arc;

use file::{ClusterTable, File};
pub use flags::Flags;
pub use listener::Listener;
pub use names::{Names, join_topics};
pub use query::Query;
use query::SharedLayers;
pub use replicas::Replicas;
pub use rules::Rules;
pub use template::Template;
#[cfg(test)]
pub use tests::load_with;
pub use values::{parse_duration, parse_listen};

use crate::kafka::security::ClientSettings;
use crate::problem::Problem;
use crate::store::{StoreSettings, Stores};

/// The name of a cluster that only flags describe.
const DEFAULT_CLUSTER: &str = "default";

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
    pub max_members: u16,
    pub searches_by_time: bool,
}

impl Config {
    pub fn load(flags: &Flags) -> Result<Self, Problem> {
        Self::load_any(flags, false)?.unless_empty()
    }

    /// It may have no query, and it has the clusters that none uses if `has_every_cluster` says so.
    pub fn load_any(flags: &Flags, has_every_cluster: bool) -> Result<Self, Problem> {
        Self::resolve(flags, File::load(flags.config.as_deref())?, has_every_cluster)
    }

    /// A group that the cluster's ACLs most likely cover, for the client to call its own.
    pub fn idle_group(&self, cluster: &str) -> String {
        let word = || "offset-sync".to_owned();
        let names =
            Names { topics: Some(word()), wildcards: vec![word(); 9], ..Names::plain(&word()) };
        let query =
            self.queries.iter().find(|query| query.clusters().iter().any(|it| *it == cluster));
        let rules = query.map(|query| &query.rules).or(self.unwatched());
        rules
            .and_then(|rules| rules.group.render_group(&names))
            .unwrap_or(env!("CARGO_PKG_NAME").into())
    }

    /// How to commit a query that only its listener tells of, if that is allowed.
    pub fn unwatched(&self) -> Option<&Arc<Rules>> {
        self.listener.as_ref()?.unwatched.as_ref()
    }

    fn unless_empty(self) -> Result<Self, Problem> {
        Some(self).filter(|it| !it.clusters.is_empty()).ok_or_else(|| Problem::configuration(
            "there is no checkpoint to read",
            "Give one as an argument, or as `checkpoint` in a [queries.NAME] table of the --config file",
        ))
    }

    fn resolve(flags: &Flags, mut file: File, has_every_cluster: bool) -> Result<Self, Problem> {
        apply_cluster_flags(flags, &mut file)?;
        file.open_stores()?;
        let shared = SharedLayers::new(flags, &file)?;
        let queries = Query::all(flags, &file, &shared)?;
        let listener =
            file.listener.as_ref().map(|it| it.resolve(flags, &file, &shared)).transpose()?;
        let replicas = file.replicas.as_ref().map(|it| it.resolve(&file, &queries)).transpose()?;
        let unwatched = listener.iter().flat_map(|it| &it.unwatched).flat_map(|it| &it.clusters);
        let used = queries.iter().flat_map(|query| query.clusters()).chain(unwatched);
        let names =
            BTreeSet::from_iter(used.chain(file.clusters.keys().filter(|_| has_every_cluster)));
        let clusters =
            names.into_iter().map(|name| Ok((name.clone(), file.cluster_settings(name)?)));
        let clusters = clusters.collect::<Result<_, Problem>>()?;
        let File { stores, listen, partition_metrics, .. } = file;
        let listen = flags.listen.or(listen);
        Ok(Self { clusters, stores, queries, listen, partition_metrics, listener, replicas })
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
    Ok(file.cluster_settings(&file.default_cluster()?)?.client)
}

fn apply_cluster_flags(flags: &Flags, file: &mut File) -> Result<(), Problem> {
    if let Some(name) = &flags.cluster {
        file.defaults.insert("cluster".into(), vec![name.clone()].into());
    }
    if file.clusters.is_empty() {
        let name = flags.cluster.clone().unwrap_or_else(|| DEFAULT_CLUSTER.into());
        file.clusters.insert(name, ClusterTable::default());
    }
    if flags.bootstrap_server.is_some() || flags.command_config.is_some() {
        let name = file.default_cluster()?;
        let cluster = file.clusters.entry(name).or_default();
        cluster.bootstrap_server =
            flags.bootstrap_server.clone().or(cluster.bootstrap_server.take());
        cluster.command_config = flags.command_config.clone().or(cluster.command_config.take());
    }
    Ok(())
}

#[cfg(test)]
mod tests;
