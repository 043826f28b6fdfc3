//! `check`: tries each step of a sync without writing, and says how to fix those that fail.

mod checkpoint;
mod connection;
mod kafka;
mod list;
mod permissions;

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Args;
use futures::future::join_all;
use futures::{StreamExt, stream};

use self::connection::Connection;
use self::list::{CLUSTER, CONFIGURATION, Checklist, Format};
use super::flags::QueryFlags;
use crate::config::{ClusterSettings, Config, Flags, Replicas};
use crate::daemon::{Daemon, RealConnector};
use crate::group::Mode;
use crate::problem::Problem;
use crate::report::{Report, Reporter};
use crate::store::{Location, Stores};
use crate::task::Standing;
use crate::text::count;

const QUERIES_AT_ONCE: usize = 32;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    queries: QueryFlags,
    /// Check the configuration alone, and reach neither a store nor Kafka
    #[arg(long, env = "SPARK_OFFSET_SYNC_OFFLINE")]
    offline: bool,
    /// Check as for `run --take-over`
    #[arg(long, env = "SPARK_OFFSET_SYNC_TAKE_OVER")]
    take_over: bool,
    /// Print only the failures and warnings
    #[arg(long, env = "SPARK_OFFSET_SYNC_ONLY_PROBLEMS")]
    only_problems: bool,
    /// A table for people, or one line of JSON
    #[arg(long, default_value = "table", env = "SPARK_OFFSET_SYNC_FORMAT")]
    format: Format,
}

pub async fn run(
    Arguments { queries, offline, take_over, only_problems, format }: Arguments,
) -> Result<ExitCode, Problem> {
    let config = Config::load(&Flags { take_over, ..queries.into() })?;
    if offline {
        check_store_files(&config)?;
    }
    let mut list = Checklist::new(format, only_problems);
    for (name, ClusterSettings { client: settings, .. }) in &config.clusters {
        let queries = config.queries.iter().filter(|query| query.clusters().contains(&name));
        list.add_configuration([CONFIGURATION.ok(format!(
            "cluster {name} at {}, {}, for {}",
            settings.bootstrap_server(),
            settings.security(),
            count(queries.count(), "checkpoint location"),
        ))]);
        list.add_configuration(settings.notes().iter().map(|note| CONFIGURATION.note(note)));
    }
    if !offline {
        check_queries(&config, &mut list).await?;
        if let Some(replicas) = &config.replicas {
            check_replicas(replicas, &mut list).await?;
        }
    }
    Ok(if list.finish() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Without `--offline`, the same faults show under each query's `store` step.
fn check_store_files(config: &Config) -> Result<(), Problem> {
    let stores = Stores::new(&config.stores)?;
    config.queries.iter().try_for_each(|query| stores.check_offline(query.checkpoint.root()))
}

/// It looks at the jobs as `lag` does, so that the two agree.
async fn check_queries(config: &Config, list: &mut Checklist) -> Result<(), Problem> {
    let connections = join_all(config.clusters.iter().map(async |(name, settings)| {
        Ok((name, Connection::open(&settings.client, &config.idle_group(name)).await?))
    }));
    let connections = connections.await.into_iter().collect::<Result<BTreeMap<_, _>, Problem>>()?;
    let opened =
        connections.iter().map(|(name, it)| ((*name).clone(), it.cluster.clone())).collect();
    let daemon = Daemon::new(config.clone(), Mode::Observe, RealConnector { opened })?;
    let pass = daemon.once().await;
    let mut report = Reporter::new(daemon.registry()).report_once(pass.statuses).await;
    list.add_configuration(pass.notices.into_iter().map(|notice| CONFIGURATION.warning(notice)));
    list.add_configuration(unused_overrides(config, &report).map(|name| {
        CONFIGURATION.note(format!("overrides.{name} covers none of these checkpoints"))
    }));

    let assignments: BTreeMap<_, _> =
        pass.assignments.iter().map(|it| (&it.identity, it)).collect();
    report.queries.sort_by_key(|query| {
        let it = &query.facts.published.identity;
        (it.group.is_some(), it.cluster.clone(), it.group.clone(), it.checkpoint.clone())
    });
    let checks = report.queries.iter().map(async |query| {
        let (status, identity) = (&query.facts.published, &query.facts.published.identity);
        let mut lines = checkpoint::lines(status);
        lines.extend(
            identity
                .evidence
                .iter()
                .map(|why| CLUSTER.ok(format!("is {}: {why}", identity.cluster))),
        );
        let is_synced = status.problem.is_some()
            || identity.group.is_some() && status.standing == Standing::Current;
        if let Some(connection) = connections.get(&identity.cluster).filter(|_| is_synced) {
            lines.extend(connection.lines.clone());
            if let Some(assignment) = assignments.get(identity) {
                lines.extend(kafka::check(connection, assignment, status).await);
            }
        }
        lines.extend(checkpoint::health(query));
        (identity, lines)
    });
    let mut checks = stream::iter(checks).buffered(QUERIES_AT_ONCE);
    while let Some((identity, lines)) = checks.next().await {
        list.add_query(identity, lines);
    }
    Ok(())
}

/// A slip in an override's path would otherwise change nothing, and say nothing.
fn unused_overrides<'a>(config: &'a Config, report: &Report) -> impl Iterator<Item = &'a str> {
    let checkpoints = report.queries.iter().map(|query| &query.facts.published.identity.checkpoint);
    let locations: Vec<_> = checkpoints.filter_map(|shown| location_shown_as(shown)).collect();
    let overrides = config.queries.iter().take(1).flat_map(|query| query.overrides());
    overrides
        .filter(move |it| !locations.iter().any(|location| it.checkpoint.covers(location)))
        .map(|it| &*it.name)
}

/// Only a local path is shown without a scheme, whereas a user's `/Volumes/x` may be on Databricks.
fn location_shown_as(shown: &str) -> Option<Location> {
    let scheme = if shown.starts_with('/') { "file:" } else { "" };
    Location::parse(&format!("{scheme}{shown}")).ok()
}

async fn check_replicas(replicas: &Replicas, list: &mut Checklist) -> Result<(), Problem> {
    let Connection { cluster, is_usable, lines, .. } =
        Connection::open(&replicas.client, &replicas.group).await?;
    let mut lines = Vec::from(lines);
    if is_usable {
        lines.extend(kafka::check_replicas(&cluster, replicas).await);
    }
    list.add_replicas(&replicas.group, lines);
    Ok(())
}
