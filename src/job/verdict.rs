//! What the judge says of a job. Every view and the writer take it from here.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::batches::{Batch, records_between};
use super::diagnosis::Diagnosis;
use super::losses::Skip;
use super::memory::Recalled;
use super::progress::Position;
use crate::offsets::{Offsets, Partition};
use crate::problem::{Problem, Reason};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    /// The first lookups are not over, the job has no offsets yet, or no log end is known.
    #[default]
    Unknown,
    CaughtUp,
    Running,
    Stalled,
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub health: Health,
    /// Set exactly when the job is stalled.
    pub diagnosis: Option<Box<Diagnosis>>,
    /// Why the lag cannot be told.
    pub problem: Option<Box<Problem>>,
    pub warnings: Vec<Problem>,

    /// What the job has finished.
    pub position: Position,
    /// The same with the partitions that it has yet to start on. Lag counts from these.
    pub counted: Offsets,
    /// The same, but past whatever is no waiting record, such as a transaction marker.
    pub waits_from: Offsets,
    /// The log ends that the job was judged by. One that is unknown is left out.
    pub ends: Offsets,
    pub has_records_waiting: bool,

    /// Since when records have waited, unless a transaction holds them back.
    pub waiting_since: Option<f64>,
    /// How long the present wait may last, or else one that begins now.
    pub allowed_wait: f64,
    pub stalls_at: Option<f64>,
    pub next_run_due_at: Option<f64>,
    /// About when the batch should finish that ends the present wait.
    pub next_batch_at: f64,
    /// A scheduled run passes over records that came after it began. It goes on until then at least.
    pub passes_over_until: f64,

    /// What Kafka has deleted, and the job has neither finished nor passed.
    pub lost: BTreeMap<Partition, Range<i64>>,
    pub skip: Option<Arc<Skip>>,
    pub batches: Arc<Vec<Batch>>,
    pub totals: Totals,
}

/// Since the daemon began to follow the job.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub finished_records: u64,
    pub arrived_records: u64,
    pub batch_seconds: f64,
    pub lost_records: u64,
    pub last_loss_at: Option<f64>,
}

impl Verdict {
    /// `None` if no log end is known.
    pub fn lag(&self) -> Option<u64> {
        (!self.ends.is_empty()).then(|| records_between(&self.counted, &self.ends))
    }

    /// For a job whose checkpoint has not been read yet. Only a reading can end its stall.
    pub fn recalled(Recalled { memory, position, .. }: &Recalled) -> Option<Self> {
        memory.is_stalled.then(|| Self {
            health: Health::Stalled,
            diagnosis: Some(Box::new(Diagnosis::recalled())),
            counted: position.offsets.clone(),
            waits_from: position.offsets.clone(),
            has_records_waiting: true,
            waiting_since: memory.waiting_since,
            ..Self::default()
        })
    }

    /// Nobody is paged for such a job, so only its lag is left.
    pub fn of_retired_job(self) -> Self {
        let warning = self.has_records_waiting.then(|| Problem::new(
            Reason::RetiredWithLag,
            "records wait for this job, which had been silent for longer than retire_after when it was found",
            "If it should be running, start it. If it is gone for good, set `retired = true` for it, or delete its checkpoint",
        ));
        let Self { position, counted, waits_from, ends, has_records_waiting, batches, .. } = self;
        let silent = Self { warnings: Vec::from_iter(warning), ..Self::default() };
        Self { position, counted, waits_from, ends, has_records_waiting, batches, ..silent }
    }
}
