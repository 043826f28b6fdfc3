//! How the outcome of each step changes what a task knows.

use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::state::{Machine, Round};
use crate::clock::Now;
use crate::kafka::GroupOffsets;
use crate::offsets::{Offsets, by_topic};
use crate::pacing::{Commit, Pacer, PastBatch};
use crate::problem::{Problem, Reason};
use crate::task::group_state::Audit;
use crate::task::guard::Verdict;
use crate::task::log_view::LogView;
use crate::task::progress::{NoOffsets, Progress};
use crate::task::step::{Mode, Outcome, Reading};
use crate::task::{coverage, stall};

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(15);

impl Machine {
    /// An error ends the round. Late answers may also come between rounds.
    pub fn hear(&mut self, now: Now, outcome: Outcome, logs: &impl LogView) -> Result<(), Problem> {
        let mut round = self.round.take();
        let heard = match round.as_deref_mut() {
            Some(round) => self.hear_in(round, now, outcome, logs),
            None => self.hear_in(&mut Round::default(), now, outcome, logs),
        };
        self.round = round;
        heard
    }

    fn hear_in(
        &mut self,
        round: &mut Round,
        now: Now,
        outcome: Outcome,
        logs: &impl LogView,
    ) -> Result<(), Problem> {
        match outcome {
            Outcome::Read(reading) => {
                (round.read_at, round.is_blind) = (Some(now.instant), reading.is_none());
                round.has_followed = false;
                reading.into_iter().for_each(|reading| self.believe(round, now, reading));
            }
            Outcome::Followed => {
                round.has_followed = true;
                self.assess(round, now, logs);
                if let Some((held, group_count)) = round.unjudged.take() {
                    self.judge_group(round, now, held, group_count, true)?;
                    self.assess(round, now, logs);
                }
            }
            Outcome::Audited { held, group_count } => {
                self.judge_group(round, now, held, group_count, false)?;
                self.assess(round, now, logs);
            }
            Outcome::History(history) => {
                self.start_pacer(round, now, &history, logs);
                self.assess(round, now, logs);
            }
            Outcome::StillAsking => self.is_asking = true,
            Outcome::Answers(asked, found) => {
                self.is_asking = false;
                self.ask_again_at =
                    (found.len() < asked.len()).then(|| now.instant + ASK_AGAIN_AFTER);
                self.probe.hear(asked, &found);
                self.assess(round, now, logs);
            }
            Outcome::Spent => round.has_budget = true,
            Outcome::OutOfBudget { until } => round.deferred_until = Some(until),
            Outcome::Committed(commit, answer) => {
                self.group.committed(&commit, answer)?;
                self.count_commit(round, now, commit);
            }
            Outcome::Pretended(commit) => self.count_commit(round, now, commit),
            Outcome::Deleted(dropped, answer) => {
                self.group.deleted(self.assignment.group(), &dropped, answer);
                round.dropped.clear();
            }
        }
        Ok(())
    }

    fn believe(&mut self, round: &mut Round, now: Now, reading: Reading) {
        let Reading { progress, job_failure, may_be_outdated } = reading;
        round.may_be_outdated = may_be_outdated;
        self.job_failure.warn(job_failure);
        self.note_retirement(self.assignment.is_retired(progress.last_active, now.wall));
        let before = self.progress.replace(progress.clone());
        if before.as_ref().is_some_and(|before| Arc::ptr_eq(before, &progress)) || self.is_retired {
            return;
        }
        self.log_reading(before.as_deref(), &progress);
        let Some(before) = before else { return };
        let (before, position) = (&before.position, &progress.position);
        if before.query != position.query {
            (self.coverage, self.markers) = Default::default();
        } else if before.batch < position.batch {
            round.previous_offsets = Some(before.offsets.clone());
        }
        if before.offsets != position.offsets {
            self.moved_at = Some(now.instant);
        }
    }

    fn log_reading(&self, before: Option<&Progress>, progress: &Progress) {
        let position = &progress.position;
        match progress.no_offsets {
            Some(why) if before.is_some_and(|before| before.no_offsets == Some(why)) => {}
            Some(why @ NoOffsets::FilteredOut) => warn!("{}", why.explanation()),
            Some(why) => info!("{}", why.explanation()),
            None if self.mode == Mode::DryRun
                && before.is_none_or(|it| it.position != *position) =>
            {
                let offsets = serde_json::json!(by_topic(&position.offsets));
                info!(batch = position.batch, %offsets, "dry run: would commit");
            }
            None => {}
        }
    }

    fn note_retirement(&mut self, is_retired: bool) {
        match (std::mem::replace(&mut self.is_retired, is_retired), is_retired) {
            (false, true) => {
                info!(checkpoint = %self.assignment.origin, "retired: it has had no batch for longer than retire_after");
                if self.is_behind.take() == Some(true) {
                    let problem = Problem::new(
                        Reason::RetiredWithLag,
                        "the job has retired while records wait for it, so its alerts end here",
                        "If it should be running, start it. If it is gone for good, delete its group with `forget`",
                    );
                    warn!(reason = problem.reason.as_str(), "{problem}");
                    self.retired_with_lag = Some(Box::new(problem));
                }
                (self.pacer, self.diagnosis, self.has_verdict) = (None, None, false);
            }
            (true, false) => {
                info!("no longer retired");
                // Whatever was known of the group is days old.
                (self.retired_with_lag, self.group.next_audit) = (None, None);
            }
            _ => {}
        }
    }

    fn judge_group(
        &mut self,
        round: &mut Round,
        now: Now,
        held: GroupOffsets,
        group_count: usize,
        is_fresh: bool,
    ) -> Result<(), Problem> {
        let Some(progress) = &self.progress else { return Ok(()) };
        let (group, position) = (self.assignment.group(), &self.position(progress));
        match self
            .group
            .audited(now.instant, &Audit { group, held: &held, group_count, position, is_fresh })?
        {
            Verdict::Ours => round.has_audited = true,
            Verdict::ReadAgain => {
                (round.unjudged, round.read_at) = (Some((held, group_count)), None)
            }
        }
        Ok(())
    }

    /// Brings every judgement up to date with the reading, the samples and the answers so far.
    fn assess(&mut self, round: &mut Round, now: Now, logs: &impl LogView) {
        let (Some(progress), Some(read_at)) = (self.progress.clone(), round.read_at) else {
            return;
        };
        if self.is_retired {
            return;
        }
        self.probe.wanted.clear();
        let is_ours =
            self.group.mark.as_ref().is_some_and(|mark| mark.query == progress.position.query);
        let evidence = coverage::Evidence {
            now: now.wall,
            progress: &progress,
            logs,
            held: if is_ours { &self.group.held } else { &Offsets::default() },
            counts_added_partitions: self.assignment.rules.count_added_partitions != Some(false),
        };
        self.coverage.review(&evidence, &mut self.probe);
        if let Some((before, batch)) = round.previous_offsets.take().zip(progress.finished) {
            self.markers.note_batch(
                now,
                [&before, &progress.position.offsets],
                batch.planned_at,
                true,
                logs,
            );
        }
        self.waits_from = self.markers.review(&self.coverage.counted, logs, &mut self.probe);
        self.past_log_end.review(&self.coverage.finished, read_at, logs);
        self.losses.review(&self.waits_from, logs);

        let was_waiting = self.pacer.as_ref().is_some_and(Pacer::has_records_waiting);
        let may_have_more = !self.coverage.undecided.is_empty() && !was_waiting;
        self.is_behind =
            stall::are_records_waiting(&self.waits_from, logs).filter(|&is| is || !may_have_more);
        // The mark has all that the history would tell of a job that has caught up.
        if self.pacer.is_none()
            && round.has_audited
            && self.group.mark.is_some()
            && self.is_behind == Some(false)
            && !round.may_be_outdated
            && progress.no_offsets.is_none()
        {
            self.start_pacer(round, now, &[], logs);
        }
        let position = self.position(&progress);
        if let Some(pacer) = &mut self.pacer {
            pacer.set_job_failed(self.job_failure.problem().is_some());
            pacer.observe(now.steady, &position, self.is_behind);
            let (waits_from, is_losing_records) = (&self.waits_from, self.losses.is_losing());
            let evidence =
                stall::Evidence { now, progress: &progress, waits_from, is_losing_records, logs };
            self.stall_check.review(pacer, &evidence, &mut self.probe);
        }

        // Initial offsets appear source by source, so they prove nothing about the others.
        let is_whole = progress.finished.or(progress.planned).is_some();
        if self.mode == Mode::Commit && is_whole && self.group.held != self.coverage.counted {
            let held = self.group.held.keys();
            round.dropped =
                held.filter(|it| self.coverage.has_dropped(it, logs)).cloned().collect();
        } else {
            round.dropped.clear();
        }
    }

    fn start_pacer(&mut self, round: &Round, now: Now, history: &[PastBatch], logs: &impl LogView) {
        let found = self.group.mark.as_ref().map(|mark| (mark, &self.group.held));
        let stall_after = self.assignment.rules.stall_after;
        self.pacer =
            Some(Pacer::start(now.steady, stall_after, found, history, self.may_seed(round)));

        let Some(progress) = &self.progress else { return };
        let before = history.iter().rfind(|batch| Some(batch.id) < progress.position.batch);
        if let Some((before, batch)) =
            before.and_then(|it| it.offsets.as_ref()).zip(progress.finished)
        {
            self.markers.note_batch(
                now,
                [before, &progress.position.offsets],
                batch.planned_at,
                false,
                logs,
            );
        }
    }

    fn count_commit(&mut self, round: &mut Round, now: Now, mut commit: Commit) {
        (round.has_committed, self.group.needs_repair) = (true, false);
        // The pacer would take an unstarted partition for progress.
        for partition in self.coverage.unstarted.keys() {
            commit.offsets.remove(partition);
        }
        self.pacer.iter_mut().for_each(|pacer| pacer.committed(now.steady, &commit));
    }
}
