//! Records that the job never finished: those that Kafka deleted first, and those that it skipped.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::DAY;
use super::snapshot::LogView;
use crate::offsets::{Offsets, Partition, by_topic};
use crate::problem::{Problem, Reason};
use crate::rare::usual;
use crate::text::{count, few};

/// A message names the offsets that would recover a skip for up to this many partitions.
const MOST_SPELLED: usize = 200;

pub type Ranges = BTreeMap<Partition, Range<i64>>;

/// Where an earlier query stopped, whose work this one takes up.
#[derive(Clone, Debug, PartialEq)]
pub struct Predecessor {
    pub offsets: Offsets,
    /// Otherwise it may have finished more that we never saw.
    pub is_final: bool,
}

/// What the mark keeps of a skip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Skipped {
    pub records: u64,
    /// Otherwise `records` is only the most that it can be.
    pub is_certain: bool,
    pub reported_until: f64,
}

#[derive(Debug, PartialEq)]
pub struct Skip {
    pub summary: Skipped,
    /// Empty for a skip that only the mark tells of.
    pub ranges: Ranges,
    /// The `startingOffsets` that would read those records.
    recovery: Option<String>,
}

#[derive(Default, PartialEq)]
pub(super) struct Losses {
    pub deleted: Ranges,
    pub skip: Option<Arc<Skip>>,
    /// Where the job had got to on the partitions on which it has since stepped back.
    finished_before: BTreeMap<Partition, i64>,
    /// Lost records that the totals do not have yet.
    pub uncounted: u64,
}

fn size(ranges: &Ranges) -> u64 {
    ranges.values().fold(0, |sum, range| sum.saturating_add(range.end.abs_diff(range.start)))
}

usual!(Losses);

impl Losses {
    /// A step back is a replay, so what was finished `before` it cannot be lost.
    pub fn note_step(&mut self, before: &Offsets, after: &Offsets) {
        for (partition, &offset) in
            before.iter().filter(|(it, offset)| after.get(it).is_some_and(|now| now < offset))
        {
            let highest = self.finished_before.entry(partition.clone()).or_default();
            *highest = offset.max(*highest);
        }
    }

    pub fn review(&mut self, now: f64, waits_from: &Offsets, logs: &impl LogView) {
        self.skip.take_if(|skip| now >= skip.summary.reported_until);
        // An offset past the log's end belongs to another log.
        self.finished_before.retain(|partition, offset| {
            waits_from.get(partition) < Some(offset)
                && logs.end(partition).is_none_or(|end| *offset <= end.offset)
        });
        let gaps = waits_from.iter().filter_map(|(partition, &offset)| {
            let offset = self.finished_before.get(partition).copied().unwrap_or(offset);
            let start = logs.start(partition).filter(|start| *start > offset)?;
            Some((partition.clone(), offset..start))
        });
        let before = std::mem::replace(&mut self.deleted, gaps.collect());
        for (partition, gap) in &self.deleted {
            let counted_until =
                before.get(partition).map_or(gap.start, |known| known.end.max(gap.start));
            self.uncounted =
                self.uncounted.saturating_add((gap.end - counted_until).max(0).unsigned_abs());
        }
    }

    /// For a query that began at `start` at that time.
    pub fn note_succession(&mut self, predecessor: &Predecessor, start: &Offsets, began_at: f64) {
        let jumps = predecessor.offsets.iter().filter_map(|(partition, &from)| {
            Some((partition.clone(), from..*start.get(partition).filter(|to| **to > from)?))
        });
        let ranges: Ranges = jumps.collect();
        // Spark wants every partition named. One that is new to the job starts at the log start.
        let resumed =
            start.keys().map(|it| (it.clone(), predecessor.offsets.get(it).copied().unwrap_or(-2)));
        let recovery = serde_json::json!(by_topic(&resumed.collect())).to_string();
        let recovery = Some(recovery).filter(|_| start.len() <= MOST_SPELLED);
        self.skip.take_if(|skip| predecessor.is_final && !skip.summary.is_certain);
        self.note_skip(ranges, predecessor.is_final, began_at, recovery);
    }

    pub fn note_skip(
        &mut self,
        ranges: Ranges,
        is_certain: bool,
        at: f64,
        recovery: Option<String>,
    ) {
        let known = self.skip.as_deref().filter(|known| known.summary.is_certain);
        if ranges.is_empty() || known.is_some() && !is_certain {
            return;
        }
        let summary = Skipped { records: size(&ranges), is_certain, reported_until: at + DAY };
        // A job that starts anew again and again, or a daemon that does, finds the same records again.
        let is_same = |known: &&Skip| {
            let mut earlier = known.ranges.iter();
            earlier.all(|(it, range)| ranges.get(it).is_some_and(|new| new.start == range.start))
        };
        let counted = known.filter(is_same).map_or(0, |known| known.summary.records);
        let deleted = self.deleted.iter().filter_map(|(it, gap)| {
            let range = ranges.get(it)?;
            Some((it.clone(), range.start..gap.end.clamp(range.start, range.end)))
        });
        let news = summary.records.saturating_sub(counted.max(size(&deleted.collect())));
        self.uncounted = self.uncounted.saturating_add(if is_certain { news } else { 0 });
        self.skip = Some(Arc::new(Skip { summary, ranges, recovery }));
    }

    pub fn recall(&mut self, summary: Skipped) {
        self.skip.get_or_insert_with(|| {
            Arc::new(Skip { summary, ranges: Ranges::new(), recovery: None })
        });
    }

    pub fn warnings(&self) -> impl Iterator<Item = Problem> {
        let deleted = (!self.deleted.is_empty()).then(|| Problem::new(
            Reason::RecordsLost,
            format!("Kafka has deleted what the job had not finished: {}", spell(size(&self.deleted), &self.deleted)),
            "Raise the topics' retention to stop the loss. With failOnDataLoss=true the job fails at this gap, and with false it skips the gap",
        ));
        let skipped = self.skip.as_deref().map(|Skip { summary, ranges, recovery }| {
            let how = if summary.is_certain { "has skipped" } else { "may have skipped up to" };
            let next = match recovery {
                Some(offsets) => format!("To read them while Kafka still has them, start the job on a new checkpoint with this startingOffsets: {offsets}"),
                None => "The daemon's log has each range. Read them while Kafka still has them. If the job's earlier checkpoint is left, `inspect --format starting-offsets` on that one gives where to start".into(),
            };
            Problem::new(Reason::RecordsSkipped, format!("the job {how} {}", spell(summary.records, ranges)), next)
        });
        deleted.into_iter().chain(skipped)
    }
}

pub fn spell_range(Partition { topic, index }: &Partition, range: &Range<i64>) -> String {
    format!("topic {topic} partition {index} offsets {} to {}", range.start, range.end - 1)
}

fn spell(records: u64, ranges: &Ranges) -> String {
    let (records, places) = (
        count(records as usize, "record"),
        few(ranges.iter().map(|(it, range)| spell_range(it, range))),
    );
    if ranges.is_empty() { records } else { format!("{records} ({places})") }
}
