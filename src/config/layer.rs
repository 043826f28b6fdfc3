//! A query's settings come in layers: the flags, overrides, its own table and the defaults.
//! For each key, the first layer that sets it wins.

use std::collections::BTreeMap;
use std::time::Duration;

use super::file::{File, QueryTable};
use super::flags::Flags;
use super::template::Template;
use super::values::{Interval, List};
use crate::checkpoint::{Selection, TopicPatterns};
use crate::problem::Problem;
use crate::store::Exclusions;

const RESCAN_INTERVAL: Duration = Duration::from_secs(60);
pub const RETIRE_AFTER: Duration = Duration::from_secs(7 * 86_400);

/// The labels of our own series and alerts, and those that Prometheus sets on each target.
const TAKEN_LABELS: [&str; 21] = [
    "query",
    "group",
    "kafka_cluster",
    "state",
    "reason",
    "cause",
    "topic",
    "partition",
    "spark_name",
    "version",
    "revision",
    "le",
    "job",
    "instance",
    "alertname",
    "severity",
    "pod",
    "container",
    "endpoint",
    "node",
    "namespace",
];

/// One layer's keys, checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer {
    pub clusters: Option<Vec<String>>,
    pub group: Option<Template>,
    pub labels: BTreeMap<String, Template>,
    take_over: Option<bool>,
    member: Option<bool>,
    poll_interval: Option<Duration>,
    stall_after: Option<Duration>,
    max_lag: Option<Duration>,
    count_added_partitions: Option<bool>,
    sources: Option<Vec<String>>,
    exclude_sources: Option<Vec<String>>,
    topics: Option<TopicPatterns>,
    exclude_topics: Option<TopicPatterns>,
    pub exclude: Option<Exclusions>,
    pub max_depth: Option<u8>,
    rescan_interval: Option<Duration>,
    retire_after: Option<Duration>,
    newest_wins: Option<bool>,
}

/// How one checkpoint, or one query that only a listener reports, is synced.
#[derive(Debug, PartialEq)]
pub struct Rules {
    /// With several, evidence decides.
    pub clusters: Vec<String>,
    pub group: Template,
    pub labels: BTreeMap<String, Template>,
    pub take_over: bool,
    /// Whether to join the group, for monitors that hide a group without members.
    pub member: bool,
    /// `None` leaves it to the daemon.
    pub poll_interval: Option<Duration>,
    pub stall_after: Option<Duration>,
    pub max_lag: Option<Duration>,
    pub counts_added_partitions: bool,
    pub selection: Selection,
    pub rescan_interval: Duration,
    /// Only a glob's matches retire: a checkpoint given by name is meant to be alive.
    pub retire_after: Option<Duration>,
    pub newest_wins: bool,
}

impl Layer {
    pub fn of_flags(flags: &Flags) -> Result<Self, Problem> {
        let group = flags.group.as_deref().map(Template::parse_group).transpose();
        Ok(Self {
            group: group.map_err(|problem| problem.within("--group"))?,
            take_over: flags.take_over.then_some(true),
            member: flags.member.then_some(true),
            poll_interval: flags.poll_interval,
            stall_after: flags.stall_after,
            ..Self::default()
        })
    }

    /// `name` is the table's, such as `queries.orders`.
    pub fn of_table(table: &QueryTable, name: &str, file: &File) -> Result<Self, Problem> {
        let at = |key: &'static str| move |problem| file.locate(problem, &format!("{name}.{key}"));
        let items = |list: &Option<List>| list.clone().map(|list| list.0);
        let duration = |interval: Option<Interval>| interval.map(|interval| interval.0);
        let topics = |list| items(list).map(|list| TopicPatterns::new(&list)).transpose();
        let clusters = items(&table.cluster).map(|names| file.clusters_named(names)).transpose();
        let exclude = items(&table.exclude).map(|list| Exclusions::new(&list)).transpose();
        let labels = table.labels.iter().map(|(label, text)| {
            let template = check_label_name(label).and_then(|()| Template::parse(text));
            let key = format!("{name}.labels.{label}");
            Ok((label.clone(), template.map_err(|problem| file.locate(problem, &key))?))
        });
        Ok(Self {
            clusters: clusters.map_err(at("cluster"))?,
            group: table
                .group
                .as_deref()
                .map(Template::parse_group)
                .transpose()
                .map_err(at("group"))?,
            labels: labels.collect::<Result<_, Problem>>()?,
            take_over: table.take_over,
            member: table.member,
            poll_interval: duration(table.poll_interval),
            stall_after: duration(table.stall_after),
            max_lag: duration(table.max_lag),
            count_added_partitions: table.count_added_partitions,
            sources: items(&table.sources),
            exclude_sources: items(&table.exclude_sources),
            topics: topics(&table.topics).map_err(at("topics"))?,
            exclude_topics: topics(&table.exclude_topics).map_err(at("exclude_topics"))?,
            exclude: exclude.map_err(at("exclude"))?,
            max_depth: table.max_depth,
            rescan_interval: duration(table.rescan_interval),
            retire_after: duration(table.retire_after),
            newest_wins: table.newest_wins,
        })
    }

    pub fn wildcards_needed(&self) -> usize {
        let templates = self.group.iter().chain(self.labels.values());
        templates.map(Template::wildcards_needed).max().unwrap_or_default()
    }
}

impl Rules {
    /// `layers` begin with the one that wins.
    pub fn from_layers(layers: &[&Layer], is_glob: bool) -> Self {
        macro_rules! first {
            ($key:ident) => {
                layers.iter().find_map(|layer| layer.$key.clone())
            };
        }
        Self {
            clusters: first!(clusters).unwrap_or_default(),
            group: first!(group).unwrap_or_else(Template::default_group),
            labels: layers.iter().rev().flat_map(|layer| layer.labels.clone()).collect(),
            take_over: first!(take_over).unwrap_or_default(),
            member: first!(member).unwrap_or_default(),
            poll_interval: first!(poll_interval),
            stall_after: first!(stall_after),
            max_lag: first!(max_lag),
            counts_added_partitions: first!(count_added_partitions).unwrap_or(true),
            selection: Selection {
                sources: first!(sources).unwrap_or_default(),
                exclude_sources: first!(exclude_sources).unwrap_or_default(),
                topics: first!(topics).unwrap_or_default(),
                exclude_topics: first!(exclude_topics).unwrap_or_default(),
            },
            rescan_interval: first!(rescan_interval).unwrap_or(RESCAN_INTERVAL),
            retire_after: is_glob.then(|| first!(retire_after).unwrap_or(RETIRE_AFTER)),
            newest_wins: first!(newest_wins).unwrap_or_default(),
        }
    }

    /// How often to look at a checkpoint that may have news.
    pub fn busy_poll_interval(&self) -> Duration {
        self.poll_interval.unwrap_or(Duration::from_secs(5))
    }
}

fn check_label_name(name: &str) -> Result<(), Problem> {
    let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with("__");
    if !is_valid {
        let next = "Use letters, digits and _, and begin with neither a digit nor __";
        return Err(Problem::configuration("Prometheus does not take this label name", next));
    }
    if TAKEN_LABELS.contains(&name) {
        let what = "the metrics, the alerts or Prometheus already use this label name";
        return Err(Problem::configuration(
            what,
            format!("Choose another, such as spark_{name}_label"),
        ));
    }
    Ok(())
}
