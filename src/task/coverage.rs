//! Which partitions count toward a job's lag, and from which offset. `docs/groups.md` has the rules.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::log_view::LogView;
use super::probe::Probe;
use super::progress::Progress;
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};
use crate::text::few;

#[derive(Default)]
pub struct Coverage {
    /// Offsets that the job has finished. These are always committed.
    pub finished: Offsets,
    /// Where the job will start on partitions that no finished batch names. These are committed
    /// only once it is stalled, since equal commits on a new partition read STALL in Burrow.
    pub unstarted: BTreeMap<Partition, i64>,
    /// Both together.
    pub counted: Offsets,
    /// Partitions that may count, but of which too little is known yet.
    pub undecided: Vec<Partition>,
    /// Partitions above the job's own that hold no record yet, so that nothing tells if it reads them.
    empty: Vec<Partition>,
    /// Of partitions that no batch names.
    findings: BTreeMap<Partition, Finding>,
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    /// Its records are all newer than the batch that was planned at this time.
    Added(SystemTime),
    /// A batch has passed it over, so the job uses `assign`.
    NotRead,
}

pub struct Evidence<'a, L> {
    pub now: SystemTime,
    pub progress: &'a Progress,
    pub logs: &'a L,
    /// What the group holds for this query.
    pub held: &'a Offsets,
    pub counts_added_partitions: bool,
}

/// The newest finished batch, with the partitions that it leaves out and has not yet dropped.
pub fn finished_offsets(progress: &Progress, now: SystemTime) -> Offsets {
    let (mut finished, batch) = (progress.position.offsets.clone(), progress.position.batch);
    let kept =
        progress.omitted.iter().filter(|(it, _)| !it.is_drop(batch.unwrap_or_default(), now));
    for (partition, &offset) in kept.flat_map(|(_, offsets)| offsets) {
        finished.entry(partition.clone()).or_insert(offset);
    }
    finished
}

impl Coverage {
    pub fn review(&mut self, evidence: &Evidence<impl LogView>, probe: &mut Probe) {
        let Evidence { now, progress, logs, held, .. } = *evidence;
        self.finished = finished_offsets(progress, now);
        self.undecided.clear();
        self.empty.clear();
        let mut starts = progress.first_reads.clone();
        starts.retain(|partition, _| !self.finished.contains_key(partition));
        starts
            .extend(self.added(evidence, probe).into_iter().map(|partition| (partition, Some(0))));

        let before = std::mem::take(&mut self.unstarted);
        self.counted = self.finished.clone();
        for (partition, start) in starts {
            // It is never raised, or retention would look like progress.
            let earlier = before.get(&partition).into_iter().chain(held.get(&partition)).copied();
            match earlier.chain(start.or(logs.start(&partition))).min() {
                Some(offset) => {
                    self.counted.insert(partition.clone(), offset);
                    self.unstarted.insert(partition, offset);
                }
                None => self.undecided.push(partition),
            }
        }
    }

    /// Whether the group's offset for this partition is of no more use.
    pub fn has_dropped(&self, partition: &Partition, logs: &impl LogView) -> bool {
        let is_topic_read = || self.finished.keys().any(|known| known.topic == partition.topic);
        !self.counted.contains_key(partition)
            && !self.undecided.contains(partition)
            && (logs.partition_count(&partition.topic).is_some() || !is_topic_read())
    }

    /// Whether the job may yet start on a partition that does not count.
    pub fn is_pending(&self, partition: &Partition) -> bool {
        self.empty.contains(partition) || self.undecided.contains(partition)
    }

    pub fn warning(&self) -> Option<Problem> {
        let added = self.findings.iter().filter(|(_, it)| matches!(it, Finding::Added(_)));
        let added = few(added.map(|(partition, _)| partition));
        (!added.is_empty()).then(|| Problem::new(
            Reason::PartitionsAdded,
            format!("partitions were added after the job's last batch, and their records count as lag: {added}"),
            "A running job takes them up in its next batch. If the job uses `assign` and is not meant to read them, set count_added_partitions = false",
        ))
    }

    fn added(&mut self, evidence: &Evidence<impl LogView>, probe: &mut Probe) -> Vec<Partition> {
        let Evidence { progress, logs, held, counts_added_partitions, .. } = *evidence;
        let before = std::mem::take(&mut self.findings);
        let newest_batch =
            progress.planned.or(progress.finished).filter(|_| counts_added_partitions);
        let Some(time) = newest_batch.map(|batch| batch.planned_at) else { return Vec::new() };
        for partition in beyond_the_last(&self.finished, &progress.planned_offsets, logs) {
            let known = before.get(&partition).copied();
            let finding = match (known, logs.start(&partition), logs.end(&partition)) {
                (Some(Finding::NotRead), ..) => known,
                (Some(Finding::Added(as_of)), ..) if as_of == time => known,
                // Retention has since removed the evidence, but the group remembers it.
                (None, Some(1..), _) if held.get(&partition) == Some(&0) => {
                    Some(Finding::Added(time))
                }
                (_, Some(1..), _) => known.map(|_| Finding::NotRead),
                (_, Some(_), Some(end)) if end.offset == 0 => {
                    self.empty.push(partition.clone());
                    None
                }
                (_, start, end) => {
                    let first = start.zip(end).and_then(|_| probe.first_from(&partition, time));
                    self.undecided.extend(first.is_none().then(|| partition.clone()));
                    let found =
                        |first| if first == 0 { Finding::Added(time) } else { Finding::NotRead };
                    first.map(found).or(known)
                }
            };
            self.findings.extend(finding.map(|finding| (partition, finding)));
        }
        let added = self.findings.iter().filter(|(_, it)| matches!(it, Finding::Added(_)));
        added.map(|(partition, _)| partition.clone()).collect()
    }
}

/// The partitions above the job's own, in topics that it reads from 0 without a hole.
pub fn beyond_the_last(
    finished: &Offsets,
    planned: &Offsets,
    logs: &impl LogView,
) -> Vec<Partition> {
    let mut topics = BTreeMap::<&Arc<str>, (i32, i32)>::new();
    let only_planned = planned.keys().filter(|partition| !finished.contains_key(partition));
    for partition in finished.keys().chain(only_planned) {
        let (count, highest) = topics.entry(&partition.topic).or_default();
        (*count, *highest) = (*count + 1, partition.index.max(*highest));
    }
    let whole = topics.into_iter().filter(|(_, (count, highest))| count - 1 == *highest);
    let beyond = whole.flat_map(|(topic, (count, _))| {
        let indexes = count..logs.partition_count(topic).unwrap_or_default();
        indexes.map(|index| Partition::new(topic.clone(), index))
    });
    beyond.collect()
}
