//! Asks one cluster how well a job's offsets fit its logs.

use tokio::time::Instant;

use crate::clock::seconds;
use crate::job::{Fit, Progress, is_past_log_end};
use crate::kafka::{Logs, Question};
use crate::offsets::Partition;
use crate::problem::{Problem, Reason};

const PARTITIONS_TO_DATE: usize = 4;
/// In seconds, between the driver's clock and the producers'.
const CLOCK_SLACK: f64 = 10.0;

pub async fn measure(mut logs: Logs, progress: &Progress) -> Result<Fit, Problem> {
    let (offsets, read_at) = (&progress.named_offsets(), Instant::now());
    logs.follow(offsets).await;
    logs.refresh(read_at).await;
    let mut fit = Fit::default();
    for (partition, &offset) in offsets {
        let (what, next) = ("it did not answer in time", "Check that its brokers are up");
        let silence = || Problem::new(Reason::KafkaUnavailable, what, next);
        let is_misfit = logs.is_absent(partition)
            || is_past_log_end(partition, offset, read_at, &logs)
                .ok_or_else(|| logs.why_no_end(partition).unwrap_or_else(silence))?;
        fit.misfits.extend(is_misfit.then(|| partition.clone()));
        let has_topic = logs.partition_count(&partition.topic) > Some(0);
        fit.topics.extend(has_topic.then(|| partition.topic.to_string()));
    }
    if fit.misfits.is_empty() {
        fit.is_timely = is_timely(&logs, progress).await;
    }
    Ok(fit)
}

/// Spark plans a batch up to the log ends, unless a limit holds it back.
async fn is_timely(logs: &Logs, progress: &Progress) -> Option<bool> {
    let planned_at = seconds(progress.finished.map(|it| it.planned_at).or(progress.last_active)?);
    // Any log that is still empty ends at 0, so that offset is no evidence.
    let sample =
        || progress.position.offsets.iter().filter(|it| *it.1 > 0).take(PARTITIONS_TO_DATE);
    sample().next()?;
    let around = |it: &Partition| {
        [-CLOCK_SLACK, CLOCK_SLACK]
            .map(|shift| (it.clone(), Question::From(((planned_at + shift) * 1000.0) as i64)))
    };
    let answers = logs.look_up(sample().flat_map(|(it, _)| around(it)).collect()).await;
    let mut verdicts = sample().map(|(partition, offset)| {
        let [from, to] = around(partition).map(|asked| {
            let found = answers.get(&asked)?.offset;
            if found < 0 { Some(logs.end(partition)?.offset) } else { Some(found) }
        });
        Some((from?..=to?).contains(offset))
    });
    verdicts.try_fold(true, |all, is_timely| Some(all && is_timely?))
}
