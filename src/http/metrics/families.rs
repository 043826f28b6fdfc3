//! Every metric that is about a query or a partition.

use crate::job::Verdict;
use crate::problem::Reason;
use crate::report::{Millis, PartitionStatus, QueryStatus};

pub struct Family {
    /// Without the prefix. It is a counter if it ends in `_total`, else a gauge.
    pub name: &'static str,
    pub help: &'static str,
    pub series: Series,
}

/// What is unknown has no series.
pub enum Series {
    Query(fn(&QueryStatus) -> Option<f64>),
    /// With one more label, of this name.
    Labelled(&'static str, fn(&QueryStatus) -> Vec<(&str, f64)>),
    Partition(fn(&PartitionStatus) -> Option<f64>),
}

pub const FAMILIES: &[Family] = &[
    Family {
        name: "query_state",
        help: "1 for the state that the query is in.",
        series: Series::Labelled("state", |query| vec![(query.state.as_str(), 1.0)]),
    },
    Family {
        name: "query_problem",
        help: "1 for the reason that the query is failing. A stalled query can have one too.",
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
        name: "query_diagnosis",
        help: "1 for the cause of a stall.",
        series: Series::Labelled("cause", |query| {
            query.diagnosis.iter().map(|it| (it.cause, 1.0)).collect()
        }),
    },
    Family {
        name: "query_rank",
        help: "The query's rank on the status page, from 0 for the most urgent.",
        series: Series::Query(|query| Some(query.steady_rank().into())),
    },
    Family {
        name: "stall_is_tentative",
        help: "1 while a stalled job may only be between two runs, and 0 once that is ruled out.",
        series: Series::Query(|query| Some(f64::from(query.diagnosis.as_ref()?.tentative))),
    },
    Family {
        name: "next_run_due_timestamp_seconds",
        help: "When a job that pauses should start its next run.",
        series: Series::Query(|query| query.verdict().next_run_due_at),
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
        name: "lag_trend",
        help: "1 while a running job is falling behind, 0 while it is steady, and -1 while it catches up.",
        series: Series::Query(|query| Some((query.rates?.direction() as i8).into())),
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
        name: "finished_records_total",
        help: "Records that the job has finished since the daemon began to follow it.",
        series: Series::Query(|query| Some(of_kafka(query)?.totals.finished_records as f64)),
    },
    Family {
        name: "arrived_records_total",
        help: "Records that have arrived for the job since the daemon began to follow it.",
        series: Series::Query(|query| Some(of_kafka(query)?.totals.arrived_records as f64)),
    },
    Family {
        name: "batch_seconds_total",
        help: "Time that the job has spent in batches since the daemon began to follow it.",
        series: Series::Query(|query| {
            query.facts.batches().are_timed.then_some(query.verdict().totals.batch_seconds)
        }),
    },
    Family {
        name: "busy_share",
        help: "The share of the time in which a batch was under way, over the last 20 batches.",
        series: Series::Query(|query| query.facts.batches().load().busy_share),
    },
    Family {
        name: "busy_records_per_second",
        help: "How fast the job finishes records while a batch is under way.",
        series: Series::Query(|query| query.facts.batches().load().busy_records_per_second),
    },
    Family {
        name: "catch_up_seconds",
        help: "Time until the lag is gone, while it shrinks.",
        series: Series::Query(|query| query.catch_up_seconds()),
    },
    Family {
        name: "retention_margin_records",
        help: "Fewest finished records that a partition with lag still holds.",
        series: Series::Query(|query| number(query.figures.retention_margin_records)),
    },
    Family {
        name: "retention_margin_seconds",
        help: "Time until retention.ms lets Kafka delete an unfinished record.",
        series: Series::Query(|query| query.figures.retention_margin_seconds),
    },
    Family {
        name: "lost_records",
        help: "Records that Kafka deleted before the job finished them.",
        series: Series::Query(|query| number(query.figures.lost_records)),
    },
    Family {
        name: "lost_records_total",
        help: "Records that were seen to be lost since the daemon started, also once the job has skipped them.",
        series: Series::Query(|query| Some(query.verdict().totals.lost_records as f64)),
    },
    Family {
        name: "last_loss_timestamp_seconds",
        help: "When the daemon last saw records get lost or skipped.",
        series: Series::Query(|query| query.verdict().totals.last_loss_at),
    },
    Family {
        name: "skipped_records",
        help: "Records that the job is known to have skipped, for as long as that is reported.",
        series: Series::Query(|query| {
            let skipped = query.verdict().skip.as_ref()?.summary;
            skipped.is_certain.then_some(skipped.records as f64)
        }),
    },
    Family {
        name: "time_to_loss_seconds",
        help: "Time until Kafka may delete a waiting record, on the partition where that comes first.",
        series: Series::Query(|query| query.figures.time_to_loss_seconds),
    },
    Family {
        name: "max_lag_seconds",
        help: "How far behind in time the job may be, as configured.",
        series: Series::Query(|query| Some(query.identity().max_lag?.as_secs_f64())),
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
        name: "last_batch_duration_seconds",
        help: "How long the last finished batch took.",
        series: Series::Query(|query| query.facts.last_batch_status()?.duration_seconds),
    },
    Family {
        name: "last_batch_records",
        help: "How many records the last finished batch read.",
        series: Series::Query(|query| query.facts.last_batch_status()?.records.map(f64::from)),
    },
    Family {
        name: "watermark_delay_seconds",
        help: "How far the newest batch's watermark lies before that batch. It is negative when ahead.",
        series: Series::Query(|query| query.facts.published.progress.as_ref()?.watermark_delay),
    },
    Family {
        name: "planned_batch_timestamp_seconds",
        help: "When the job planned the batch that it has not finished.",
        series: Series::Query(|query| Some(query.facts.planned_batch()?.1.as_seconds())),
    },
    Family {
        name: "committed_batch_id",
        help: "The batch whose offsets the group holds.",
        series: Series::Query(|query| Some(query.facts.published.committed_batch_id? as f64)),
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
        name: "listener_info",
        help: "1 with the query's name in Spark, if a listener reports one.",
        series: Series::Labelled("spark_name", |query| {
            query.facts.published.spark_name.iter().map(|name| (&**name, 1.0)).collect()
        }),
    },
    Family {
        name: "listener_input_records_per_second",
        help: "Spark's inputRowsPerSecond for the last batch.",
        series: Series::Query(|query| query.facts.published.spark_rates.as_ref()?.input_rate),
    },
    Family {
        name: "listener_processing_records_per_second",
        help: "Spark's processedRowsPerSecond for the last batch.",
        series: Series::Query(|query| query.facts.published.spark_rates.as_ref()?.processing_rate),
    },
    Family {
        name: "listener_batch_duration_seconds",
        help: "How long Spark took for the last batch.",
        series: Series::Query(|query| {
            Some(query.facts.published.spark_rates.as_ref()?.batch_duration?.as_secs_f64())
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

/// The verdict on a job that is followed, and whose records can be counted.
fn of_kafka(query: &QueryStatus) -> Option<&Verdict> {
    let is_retired = query.facts.published.standing.is_retired();
    Some(query.verdict()).filter(|it| !it.counted.is_empty() && !is_retired)
}
