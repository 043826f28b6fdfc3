//! The keys of a query. They come in layers: the flags, overrides, its own table and the defaults.
//! For each key, the first layer that sets it wins.

use std::collections::BTreeMap;
use std::time::Duration;

use config::{Map, Value};
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::file::File;
use super::flags::Flags;
use super::schedule::{Schedule, time_zone};
use super::template::Template;
use super::values::{duration, list, made_of_list};
use crate::checkpoint::{Selection, TopicPatterns};
use crate::problem::Problem;
use crate::store::{Exclusions, Pattern};

/// The labels of our own series and alerts, and those that Prometheus sets on each target.
const TAKEN_LABELS: &str = "query group kafka_cluster state reason cause topic partition spark_name \
    version revision le job instance alertname severity pod container endpoint node namespace";

/// How one checkpoint, or one query that only a listener reports, is synced. Each field is a key.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    checkpoint: Option<String>,
    /// With several, evidence decides.
    #[serde(rename = "cluster", deserialize_with = "list")]
    pub clusters: Vec<String>,
    #[serde(deserialize_with = "Template::deserialize_group")]
    pub group: Template,
    pub labels: BTreeMap<String, Template>,
    pub take_over: bool,
    /// Whether to join the group, for monitors that hide a group without members.
    pub member: bool,
    /// `None` leaves it to the daemon.
    #[serde(deserialize_with = "duration")]
    pub poll_interval: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub stall_after: Option<Duration>,
    pub schedule: Option<Schedule>,
    #[serde(deserialize_with = "time_zone")]
    pub timezone: Option<TimeZone>,
    #[serde(deserialize_with = "duration")]
    pub grace: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    pub max_lag: Option<Duration>,
    pub count_added_partitions: Option<bool>,
    /// The job's events may lie in the future, so its watermark may too.
    pub future_events: bool,
    #[serde(deserialize_with = "list")]
    sources: Vec<String>,
    #[serde(deserialize_with = "list")]
    exclude_sources: Vec<String>,
    #[serde(deserialize_with = "made_of_list")]
    topics: Option<TopicPatterns>,
    #[serde(deserialize_with = "made_of_list")]
    exclude_topics: Option<TopicPatterns>,
    #[serde(deserialize_with = "made_of_list")]
    pub(super) exclude: Option<Exclusions>,
    pub(super) max_depth: Option<u8>,
    #[serde(deserialize_with = "duration")]
    rescan_interval: Option<Duration>,
    #[serde(deserialize_with = "duration")]
    retire_after: Option<Duration>,
    pub retired: bool,
    pub newest_wins: bool,
    /// No key: all those that are set, as TOML.
    #[serde(skip)]
    pub as_text: String,
}

impl Rules {
    /// `layers` begin with the one that wins.
    pub(super) fn from_layers(layers: &[&Layer]) -> Self {
        let keys = layers.iter().rev().flat_map(|layer| layer.keys.clone());
        let merged = Value::from(Map::from_iter(keys)).try_deserialize();
        Self {
            labels: layers.iter().rev().flat_map(|layer| layer.rules.labels.clone()).collect(),
            as_text: keys_as_text(layers),
            ..merged.expect("each layer was checked")
        }
    }

    pub fn selection(&self) -> Selection {
        Selection {
            sources: self.sources.clone(),
            exclude_sources: self.exclude_sources.clone(),
            topics: self.topics.clone().unwrap_or_default(),
            exclude_topics: self.exclude_topics.clone().unwrap_or_default(),
        }
    }

    /// How often to look at a checkpoint that may have news.
    pub fn busy_poll_interval(&self) -> Duration {
        self.poll_interval.unwrap_or(Duration::from_secs(5))
    }

    pub fn rescan_interval(&self) -> Duration {
        self.rescan_interval.unwrap_or(Duration::from_secs(60))
    }

    pub fn retire_after(&self) -> Duration {
        self.retire_after.unwrap_or(Duration::from_hours(7 * 24))
    }
}

/// One table's keys, checked.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    /// Such as `queries.orders`.
    pub table: String,
    /// As they were written, without `checkpoint`.
    pub keys: Map<String, Value>,
    /// What those keys alone come to.
    pub rules: std::sync::Arc<Rules>,
}

impl Layer {
    pub fn of_flags(flags: &Flags) -> Result<Self, Problem> {
        let group = flags.group.as_deref().map(Template::parse_group).transpose();
        group.map_err(|problem| problem.within("--group"))?;
        let spell = |time| Value::from(format!("{}ns", Duration::as_nanos(&time)));
        let keys = [
            ("group", flags.group.clone().map(Value::from)),
            ("take_over", flags.take_over.then(|| true.into())),
            ("member", flags.member.then(|| true.into())),
            ("poll_interval", flags.poll_interval.map(spell)),
            ("stall_after", flags.stall_after.map(spell)),
        ];
        let keys = keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        Self::of_table(&keys.collect(), "", &File::default())
    }

    pub fn of_table(keys: &Map<String, Value>, name: &str, file: &File) -> Result<Self, Problem> {
        let mut keys = keys.clone();
        let rules = Value::from(keys.clone()).try_deserialize();
        let mut rules: Rules = rules.map_err(|error| file.origins.explain(error, name))?;
        for label in rules.labels.keys() {
            let key = format!("{name}.labels.{label}");
            check_label_name(label).map_err(|problem| file.locate(problem, &key))?;
        }
        if let Some(value) = keys.get_mut("cluster") {
            let clusters = file.clusters_named(rules.clusters);
            rules.clusters = clusters.map_err(|it| file.locate(it, &format!("{name}.cluster")))?;
            *value = rules.clusters.clone().into();
        }
        keys.remove("checkpoint");
        Ok(Self { table: name.into(), keys, rules: rules.into() })
    }

    pub fn checkpoint(&self, file: &File) -> Result<Pattern, Problem> {
        let next = "Set it to the job's checkpointLocation, or to a glob";
        let missing = Problem::configuration("is missing", next);
        let pattern = self.rules.checkpoint.as_deref().map_or(Err(missing), Pattern::parse);
        pattern.map_err(|problem| file.locate(problem, &format!("{}.checkpoint", self.table)))
    }

    pub fn wildcards_needed(&self) -> usize {
        let templates = self.rules.labels.values().chain([&self.rules.group]);
        templates.map(Template::wildcards_needed).max().unwrap_or_default()
    }
}

/// The keys of `layers` as the inside of an inline TOML table, in order of name.
pub(super) fn keys_as_text(layers: &[&Layer]) -> String {
    let mut keys = BTreeMap::new();
    for (key, value) in layers.iter().rev().flat_map(|layer| &layer.keys) {
        match value.clone().try_deserialize().unwrap_or_default() {
            serde_json::Value::Object(table) => {
                keys.extend(table.into_iter().map(|(name, it)| (format!("{key}.{name}"), it)))
            }
            value => drop(keys.insert(key.clone(), value)),
        }
    }
    Vec::from_iter(keys.iter().map(|(key, value)| format!("{key} = {value}"))).join(", ")
}

fn check_label_name(name: &str) -> Result<(), Problem> {
    let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with("__");
    if !is_valid {
        let next = "Use letters, digits and _, and begin with neither a digit nor __";
        return Err(Problem::configuration("Prometheus does not take this label name", next));
    }
    if TAKEN_LABELS.split(' ').any(|taken| taken == name) {
        let what = "the metrics, the alerts or Prometheus already use this label name";
        let next = format!("Choose another, such as spark_{name}_label");
        return Err(Problem::configuration(what, next));
    }
    Ok(())
}
