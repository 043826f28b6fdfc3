//! The end of a round: what changed goes to the log, and the verdict into the status.

use std::sync::Arc;

use tracing::{info, warn};

use super::state::Machine;
use crate::pacing::Pacer;
use crate::problem::Reason;
use crate::task::diagnosis::Diagnosis;
use crate::task::probe::Probe;
use crate::task::progress::NoOffsets;
use crate::task::status::{Pace, Standing, Status};
use crate::task::step::{Mode, Timing};

impl Machine {
    pub fn end_round(&mut self, has_succeeded: bool) {
        let Some(round) = self.round.take() else { return };
        self.probe = Probe::default();
        let Some(progress) =
            self.progress.clone().filter(|_| round.has_followed && !self.is_retired)
        else {
            return;
        };
        self.added_partitions.warn(self.coverage.warning());
        self.open_transaction.warn(self.stall_check.warning().cloned());
        let Some(pacer) = &self.pacer else { return };
        self.has_verdict |= !self.is_asking;
        self.group.share_memory_with(&self.coverage.counted);

        let diagnosis = Pacer::is_stalled(pacer).then(|| Diagnosis::of(&progress));
        if diagnosis.as_ref() != self.diagnosis.as_deref() {
            match (&self.diagnosis, &diagnosis) {
                (None, Some(Diagnosis { cause, message, next })) => {
                    warn!(cause, "the job is stalled: {message}. {next}")
                }
                (Some(_), None) => {
                    info!(batch = progress.position.batch, "the job is no longer stalled")
                }
                _ => {}
            }
            self.diagnosis = diagnosis.map(Arc::new);
        }

        let is_in_sync =
            has_succeeded && round.deferred_until.is_none() && self.group.mark.is_some();
        if self.mode == Mode::Commit
            && is_in_sync
            && !std::mem::replace(&mut self.has_announced, true)
        {
            let verb = if round.timing == Timing::Paced { "syncing" } else { "synced" };
            let (batch, partitions) = (progress.position.batch, self.coverage.finished.len());
            info!(checkpoint = %self.assignment.origin, batch, partitions, "{verb}");
        }
    }

    /// Leaves alone what the machine does not know, such as the counts of rounds.
    pub fn publish(&mut self, status: &mut Status) {
        let Self { group, .. } = &*self;
        // A topic that is denied is a failure, even though the others are committed.
        let denied =
            group.skipped.problem().filter(|problem| problem.reason == Reason::KafkaDenied);
        let skipped = group.skipped.problem().filter(|_| denied.is_none());
        status.problem = self.job_failure.problem().or(denied).cloned().map(Box::new);
        status.warnings = if self.is_retired {
            self.retired_with_lag.as_deref().cloned().into_iter().collect()
        } else {
            let logged = [
                &self.past_log_end.logged,
                &self.open_transaction,
                &self.added_partitions,
                &group.undeleted,
                &group.twin,
            ];
            let logged = logged.into_iter().filter_map(|logged| logged.problem());
            self.losses
                .warning()
                .into_iter()
                .chain(skipped.into_iter().chain(logged).cloned())
                .collect()
        };
        status.standing = match self.progress.as_ref().and_then(|progress| progress.no_offsets) {
            _ if self.is_retired => Standing::Retired,
            Some(NoOffsets::NoKafkaSource) => Standing::NoKafkaSource,
            _ => Standing::Current,
        };
        status.committed_batch_id = group.mark.as_ref().and_then(|mark| mark.batch);
        // A task that follows another after a reload keeps showing its reading until it has its own.
        if self.progress.is_some() {
            status.progress.clone_from(&self.progress);
            (status.counted, status.waits_from) =
                (self.coverage.counted.clone(), self.waits_from.clone());
        }
        status.moved_at = self.moved_at;
        let pacer = self.pacer.as_ref().filter(|_| self.has_verdict);
        status.pace = pacer.map(|pacer| Pace { stall_after: pacer.stall_after() });
        status.diagnosis.clone_from(&self.diagnosis);
        status.lost_records_total += std::mem::take(&mut self.losses.unpublished);
    }
}
