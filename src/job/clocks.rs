//! The two questions that a cron monitor asks: did the next run start, and did the batch finish?

use super::WEEK;
use super::batches::Batches;
use super::pauses::{self, Due, Pauses, Rhythm};
use crate::config::Rules;

pub(super) struct Clocks<'a> {
    pub rules: &'a Rules,
    pub pauses: &'a Pauses,
    pub rhythm: Rhythm,
    pub batches: &'a Batches,
    /// See `Pauses::due`.
    pub unexplained: f64,
    /// Whether a job like this one may be between two runs, without our knowing.
    pub may_be_tentative: bool,
    /// Nothing shows that a batch is under way, as in real-time mode or with only a listener.
    pub are_batches_unseen: bool,
    /// How long the planned batch may take, or any batch if none is planned.
    pub batch_limit: f64,
}

impl Clocks<'_> {
    fn stall_after(&self) -> Option<f64> {
        self.rules.stall_after.map(|limit| limit.as_secs_f64())
    }

    /// Whether `stall_after` answers both questions, so that nothing else gives the job more time.
    pub fn is_fixed(&self) -> bool {
        self.rules.stall_after.is_some() && self.rules.schedule.is_none()
    }

    /// When a batch must be planned for records that have waited `since`.
    pub fn for_run(&self, since: f64) -> Due {
        if let Some(schedule) = &self.rules.schedule {
            let tick_after = |time| schedule.tick_after(time, self.rules.timezone.as_ref());
            // A schedule that has run out expects no run, so records must not wait at all.
            let tick = tick_after(since).unwrap_or(since);
            let ticks = std::iter::successors(Some(tick), |&tick| tick_after(tick)).take(3);
            let ticks = Vec::from_iter(ticks);
            let beat = ticks.windows(2).map(|pair| pair[1] - pair[0]).fold(WEEK * 5.0, f64::min);
            let grace = self.rules.grace.map_or(pauses::grace(beat), |grace| grace.as_secs_f64());
            return Due::at(tick + grace, Some(tick));
        }
        let mut due = self.pauses.due(self.rhythm, since, self.unexplained);
        if let Some(limit) = self.stall_after() {
            return Due::at(since + limit, due.run_at);
        }
        if self.are_batches_unseen {
            due.stalls_at = due.stalls_at.max(since + self.batches.usual_limit());
        }
        due.firm_at =
            if self.may_be_tentative { due.firm_at.max(due.stalls_at) } else { due.stalls_at };
        due
    }

    /// When a batch that began at `start` must have finished.
    pub fn for_batch(&self, start: f64) -> Due {
        let mut due = Due::at(start + self.batch_limit, None);
        // A scheduled run ends by itself, but a job that is always on is stopped, usually in a batch.
        if self.rhythm == Rhythm::AlwaysOn && self.rules.stall_after.is_none() {
            self.pauses.allow_for_sleep(self.rhythm, start, &mut due);
        }
        due
    }
}
