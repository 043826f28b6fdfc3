//! The first commits to an empty group.
//!
//! A window of equal offsets reads STALL, and a short one cannot be stretched over a long batch.
//! So a new group first gets each partition's offset from two changes back, then the one from one
//! change back, which is repeated until the window has some span.

use std::time::Duration;

use crate::job::{PastBatch, Position};
use crate::offsets::Offsets;

/// Monitors show too much lag meanwhile.
const LONGEST: Duration = Duration::from_secs(45);
/// The repeats that follow stretch the window to about this many times the seed's span.
const STRETCH: u32 = 100;

#[derive(Debug)]
pub struct Seed {
    two_back: Earlier,
    one_back: Earlier,
    /// The time since the first commit.
    age: Option<Duration>,
}

#[derive(Debug)]
struct Earlier {
    /// The oldest batch that any of the offsets comes from.
    batch: u64,
    offsets: Offsets,
}

impl Seed {
    /// `None` if the history shows no earlier offset.
    pub fn from_history(history: &[PastBatch]) -> Option<Self> {
        let one_back = Earlier::find(history, 1)?;
        let two_back = Earlier::find(history, 2)?;
        Some(Self { two_back, one_back, age: None })
    }

    pub fn age(&mut self, elapsed: Duration) {
        self.age = self.age.map(|age| age.saturating_add(elapsed));
    }

    pub fn record_commit(&mut self) {
        self.age.get_or_insert_default();
    }

    /// Whether it can keep Burrow from an alarm for that long.
    pub fn carries(wait: Duration) -> bool {
        wait <= LONGEST * STRETCH
    }

    pub fn time_left(&self, allowed_wait: Duration) -> Duration {
        (allowed_wait / STRETCH).min(LONGEST).saturating_sub(self.age.unwrap_or_default())
    }

    /// False once the checkpoint has been rewound. The history may be a batch newer than `position`.
    pub fn leads_to(&self, position: &Position) -> bool {
        position.batch >= Some(self.one_back.batch)
    }

    /// What to commit in place of `position`.
    pub fn stand_in(&self, position: &Position) -> Position {
        let earlier = if self.age.is_none() { &self.two_back } else { &self.one_back };
        let mut stand_in = Position { batch: Some(earlier.batch), ..position.clone() };
        for (partition, offset) in stand_in.offsets.iter_mut() {
            *offset = earlier.offsets.get(partition).map_or(*offset, |&old| old.min(*offset));
        }
        stand_in
    }
}

impl Earlier {
    /// Takes each partition back by `changes`, or as far as the history goes.
    fn find(history: &[PastBatch], changes: usize) -> Option<Self> {
        let (newest, older) = history.split_last()?;
        let mut earlier = Self { batch: newest.timing.id, offsets: newest.offsets.clone()? };
        for (partition, offset) in earlier.offsets.iter_mut() {
            let mut changes_left = changes;
            for batch in older.iter().rev() {
                let Some(&old) = batch.offsets.as_ref().and_then(|all| all.get(partition)) else {
                    continue;
                };
                // A higher one is from before the topic was recreated.
                if old > *offset || changes_left == 0 {
                    break;
                }
                if old < *offset {
                    *offset = old;
                    earlier.batch = earlier.batch.min(batch.timing.id);
                    changes_left -= 1;
                }
            }
        }
        (earlier.batch < newest.timing.id).then_some(earlier)
    }
}
