//! Why a job is stalled, what was expected of it, and what to do.

use std::fmt;

use serde::Serialize;

use super::clocks::Clocks;
use super::progress::Progress;
use super::waits::Oldest;
use crate::clock::{length_of, seconds};
use crate::problem::Reason;
use crate::text::{rough, timestamp};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    /// `in_batch`, `not_running`, `not_reading` or `unknown`.
    pub cause: &'static str,
    pub message: String,
    pub next: String,
    /// The job's history cannot tell this from a pause between two runs.
    pub tentative: bool,
}

impl Diagnosis {
    pub(super) fn new(now: f64, progress: &Progress, wait: &Oldest, clocks: &Clocks) -> Self {
        let span = |seconds: f64| rough(length_of(seconds));
        let quiet_since = progress.quiet_since().map_or(now, seconds);
        // A run may end with a few batches that read nothing, and the silence soon outlasts those.
        let is_flowing = now - quiet_since < clocks.batch_limit.min(quiet_since - wait.since)
            && clocks.batches.back(1).is_some_and(|batch| batch.planned_at > wait.since);
        let (cause, mut message, next) = match &progress.planned {
            _ if is_flowing && !wait.is_in_batch => (
                "not_reading",
                format!(
                    "the job finishes batches, but they leave records unread that have waited since {}",
                    timestamp(wait.since)
                ),
                "Restart the job. Under availableNow, a state timeout by processing time keeps a run from ever ending, so use an event-time timeout or another trigger",
            ),
            Some(batch) => (
                "in_batch",
                format!(
                    "batch {} was planned at {} and has not finished; {}",
                    batch.id,
                    timestamp(seconds(batch.planned_at)),
                    match now - seconds(batch.planned_at) < clocks.batch_limit {
                        true => format!("records have waited since {}", timestamp(wait.since)),
                        false => format!("a batch may take {}", span(clocks.batch_limit)),
                    }
                ),
                "The job is stuck in that batch, or died in it. Look for the error in the driver's log, \
                 since a record that it cannot process fails the same batch at every restart",
            ),
            None => (
                "not_running",
                format!(
                    "records wait, and the job has planned no batch since {}",
                    timestamp(quiet_since)
                ),
                "Check whether the job is running, and start it. If it is meant to pause now, give it a `schedule`. If it is gone for good, set `retired = true`",
            ),
        };
        let habit = match (&clocks.rules.schedule, wait.due.run_at) {
            _ if cause != "not_running" || clocks.is_fixed() => None,
            (Some(_), Some(tick)) => Some(format!("its schedule starts it at {}", timestamp(tick))),
            (_, run_at) => clocks.pauses.habit(run_at),
        };
        if let Some(habit) = habit {
            let late = wait.due.run_at.map(|time| format!(", and is {} late", span(now - time)));
            message += &format!("; {habit}{}", late.unwrap_or_default());
        }
        let tentative = now < wait.due.firm_at;
        if tentative {
            message += &format!(
                "; it may only be between two runs, until {}",
                timestamp(wait.due.firm_at)
            );
        }
        let damage = progress.flaw.as_ref().filter(|flaw| flaw.reason == Reason::CheckpointDamaged);
        if let Some(damage) = damage {
            message += &format!("; {}", damage.what);
        }
        let next = damage.map_or(next, |damage| &damage.next).into();
        Self { cause, message, next, tentative: tentative && damage.is_none() }
    }

    /// For a job of which only the mark is left to go by.
    pub(super) fn recalled() -> Self {
        Self {
            cause: "unknown",
            message: "the job was stalled when its checkpoint could last be read".into(),
            next: "If the checkpoint was deleted, restore it before the job starts, or Spark skips what waits. If the job is gone for good, delete its group with `forget`".into(),
            tentative: false,
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.message, self.next)
    }
}
