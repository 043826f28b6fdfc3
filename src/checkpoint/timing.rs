//! How long a batch took, from Spark's timestamp and the times of its two files.

use std::time::{Duration, SystemTime};

use crate::clock::{between, seconds};

/// Spark writes a batch's offsets file this soon after it takes the batch's timestamp. A greater
/// difference is one between the driver's clock and the store's.
pub(super) const LONGEST_PLANNING: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub id: u64,
    /// By the driver's clock, or by the store's where Spark leaves it out.
    pub planned_at: SystemTime,
    /// The time of the offsets file.
    pub written_at: SystemTime,
    /// The time of the commit file.
    pub committed_at: Option<SystemTime>,
}

impl Timing {
    /// From the timestamp to the offsets file.
    pub(super) fn lead(&self) -> f64 {
        seconds(self.written_at) - seconds(self.planned_at)
    }

    /// No file names real-time mode. It shows in that Spark writes both files at the batch's end.
    pub fn is_real_time(&self, before: &Self) -> bool {
        let batches = self.id.saturating_sub(before.id).max(1) as f64;
        let spacing = between(before.planned_at, self.planned_at).as_secs_f64() / batches;
        let is_at_end = |it: &Self| (it.lead() - spacing).abs() <= (0.2 * spacing).min(3.0);
        let is_quick = self.between_files().is_some_and(|time| time < 0.2 * spacing);
        spacing >= 2.0 && is_at_end(self) && is_at_end(before) && is_quick
    }

    /// In seconds. Both files are dated by one clock, so a driver's clock that is off does no harm.
    pub fn duration(&self, is_real_time: bool) -> Option<f64> {
        let is_work = |lead: &f64| is_real_time || (0.0..=LONGEST_PLANNING).contains(lead);
        Some(self.between_files()? + Some(self.lead()).filter(is_work).unwrap_or_default())
    }

    /// S3 and Azure keep only whole seconds.
    pub fn has_whole_seconds(&self) -> bool {
        let is_whole = |time| between(SystemTime::UNIX_EPOCH, time).subsec_nanos() == 0;
        self.committed_at.is_some_and(is_whole)
    }

    fn between_files(&self) -> Option<f64> {
        Some(self.committed_at?.duration_since(self.written_at).ok()?)
            .as_ref()
            .map(Duration::as_secs_f64)
    }
}
