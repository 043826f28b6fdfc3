//! The documented JSON of a report.

use std::collections::BTreeMap;
use std::iter::once;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::batches::BatchStatus;
use super::history::History;
use super::overview::{Choice, Chosen, Report, count_states};
use super::partition::{Figures, PartitionStatus};
use super::query::{QueryState, QueryStatus};
use super::time::Millis;
use super::trend::{Direction, Rates};
use crate::job::{Bottleneck, Diagnosis, Load};
use crate::problem::Problem;
use crate::task::Standing;

impl Report {
    /// One document on one line, in pieces, so that it is never in memory as a whole.
    pub fn json(self: Arc<Self>, choice: Choice) -> impl Iterator<Item = String> + Send {
        let Chosen { mut listed, folded, states } = self.choose(&choice);
        let replica = self
            .share
            .as_ref()
            .map(|it| json!({ "partitions": it.partitions, "of": it.of, "peers": [] }));
        let causes = folded.iter().map(|alike| {
            let problem = self.queries[alike[0]].problem.as_ref().map(Problem::to_json);
            json!({ "count": alike.len(), "problem": problem })
        });
        let head = format!(
            r#"{{"version":1,"time":{},"complete":{},"replica":{},"states":{},"filtered_states":{},"matched":{},"folded":{},"queries":["#,
            to_json(&self.taken_at),
            self.is_complete,
            to_json(&replica),
            to_json(&count_states(self.queries.iter().filter(|it| choice.has_in_view(it)))),
            to_json(&states),
            listed.len() + folded.concat().len(),
            to_json(&Vec::from_iter(causes)),
        );
        listed.truncate(choice.limit.unwrap_or(usize::MAX));
        let queries = listed.into_iter().enumerate().map(move |(place, index)| {
            let query = QueryJson::new(&self.queries[index], choice.partitions != Some(false));
            format!("{}{}", if place == 0 { "" } else { "," }, to_json(&query))
        });
        once(head).chain(queries).chain(once("]}".into()))
    }
}

/// serde_json leaves DEL, the C1 controls and marks of direction as they are, which a terminal obeys.
pub fn to_json(value: &impl Serialize) -> String {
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
    problem: Option<Value>,
    warnings: Vec<Value>,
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
    bottleneck: Option<&'static str>,
    advice: Option<&'static str>,
    #[serde(flatten)]
    load: Load,
    watermark_delay_seconds: Option<f64>,
    last_batch: Option<Value>,
    planned_batch: Option<Value>,
    committed_batch_id: Option<u64>,
    last_sync_success_at: Option<Millis>,
    listener: Option<Value>,
    history: &'a History,
    #[serde(skip_serializing_if = "Option::is_none")]
    recent_batches: Option<Vec<BatchStatus>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partitions: Option<Vec<PartitionStatus>>,
}

impl Problem {
    fn to_json(&self) -> Value {
        json!({ "reason": self.reason.as_str(), "message": self.what, "next": self.next })
    }
}

impl<'a> QueryJson<'a> {
    fn new(query: &'a QueryStatus, has_lists: bool) -> Self {
        let (facts, published) = (&query.facts, &query.facts.published);
        let (identity, last) = (query.identity(), facts.last_batch_status());
        let age = |time| facts.now.seconds_since(time);
        Self {
            name: &identity.name,
            group: identity.group.as_deref(),
            kafka_cluster: &identity.cluster,
            checkpoint: &identity.checkpoint,
            labels: identity.labels.iter().map(|(name, value)| (&**name, &**value)).collect(),
            diagnosis: query.diagnosis.as_deref(),
            superseded_by: match &published.standing {
                Standing::Superseded(by) => Some(by),
                _ => None,
            },
            max_lag_seconds: identity.max_lag.map(|limit| limit.as_secs_f64()),
            lost_records_total: published.verdict.totals.lost_records,
            query_id: published.progress.as_ref().and_then(|it| it.query_id.as_deref()),
            spark_name: published.spark_name.as_deref(),
            state: query.state,
            steady_rank: query.steady_rank(),
            problem: query.problem.as_ref().map(Problem::to_json),
            warnings: query.warnings.iter().map(Problem::to_json).collect(),
            figures: query.figures,
            trend: query.rates.map(Rates::direction),
            finished_records_per_second: query.rates.map(|rates| rates.finished),
            arriving_records_per_second: query.rates.map(|rates| rates.arriving),
            catch_up_seconds: query.catch_up_seconds(),
            stall_after_seconds: facts.stall_after_seconds(),
            next_run_due_at: published.verdict.next_run_due_at.map(Millis::of),
            bottleneck: query.bottleneck.map(Bottleneck::as_str),
            advice: query.bottleneck.map(Bottleneck::advice),
            load: facts.batches().load(),
            watermark_delay_seconds: published.progress.as_ref().and_then(|it| it.watermark_delay),
            last_batch: facts.last_batch().map(|(id, finished_at)| {
                json!({
                    "id": id,
                    "finished_at": finished_at,
                    "age_seconds": finished_at.map(age),
                    "duration_seconds": last.and_then(|it| it.duration_seconds),
                    "records": last.and_then(|it| it.records),
                })
            }),
            planned_batch: facts.planned_batch().map(|(id, planned_at)| {
                json!({ "id": id, "planned_at": planned_at, "running_seconds": age(planned_at) })
            }),
            committed_batch_id: published.committed_batch_id,
            last_sync_success_at: published.last_success.map(Millis::from),
            listener: published.spark_rates.as_ref().map(|rates| {
                json!({
                    "input_records_per_second": rates.input_rate,
                    "processing_records_per_second": rates.processing_rate,
                    "batch_duration_seconds": rates.batch_duration.map(|it| it.as_secs_f64()),
                })
            }),
            history: &facts.memory.history,
            recent_batches: has_lists.then(|| facts.batches().statuses().collect()),
            partitions: has_lists.then(|| facts.partitions().collect()),
        }
    }
}
