//! Finds a quick job's newest batch from its pace. On S3, one listing costs as much as 12.5 reads.

use std::time::SystemTime;

use tokio::time::Instant;

use super::reader::Reader;
use crate::problem::Problem;

/// Past this many, a listing would have been cheaper.
const MOST_REQUESTS: usize = 16;

/// How many batches a second the job has lately finished.
#[derive(Clone, Copy)]
pub struct Pace {
    batch: u64,
    seen_at: Instant,
    per_second: f64,
}

impl Pace {
    pub fn at(batch: u64) -> Self {
        Self { batch, seen_at: Instant::now(), per_second: 0.0 }
    }

    /// One poll's count is off by up to one, so a steady pace is averaged.
    pub fn note(&mut self, batch: u64) {
        let latest =
            batch.saturating_sub(self.batch) as f64 / self.seen_at.elapsed().as_secs_f64().max(0.1);
        let is_alike = (self.per_second / 2.0..self.per_second * 2.0).contains(&latest);
        let per_second = if is_alike { 0.8 * self.per_second + 0.2 * latest } else { latest };
        *self = Self { per_second, ..Self::at(batch) };
    }

    /// How many have probably finished since the last that was seen.
    pub fn expected(&self) -> u64 {
        (self.per_second * self.seen_at.elapsed().as_secs_f64()).round() as u64
    }
}

/// The newest finished batch after `known` in a log without gaps, and the time of its commit file.
/// `None` if there is none, or if it lies too far from the guess.
pub async fn newest_commit(
    reader: &Reader,
    known: u64,
    mut guess: u64,
) -> Result<Option<(u64, SystemTime)>, Problem> {
    let (mut present, mut absent, mut step) = (None, None, 1);
    for request in 0..MOST_REQUESTS {
        match reader.finished_at(guess).await? {
            Some(time) => present = Some((guess, time)),
            None => absent = Some(guess),
        }
        let low = present.map_or(known, |(id, _)| id);
        guess = match absent {
            Some(high) if high == low + 1 => return Ok(present),
            Some(high) if present.is_some() => low.midpoint(high),
            Some(high) => high.saturating_sub(step).max(low + 1),
            None => low.saturating_add(step),
        };
        // A steady job is off by one at most, so the first two steps are short.
        step *= if request == 0 { 1 } else { 2 };
    }
    Ok(None)
}
