//! `check`: tries each step of a sync without writing, and says how to fix those that fail.

mod checkpoint;
mod connection;
mod kafka;
mod list;
mod permissions;

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Args;
use futures::future::{join, join_all};
use futures::{StreamExt, stream};

use self::connection::Connection;
use self::list::{CONFIGURATION, Checklist, count};
use super::flags::QueryFlags;
use crate::config::{ClusterSettings, Config, Flags, Replicas};
use crate::daemon::Desired;
use crate::problem::Problem;
use crate::store::Stores;

const QUERIES_AT_ONCE: usize = 32;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    queries: QueryFlags,
    /// Check the configuration alone, and reach neither a store nor Kafka
    #[arg(long)]
    offline: bool,
    /// Check as for `run --take-over`
    #[arg(long, env = "SPARK_OFFSET_SYNC_TAKE_OVER")]
    take_over: bool,
}

pub async fn run(
    Arguments { queries, offline, take_over }: Arguments,
) -> Result<ExitCode, Problem> {
    let config = Config::load(&Flags { take_over, ..queries.into() })?;
    let mut list = Checklist::default();
    for (name, ClusterSettings { client: settings, .. }) in &config.clusters {
        let queries = config.queries.iter().filter(|query| query.rules.cluster == *name);
        list.add([CONFIGURATION.ok(format!(
            "cluster {name} at {}, {}, for {}",
            settings.bootstrap_server(),
            settings.security(),
            count(queries.count(), "checkpoint location"),
        ))]);
        list.add(settings.notes().iter().map(|note| CONFIGURATION.note(note)));
    }
    if !offline {
        check_queries(&config, &mut list).await?;
        if let Some(replicas) = &config.replicas {
            check_replicas(replicas, &mut list).await?;
        }
    }
    list.finish();
    Ok(if list.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn check_queries(config: &Config, list: &mut Checklist) -> Result<(), Problem> {
    let stores = Stores::new(&config.stores)?;
    // Every checkpoint is read before any log end, or a busy job would seem to be past it.
    let read_all = async {
        let desired = Desired::find(config, &stores).await;
        let reads = desired.tasks.values().map(|assignment| checkpoint::read(assignment, &stores));
        let readings: Vec<_> = stream::iter(reads).buffered(QUERIES_AT_ONCE).collect().await;
        (desired, readings)
    };
    let connect_all = join_all(config.clusters.iter().map(async |(name, settings)| {
        Ok((name, Connection::open(&settings.client, &config.idle_group(name)).await?))
    }));
    let ((desired, readings), connections) = join(read_all, connect_all).await;
    let connections = connections.into_iter().collect::<Result<BTreeMap<_, _>, Problem>>()?;

    for (unassigned, problem) in desired.unassigned {
        list.heading(&unassigned.checkpoint);
        list.add(checkpoint::failure(problem));
        list.add(connections[&unassigned.cluster].lines.clone());
    }
    let checks = desired.tasks.values().zip(readings).map(async |(assignment, reading)| {
        let connection = &connections[&assignment.rules.cluster];
        let mut lines = reading.lines;
        if !reading.is_retired {
            lines.extend(connection.lines.clone());
            lines.extend(
                kafka::check(connection.cluster.as_ref(), assignment, &reading.offsets).await,
            );
        }
        (assignment, lines)
    });
    let mut checks = stream::iter(checks).buffered(QUERIES_AT_ONCE);
    while let Some((assignment, lines)) = checks.next().await {
        list.heading(&format!("{} -> group {}", assignment.origin, assignment.group));
        list.add(lines);
    }
    Ok(())
}

async fn check_replicas(replicas: &Replicas, list: &mut Checklist) -> Result<(), Problem> {
    let Connection { cluster, lines } = Connection::open(&replicas.client, &replicas.group).await?;
    list.heading(&format!("replicas -> group {}", replicas.group));
    list.add(lines);
    if let Some(cluster) = cluster {
        list.add(kafka::check_replicas(&cluster, replicas).await);
    }
    Ok(())
}
