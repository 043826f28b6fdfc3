//! `forget`: deletes a group that bears our mark.

use std::num::NonZeroU8;
use std::process::ExitCode;

use clap::Args;

use super::flags::ClusterFlags;
use super::output;
use crate::config::{self, GroupTemplate};
use crate::kafka::{Cluster, Group};
use crate::pacing::Mark;
use crate::problem::{Problem, Reason};
use crate::text::printable;

#[derive(Args)]
pub struct Arguments {
    /// The group's full name, such as spark-orders
    #[arg(value_parser = group_name)]
    group: String,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn group_name(text: &str) -> Result<String, String> {
    GroupTemplate::parse(text).map(|_| text.into()).map_err(|problem| problem.what)
}

pub async fn run(Arguments { group: name, cluster }: Arguments) -> Result<ExitCode, Problem> {
    let cluster = Cluster::new(&config::load_cluster(&cluster.into())?, &name, NonZeroU8::MIN)?;
    let mut group = cluster.group(&name);
    let held = group.offsets().await?;
    if held.is_empty() {
        return Err(Problem::new(
            Reason::GroupConflict,
            format!("group {name} does not exist, or holds no offset that bears our mark"),
            "Check the name and the cluster with kafka-consumer-groups.sh --list",
        ));
    }
    if let Some((partition, _)) = held.iter().find(|(_, commit)| !Mark::is_ours(&commit.metadata)) {
        return Err(Problem::new(
            Reason::GroupConflict,
            format!(
                "group {name} is not ours to delete: its offset for {partition} does not bear our mark"
            ),
            "If you are sure that nothing resumes from it, use kafka-consumer-groups.sh --delete",
        ));
    }
    group.delete().await?;
    output::print(&format!(
        "Deleted group {}.\n\
         A running daemon that still reads this checkpoint will bring the group back. To prevent that, \
         remove its query or add it to `exclude`, send the daemon SIGHUP, and forget the group after that.",
        printable(&name)
    ));
    Ok(ExitCode::SUCCESS)
}
