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
pub const RETIRE_AFTER: Duration = Duration::from_secs(7 * 86_400);
const MAX_DEPTH: u8 = 4;

/// One checkpoint, or a glob over many.
#[derive(Debug, PartialEq)]
pub struct Query {
    /// The table's name, or one from the path. A glob's matches have names of their own.
    pub name: String,
    pub checkpoint: Pattern,
    pub exclude: Exclusions,
    pub max_depth: usize,
    pub rescan_interval: Duration,
    /// Only a glob's matches retire: a checkpoint given by name is meant to be alive.
    pub retire_after: Option<Duration>,
    pub newest_wins: bool,
    pub rules: Arc<Rules>,
}

/// How a query is committed, wherever its position comes from.
#[derive(Debug, PartialEq)]
pub struct Rules {
    pub cluster: String,
    pub group: GroupTemplate,
    pub take_over: bool,
    pub poll_interval: Duration,
    pub stall_after: Option<Duration>,
    pub selection: Selection,
}

/// A query's table, between the flags and the defaults.
pub(super) struct Layers<'a> {
    pub flags: &'a Flags,
    /// `None` for a query from the command line.
    pub name: Option<&'a str>,
    pub table: &'a QueryTable,
    pub file: &'a File,
}

impl Layers<'_> {
    pub fn query(&self) -> Result<Arc<Query>, Problem> {
        let missing = || {
            Problem::configuration(
                "is missing",
                "Set it to the job's checkpointLocation, or to a glob",
            )
        };
        let checkpoint =
            self.table.checkpoint.as_deref().ok_or_else(missing).and_then(Pattern::parse);
        let checkpoint = checkpoint.map_err(|problem| self.locate(problem, "checkpoint", true))?;
        let rules = self.rules()?;
        let newest_wins = self.get(|table| &table.newest_wins).unwrap_or_default();
        let name = match self.name.map(Into::into).or_else(|| name_from_path(checkpoint.root())) {
            Some(name) => name,
            None if !rules.group.needs_name() => rules.group.render(""),
            None if checkpoint.is_glob() && !newest_wins => checkpoint.to_string(),
            None => {
                let what = format!("the path {checkpoint} leaves no name for the group");
                return Err(Problem::configuration(what, "Name the group with --group"));
            }
        };
        let retire_after = self.interval(|table| &table.retire_after).unwrap_or(RETIRE_AFTER);
        Ok(Arc::new(Query {
            name,
            exclude: self.parsed(
                "exclude",
                |table| &table.exclude,
                |list| Exclusions::new(&list.unwrap_or_default().0),
            )?,
            max_depth: self.get(|table| &table.max_depth).unwrap_or(MAX_DEPTH).into(),
            rescan_interval: self
                .interval(|table| &table.rescan_interval)
                .unwrap_or(RESCAN_INTERVAL),
            retire_after: checkpoint.is_glob().then_some(retire_after),
            checkpoint,
            newest_wins,
            rules,
        }))
    }

    pub fn rules(&self) -> Result<Arc<Rules>, Problem> {
        let flags = self.flags;
        let topics = |list: Option<List>| TopicPatterns::new(&list.unwrap_or_default().0);
        let template = |text: Option<String>| {
            GroupTemplate::parse(text.as_deref().unwrap_or(GroupTemplate::DEFAULT))
        };
        Ok(Arc::new(Rules {
            cluster: self.parsed(
                "cluster",
                |table| &table.cluster,
                |name| self.file.cluster_named(name.as_deref()),
            )?,
            group: match &flags.group {
                Some(text) => {
                    GroupTemplate::parse(text).map_err(|problem| problem.within("--group"))?
                }
                None => self.parsed("group", |table| &table.group, template)?,
            },
            take_over: flags.take_over || self.get(|table| &table.take_over).unwrap_or_default(),
            poll_interval: flags
                .poll_interval
                .or(self.interval(|table| &table.poll_interval))
                .unwrap_or(POLL_INTERVAL),
            stall_after: flags.stall_after.or(self.interval(|table| &table.stall_after)),
            selection: Selection {
                sources: self.get(|table| &table.sources).unwrap_or_default().0,
                exclude_sources: self.get(|table| &table.exclude_sources).unwrap_or_default().0,
                topics: self.parsed("topics", |table| &table.topics, topics)?,
                exclude_topics: self.parsed(
                    "exclude_topics",
                    |table| &table.exclude_topics,
                    topics,
                )?,
            },
        }))
    }

    fn get<T: Clone>(&self, field: fn(&QueryTable) -> &Option<T>) -> Option<T> {
        field(self.table).as_ref().or(field(&self.file.defaults).as_ref()).cloned()
    }

    fn interval(&self, field: fn(&QueryTable) -> &Option<Interval>) -> Option<Duration> {
        self.get(field).map(|interval| interval.0)
    }

    fn parsed<T: Clone, U>(
        &self,
        key: &str,
        field: fn(&QueryTable) -> &Option<T>,
        parse: impl Fn(Option<T>) -> Result<U, Problem>,
    ) -> Result<U, Problem> {
        let is_own = field(self.table).is_some() || field(&self.file.defaults).is_none();
        parse(self.get(field)).map_err(|problem| self.locate(problem, key, is_own))
    }

    fn locate(&self, problem: Problem, key: &str, is_own: bool) -> Problem {
        match self.name {
            Some(name) if is_own => self.file.locate(problem, &format!("queries.{name}.{key}")),
            None if is_own => problem,
            _ => self.file.locate(problem, &format!("defaults.{key}")),
        }
    }
}

impl Query {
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
        let group = query.rules.group.render(&query.name);
        if let Some(first) = owners.insert((&query.rules.cluster, group.clone()), &query.checkpoint)
        {
            return Err(Problem::configuration(
                format!("{first} and {} would share the group {group}", query.checkpoint),
                "Give each a [queries.NAME] table with a name or `group` of its own",
            ));
        }
    }
    Ok(())
}
