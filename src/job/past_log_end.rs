//! Offsets that belong to another log, as on a wrong cluster or after a topic was recreated.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::losses::Ranges;
use super::probe::Probe;
use super::progress::Progress;
use super::snapshot::LogView;
use crate::clock::seconds;
use crate::offsets::{Offsets, Partition, topics_of};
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
pub(super) struct PastLogEnd {
    /// The job's offset on each such partition. A log that grows past it is still another log.
    stranded: BTreeMap<Partition, i64>,
    awaiting_sample: Option<(Offsets, Instant)>,
    /// Partitions on which the job went from one offset to the other, perhaps across two logs.
    jumps: BTreeMap<Partition, Jump>,
    /// Each topic's id, and whether it has changed since the job last stood on that topic's log.
    topic_ids: Vec<(Arc<str>, u128, bool)>,
}

struct Jump {
    from: i64,
    to: i64,
    /// `to` is where the very next batch ended.
    is_exact: bool,
    read_at: Instant,
    /// When the batch that ended at `from` was planned.
    left_at: f64,
}

impl PastLogEnd {
    pub fn has(&self, partition: &Partition) -> bool {
        self.stranded.contains_key(partition)
    }

    pub fn has_any(&self) -> bool {
        !self.stranded.is_empty()
    }

    /// The mark says only that some were, so every partition that the job has read from counts.
    pub fn recall(&mut self, offsets: &Offsets) {
        let read = offsets.iter().filter(|(_, offset)| **offset > 0);
        self.stranded.extend(read.map(|(it, offset)| (it.clone(), *offset)));
    }

    /// The job has finished later batches of the same query. `next` is where the first of them ended.
    pub fn note_step(
        &mut self,
        before: &Progress,
        next: &Offsets,
        is_exact: bool,
        read_at: Instant,
    ) {
        let Some(left_at) = before.finished.map(|batch| seconds(batch.planned_at)) else { return };
        for (partition, &from) in &before.position.offsets {
            let is_jump = |to: &&i64| **to < from || **to > from && self.has(partition);
            let Some(&to) = next.get(partition).filter(is_jump) else { continue };
            // Only the first step can have left the old log, however many follow before a sample.
            let jump = Jump { from, to, is_exact, read_at, left_at };
            self.jumps.entry(partition.clone()).or_insert(jump);
        }
    }

    /// Returns what the job has skipped of a recreated topic, and whether that is certain.
    /// `is_resting` says that the job has not moved since well before this sample of its topics.
    pub fn review(
        &mut self,
        offsets: &Offsets,
        read_at: Instant,
        is_resting: bool,
        logs: &impl LogView,
        probe: &mut Probe,
    ) -> (Ranges, bool) {
        for topic in topics_of(offsets.keys()) {
            let Some(id) = logs.topic_id(&topic) else { continue };
            match self.topic_ids.iter_mut().find(|(name, ..)| *name == topic) {
                Some((_, known, is_recreated)) if *known != id => {
                    (*known, *is_recreated) = (id, true);
                    let of_topic = offsets.iter().filter(|(it, _)| is_resting && it.topic == topic);
                    self.recall(&of_topic.map(|(it, offset)| (it.clone(), *offset)).collect());
                }
                Some(_) => {}
                None => self.topic_ids = [&self.topic_ids[..], &[(topic, id, false)]].concat(),
            }
        }

        let (mut skipped, mut is_certain, had_jumps) =
            (Ranges::new(), true, !self.jumps.is_empty());
        self.jumps.retain(|partition, &mut Jump { from, to, is_exact, read_at, left_at }| {
            let Some(is_shorter) = is_past_log_end(partition, from, read_at, logs) else {
                return true;
            };
            // Spark goes on from its old offset if the new log is long enough, and else from the end.
            let range = logs.start(partition).unwrap_or_default()..to.min(from);
            let is_other_log = is_shorter || self.stranded.get(partition) == Some(&from);
            if !is_other_log
                || range.is_empty()
                || is_past_log_end(partition, to, read_at, logs) != Some(false)
            {
                return false;
            }
            // A log that was only truncated still begins with records that the job has finished.
            let was_seen =
                self.topic_ids.iter().any(|(name, _, is_new)| *name == partition.topic && *is_new);
            let first_newer = || Some(probe.first_from(partition, left_at)?.offset == range.start);
            match was_seen.then_some(true).or_else(first_newer) {
                None if !probe.open.is_empty() => return true,
                Some(false) => {}
                is_new => {
                    is_certain &= is_new.is_some() && (is_exact || to > from);
                    skipped.insert(partition.clone(), range);
                }
            }
            false
        });
        if had_jumps && self.jumps.is_empty() {
            self.topic_ids.iter_mut().for_each(|(.., is_recreated)| *is_recreated = false);
        }
        self.stranded.retain(|partition, stranded| {
            let Some(&offset) = offsets.get(partition) else { return false };
            let is_past = logs.end(partition).is_some_and(|end| offset > end.offset);
            if is_past && !self.jumps.contains_key(partition) {
                *stranded = offset;
            }
            offset == *stranded || self.jumps.contains_key(partition)
        });

        let (earlier, earlier_at) =
            self.awaiting_sample.get_or_insert_with(|| (offsets.clone(), read_at));
        let mut is_judged = earlier.keys().all(|partition| logs.end(partition).is_none());
        for (partition, &offset) in earlier.iter() {
            // A topic that was recreated since is no news if the job has followed it down.
            let Some(&present) = offsets.get(partition) else { continue };
            let verdict = is_past_log_end(partition, offset.min(present), *earlier_at, logs);
            is_judged |= verdict.is_some();
            self.stranded.extend((verdict == Some(true)).then(|| (partition.clone(), present)));
        }
        if is_judged || earlier.is_empty() {
            self.awaiting_sample = Some((offsets.clone(), read_at));
        }
        (skipped, is_certain)
    }

    pub fn problem(&self) -> Option<Problem> {
        self.has_any().then(|| Problem::new(
            Reason::PastLogEnd,
            format!("the job's offsets lie past the log end of topic {}, or did when the topic was recreated", few(topics_of(self.stranded.keys()))),
            "Check that this is the job's cluster. If the topic was recreated, start the job on a new checkpoint, or it skips the topic's first records",
        ))
    }
}
