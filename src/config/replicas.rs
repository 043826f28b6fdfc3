//! The `[replicas]` table.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use super::file::{File, ReplicasTable};
use super::query::Query;
use super::template::Template;
use crate::checkpoint::QueryTag;
use crate::kafka::security::ClientSettings;
use crate::offsets::is_topic_name;
use crate::problem::Problem;

const REPLICAS_GROUP: &str = "spark-offset-sync-replicas";

/// Where replicas meet to share the queries.
#[derive(Clone, Debug, PartialEq)]
pub struct Replicas {
    pub cluster: String,
    pub client: ClientSettings,
    pub topic: String,
    pub group: String,
    /// Where the peers reach this replica, if not at its own address.
    pub advertise: Option<SocketAddr>,
    /// The same for replicas that find the same checkpoints, and give them the same groups.
    pub fingerprint: String,
}

impl ReplicasTable {
    pub fn resolve(&self, file: &File, queries: &[Arc<Query>]) -> Result<Replicas, Problem> {
        if !is_topic_name(&self.topic) {
            let (what, next) =
                ("is missing, or is no topic's name", "Name a small topic that holds no data");
            return Err(file.locate(Problem::configuration(what, next), "replicas.topic"));
        }
        let group = self.group.as_deref().unwrap_or(REPLICAS_GROUP);
        Template::parse_group(group).map_err(|problem| file.locate(problem, "replicas.group"))?;
        let named = self.cluster.as_deref().map(|name| file.cluster_named(Some(name)));
        let cluster = named.unwrap_or_else(|| file.default_cluster());
        let cluster = cluster.map_err(|problem| file.locate(problem, "replicas.cluster"))?;
        let naming = BTreeSet::from_iter(queries.iter().map(|query| query.naming_as_text()));
        let naming = QueryTag::hash_of(&String::from_iter(naming));
        Ok(Replicas {
            client: file.cluster_settings(&cluster)?.client,
            cluster,
            topic: self.topic.clone(),
            group: group.into(),
            advertise: self.advertise,
            fingerprint: format!("{}-{naming}", env!("CARGO_PKG_NAME")),
        })
    }
}
