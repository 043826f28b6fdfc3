//! `forget`: deletes groups that bear our mark.

use std::num::NonZeroU8;
use std::process::ExitCode;

use clap::Args;
use tracing::error;

use super::flags::ClusterFlags;
use super::output;
use crate::config::{self, Template};
use crate::group;
use crate::kafka::{Cluster, Group};
use crate::problem::{Problem, Reason};
use crate::text::printable;

#[derive(Args)]
pub struct Arguments {
    /// Each group's full name, such as spark-orders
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
    let cluster =
        Cluster::new(&config::load_cluster(&cluster.into())?, &groups[0], NonZeroU8::MIN)?;
    let mut failures = Vec::new();
    for name in &groups {
        match forget(&cluster, name).await {
            Ok(()) => output::print(&format!("Deleted group {}.", printable(name))),
            Err(problem) => failures.push(problem),
        }
    }
    if failures.len() < groups.len() {
        output::print(
            "A running daemon that still reads a group's checkpoint will bring the group back. To prevent that, \
             remove its query or add it to `exclude`, send the daemon SIGHUP, and forget the group after that.",
        );
    }
    let last = failures.pop();
    failures.iter().for_each(|problem| error!(reason = problem.reason.as_str(), "{problem}"));
    last.map_or(Ok(ExitCode::SUCCESS), Err)
}

async fn forget(cluster: &Cluster, name: &str) -> Result<(), Problem> {
    let mut group = cluster.group(name);
    let held = group.offsets().await?;
    if held.is_empty() {
        return Err(Problem::new(
            Reason::GroupConflict,
            format!("group {name} does not exist, or holds no offset that bears our mark"),
            "Check the name and the cluster with kafka-consumer-groups.sh --list",
        ));
    }
    group::forget(&mut group, name, &held).await
}
