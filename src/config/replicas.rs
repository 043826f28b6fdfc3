//! The `[replicas]` table.

use super::file::{File, ReplicasTable};
use super::template::Template;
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
}

pub fn resolve(table: &ReplicasTable, file: &File) -> Result<Replicas, Problem> {
    if !is_topic_name(&table.topic) {
        let problem = Problem::configuration(
            "is missing, or is no topic's name",
            "Name a small topic that holds no data",
        );
        return Err(file.locate(problem, "replicas.topic"));
    }
    let group = table.group.as_deref().unwrap_or(REPLICAS_GROUP);
    Template::parse_group(group).map_err(|problem| file.locate(problem, "replicas.group"))?;
    let cluster = table
        .cluster
        .as_deref()
        .map_or_else(|| file.default_cluster(), |name| file.cluster_named(Some(name)));
    let cluster = cluster.map_err(|problem| file.locate(problem, "replicas.cluster"))?;
    Ok(Replicas {
        client: file.client_settings(&cluster)?,
        cluster,
        topic: table.topic.clone(),
        group: group.into(),
    })
}
