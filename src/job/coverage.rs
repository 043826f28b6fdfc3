//! Which partitions count toward a job's lag, and from which offset.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::probe::Probe;
use super::progress::Progress;
use super::snapshot::{LogView, Snapshot};
use crate::checkpoint::Omission;
use crate::clock::seconds;
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};
use crate::rare::{Rare, usual};
use crate::text::few;

#[derive(Default)]
pub struct Coverage {
    /// Offsets that the job has finished. These are always committed.
    pub finished: Offsets,
    pub unnamed: Rare<Unnamed>,
    /// The finished and the unstarted together.
    pub counted: Offsets,
    /// The newest batch's time and its number of partitions, as of a review that found no others.
    was_whole_at: Option<(SystemTime, usize)>,
}

/// What is known of partitions that no finished batch names.
#[derive(Default, PartialEq)]
pub struct Unnamed {
    /// Where the job will start on them. These are committed only once it is stalled, since equal
    /// commits on a new partition read STALL in Burrow.
    pub unstarted: BTreeMap<Partition, i64>,
    /// Those that may count, but of which too little is known yet.
    pub undecided: Vec<Partition>,
    /// Those above the job's own that hold no record yet, so that nothing tells if it reads them.
    empty: Vec<Partition>,
    findings: BTreeMap<Partition, Finding>,
    /// What the group held for them when the daemon started.
    recalled: BTreeMap<Partition, i64>,
}

usual!(Unnamed);

impl Unnamed {
    fn added(&self) -> impl Iterator<Item = &Partition> {
        let added = self.findings.iter().filter(|(_, it)| matches!(it, Finding::Added(_)));
        added.map(|(partition, _)| partition)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    /// Its records are all newer than the batch that was planned at this time.
    Added(SystemTime),
    /// A batch has passed it over, so the job uses `assign`.
    NotRead,
}

/// The newest finished batch, with the partitions that it leaves out and has not yet dropped.
pub fn finished_offsets(progress: &Progress, now: SystemTime) -> Offsets {
    let (mut finished, batch) = (progress.position.offsets.clone(), progress.position.batch);
    for (omission, offsets) in &progress.omitted {
        for (partition, &offset) in offsets {
            let has_left =
                now >= omission.since + Omission::GRACE && progress.has_left(&partition.topic);
            if has_left || omission.is_drop(batch.unwrap_or_default(), now) {
                continue;
            }
            finished.entry(partition.clone()).or_insert(offset);
        }
    }
    finished
}

impl Coverage {
    /// `held` is what the group holds for this query.
    pub fn recall(&mut self, held: &Offsets, progress: &Progress) {
        let is_unnamed =
            |(partition, _): &(&Partition, _)| !progress.position.offsets.contains_key(partition);
        self.unnamed
            .recalled
            .extend(held.iter().filter(is_unnamed).map(|(it, offset)| (it.clone(), *offset)));
    }

    pub fn review(&mut self, snapshot: &Snapshot<impl LogView>, probe: &mut Probe) {
        let Snapshot { now, progress, logs, .. } = *snapshot;
        self.finished = finished_offsets(progress, now.wall);
        self.unnamed.undecided.clear();
        let mut starts = progress.first_reads.clone();
        starts.retain(|partition, _| !self.finished.contains_key(partition));
        starts
            .extend(self.added(snapshot, probe).into_iter().map(|partition| (partition, Some(0))));

        let before = std::mem::take(&mut self.unnamed.unstarted);
        self.counted = self.finished.clone();
        for (partition, start) in starts {
            // It is never raised, or retention would look like progress.
            let earlier = before
                .get(&partition)
                .into_iter()
                .chain(self.unnamed.recalled.get(&partition))
                .copied();
            match earlier.chain(start.or(logs.start(&partition))).min() {
                Some(offset) => {
                    self.counted.insert(partition.clone(), offset);
                    self.unnamed.unstarted.insert(partition, offset);
                }
                None => self.unnamed.undecided.push(partition),
            }
        }
        self.unnamed.shrink();
    }

    /// Whether the group's offset for this partition is of no more use.
    pub fn has_dropped(&self, partition: &Partition, logs: &impl LogView) -> bool {
        let is_topic_read = || self.finished.keys().any(|known| known.topic == partition.topic);
        !self.counted.contains_key(partition)
            && !self.unnamed.undecided.contains(partition)
            && (logs.partition_count(&partition.topic).is_some() || !is_topic_read())
    }

    /// Whether the job may yet start on a partition that does not count.
    pub fn is_pending(&self, partition: &Partition) -> bool {
        self.unnamed.empty.contains(partition) || self.unnamed.undecided.contains(partition)
    }

    pub fn warning(&self) -> Option<Problem> {
        let added = few(self.unnamed.added());
        (!added.is_empty()).then(|| Problem::new(
            Reason::PartitionsAdded,
            format!("partitions were added after the job's last batch, and their records count as lag: {added}"),
            "A running job takes them up in its next batch. If the job uses `assign` and is not meant to read them, set count_added_partitions = false",
        ))
    }

    fn added(&mut self, snapshot: &Snapshot<impl LogView>, probe: &mut Probe) -> Vec<Partition> {
        let Snapshot { progress, logs, rules, .. } = *snapshot;
        let (before, was_empty) =
            (std::mem::take(&mut self.unnamed.findings), std::mem::take(&mut self.unnamed.empty));
        let is_counted = rules.count_added_partitions != Some(false);
        let newest_batch =
            progress.planned.as_deref().or(progress.finished.as_ref()).filter(|_| is_counted);
        let Some(time) = newest_batch.map(|batch| batch.planned_at) else { return Vec::new() };
        let beyond = beyond_the_last(&self.finished, &progress.planned_offsets, logs);
        let has_appeared = self.was_whole_at == Some((time, self.finished.len()));
        if beyond.is_empty()
            && self.finished.keys().all(|it| logs.partition_count(&it.topic).is_some())
        {
            self.was_whole_at = Some((time, self.finished.len()));
        }
        for partition in beyond {
            let known = before.get(&partition).copied();
            let finding = match (known, logs.start(&partition), logs.end(&partition)) {
                (Some(Finding::NotRead), ..) => known,
                (Some(Finding::Added(as_of)), ..) if as_of == time => known,
                // Retention or a backfill may have removed the evidence, but the group remembers it.
                (None, ..) if self.unnamed.recalled.get(&partition) == Some(&0) => {
                    Some(Finding::Added(time))
                }
                (_, Some(_), Some(end)) if end.offset == 0 => {
                    self.unnamed.empty.push(partition.clone());
                    None
                }
                // What the daemon has seen counts for more than the records' timestamps.
                (None, _, Some(_)) if has_appeared || was_empty.contains(&partition) => {
                    Some(Finding::Added(time))
                }
                (_, Some(1..), _) => known.map(|_| Finding::NotRead),
                (_, start, end) => {
                    let first = start
                        .zip(end)
                        .and_then(|_| probe.first_from(&partition, seconds(time)))
                        .map(|it| it.offset);
                    self.unnamed.undecided.extend(first.is_none().then(|| partition.clone()));
                    let found =
                        |first| if first == 0 { Finding::Added(time) } else { Finding::NotRead };
                    first.map(found).or(known)
                }
            };
            self.unnamed.findings.extend(finding.map(|finding| (partition, finding)));
        }
        self.unnamed.added().cloned().collect()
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
