//! `/metrics`. Series are written from a report at each scrape, so a removed query's go with it.
//!
//! A registry would hold every series of every query in memory at once; these are streamed.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::iter::once;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::reports::stream;
use super::routes::Shared;
use crate::problem::Reason;
use crate::status::{Millis, PartitionStatus, QueryStatus, Report};
use crate::text::printable;

const PREFIX: &str = "spark_offset_sync";

struct Family {
    name: &'static str,
    help: &'static str,
    series: Series,
}

/// What is unknown has no series.
enum Series {
    Query(fn(&QueryStatus) -> Option<f64>),
    /// With one more label, of this name.
    Labelled(&'static str, fn(&QueryStatus) -> Vec<(&'static str, f64)>),
    Partition(fn(&PartitionStatus) -> Option<f64>),
}

const FAMILIES: &[Family] = &[
    Family {
        name: "query_state",
        help: "1 for the state that the query is in.",
        series: Series::Labelled("state", |query| vec![(query.state.as_str(), 1.0)]),
    },
    Family {
        name: "query_problem",
        help: "1 for the reason that the query is failing.",
        series: Series::Labelled("reason", |query| {
            query.problem.iter().map(|problem| (problem.reason.as_str(), 1.0)).collect()
        }),
    },
    Family {
        name: "query_warning",
        help: "1 for each problem that does not stop the query.",
        series: Series::Labelled("reason", |query| {
            query.warnings.iter().map(|problem| (problem.reason.as_str(), 1.0)).collect()
        }),
    },
    Family {
        name: "lag_records",
        help: "Records that the job has not finished.",
        series: Series::Query(|query| number(query.figures.lag_records)),
    },
    Family {
        name: "lag_seconds",
        help: "Age of the oldest record that the job has not finished.",
        series: Series::Query(|query| query.figures.lag_seconds),
    },
    Family {
        name: "finished_records_per_second",
        help: "How fast a running job has lately finished records.",
        series: Series::Query(|query| Some(query.rates?.finished)),
    },
    Family {
        name: "arriving_records_per_second",
        help: "How fast records have lately arrived for a running job.",
        series: Series::Query(|query| Some(query.rates?.arriving)),
    },
    Family {
        name: "catch_up_seconds",
        help: "Time until the lag is gone, while it shrinks.",
        series: Series::Query(|query| query.catch_up_seconds),
    },
    Family {
        name: "retention_margin_records",
        help: "Fewest finished records that a partition with lag still holds.",
        series: Series::Query(|query| number(query.figures.margin_records)),
    },
    Family {
        name: "retention_margin_seconds",
        help: "Time until retention.ms lets Kafka delete an unfinished record.",
        series: Series::Query(|query| query.figures.margin_seconds),
    },
    Family {
        name: "lost_records",
        help: "Records that Kafka deleted before the job finished them.",
        series: Series::Query(|query| number(query.figures.lost_records)),
    },
    Family {
        name: "stall_after_seconds",
        help: "How long the job may leave records waiting before it counts as stalled.",
        series: Series::Query(|query| query.facts.stall_after_seconds()),
    },
    Family {
        name: "last_batch_timestamp_seconds",
        help: "When the job last finished a batch.",
        series: Series::Query(|query| Some(query.facts.last_batch()?.1?.as_seconds())),
    },
    Family {
        name: "planned_batch_timestamp_seconds",
        help: "When the job planned the batch that it has not finished.",
        series: Series::Query(|query| Some(query.facts.planned_batch()?.1.as_seconds())),
    },
    Family {
        name: "committed_batch_id",
        help: "The batch whose offsets the group holds.",
        series: Series::Query(|query| Some(query.facts.published.committed_batch? as f64)),
    },
    Family {
        name: "last_sync_success_timestamp_seconds",
        help: "When the checkpoint was last read and, if that was due, committed.",
        series: Series::Query(|query| {
            Some(Millis::from(query.facts.published.last_success?).as_seconds())
        }),
    },
    Family {
        name: "syncs_total",
        help: "Rounds of reading the checkpoint and, where due, committing.",
        series: Series::Query(|query| Some(query.facts.published.syncs as f64)),
    },
    Family {
        name: "sync_failures_total",
        help: "Rounds that failed.",
        series: Series::Labelled("reason", |query| {
            let mut failures = query.facts.published.failures.clone();
            for outage in [Reason::StoreUnavailable, Reason::KafkaUnavailable] {
                failures.entry(outage).or_default();
            }
            failures.into_iter().map(|(reason, count)| (reason.as_str(), count as f64)).collect()
        }),
    },
    Family {
        name: "partition_earliest_offset",
        help: "Where the log starts.",
        series: Series::Partition(|partition| number(partition.earliest)),
    },
    Family {
        name: "partition_finished_offset",
        help: "Where the job's last finished batch ends.",
        series: Series::Partition(|partition| Some(partition.finished as f64)),
    },
    Family {
        name: "partition_planned_offset",
        help: "Where the job's unfinished batch ends.",
        series: Series::Partition(|partition| number(partition.planned)),
    },
    Family {
        name: "partition_latest_offset",
        help: "Where the log ends.",
        series: Series::Partition(|partition| number(partition.latest)),
    },
    Family {
        name: "partition_lag_records",
        help: "Records of the partition that the job has not finished.",
        series: Series::Partition(|partition| number(partition.figures.lag_records)),
    },
    Family {
        name: "partition_lag_seconds",
        help: "Age of the partition's oldest record that the job has not finished.",
        series: Series::Partition(|partition| partition.figures.lag_seconds),
    },
];

fn number(count: Option<i64>) -> Option<f64> {
    count.map(|count| count as f64)
}

pub async fn serve(State(shared): State<Arc<Shared>>) -> Response {
    let report = shared.reports.get().await;
    let head = about_daemon(&report, &shared.board.sync_seconds);
    let pieces = once(head).chain(about_queries(report, shared.partition_metrics));
    stream("text/plain; version=0.0.4; charset=utf-8", pieces)
}

fn about_daemon(report: &Report, sync_seconds: &Histogram) -> String {
    let mut text =
        heading("build_info", "The daemon's version, and the revision that it was built from.");
    let revision = option_env!("SPARK_OFFSET_SYNC_REVISION").unwrap_or("unknown");
    let labels = labels(&[("version", env!("CARGO_PKG_VERSION")), ("revision", revision)]);
    sample(&mut text, "build_info", &labels, 1.0);
    text += &heading("queries", "Queries of this daemon in each state.");
    for (state, count) in report.counts() {
        sample(&mut text, "queries", &self::labels(&[("state", state.as_str())]), count as f64);
    }
    let mut registry = Registry::with_prefix(PREFIX);
    registry.register("sync_duration_seconds", "How long a round took", sync_seconds.clone());
    prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
    text
}

fn about_queries(report: Arc<Report>, partition_metrics: bool) -> impl Iterator<Item = String> {
    // Only queries without a group can look alike, and a series may appear only once.
    let mut seen = BTreeSet::new();
    let is_first = |&index: &usize| {
        let query = &report.queries[index];
        query.facts.published.group.is_some() || seen.insert(query_labels(query))
    };
    let distinct: Arc<[usize]> = (0..report.queries.len()).filter(is_first).collect();
    let is_wanted =
        move |family: &&Family| partition_metrics || !matches!(family.series, Series::Partition(_));
    FAMILIES.iter().filter(is_wanted).flat_map(move |family| {
        let (report, distinct) = (report.clone(), distinct.clone());
        let series =
            (0..distinct.len()).map(move |place| family.write(&report.queries[distinct[place]]));
        once(heading(family.name, family.help)).chain(series)
    })
}

impl Family {
    fn write(&self, query: &QueryStatus) -> String {
        let (mut text, common) = (String::new(), query_labels(query));
        let mut add = |more: &[(&str, &str)], value| {
            let comma = if more.is_empty() { "" } else { "," };
            sample(&mut text, self.name, &format!("{common}{comma}{}", labels(more)), value);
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
        text
    }
}

fn heading(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP {PREFIX}_{name} {help}\n# TYPE {PREFIX}_{name} {kind}\n")
}

fn sample(text: &mut String, name: &str, labels: &str, value: f64) {
    writeln!(text, "{PREFIX}_{name}{{{labels}}} {value}").expect("a string takes any text");
}

fn query_labels(query: &QueryStatus) -> String {
    let it = &query.facts.published;
    let group = it.group.as_deref().unwrap_or_default();
    labels(&[("query", &it.name), ("group", group), ("kafka_cluster", &it.cluster)])
}

/// Values end up in alerts and terminals, so controls are spelled out. Backslashes are doubled
/// before that, so that no two texts are spelled alike.
fn labels(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().map(|(name, value)| {
        let spelled = printable(&value.replace('\\', r"\\"));
        format!("{name}=\"{}\"", spelled.replace('\\', r"\\").replace('"', "\\\""))
    });
    pairs.collect::<Vec<_>>().join(",")
}
