//! The times of the batches that Spark has kept.
//!
//! Spark's own timestamps are the truth, but each costs a request. A listing gives every file's
//! time at once, so those stand in wherever they agree with the timestamps at both ends.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::reader::Reader;
use super::{Batch, Source, believable_finish};
use crate::clock;
use crate::problem::{Problem, Reason};

/// Spark's default `minBatchesToRetain`.
const MOST_BATCHES: usize = 100;
const TOLERANCE: Duration = Duration::from_secs(5);

/// A finished batch. Its two times are by one clock, which may not be ours.
pub struct KeptBatch {
    pub id: u64,
    pub planned_at: SystemTime,
    pub finished_at: SystemTime,
    pub sources: Option<Vec<Source>>,
}

impl Reader {
    /// The newest finished batches, oldest first. The last `depth` come with their sources.
    ///
    /// A quick job may have finished more since the caller's reading. `up_to` leaves those out.
    pub async fn history(
        &self,
        depth: usize,
        up_to: Option<u64>,
    ) -> Result<Vec<KeptBatch>, Problem> {
        let logs = self.logs().await?;
        let whole =
            logs.finished.range(..=up_to.unwrap_or(u64::MAX)).filter_map(|(&id, &finished_at)| {
                let planned_at = *logs.offsets.get(&id)?;
                Some(KeptBatch { id, planned_at, finished_at, sources: None })
            });
        let mut history: Vec<_> = whole.rev().take(MOST_BATCHES).collect();
        history.reverse();

        let mut read = BTreeMap::new();
        let newest = history.iter().rev().take(depth.max(1));
        self.read_into(&mut read, newest.chain(history.first()).map(|it| it.id).collect()).await?;
        if !file_times_agree(&history, &read) {
            self.read_into(&mut read, history.iter().map(|it| it.id).collect()).await?;
            history.retain(|batch| read.contains_key(&batch.id));
            history.iter_mut().for_each(|batch| batch.planned_at = read[&batch.id].planned_at);
        }

        let (now, mut next) = (clock::wall(), None::<SystemTime>);
        for (age, batch) in history.iter_mut().rev().enumerate() {
            batch.planned_at = batch.planned_at.min(next.unwrap_or(batch.planned_at));
            // Another clock's present may be later than ours.
            let present = now.max(batch.planned_at);
            batch.finished_at =
                believable_finish(batch.finished_at, batch.planned_at, next, present);
            batch.sources = read.remove(&batch.id).filter(|_| age < depth).map(|it| it.sources);
            next = Some(batch.planned_at);
        }
        Ok(history)
    }

    /// Leaves out batches that are purged or damaged.
    pub(super) async fn read_into(
        &self,
        read: &mut BTreeMap<u64, Batch>,
        ids: Vec<u64>,
    ) -> Result<(), Problem> {
        for id in ids {
            if read.contains_key(&id) {
                continue;
            }
            match self.planned(id).await {
                Err(problem) if problem.reason == Reason::CheckpointInvalid => {}
                batch => read.extend(batch?.map(|batch| (id, batch))),
            }
        }
        Ok(())
    }
}

fn file_times_agree(history: &[KeptBatch], read: &BTreeMap<u64, Batch>) -> bool {
    let [first, .., last] = history else { return false };
    let span = |from: SystemTime, to: SystemTime| to.duration_since(from).ok();
    let stamps = read.get(&first.id).zip(read.get(&last.id));
    let by_spark = stamps.and_then(|(first, last)| span(first.planned_at, last.planned_at));
    let spans = by_spark.zip(span(first.planned_at, last.planned_at));
    history.is_sorted_by_key(|batch| batch.planned_at)
        && spans.is_some_and(|(by_spark, by_files)| by_spark.abs_diff(by_files) <= TOLERANCE)
}
