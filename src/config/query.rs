//! One query's settings, with flags and defaults applied.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::Flags;
use super::file::{File, QueryTable};
use super::group_name::{GroupTemplate, name_from_path};
use super::values::{Interval, List};
use crate::checkpoint::{Selection, TopicPatterns};
use crate::problem::Problem;
use crate::store::{Exclusions, Pattern};

const POLL_INTERVAL: Duration = Duration::from_secs(5);
const RESCAN_INTERVAL: Duration = Duration::from_secs(60);
const RETIRE_AFTER: Duration = Duration::from_secs(7 * 86_400);
const MAX_DEPTH: u8 = 4;

/// One checkpoint, or a glob over many.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    /// The table's name, or one from the path. A glob's matches have names of their own.
    pub name: String,
    pub checkpoint: Pattern,
    pub cluster: String,
    pub group: GroupTemplate,
    pub take_over: bool,
    pub poll_interval: Duration,
    pub stall_after: Option<Duration>,
    pub selection: Selection,
    pub exclude: Exclusions,
    pub max_depth: usize,
    pub rescan_interval: Duration,
    /// Only a glob's matches retire: a checkpoint given by name is meant to be alive.
    pub retire_after: Option<Duration>,
    pub newest_wins: bool,
}

impl Query {
    pub(super) fn resolve(
        table_name: Option<&str>,
        table: &QueryTable,
        flags: &Flags,
        file: &File,
    ) -> Result<Self, Problem> {
        let defaults = &file.defaults;
        let locate = |problem, key: &str, is_own: bool| match table_name {
            Some(name) if is_own => file.locate(problem, &format!("queries.{name}.{key}")),
            None if is_own => problem,
            _ => file.locate(problem, &format!("defaults.{key}")),
        };
        let list = |get: fn(&QueryTable) -> &Option<List>| {
            get(table).as_ref().or(get(defaults).as_ref()).cloned().unwrap_or_default().0
        };
        let topics = |key, get: fn(&QueryTable) -> &Option<List>| {
            TopicPatterns::new(&list(get))
                .map_err(|problem| locate(problem, key, get(table).is_some()))
        };
        let interval = |get: fn(&QueryTable) -> Option<Interval>| {
            get(table).or(get(defaults)).map(|interval| interval.0)
        };

        let missing = || {
            Problem::configuration(
                "is missing",
                "Set it to the job's checkpointLocation, or to a glob",
            )
        };
        let checkpoint = table.checkpoint.as_deref().ok_or_else(missing).and_then(Pattern::parse);
        let checkpoint = checkpoint.map_err(|problem| locate(problem, "checkpoint", true))?;
        let group = match (&flags.group, table.group.as_ref().or(defaults.group.as_ref())) {
            (Some(text), _) => {
                GroupTemplate::parse(text).map_err(|problem| problem.within("--group"))
            }
            (None, Some(text)) => GroupTemplate::parse(text)
                .map_err(|problem| locate(problem, "group", table.group.is_some())),
            (None, None) => GroupTemplate::parse(GroupTemplate::DEFAULT),
        }?;
        let newest_wins = table.newest_wins.or(defaults.newest_wins).unwrap_or_default();
        let name = match table_name.map(Into::into).or_else(|| name_from_path(checkpoint.root())) {
            Some(name) => name,
            None if !group.needs_name() => group.render(""),
            None if checkpoint.is_glob() && !newest_wins => checkpoint.to_string(),
            None => {
                let what = format!("the path {checkpoint} leaves no name for the group");
                return Err(Problem::configuration(what, "Name the group with --group"));
            }
        };
        let cluster = file.cluster_named(table.cluster.as_deref().or(defaults.cluster.as_deref()));
        let names_own_cluster = table.cluster.is_some() || defaults.cluster.is_none();

        Ok(Self {
            name,
            group,
            newest_wins,
            cluster: cluster.map_err(|problem| locate(problem, "cluster", names_own_cluster))?,
            take_over: flags.take_over
                || table.take_over.or(defaults.take_over).unwrap_or_default(),
            poll_interval: flags
                .poll_interval
                .or(interval(|table| table.poll_interval))
                .unwrap_or(POLL_INTERVAL),
            stall_after: flags.stall_after.or(interval(|table| table.stall_after)),
            selection: Selection {
                sources: list(|table| &table.sources),
                exclude_sources: list(|table| &table.exclude_sources),
                topics: topics("topics", |table| &table.topics)?,
                exclude_topics: topics("exclude_topics", |table| &table.exclude_topics)?,
            },
            exclude: Exclusions::new(&list(|table| &table.exclude))
                .map_err(|problem| locate(problem, "exclude", table.exclude.is_some()))?,
            max_depth: table.max_depth.or(defaults.max_depth).unwrap_or(MAX_DEPTH).into(),
            rescan_interval: interval(|table| table.rescan_interval).unwrap_or(RESCAN_INTERVAL),
            retire_after: checkpoint
                .is_glob()
                .then(|| interval(|table| table.retire_after).unwrap_or(RETIRE_AFTER)),
            checkpoint,
        })
    }

    /// With `newest_wins`, the last wildcard stands for the release, so it is not part of the name.
    pub fn name_of_match(&self, wildcard_parts: &[String]) -> String {
        let kept = wildcard_parts.len().saturating_sub(self.newest_wins.into());
        if kept == 0 { self.name.clone() } else { wildcard_parts[..kept].join(".") }
    }
}

/// A glob's matches are not known yet, so they are checked as they are found.
pub(super) fn refuse_shared_groups(queries: &[Arc<Query>]) -> Result<(), Problem> {
    let mut owners = HashMap::new();
    for query in queries.iter().filter(|query| !query.checkpoint.is_glob()) {
        let group = query.group.render(&query.name);
        if let Some(first) = owners.insert((&query.cluster, group.clone()), &query.checkpoint) {
            return Err(Problem::configuration(
                format!("{first} and {} would share the group {group}", query.checkpoint),
                "Give each a [queries.NAME] table with a name or `group` of its own",
            ));
        }
    }
    Ok(())
}
