//! The flags that several subcommands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::config::{Flags, parse_duration};

#[derive(Args)]
pub struct ClusterFlags {
    /// A TOML file of clusters, stores and queries
    #[arg(long, value_name = "FILE", env = "SPARK_OFFSET_SYNC_CONFIG")]
    config: Option<PathBuf>,
    /// Kafka brokers, with commas between them
    #[arg(long, value_name = "HOST:PORT", env = "SPARK_OFFSET_SYNC_BOOTSTRAP_SERVER")]
    bootstrap_server: Option<String>,
    /// Kafka client properties, as Kafka's own tools take them
    #[arg(long, value_name = "FILE", env = "SPARK_OFFSET_SYNC_COMMAND_CONFIG")]
    command_config: Option<PathBuf>,
    /// Which of the configuration's clusters to use where a query names none
    #[arg(long, value_name = "NAME", env = "SPARK_OFFSET_SYNC_CLUSTER")]
    cluster: Option<String>,
}

#[derive(Args)]
pub struct QueryFlags {
    /// A job's checkpointLocation, or a glob over many, in place of the configuration's queries
    #[arg(value_name = "CHECKPOINT", env = "SPARK_OFFSET_SYNC_CHECKPOINT", hide_env_values = true)]
    checkpoints: Vec<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// The consumer group, which may use {name}, {job}, {topics}, {1}, {2} and so on [default: spark-{name}]
    #[arg(long, value_name = "TEMPLATE", env = "SPARK_OFFSET_SYNC_GROUP")]
    group: Option<String>,
    /// How often to look at each checkpoint [default: 5s, and less often while a job is idle]
    #[arg(long, value_name = "DURATION", env = "SPARK_OFFSET_SYNC_POLL_INTERVAL", value_parser = parse_duration)]
    poll_interval: Option<Duration>,
    /// How long a job may leave records waiting before it counts as stalled [default: learned]
    #[arg(long, value_name = "DURATION", env = "SPARK_OFFSET_SYNC_STALL_AFTER", value_parser = parse_duration)]
    stall_after: Option<Duration>,
}

impl From<ClusterFlags> for Flags {
    fn from(flags: ClusterFlags) -> Self {
        let ClusterFlags { config, bootstrap_server, command_config, cluster } = flags;
        Self { config, bootstrap_server, command_config, cluster, ..Self::default() }
    }
}

impl From<QueryFlags> for Flags {
    fn from(
        QueryFlags { checkpoints, cluster, group, poll_interval, stall_after }: QueryFlags,
    ) -> Self {
        Self { checkpoints, group, poll_interval, stall_after, ..cluster.into() }
    }
}
