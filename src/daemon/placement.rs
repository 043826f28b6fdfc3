//! Finds a job's cluster by evidence, since a checkpoint does not name it.

use std::collections::BTreeSet;

use serde_json::json;
use tokio::time::Instant;

use crate::job::is_past_log_end;
use crate::kafka::Logs;
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};

/// What one cluster has of a job's partitions.
#[derive(Debug, Default)]
pub struct Fit {
    /// The job's topics that exist here.
    topics: BTreeSet<String>,
    /// Partitions that are missing here, or end before the job's offset.
    misfits: Vec<Partition>,
}

impl Fit {
    pub async fn measure(mut logs: Logs, offsets: &Offsets) -> Result<Self, Problem> {
        let read_at = Instant::now();
        logs.follow(offsets).await;
        logs.refresh(read_at).await;
        let mut fit = Self::default();
        for (partition, &offset) in offsets {
            let silence = || {
                Problem::new(
                    Reason::KafkaUnavailable,
                    "it did not answer in time",
                    "Check that its brokers are up",
                )
            };
            let is_misfit = logs.is_absent(partition)
                || is_past_log_end(partition, offset, read_at, &logs)
                    .ok_or_else(|| logs.why_no_end(partition).unwrap_or_else(silence))?;
            fit.misfits.extend(is_misfit.then(|| partition.clone()));
            fit.topics.extend(
                (logs.partition_count(&partition.topic) > Some(0))
                    .then(|| partition.topic.to_string()),
            );
        }
        Ok(fit)
    }
}

/// Returns the cluster, and the evidence in words.
pub fn by_fit(
    fits: &[(&String, Result<Fit, Problem>)],
    checkpoint: &str,
) -> Result<(String, String), Problem> {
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
            name.as_str(),
            fit.as_ref().map_err(|problem| {
                let what = format!(
                    "the job waits for cluster {name}, which may be its own: {}",
                    problem.what
                );
                Problem::new(
                    problem.reason,
                    what,
                    format!("{}. {}", problem.next, advice("CLUSTER")),
                )
            })?,
        ));
    }
    // A topic that no cluster has is of another kind of source, such as Event Hubs.
    let is_kafka = |partition: &&Partition| {
        answers.iter().any(|(_, fit)| fit.topics.contains(&*partition.topic))
    };
    let (mut fitting, mut reasons) = (Vec::new(), Vec::new());
    for (name, fit) in &answers {
        match fit.misfits.iter().find(is_kafka) {
            None if !fit.topics.is_empty() => fitting.push(*name),
            Some(it) if fit.topics.contains(&*it.topic) => {
                reasons.push(format!("on {name}, {it} is missing or ends before the job's offset"))
            }
            Some(it) => reasons.push(format!("{name} has no topic {}", it.topic)),
            None => reasons.push(format!("{name} has none of its topics")),
        }
    }
    let (what, guess) = match fitting[..] {
        [only] => {
            return Ok((
                only.into(),
                format!(
                    "only {only} has all its partitions, with no offset past a log end; {}",
                    reasons.join("; ")
                ),
            ));
        }
        [] => (format!("no cluster fits the job: {}", reasons.join("; ")), "CLUSTER"),
        [first, ..] => (
            format!(
                "the job fits the clusters {} alike, as with a mirrored topic",
                fitting.join(" and ")
            ),
            first,
        ),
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
            Ok(Fit { topics: topics.split_whitespace().map(Into::into).collect(), misfits })
        };
        let fits = [(&"eu".to_owned(), fit(eu)), (&"us".to_owned(), fit(us))];
        by_fit(&fits, "/job").map(|(cluster, _)| cluster).map_err(|problem| problem.reason)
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
