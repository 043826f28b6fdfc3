//! The documented JSON of a report.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::once;
use std::sync::Arc;

use serde::Serialize;

use super::history::History;
use super::overview::{Choice, Report};
use super::partition::{Figures, PartitionStatus};
use super::query::{QueryState, QueryStatus};
use super::time::Millis;
use super::trend::Direction;
use crate::job::{Bottleneck, Diagnosis};
use crate::problem::Problem;
use crate::task::Standing;

impl Report {
    /// One document on one line, in pieces, so that it is never in memory as a whole.
    pub fn json(self: Arc<Self>, choice: Choice) -> impl Iterator<Item = String> + Send {
        let (mut chosen, filtered_states) = self.choose(&choice);
        let replica =
            self.share.as_ref().map(|it| ReplicaJson { partitions: &it.partitions, of: it.of });
        let head = format!(
            r#"{{"version":1,"time":{},"replica":{},"states":{},"filtered_states":{},"matched":{},"queries":["#,
            to_json(&self.taken_at),
            to_json(&replica),
            to_json(&self.counts()),
            to_json(&filtered_states),
            chosen.len()
        );
        chosen.truncate(choice.limit.unwrap_or(usize::MAX));
        let queries = chosen.into_iter().enumerate().map(move |(place, index)| {
            let query = QueryJson::new(&self.queries[index], choice.omits_partitions);
            format!("{}{}", if place == 0 { "" } else { "," }, to_json(&query))
        });
        once(head).chain(queries).chain(once("]}".into()))
    }
}

/// serde_json leaves DEL, the C1 controls and marks of direction as they are, which a terminal obeys.
fn to_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("every key is text");
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}

#[derive(Serialize)]
struct ReplicaJson<'a> {
    partitions: &'a BTreeSet<i32>,
    of: usize,
}

#[derive(Serialize)]
struct QueryJson<'a> {
    name: &'a str,
    group: Option<&'a str>,
    kafka_cluster: &'a str,
    checkpoint: &'a str,
    labels: BTreeMap<&'a str, &'a str>,
    query_id: Option<&'a str>,
    spark_name: Option<&'a str>,
    state: QueryState,
    steady_rank: u8,
    problem: Option<ProblemJson<'a>>,
    warnings: Vec<ProblemJson<'a>>,
    diagnosis: Option<&'a Diagnosis>,
    superseded_by: Option<&'a str>,
    #[serde(flatten)]
    figures: Figures,
    lost_records_total: u64,
    max_lag_seconds: Option<f64>,
    trend: Option<Direction>,
    finished_records_per_second: Option<f64>,
    arriving_records_per_second: Option<f64>,
    catch_up_seconds: Option<f64>,
    stall_after_seconds: Option<f64>,
    next_run_due_at: Option<Millis>,
    bottleneck: Option<Bottleneck>,
    last_batch: Option<LastBatchJson>,
    planned_batch: Option<PlannedBatchJson>,
    committed_batch_id: Option<u64>,
    last_sync_success_at: Option<Millis>,
    listener: Option<ListenerJson>,
    history: &'a History,
    #[serde(skip_serializing_if = "Option::is_none")]
    partitions: Option<Vec<PartitionStatus>>,
}

#[derive(Serialize)]
struct ProblemJson<'a> {
    reason: &'static str,
    message: &'a str,
    next: &'a str,
}

#[derive(Serialize)]
struct LastBatchJson {
    id: u64,
    finished_at: Option<Millis>,
    age_seconds: Option<f64>,
}

#[derive(Serialize)]
struct PlannedBatchJson {
    id: u64,
    planned_at: Millis,
    running_seconds: f64,
}

#[derive(Serialize)]
struct ListenerJson {
    input_records_per_second: Option<f64>,
    processing_records_per_second: Option<f64>,
    batch_duration_seconds: Option<f64>,
}

impl<'a> QueryJson<'a> {
    fn new(query: &'a QueryStatus, omits_partitions: bool) -> Self {
        let (facts, published) = (&query.facts, &query.facts.published);
        let identity = &published.identity;
        let problem = |problem: &'a Problem| ProblemJson {
            reason: problem.reason.as_str(),
            message: &problem.what,
            next: &problem.next,
        };
        Self {
            name: &identity.name,
            group: identity.group.as_deref(),
            kafka_cluster: &identity.cluster,
            checkpoint: &identity.checkpoint,
            labels: identity.labels.iter().map(|(name, value)| (&**name, &**value)).collect(),
            diagnosis: query.diagnosis.as_deref(),
            superseded_by: if let Standing::Superseded(by) = &published.standing {
                Some(by)
            } else {
                None
            },
            max_lag_seconds: identity.max_lag.map(|limit| limit.as_secs_f64()),
            lost_records_total: published.verdict.totals.lost_records,
            query_id: published.progress.as_ref().and_then(|it| it.query_id.as_deref()),
            spark_name: published.spark_name.as_deref(),
            state: query.state,
            steady_rank: query.steady_rank(),
            problem: query.problem.as_ref().map(problem),
            warnings: query.warnings.iter().map(problem).collect(),
            figures: query.figures,
            trend: query.direction(),
            finished_records_per_second: query.rates.map(|rates| rates.finished),
            arriving_records_per_second: query.rates.map(|rates| rates.arriving),
            catch_up_seconds: query.catch_up_seconds,
            stall_after_seconds: facts.stall_after_seconds(),
            next_run_due_at: published.verdict.next_run_due_at.map(Millis::of),
            bottleneck: query.bottleneck,
            last_batch: facts.last_batch().map(|(id, finished_at)| LastBatchJson {
                id,
                finished_at,
                age_seconds: finished_at.map(|time| facts.now.seconds_since(time)),
            }),
            planned_batch: facts.planned_batch().map(|(id, planned_at)| PlannedBatchJson {
                id,
                planned_at,
                running_seconds: facts.now.seconds_since(planned_at),
            }),
            committed_batch_id: published.committed_batch_id,
            last_sync_success_at: published.last_success.map(Millis::from),
            listener: published.spark_rates.map(|spark_rates| ListenerJson {
                input_records_per_second: spark_rates.input_rate,
                processing_records_per_second: spark_rates.processing_rate,
                batch_duration_seconds: spark_rates
                    .batch_duration
                    .map(|duration| duration.as_secs_f64()),
            }),
            history: &facts.memory.history,
            partitions: (!omits_partitions).then(|| facts.partitions().collect()),
        }
    }
}
