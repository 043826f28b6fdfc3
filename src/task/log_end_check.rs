//! Flags offsets past the log end, the sign of a wrong cluster or a recreated topic.

use std::sync::Arc;

use tokio::time::Instant;

use super::complaint::LoggedProblem;
use super::progress::Progress;
use crate::kafka::Logs;
use crate::problem::{Problem, Reason};

/// A busy job is always ahead of the last sample, so a position is judged by a later one.
#[derive(Default)]
pub struct LogEndCheck {
    awaiting_sample: Option<(Arc<Progress>, Instant)>,
    pub complaint: LoggedProblem,
}

impl LogEndCheck {
    pub fn run(&mut self, progress: &Arc<Progress>, read_at: Instant, logs: &Logs) {
        let (earlier, earlier_at) =
            self.awaiting_sample.get_or_insert_with(|| (progress.clone(), read_at));
        let mut is_judged =
            earlier.position.offsets.keys().all(|partition| logs.end(partition).is_none());
        let mut past = None;
        for (partition, &offset) in &earlier.position.offsets {
            if let Some(end) = logs.end(partition).filter(|end| end.asked_at >= *earlier_at) {
                is_judged = true;
                // A topic that was recreated since is no news if the job has followed it down.
                let is_still =
                    progress.position.offsets.get(partition).is_some_and(|&now| now > end.offset);
                past = past.or((offset > end.offset && is_still).then_some(&partition.topic));
            }
        }
        if is_judged {
            self.complaint.warn(past.map(|topic| past_log_end(topic)));
            self.awaiting_sample = Some((progress.clone(), read_at));
        }
    }
}

pub fn past_log_end(topic: &str) -> Problem {
    Problem::new(
        Reason::PastLogEnd,
        format!("the job's offsets lie past the log end of topic {topic}"),
        "Check that this is the job's cluster, and whether the topic was recreated",
    )
}
