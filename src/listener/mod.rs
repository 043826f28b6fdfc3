//! What Spark's listener reports. Where a checkpoint is watched, that stays the truth.

mod inbox;
mod snapshot;

pub use inbox::{Inbox, Refusal, Subscription, Unwatched};
pub use snapshot::{RunState, Snapshot, SparkRates};
