//! Logs a lasting problem once, with a count now and then, and logs its end.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{debug, error, info, warn};

use crate::problem::{Problem, Reason};

const REMIND_EVERY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct LoggedProblem(Option<Box<Open>>);

struct Open {
    problem: Problem,
    count: u32,
    since: Instant,
    logged_at: Instant,
}

impl LoggedProblem {
    pub fn problem(&self) -> Option<&Problem> {
        self.0.as_ref().map(|open| &open.problem)
    }

    /// How many times in a row it was raised.
    pub fn count(&self) -> u32 {
        self.0.as_ref().map_or(0, |open| open.count)
    }

    /// For a problem that stops the query.
    pub fn fail(&mut self, problem: Problem) {
        let Some(count) = self.note(&problem) else { return };
        let reason = problem.reason.as_str();
        match problem.reason {
            Reason::CheckpointMissing | Reason::KafkaUnavailable | Reason::StoreUnavailable => {
                warn!(reason, count, "{problem}")
            }
            _ => error!(reason, count, "{problem}"),
        }
    }

    /// For one that does not. `None` ends it.
    pub fn warn(&mut self, problem: Option<Problem>) {
        let Some(problem) = problem else { return self.clear() };
        if let Some(count) = self.note(&problem) {
            warn!(reason = problem.reason.as_str(), count, "{problem}");
        }
    }

    pub fn clear(&mut self) {
        if let Some(open) = self.0.take() {
            let lasted = crate::text::duration(open.since.elapsed());
            info!(was = open.problem.reason.as_str(), count = open.count, %lasted, "recovered");
        }
    }

    /// The count, if it is time to log.
    fn note(&mut self, problem: &Problem) -> Option<u32> {
        let now = Instant::now();
        let Some(open) = &mut self.0 else {
            let open = Open { problem: problem.clone(), count: 1, since: now, logged_at: now };
            self.0 = Some(Box::new(open));
            return Some(1);
        };
        // One outage words itself in many ways: refused, reset, timed out, this file or that.
        let is_outage = !matches!(
            problem.reason,
            Reason::Configuration
                | Reason::CheckpointInvalid
                | Reason::GroupConflict
                | Reason::KafkaDenied
                | Reason::TopicMissing
                | Reason::JobFailed
                | Reason::PartitionsAdded
        );
        let is_same =
            open.problem == *problem || (is_outage && open.problem.reason == problem.reason);
        open.count = open.count.saturating_add(1);
        open.problem = problem.clone();
        if is_same && now < open.logged_at + REMIND_EVERY {
            let reason = problem.reason.as_str();
            debug!(reason, count = open.count, "still failing: {problem}");
            return None;
        }
        open.logged_at = now;
        Some(open.count)
    }
}

/// The same for several warnings, each with a reason of its own.
#[derive(Default)]
pub struct LoggedWarnings(Vec<LoggedProblem>);

impl LoggedWarnings {
    /// Those that are not among `warnings` end.
    pub fn update<'a>(&mut self, warnings: impl IntoIterator<Item = &'a Problem>) {
        let mut before = std::mem::take(&mut self.0);
        for warning in warnings {
            let same =
                |it: &LoggedProblem| it.problem().is_some_and(|it| it.reason == warning.reason);
            let mut logged =
                before.iter().position(same).map(|at| before.swap_remove(at)).unwrap_or_default();
            logged.warn(Some(warning.clone()));
            self.0.push(logged);
        }
        before.iter_mut().for_each(LoggedProblem::clear);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_problem_is_logged_when_it_is_new_and_then_hourly_with_its_count() {
        let mut logged = LoggedProblem::default();
        let mut note = |reason, what| logged.note(&Problem::new(reason, what, "next"));
        assert_eq!(note(Reason::KafkaUnavailable, "refused"), Some(1));
        assert_eq!(note(Reason::KafkaUnavailable, "timed out"), None);
        tokio::time::advance(REMIND_EVERY).await;
        assert_eq!(note(Reason::KafkaUnavailable, "timed out"), Some(3));
        assert_eq!(note(Reason::KafkaDenied, "the group"), Some(4));
        assert_eq!(note(Reason::KafkaDenied, "the group"), None);
        assert_eq!(note(Reason::KafkaDenied, "the topic"), Some(6));
    }
}
