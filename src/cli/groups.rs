//! `groups`: the groups that bear our mark, and which of them are left over.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU8;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tracing::error;

use super::flags::QueryFlags;
use super::output;
use crate::config::{Config, Flags};
use crate::daemon::{Daemon, RealConnector};
use crate::group::Mark;
use crate::group::Mode;
use crate::kafka::{Cluster, Group, Groups};
use crate::problem::{Problem, Reason};
use crate::task::Duty;
use crate::text::{count, quoted, timestamp};

const GROUPS_AT_ONCE: usize = 32;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    queries: QueryFlags,
}

pub async fn run(Arguments { queries }: Arguments) -> Result<ExitCode, Problem> {
    let flags = Flags::from(queries);
    let config = Config::load_any(&flags, true)?;
    let mut clusters = BTreeMap::new();
    for (name, settings) in &config.clusters {
        let cluster = Cluster::new(&settings.client, &config.idle_group(name), NonZeroU8::MIN)?;
        clusters.insert(name.clone(), Arc::new(cluster));
    }
    let daemon =
        Daemon::new(config.clone(), Mode::Observe, RealConnector { opened: clusters.clone() })?;
    let pass = daemon.once().await;
    let wanted =
        pass.assignments.iter().filter(|it| it.role.duty == Duty::Feed && !it.role.is_gone);
    let wanted: HashMap<_, _> = wanted.map(|it| (it.key(), &it.identity.name)).collect();
    let without_group = pass.statuses.into_iter().filter(|it| it.1.identity.group.is_none());
    let mut doubts = Vec::from_iter(without_group.filter_map(|it| Some(*it.1.problem?)));
    // What is refused for good has no group in use.
    doubts.retain(|problem| problem.reason != Reason::ClusterUnknown);

    let mut rows =
        vec![["GROUP", "CLUSTER", "QUERY", "BATCH", "LAST-COMMIT"].map(String::from).to_vec()];
    let (mut commands, mut has_failed) = (Vec::new(), false);
    for (cluster, marked) in
        clusters.keys().zip(join_all(clusters.values().map(|it| marked_groups(it))).await)
    {
        let marked = marked.unwrap_or_else(|problem| {
            error!(cluster, reason = problem.reason.as_str(), "{problem}");
            has_failed = true;
            Vec::new()
        });
        let mut leftovers = Vec::new();
        for (group, mark) in marked {
            let query = wanted.get(&(cluster.clone(), group.clone())).map(|name| (*name).clone());
            leftovers.extend(query.is_none().then(|| group.clone()));
            let cells = [
                Some(group),
                Some(cluster.clone()),
                query,
                mark.batch.map(|id| id.to_string()),
                mark.written_at().map(timestamp),
            ];
            rows.push(cells.map(|cell| cell.unwrap_or("-".into())).into());
        }
        commands
            .extend((!leftovers.is_empty()).then(|| forget_command(&flags, cluster, &leftovers)));
    }

    output::print(&output::table(&rows, &[3]));
    if config.queries.is_empty() || config.unwatched().is_some() {
        doubts.push(Problem::configuration(
            "the groups that are wanted cannot be told from checkpoints alone",
            "Give the daemon's --config. With commit_unwatched, look at each LAST-COMMIT instead",
        ));
    }
    if let Some(doubt) = doubts.first().filter(|_| !commands.is_empty()) {
        output::print(&format!("\nA group without a query may still be in use, since {doubt}"));
    } else if !commands.is_empty() {
        let leftovers = count(rows.iter().filter(|row| row[2] == "-").count(), "group");
        output::print(&format!(
            "\nNo query of this configuration wants {leftovers}, whose lag will grow in every monitor. \
             A recent LAST-COMMIT means that another daemon uses the group. To delete them:\n\n{}",
            commands.join("\n")
        ));
    }
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// In order of name.
async fn marked_groups(cluster: &Cluster) -> Result<Vec<(String, Mark)>, Problem> {
    let names = cluster.names().await?;
    let reads = names.iter().map(async |name| match cluster.group(name).offsets().await {
        Ok(held) => {
            Ok(Mark::newest(held.values().map(|it| &*it.metadata)).map(|mark| (name.clone(), mark)))
        }
        // It is someone else's, or of another kind.
        Err(problem) if matches!(problem.reason, Reason::KafkaDenied | Reason::GroupConflict) => {
            Ok(None)
        }
        Err(problem) => Err(problem),
    });
    let marks: Vec<_> = stream::iter(reads).buffered(GROUPS_AT_ONCE).try_collect().await?;
    Ok(marks.into_iter().flatten().collect())
}

fn forget_command(flags: &Flags, cluster: &str, groups: &[String]) -> String {
    let path = |path: &Option<std::path::PathBuf>| path.as_ref().map(|it| it.display().to_string());
    let is_flagged_cluster = flags.cluster.as_deref().is_none_or(|name| name == cluster);
    let options = [
        ("--config", path(&flags.config)),
        ("--cluster", Some(cluster.to_owned())),
        ("--bootstrap-server", flags.bootstrap_server.clone().filter(|_| is_flagged_cluster)),
        ("--command-config", path(&flags.command_config).filter(|_| is_flagged_cluster)),
    ];
    let options =
        options.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", quoted(&value?))));
    let groups = groups.iter().map(|group| quoted(group));
    let words: Vec<_> = options.chain(["--".into()]).chain(groups).collect();
    format!("    {} forget {}", env!("CARGO_PKG_NAME"), words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_groups_name_stays_one_word_in_the_command() {
        let command =
            forget_command(&Flags::default(), "eu", &["spark-a.b".into(), "it's $(x)".into()]);
        assert_eq!(
            command.trim(),
            r"spark-offset-sync forget --cluster eu -- spark-a.b 'it'\''s $(x)'"
        );
    }
}
