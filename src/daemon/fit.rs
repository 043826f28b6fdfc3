//! Chooses a job's cluster by how well its offsets fit the logs there.

use std::collections::BTreeSet;

use serde_json::json;
use tokio::time::Instant;

use crate::clock::seconds;
use crate::job::{Progress, is_past_log_end};
use crate::kafka::{Logs, Question};
use crate::offsets::Partition;
use crate::problem::{Problem, Reason};

const PARTITIONS_TO_DATE: usize = 4;
/// In seconds, between the driver's clock and the producers'.
const CLOCK_SLACK: f64 = 10.0;

/// What one cluster has of a job's partitions.
#[derive(Debug, Default)]
pub struct Fit {
    /// The job's topics that exist here.
    topics: BTreeSet<String>,
    /// Partitions that are missing here, or end before the job's offset.
    misfits: Vec<Partition>,
    /// The job's newest batch ends just where these logs did when it was planned.
    is_timely: bool,
}

impl Fit {
    pub async fn measure(mut logs: Logs, progress: &Progress) -> Result<Self, Problem> {
        let (offsets, read_at) = (&progress.named_offsets(), Instant::now());
        logs.follow(offsets).await;
        logs.refresh(read_at).await;
        let mut fit = Self::default();
        for (partition, &offset) in offsets {
            let (what, next) = ("it did not answer in time", "Check that its brokers are up");
            let silence = || Problem::new(Reason::KafkaUnavailable, what, next);
            let is_misfit = logs.is_absent(partition)
                || is_past_log_end(partition, offset, read_at, &logs)
                    .ok_or_else(|| logs.why_no_end(partition).unwrap_or_else(silence))?;
            fit.misfits.extend(is_misfit.then(|| partition.clone()));
            fit.topics.extend(
                (logs.partition_count(&partition.topic) > Some(0))
                    .then(|| partition.topic.to_string()),
            );
        }
        fit.is_timely = fit.misfits.is_empty() && is_timely(&logs, progress).await == Some(true);
        Ok(fit)
    }
}

/// Spark plans a batch up to the log ends, unless a limit holds it back.
async fn is_timely(logs: &Logs, progress: &Progress) -> Option<bool> {
    let planned_at = seconds(progress.finished.map(|it| it.planned_at).or(progress.last_active)?);
    let sample = || progress.position.offsets.iter().take(PARTITIONS_TO_DATE);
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

/// Returns the cluster's place among `fits`, and the evidence in words.
pub fn choose(
    fits: &[(&str, Result<Fit, Problem>)],
    checkpoint: &str,
) -> Result<(usize, String), Problem> {
    let advice = |cluster: &str| {
        format!(
            "Name its cluster with this line under [overrides]: NAME = {{ checkpoint = {}, cluster = {} }}",
            json!(checkpoint),
            json!(cluster)
        )
    };
    let mut answers = Vec::new();
    for (name, fit) in fits {
        answers.push((
            *name,
            fit.as_ref().map_err(|problem| {
                let Problem { reason, what, next } = problem;
                let what =
                    format!("the job waits for cluster {name}, which may be its own: {what}");
                Problem::new(*reason, what, format!("{next}. {}", advice("CLUSTER")))
            })?,
        ));
    }
    // A topic that no cluster has is of another kind of source, such as Event Hubs.
    let is_kafka = |partition: &&Partition| {
        answers.iter().any(|(_, fit)| fit.topics.contains(&*partition.topic))
    };
    let (mut fitting, mut reasons) = (Vec::new(), Vec::new());
    for (at, (name, fit)) in answers.iter().enumerate() {
        match fit.misfits.iter().find(is_kafka) {
            None if !fit.topics.is_empty() => fitting.push((at, *name)),
            Some(it) if fit.topics.contains(&*it.topic) => {
                reasons.push(format!("on {name}, {it} is missing or ends before the job's offset"))
            }
            Some(it) => reasons.push(format!("{name} has no topic {}", it.topic)),
            None => reasons.push(format!("{name} has none of its topics")),
        }
    }
    let timely = Vec::from_iter(fitting.iter().filter(|it| answers[it.0].1.is_timely));
    let (what, guess) = match (&fitting[..], &timely[..]) {
        (&[(at, only)], _) => {
            let others = reasons.join("; ");
            let fits = "has all its partitions, with no offset past a log end";
            return Ok((at, format!("only {only} {fits}; {others}")));
        }
        (_, &[&(at, only)]) => {
            return Ok((
                at,
                format!("only on {only} does its newest batch end where the logs did at its time"),
            ));
        }
        ([], _) => (format!("no cluster fits the job: {}", reasons.join("; ")), "CLUSTER"),
        (&[(_, first), ..], _) => {
            let names = Vec::from_iter(fitting.iter().map(|it| it.1)).join(" and ");
            (format!("the job fits the clusters {names} alike, as with a mirrored topic"), first)
        }
    };
    Err(Problem::new(Reason::ClusterUnknown, what, advice(guess)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each fit is the topics that the cluster has, and those on which the job does not fit it.
    fn place(eu: Option<(&str, &str)>, us: Option<(&str, &str)>) -> Result<String, Reason> {
        let fit = |found: Option<(&str, &str)>| {
            let (topics, misfits) =
                found.ok_or(Problem::new(Reason::KafkaUnavailable, "down", "Wait"))?;
            let misfits =
                misfits.split_whitespace().map(|topic| Partition::new(topic, 0)).collect();
            Ok(Fit {
                topics: topics.split_whitespace().map(Into::into).collect(),
                misfits,
                is_timely: false,
            })
        };
        let fits = [("eu", fit(eu)), ("us", fit(us))];
        choose(&fits, "/job").map(|(at, _)| fits[at].0.into()).map_err(|problem| problem.reason)
    }

    #[test]
    fn only_a_single_fitting_cluster_among_ones_that_all_answered_is_taken() {
        assert_eq!(place(Some(("", "a")), Some(("a", ""))), Ok("us".into()));
        assert_eq!(place(Some(("a", "")), Some(("a", "a"))), Ok("eu".into()));
        assert_eq!(place(Some(("a", "hub")), Some(("", "a hub"))), Ok("eu".into()));
        assert_eq!(place(Some(("a", "")), Some(("a", ""))), Err(Reason::ClusterUnknown));
        assert_eq!(place(Some(("a", "b")), Some(("b", "a"))), Err(Reason::ClusterUnknown));
        assert_eq!(place(Some(("", "a")), Some(("", "a"))), Err(Reason::ClusterUnknown));
        assert_eq!(place(Some(("a", "")), None), Err(Reason::KafkaUnavailable));
    }
}
