//! One look at a job: reading its checkpoint, judging it, and telling the daemon what was read.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::info;

use super::job_log;
use super::role::Duty;
use super::runner::{Recall, Task};
use super::status::Standing;
use super::trace::Trace;
use crate::checkpoint::Hints;
use crate::clock::{self, length_of, seconds};
use crate::group::{Mode, Urge};
use crate::job::{Health, NoOffsets, Progress, Recalled, Verdict};
use crate::offsets::Offsets;
use crate::problem::{Problem, Reason};
use crate::store::{Location, layout};

/// A reading that comes this much later than it should is overdue.
const READING_PATIENCE: Duration = Duration::from_secs(60);

impl Task {
    /// Publishes the verdict. Fails afterwards if the group cannot be read.
    pub(super) async fn look(
        &mut self,
        urge: Urge,
        expects_news: bool,
        may_recall: bool,
    ) -> Result<(), Problem> {
        let (started, assignment) = (Instant::now(), self.assignment.clone());
        let (role, rules) = (&assignment.role, &assignment.rules);
        // A look that ends early must not be woken again by the same change.
        self.observer.logs_version = self.observer.logs.version();
        let has_records_waiting = self.verdict.has_records_waiting;
        let hints = Hints { expects_news, file_arrived: false, has_records_waiting };
        let mut read = match role.trouble.as_deref().filter(|_| role.is_gone) {
            Some(missing) => Err(missing.clone()),
            None => self.observer.source.read(hints).await,
        };
        if let Some(reading) = read.as_mut().ok().and_then(|reading| {
            reading.take_if(|it| {
                role.placed_query.is_some_and(|placed| placed != it.progress.position.query)
            })
        }) {
            // Nothing can be said of it until its cluster is known.
            self.tell(|trace| trace.progress = Some(reading.progress));
        }
        let progress = read.as_ref().ok().and_then(|reading| Some(&*reading.as_ref()?.progress));
        let has_offsets = read.is_err() || progress.is_some_and(|it| it.no_offsets.is_none());
        let recalled = match self.mark == Recall::Unread && may_recall && has_offsets {
            true => self.recall(progress).await,
            false => Ok(()),
        };
        if let (Err(problem), Ok(Some(reading))) = (&recalled, &read)
            && problem.reason == Reason::CheckpointMissing
        {
            self.tell(|trace| trace.progress = Some(reading.progress.clone()));
            return recalled;
        }
        let before = std::mem::replace(&mut self.reading, read?);
        if let Some(reading) = self.reading.clone() {
            let (writer, is_first) = (&mut self.writer, before.is_none() && !self.has_announced);
            let verdict =
                self.observer.judge(&reading, &assignment, urge, writer, is_first).await?;
            let verdict = self.tell_of(&reading.progress, verdict);
            if role.duty.is_judging() {
                self.conclude(&reading.progress, verdict);
            }
        }
        let interval = self.observer.source.time_to_next_look(self.activity());
        // A user who sets the interval wants no other looks.
        let deadline = self.verdict.stalls_at.filter(|_| rules.poll_interval.is_none());
        let until_stall = deadline
            .map(|time| length_of(time - seconds(clock::wall())))
            .filter(|it| !it.is_zero());
        let due = until_stall
            .map_or(started + interval, |wait| (Instant::now() + wait).min(started + interval));
        self.next_look = (due, due.min(started + interval / 8 * 7));
        self.status.lock().overdue_at =
            Some(due + READING_PATIENCE).filter(|_| !role.standing.is_retired());
        self.publish();
        recalled
    }

    async fn recall(&mut self, progress: Option<&Progress>) -> Result<(), Problem> {
        let (role, none) = (&self.assignment.role, Offsets::default());
        let own = progress.map_or(&none, |it| &it.position.offsets);
        let is_writer = self.mode != Mode::Observe && role.duty == Duty::Feed;
        let mut recalled = match self.writer.recall(own).await {
            // Without the mark, nothing shows that the job may retire.
            Err(problem) if !is_writer && !problem.reason.is_outage() => {
                self.mark = Recall::Followed;
                return Ok(());
            }
            Err(_) if !is_writer => return Ok(()),
            recalled => recalled?,
        };
        self.tell(|trace| trace.was_unmarked |= recalled.is_none());
        let query = progress.map(|it| it.position.query);
        recalled.take_if(|it| role.duty == Duty::Judge && Some(it.position.query) != query);
        if let Some((mark, _)) =
            recalled.as_ref().zip(progress).filter(|(mark, it)| self.is_outdated_by(mark, it))
        {
            self.verdict = Arc::new(Verdict::recalled(mark).unwrap_or_default());
            self.observer.logs.follow(&self.verdict.counted).await;
            return Err(self
                .assignment
                .missing(&format!("the release after {}", self.assignment.origin)));
        }
        if let Some(group) = role.earlier_group.as_deref().filter(|_| recalled.is_none()) {
            recalled = self.writer.recall_from(group).await;
            // A release that still runs will yet read the records that lie between the two.
            for Recalled { position, .. } in
                recalled.iter_mut().filter(|_| role.predecessor.is_none())
            {
                position.offsets = Offsets::default();
            }
        }
        match (recalled, progress) {
            (Some(recalled), Some(progress)) => {
                self.observer.judge.recall(recalled, progress, seconds(clock::wall()));
                self.mark = Recall::Followed;
            }
            (Some(recalled), None) if self.verdict.health == Health::Unknown => {
                self.verdict = Arc::new(Verdict::recalled(&recalled).unwrap_or_default());
                self.observer.logs.follow(&self.verdict.counted).await;
            }
            (None, Some(_)) if role.is_fork => self.mark = Recall::Followed,
            (None, Some(_)) => self.mark = Recall::Unmarked,
            _ => {}
        }
        Ok(())
    }

    /// Whether the mark is that of a later release, which has been deleted. This one must not take
    /// its group back.
    fn is_outdated_by(&self, mark: &Recalled, progress: &Progress) -> bool {
        let (query, active_until) =
            (mark.position.query, mark.memory.waiting_since.unwrap_or(mark.stored_at));
        let is_release =
            |it: &Location| it.path().filename().is_some_and(layout::is_release_folder);
        query != progress.position.query
            && !self.assignment.role.rivals.contains(&query)
            && self.assignment.is_from_glob()
            && self.assignment.location().is_some_and(is_release)
            && progress
                .last_active
                .is_some_and(|time| seconds(time) + READING_PATIENCE.as_secs_f64() < active_until)
    }

    /// Changes the checkpoint's trace, and wakes the daemon if a role may depend on the change.
    pub(super) fn tell(&self, change: impl FnOnce(&mut Trace)) {
        let Some(presence) = self.assignment.presence() else { return };
        let trace = &mut *presence.lock();
        let gist = |it: &Trace| {
            let reading = it.progress.as_ref().map(|it| (it.no_offsets, it.position.offsets.len()));
            let is_misfit = it.misfit_since.is_some()
                && it.misfit_since < it.progress.as_ref().and_then(|it| it.position.batch);
            let would_yield = it.would_stall && it.career.is_challenged();
            (reading, it.problem.is_some(), would_yield, is_misfit, it.has_group)
        };
        let (before, query) = (gist(trace), trace.query.map(|it| it.0));
        change(trace);
        let read = trace.progress.as_ref().filter(|_| trace.problem.is_none());
        trace.query = read.map(|it| (it.position.query, Instant::now())).or(trace.query);
        // Thousands of tasks begin at once, and one that has its group has all that it needs.
        let is_beginning = before.0.is_none() && self.assignment.role.duty == Duty::Feed;
        if query != trace.query.map(|it| it.0) || before != gist(trace) && !is_beginning {
            self.registry.news.notify_one();
        }
    }

    /// A release that has a successor retires where it would stall, so its stall is never shown.
    fn tell_of(&self, progress: &Arc<Progress>, mut verdict: Verdict) -> Verdict {
        let problem = verdict.problem.as_ref().map(|problem| problem.reason);
        self.tell(|trace| {
            let has_moved =
                trace.progress.as_ref().is_some_and(|it| it.last_active != progress.last_active);
            (trace.progress, trace.batches) = (Some(progress.clone()), verdict.batches.clone());
            (trace.problem, trace.read_at) = (None, seconds(clock::wall()));
            (trace.usual_pause, trace.stalls_at) =
                (self.observer.judge.usual_pause(), verdict.stalls_at);
            trace.would_stall = verdict.health == Health::Stalled
                || matches!(problem, Some(Reason::PastLogEnd | Reason::TopicMissing));
            trace.misfit_since = trace
                .misfit_since
                .or(progress.position.batch)
                .filter(|_| problem == Some(Reason::PastLogEnd));
            let is_new_stall =
                self.verdict.health != Health::Stalled && verdict.diagnosis.is_some();
            if is_new_stall && trace.career.is_challenged() && !has_moved {
                (verdict.health, verdict.diagnosis) = (Health::Running, None);
            }
            match self.assignment.role.duty {
                _ if self.assignment.role.is_hidden => {}
                Duty::Feed | Duty::Shadow => trace.has_group = !self.may_be_abandoned(progress),
                Duty::Judge | Duty::Watch => trace.has_group = false,
                Duty::Clear => {}
            }
        });
        verdict
    }

    pub(super) async fn tell_of_failure(&self, problem: &Problem) {
        let is_unknown = self.assignment.presence().is_some_and(|it| it.lock().progress.is_none());
        // An old release that is damaged must not keep the group from the live one.
        let despite_damage = match problem.reason {
            Reason::CheckpointInvalid if is_unknown => {
                self.observer.source.read_despite_damage().await
            }
            _ => None,
        };
        self.tell(|trace| {
            trace.problem = Some(Box::new(problem.clone()));
            trace.progress = trace.progress.take().or(despite_damage);
            trace.has_group &=
                self.assignment.role.duty.has_group() || self.assignment.role.is_hidden;
            if matches!(problem.reason, Reason::CheckpointInvalid | Reason::CheckpointMissing) {
                trace.read_at = seconds(clock::wall());
            }
        });
    }

    /// A job that was long silent before any daemon saw it gets no group until it proves to be alive.
    pub(super) fn may_be_abandoned(&self, progress: &Progress) -> bool {
        self.mark != Recall::Followed
            && self.assignment.is_long_silent(progress.last_active, clock::wall())
    }

    fn conclude(&mut self, progress: &Arc<Progress>, mut verdict: Verdict) {
        let silence = seconds(clock::wall()) - progress.last_active.map_or(0.0, seconds);
        let is_decided = verdict.health != Health::Unknown
            || verdict.problem.is_some()
            || progress.no_offsets.is_some();
        let is_unmarked = self.mark == Recall::Unmarked || progress.no_offsets.is_some();
        let is_retired = self.may_be_abandoned(progress)
            && is_unmarked
            && is_decided
            && (verdict.health != Health::Running || silence > 2.0 * verdict.allowed_wait);
        if self.mark == Recall::Unmarked
            && !is_retired
            && (is_decided || !self.may_be_abandoned(progress))
        {
            self.mark = Recall::Followed;
        }
        let standing = match progress.no_offsets {
            _ if is_retired => Standing::Retired,
            Some(NoOffsets::NoKafkaSource) => Standing::NoKafkaSource,
            _ => Standing::Current,
        };
        match (std::mem::replace(&mut self.standing, standing).is_retired(), is_retired) {
            (false, true) => {
                info!(checkpoint = %self.assignment.origin, "retired: it had had no batch for longer than retire_after when it was found")
            }
            (true, false) => info!("no longer retired"),
            _ => {}
        }
        let before = self.status.lock().progress.replace(progress.clone());
        if is_retired {
            verdict = verdict.of_retired_job();
        } else if !before.as_ref().is_some_and(|before| Arc::ptr_eq(before, progress)) {
            job_log::reading(before.as_deref(), progress, self.mode == Mode::DryRun);
        }
        job_log::verdict(&self.verdict, &verdict);
        self.verdict = Arc::new(verdict);
    }
}
