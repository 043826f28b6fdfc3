//! `check`: tries each step of a sync without writing, and says how to fix those that fail.

mod checkpoint;
mod connection;
mod kafka;
mod list;
mod permissions;
mod settings;

use std::collections::BTreeMap;
use std::process::ExitCode;

use clap::Args;
use futures::future::join_all;
use futures::{StreamExt, stream};

use self::connection::Connection;
use self::list::{CLUSTER, CONFIGURATION, Checklist};
use super::flags::QueryFlags;
use super::names::Names;
use super::output::Format;
use crate::config::{ClusterSettings, Config, Flags, Replicas};
use crate::daemon::{Daemon, RealConnector};
use crate::group::Mode;
use crate::problem::Problem;
use crate::report::Reporter;
use crate::store::Stores;
use crate::task::{Identity, Standing};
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
    /// Exit with 1 for a warning about the configuration too
    #[arg(long, env = "SPARK_OFFSET_SYNC_STRICT")]
    strict: bool,
    /// Print only the failures and warnings
    #[arg(long, env = "SPARK_OFFSET_SYNC_ONLY_PROBLEMS")]
    only_problems: bool,
    /// A table for people, or one line of JSON
    #[arg(long, default_value = "table", env = "SPARK_OFFSET_SYNC_FORMAT")]
    format: Format,
}

pub async fn run(
    Arguments { queries, offline, take_over, strict, only_problems, format }: Arguments,
) -> Result<ExitCode, Problem> {
    let flags = Flags { take_over, ..queries.into() };
    let (config, names) = Names::load_config(&flags)?;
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
        check_queries(&config, &names, flags.checkpoints.is_empty(), &mut list).await?;
        if let Some(replicas) = &config.replicas {
            check_replicas(replicas, &mut list).await?;
        }
    }
    Ok(if list.finish(strict) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Without `--offline`, the same faults show under each query's `store` step.
fn check_store_files(config: &Config) -> Result<(), Problem> {
    let stores = Stores::new(&config.stores)?;
    config.queries.iter().try_for_each(|query| stores.check_offline(query.checkpoint.root()))
}

/// It looks at the jobs as `lag` does, so that the two agree.
async fn check_queries(
    config: &Config,
    names: &Names,
    is_whole: bool,
    list: &mut Checklist,
) -> Result<(), Problem> {
    let connections = join_all(config.clusters.iter().map(async |(name, settings)| {
        Ok((name, Connection::open(&settings.client, &config.idle_group(name)).await?))
    }));
    let connections = connections.await.into_iter().collect::<Result<BTreeMap<_, _>, Problem>>()?;
    let opened =
        connections.iter().map(|(name, it)| ((*name).clone(), it.cluster.clone())).collect();
    let daemon = Daemon::new(config.clone(), Mode::Observe, RealConnector { opened })?;
    let pass = daemon.once().await;
    let mut report = Reporter::new(daemon.registry()).report_once(pass.statuses).await;
    list.add_configuration(names.keep_in(&mut report).map(|unknown| CONFIGURATION.failed(unknown)));
    // Checkpoints from the command line are only some of those that the file is written for.
    let unused = pass.unused.into_iter().filter(|_| is_whole);
    list.add_configuration(
        pass.notices.into_iter().chain(unused).map(|notice| CONFIGURATION.warning(notice)),
    );

    let assignments: BTreeMap<_, _> =
        pass.assignments.iter().map(|it| (it.shown_identity(), it)).collect();
    report.queries.sort_by_key(|query| {
        let it = &query.facts.published.identity;
        (it.group.is_some(), it.cluster.clone(), it.group.clone(), it.checkpoint.clone())
    });
    let checks = report.queries.iter().map(async |query| {
        let (status, identity) = (&query.facts.published, &query.facts.published.identity);
        let assignment = assignments.get(identity);
        let mut lines =
            Vec::from_iter(assignment.into_iter().flat_map(|it| settings::lines(it, status)));
        lines.extend(checkpoint::lines(status));
        let Identity { cluster, evidence, .. } = &**identity;
        lines.extend(evidence.iter().map(|why| CLUSTER.ok(format!("is {cluster}: {why}"))));
        let is_synced = status.problem.is_some()
            || identity.group.is_some() && status.standing == Standing::Current;
        if let Some(connection) = connections.get(&identity.cluster).filter(|_| is_synced) {
            lines.extend(connection.lines.clone());
            if let Some(assignment) = assignment.filter(|_| identity.group.is_some()) {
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
