//! Chooses a job's cluster by how well its offsets fit the logs there.

use std::collections::BTreeSet;

use serde_json::json;

use crate::offsets::Partition;
use crate::problem::{Problem, Reason};

/// What one cluster has of a job's partitions.
#[derive(Debug, Default)]
pub struct Fit {
    /// The job's topics that exist here.
    pub topics: BTreeSet<String>,
    /// Partitions that are missing here, or end before the job's offset.
    pub misfits: Vec<Partition>,
    /// The job's newest batch ends just where these logs did when it was planned, if that is known.
    pub is_timely: Option<bool>,
}

/// Returns the cluster's place among `fits`, and the evidence in words.
pub fn choose_cluster(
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
    let is_timely = |at: usize| answers[at].1.is_timely;
    let may_be_timely = Vec::from_iter(fitting.iter().filter(|it| is_timely(it.0) != Some(false)));
    let (what, guess) = match (&fitting[..], &may_be_timely[..]) {
        (&[(at, only)], _) => {
            let others = reasons.join("; ");
            let fits = "has all its partitions, with no offset past a log end";
            return Ok((at, format!("only {only} {fits}; {others}")));
        }
        (_, &[&(at, only)]) if is_timely(at) == Some(true) => {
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
                is_timely: None,
            })
        };
        let fits = [("eu", fit(eu)), ("us", fit(us))];
        choose_cluster(&fits, "/job")
            .map(|(at, _)| fits[at].0.into())
            .map_err(|problem| problem.reason)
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

    #[test]
    fn times_decide_only_when_every_cluster_has_told_them() {
        let place = |times: [Option<bool>; 2]| {
            let fit = |is_timely| Fit { topics: ["a".into()].into(), misfits: vec![], is_timely };
            choose_cluster(&times.map(|it| ("", Ok(fit(it)))), "/job").ok().map(|it| it.0)
        };
        assert_eq!(place([Some(false), Some(true)]), Some(1));
        for undecided in [[None, Some(true)], [Some(false), None], [Some(true); 2]] {
            assert_eq!(place(undecided), None);
        }
    }
}
