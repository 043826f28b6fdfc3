//! What the judge must know again after a restart. The group's mark stores it.

use super::batches::SlowBatches;
use super::losses::Skipped;
use super::pauses::Pauses;
use super::progress::Position;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub waiting_since: Option<f64>,
    /// At most eight.
    pub pauses: Pauses,
    pub slow: SlowBatches,
    /// The pauses among the batches up to the mark's have been looked for.
    pub has_learned: bool,
    /// The job has been watched for under an hour.
    pub is_new: bool,
    /// Firmly so.
    pub is_stalled: bool,
    pub is_past_log_end: bool,
    pub skipped: Option<Skipped>,
}

/// A memory, with what the group held when it was stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Recalled {
    pub memory: Memory,
    pub stored_at: f64,
    pub position: Position,
}
