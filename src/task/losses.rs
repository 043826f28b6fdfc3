//! Records that Kafka deleted before the job finished them.

use std::collections::BTreeMap;
use std::ops::Range;

use tracing::warn;

use super::log_view::LogView;
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};
use crate::text::{count, few};

#[derive(Default)]
pub struct Losses {
    /// The gaps that the job has not skipped yet.
    open: BTreeMap<Partition, Range<i64>>,
    /// Lost records that the counter in the status does not have yet.
    pub unpublished: u64,
}

impl Losses {
    pub fn review(&mut self, waits_from: &Offsets, logs: &impl LogView) {
        let gaps = waits_from.iter().filter_map(|(partition, &offset)| {
            let start = logs.start(partition).filter(|start| *start > offset)?;
            Some((partition.clone(), offset..start))
        });
        let before = std::mem::replace(&mut self.open, gaps.collect());
        for (partition, gap) in &self.open {
            let counted_until =
                before.get(partition).map_or(gap.start, |known| known.end.max(gap.start));
            self.unpublished =
                self.unpublished.saturating_add((gap.end - counted_until).max(0).unsigned_abs());
        }
        let reason = Reason::RecordsLost.as_str();
        if let Some(problem) = self.warning().filter(|_| before.is_empty()) {
            warn!(reason, "{problem}");
        } else if self.open.is_empty() && !before.is_empty() {
            warn!(
                reason,
                "the job is no longer losing records. It never finished {}",
                spell(&before)
            );
        }
    }

    pub fn is_losing(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn warning(&self) -> Option<Problem> {
        self.is_losing().then(|| Problem::new(
            Reason::RecordsLost,
            format!("Kafka has deleted what the job had not finished: {}", spell(&self.open)),
            "Raise the topics' retention to stop the loss. With failOnDataLoss=true the job fails at this gap, and with false it skips the gap",
        ))
    }
}

fn spell(gaps: &BTreeMap<Partition, Range<i64>>) -> String {
    let records = gaps.values().fold(0, |sum: i64, gap| sum.saturating_add(gap.end - gap.start));
    let ranges = gaps.iter().map(|(Partition { topic, index }, gap)| {
        format!("topic {topic} partition {index} offsets {} to {}", gap.start, gap.end - 1)
    });
    format!("{} ({})", count(records as usize, "record"), few(ranges))
}
