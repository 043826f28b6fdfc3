//! The batches that Spark has kept.
//!
//! Spark's own timestamps are the truth, but each costs a request. A listing gives every file's
//! time at once, so those stand in wherever they agree with the timestamps at both ends.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};

use super::reader::{Logs, Reader};
use super::timing::LONGEST_PLANNING;
use super::{Batch, Source, Timing};
use crate::clock::{seconds, time_of};
use crate::problem::{Problem, Reason};

/// Spark's default `minBatchesToRetain`.
const MOST_BATCHES: usize = 100;
const READS_AT_ONCE: usize = 4;

/// A finished batch. It has no `committed_at` if a copy has changed the times of its files.
pub struct KeptBatch {
    pub timing: Timing,
    pub sources: Option<Vec<Source>>,
}

impl Logs {
    /// The newest finished batches up to `up_to`, oldest first, by the times of their files alone.
    pub(super) fn timings(&self, up_to: Option<u64>) -> Vec<Timing> {
        let finished = self.finished.range(..=up_to.unwrap_or(u64::MAX)).rev();
        let whole = finished.filter_map(|(&id, &committed_at)| {
            let written_at = *self.offsets.get(&id)?;
            let committed_at = Some(committed_at);
            Some(Timing { id, planned_at: written_at, written_at, committed_at })
        });
        let mut timings: Vec<_> = whole.take(MOST_BATCHES).collect();
        timings.reverse();
        timings
    }
}

impl Reader {
    /// The newest finished batches, oldest first. `choose` names those whose sources are wanted.
    ///
    /// A quick job may have finished more since the caller's reading. `up_to` leaves those out.
    pub async fn history(
        &self,
        up_to: Option<u64>,
        choose: impl Fn(&[Timing]) -> Vec<u64>,
    ) -> Result<Vec<KeptBatch>, Problem> {
        self.history_from(self.logs().await?.timings(up_to), choose).await
    }

    pub(super) async fn history_from(
        &self,
        mut timings: Vec<Timing>,
        choose: impl Fn(&[Timing]) -> Vec<u64>,
    ) -> Result<Vec<KeptBatch>, Problem> {
        let mut read = BTreeMap::new();
        let ends = [timings.first(), timings.last()].into_iter().flatten().map(|it| it.id);
        self.read_into(&mut read, ends.collect()).await?;
        let leads = Vec::from_iter(read.values().map(|batch| batch.timing().lead()));
        let common_lead = match leads[..] {
            [first, last] if (first - last).abs() <= LONGEST_PLANNING => Some(last),
            _ => None,
        };
        let common_lead = common_lead.filter(|_| timings.is_sorted_by_key(|it| it.written_at));
        let shift = |it: &mut Timing, lead| it.planned_at = time_of(seconds(it.written_at) - lead);
        timings.iter_mut().for_each(|it| shift(it, common_lead.unwrap_or_default()));

        let all = || timings.iter().map(|it| it.id).collect();
        self.read_into(&mut read, common_lead.map_or_else(all, |_| choose(&timings))).await?;
        timings.retain_mut(|timing| {
            let stamp = read.get(&timing.id).map(|batch| batch.planned_at);
            timing.planned_at = stamp.unwrap_or(timing.planned_at);
            let is_original = common_lead.is_some() || timing.lead().abs() <= LONGEST_PLANNING;
            timing.committed_at.take_if(|_| !is_original);
            stamp.is_some() || common_lead.is_some()
        });
        let chosen = choose(&timings);
        let kept = timings.into_iter().map(|timing| {
            let batch = read.remove(&timing.id).filter(|_| chosen.contains(&timing.id));
            KeptBatch { timing, sources: batch.map(|batch| batch.sources) }
        });
        Ok(kept.collect())
    }

    /// Leaves out batches that are purged or damaged.
    pub(super) async fn read_into(
        &self,
        read: &mut BTreeMap<u64, Batch>,
        mut ids: Vec<u64>,
    ) -> Result<(), Problem> {
        ids.sort_unstable();
        ids.dedup();
        ids.retain(|id| !read.contains_key(id));
        let mut reads = stream::iter(ids).map(|id| self.planned(id)).buffered(READS_AT_ONCE);
        while let Some(batch) = reads.next().await {
            match batch {
                Err(problem) if problem.reason == Reason::CheckpointInvalid => {}
                batch => read.extend(batch?.map(|batch| (batch.id, batch))),
            }
        }
        Ok(())
    }
}
