//! `forget`: deletes groups that bear our mark.

use std::num::NonZeroU8;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use tokio::sync::OnceCell;
use tracing::error;

use super::flags::ClusterFlags;
use super::output;
use crate::config::{self, Config, Flags, Template};
use crate::daemon::{Daemon, RealConnector};
use crate::group::{self, Mode};
use crate::kafka::security::ClientSettings;
use crate::kafka::{Cluster, Group};
use crate::problem::{Problem, Reason};
use crate::task::Assignment;
use crate::text::printable;

#[derive(Args)]
pub struct Arguments {
    /// Each group's full name, such as spark-orders. With --config, a query's or a job's name will do
    #[arg(value_name = "GROUP", value_parser = group_name, required = true)]
    groups: Vec<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn group_name(text: &str) -> Result<String, String> {
    Template::parse_group(&text.replace(['{', '}'], "_"))
        .map(|_| text.into())
        .map_err(|problem| problem.what)
}

/// A group that cannot be deleted does not keep the others from it.
pub async fn run(Arguments { groups, cluster }: Arguments) -> Result<ExitCode, Problem> {
    let flags = Flags::from(cluster);
    let open = |settings: &ClientSettings| Cluster::new(settings, &groups[0], NonZeroU8::MIN);
    let named_cluster = config::load_cluster(&flags).and_then(|settings| open(&settings));
    let (queries, mut failures) = (OnceCell::new(), Vec::new());
    for name in &groups {
        let mut outcome =
            async { forget(named_cluster.as_ref().map_err(Clone::clone)?, name).await }.await;
        if flags.config.is_some() && (outcome == Err(no_such_group(name)) || named_cluster.is_err())
        {
            let (config, all) = queries.get_or_try_init(|| with_groups(&flags)).await?;
            for query in all.iter().filter(|it| it.identity.is_called(name)) {
                outcome =
                    forget(&open(&config.clusters[&query.identity.cluster].client)?, query.group())
                        .await;
            }
        }
        failures.extend(outcome.err());
    }
    if failures.len() < groups.len() {
        output::print(
            "A running daemon that still reads a group's checkpoint will bring the group back. To prevent that, \
             set `retired = true` for the job, and send the daemon SIGHUP.",
        );
    }
    let last = failures.pop();
    failures.iter().for_each(|problem| error!(reason = problem.reason.as_str(), "{problem}"));
    last.map_or(Ok(ExitCode::SUCCESS), Err)
}

/// The configuration's queries that have a group, as `lag` finds them.
async fn with_groups(flags: &Flags) -> Result<(Config, Vec<Arc<Assignment>>), Problem> {
    let config = Config::load_any(flags, true)?;
    let mut all = Daemon::new(config.clone(), Mode::Observe, RealConnector::default())?
        .once()
        .await
        .assignments;
    all.retain(|it| it.role.duty.has_group());
    Ok((config, all))
}

async fn forget(cluster: &Cluster, name: &str) -> Result<(), Problem> {
    let mut group = cluster.group(name);
    let held = group.offsets().await?;
    if held.is_empty() {
        return Err(no_such_group(name));
    }
    group::forget(&mut group, name, &held).await?;
    output::print(&format!("Deleted group {}.", printable(name)));
    Ok(())
}

fn no_such_group(name: &str) -> Problem {
    Problem::new(
        Reason::GroupConflict,
        format!("group {name} does not exist, or holds no offset that bears our mark"),
        "Check the name and the cluster with kafka-consumer-groups.sh --list",
    )
}
