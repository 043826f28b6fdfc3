//! Flags offsets past the log end, the sign of a wrong cluster or a recreated topic.

use tokio::time::Instant;

use super::log_view::LogView;
use super::logged_problem::LoggedProblem;
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};
use crate::text::few;

/// A busy job is always ahead of the last sample, so only a sample that was asked for after the
/// offset was read can tell. `None` until there is one.
pub fn is_past_log_end(
    partition: &Partition,
    offset: i64,
    read_at: Instant,
    logs: &impl LogView,
) -> Option<bool> {
    logs.end(partition).filter(|end| end.asked_at >= read_at).map(|end| offset > end.offset)
}

#[derive(Default)]
pub struct PastLogEnd {
    awaiting_sample: Option<(Offsets, Instant)>,
    is_settled: bool,
    pub logged: LoggedProblem,
}

impl PastLogEnd {
    /// Whether no offset lies past even an old sample, so that a later one has nothing to add.
    pub fn is_settled(&self) -> bool {
        self.is_settled && self.logged.problem().is_none()
    }

    pub fn review(&mut self, offsets: &Offsets, read_at: Instant, logs: &impl LogView) {
        let (earlier, earlier_at) =
            self.awaiting_sample.get_or_insert_with(|| (offsets.clone(), read_at));
        let mut is_judged = earlier.keys().all(|partition| logs.end(partition).is_none());
        let mut topics = Vec::new();
        for (partition, &offset) in earlier.iter() {
            // A topic that was recreated since is no news if the job has followed it down.
            let lowest = offsets.get(partition).map_or(0, |now| offset.min(*now));
            let verdict = is_past_log_end(partition, lowest, *earlier_at, logs);
            is_judged |= verdict.is_some();
            topics.extend((verdict == Some(true)).then_some(&partition.topic));
        }
        self.is_settled = offsets
            .iter()
            .all(|(partition, &offset)| logs.end(partition).is_none_or(|end| offset <= end.offset));
        if is_judged {
            topics.dedup();
            self.logged.warn((!topics.is_empty()).then(|| {
                Problem::new(
                    Reason::PastLogEnd,
                    format!("the job's offsets lie past the log end of topic {}", few(topics)),
                    "Check that this is the job's cluster, and whether the topic was recreated",
                )
            }));
            self.awaiting_sample = Some((offsets.clone(), read_at));
        }
    }
}
