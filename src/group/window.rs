//! The commits that Burrow judges a group by.

use std::time::Duration;

/// Burrow's default `intervals`. What is safe for this window is safe for a longer one.
pub const SIZE: usize = 10;

/// How many commits may come ahead of their turn, so that a job that is no faster than the limit
/// is never held back by jitter or by a repeat.
const BURST: u32 = 3;

/// The ages of the newest commits in nanoseconds, newest first. Each of thousands of groups has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window([u64; SIZE]);

const NO_COMMIT: u64 = u64::MAX;

impl Default for Window {
    fn default() -> Self {
        Self([NO_COMMIT; SIZE])
    }
}

impl Window {
    /// At the moment of a commit. `next_age` gives those of the commits before it.
    pub fn after_commit(mut next_age: impl FnMut() -> Option<Duration>) -> Self {
        let mut window = Self([0; SIZE]);
        window.0[1..].fill_with(|| next_age().map_or(NO_COMMIT, |age| age.as_nanos() as u64));
        window
    }

    pub fn ages(&self) -> [Option<Duration>; SIZE] {
        self.0.map(|age| (age != NO_COMMIT).then(|| Duration::from_nanos(age)))
    }

    pub fn age(&mut self, elapsed: Duration) {
        self.0 = self.0.map(|age| age.saturating_add(elapsed.as_nanos() as u64));
    }

    pub fn record_commit(&mut self) {
        self.0.copy_within(..SIZE - 1, 1);
        self.0[0] = 0;
    }

    /// The time since the newest commit.
    pub fn silence(&self) -> Option<Duration> {
        self.ages()[0]
    }

    /// The time between the two newest commits.
    pub fn last_gap(&self) -> Duration {
        self.ages()[1].unwrap_or_default().saturating_sub(self.silence().unwrap_or_default())
    }

    /// The time from the oldest commit to the newest. A longer silence reads STOP.
    pub fn span(&self) -> Duration {
        let oldest = self.ages().into_iter().flatten().last();
        oldest.unwrap_or_default().saturating_sub(self.silence().unwrap_or_default())
    }

    /// How long until one more commit leaves no run of five within one `step`, no run of six
    /// within two, and so on.
    pub fn next_turn(&self, step: Duration) -> Duration {
        let ages = self.ages().into_iter().flatten().skip(BURST as usize);
        ages.zip(1..)
            .map(|(age, steps)| (step * steps).saturating_sub(age))
            .max()
            .unwrap_or_default()
    }
}
