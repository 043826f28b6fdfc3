//! `/metrics`. Series are written from a report at each scrape, so a removed query's go with it.
//!
//! A registry would hold every series of every query in memory at once; these are streamed.

mod families;

use std::collections::BTreeSet;
use std::fmt::{Display, Write};
use std::iter::once;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::State;
use axum::response::Response;
use prometheus_client::encoding::prometheus_text;

use self::families::{FAMILIES, Family, Series};
use super::reports::stream;
use super::routes::Shared;
use crate::report::{QueryStatus, Report};
use crate::task::Registry;
use crate::text::{is_made_of, printable};

const PREFIX: &str = "spark_offset_sync";
const QUERIES_A_PIECE: usize = 16;

pub async fn serve(State(shared): State<Arc<Shared>>) -> Response {
    let report = shared.reports.get().await;
    let head = about_daemon(&report, &shared.registry);
    let pieces = once(head).chain(about_queries(report, shared.partition_metrics));
    stream("text/plain; version=0.0.4; charset=utf-8", pieces)
}

fn about_daemon(report: &Report, tasks: &Registry) -> String {
    let mut text =
        heading("build_info", "The daemon's version, and the revision that it was built from.");
    let revision = option_env!("SPARK_OFFSET_SYNC_REVISION").unwrap_or("unknown");
    let labels = labels(&[("version", env!("CARGO_PKG_VERSION")), ("revision", revision)]);
    sample(&mut text, "build_info", &labels, 1.0);
    text += &heading("queries", "Queries of this daemon in each state.");
    for (state, count) in report.counts() {
        sample(&mut text, "queries", &self::labels(&[("state", state.as_str())]), count as f64);
    }
    text += &heading(
        "reload_refused",
        "1 if the last reload was refused, so that an older configuration is in force.",
    );
    let was_refused = tasks.was_reload_refused.load(Ordering::Relaxed);
    sample(&mut text, "reload_refused", "", was_refused.into());
    text += &heading("replica_share", "The part of the work that this replica has, from 0 to 1.");
    if let Some(share) = &report.share {
        let part = share.partitions.len() as f64 / share.of.max(1) as f64;
        sample(&mut text, "replica_share", "", part);
    }
    text += &heading(
        "scan_cut_folders",
        "Folders that a glob fits, and that lie deeper than its max_depth.",
    );
    for (query, glob, count) in tasks.cut_folders.lock().iter() {
        let labels = self::labels(&[("query", query), ("checkpoint", glob)]);
        sample(&mut text, "scan_cut_folders", &labels, *count as f64);
    }
    text += &heading("dropped_log_lines_total", "Log lines dropped because stderr was not read.");
    sample(&mut text, "dropped_log_lines_total", "", crate::log_queue::dropped_lines() as f64);
    let mut registry = prometheus_client::registry::Registry::with_prefix(PREFIX);
    registry.register("sync_duration_seconds", "How long a round took", tasks.sync_seconds.clone());
    prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
    text
}

fn about_queries(report: Arc<Report>, partition_metrics: bool) -> impl Iterator<Item = String> {
    // Only queries without a group can look alike, and a series may appear only once.
    let mut seen = BTreeSet::new();
    let labelled = report.queries.iter().map(query_labels).enumerate().filter(|(index, labels)| {
        report.queries[*index].identity().group.is_some() || seen.insert(labels.clone())
    });
    let distinct: Arc<[(usize, String)]> = labelled.collect();
    let is_wanted =
        move |family: &&Family| partition_metrics || !matches!(family.series, Series::Partition(_));
    FAMILIES.iter().filter(is_wanted).flat_map(move |family| {
        let (report, distinct) = (report.clone(), distinct.clone());
        let series = (0..distinct.len()).step_by(QUERIES_A_PIECE).map(move |first| {
            let mut text = String::with_capacity(QUERIES_A_PIECE * 256);
            for (index, labels) in distinct[first..].iter().take(QUERIES_A_PIECE) {
                family.write(&mut text, &report.queries[*index], labels);
            }
            text
        });
        once(heading(family.name, family.help)).chain(series)
    })
}

impl Family {
    fn write(&self, text: &mut String, query: &QueryStatus, common: &str) {
        let mut add = |more: &[(&str, &str)], value| match more {
            [] => sample(text, self.name, common, value),
            _ => sample(text, self.name, &format!("{common},{}", labels(more)), value),
        };
        match self.series {
            Series::Query(get) => get(query).into_iter().for_each(|value| add(&[], value)),
            Series::Labelled(label, get) => {
                get(query).into_iter().for_each(|(word, value)| add(&[(label, word)], value));
            }
            Series::Partition(get) => {
                for partition in query.facts.partitions() {
                    let index = partition.partition.to_string();
                    if let Some(value) = get(&partition) {
                        add(&[("topic", &partition.topic), ("partition", &index)], value);
                    }
                }
            }
        }
    }
}

fn heading(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP {PREFIX}_{name} {help}\n# TYPE {PREFIX}_{name} {kind}\n")
}

fn sample(text: &mut String, name: &str, labels: &str, value: f64) {
    let (open, close) = if labels.is_empty() { ("", "") } else { ("{", "}") };
    text.extend([PREFIX, "_", name, open, labels, close, " "]);
    // Most values are whole, and those print far faster as integers.
    let whole = value as i64;
    let shown: &dyn Display = if whole as f64 == value { &whole } else { &value };
    writeln!(text, "{shown}").expect("a string takes any text");
}

fn query_labels(query: &QueryStatus) -> String {
    let it = query.identity();
    let group = it.group.as_deref().unwrap_or_default();
    let ours = [("query", &*it.name), ("group", group), ("kafka_cluster", &it.cluster)];
    let users = it.labels.iter().map(|(name, value)| (&**name, &**value));
    labels(&Vec::from_iter(ours.into_iter().chain(users)))
}

/// Values end up in alerts and terminals, so controls are spelled out. Backslashes are doubled
/// before that, so that no two texts are spelled alike.
fn labels(pairs: &[(&str, &str)]) -> String {
    let mut text = String::with_capacity(128);
    for &(name, value) in pairs {
        let spell =
            || printable(&value.replace('\\', r"\\")).replace('\\', r"\\").replace('"', "\\\"");
        let spelled = (!is_made_of(value, "._-")).then(spell);
        let comma = if text.is_empty() { "" } else { "," };
        text.extend([comma, name, "=\"", spelled.as_deref().unwrap_or(value), "\""]);
    }
    text
}
