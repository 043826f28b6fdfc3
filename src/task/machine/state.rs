//! What a task remembers.

use std::sync::Arc;

use tokio::time::Instant;

use crate::kafka::GroupOffsets;
use crate::offsets::{Offsets, Partition};
use crate::pacing::{Pacer, Position};
use crate::problem::Problem;
use crate::task::assignment::Assignment;
use crate::task::coverage::Coverage;
use crate::task::diagnosis::Diagnosis;
use crate::task::group_state::GroupState;
use crate::task::guard::Guard;
use crate::task::logged_problem::LoggedProblem;
use crate::task::losses::Losses;
use crate::task::markers::Markers;
use crate::task::past_log_end::PastLogEnd;
use crate::task::probe::Probe;
use crate::task::progress::{NoOffsets, Progress};
use crate::task::stall::StallCheck;
use crate::task::step::{Mode, Timing};

pub struct Machine {
    pub(super) assignment: Arc<Assignment>,
    pub(super) mode: Mode,
    /// Empty between rounds, when a task should be small.
    pub(super) round: Option<Box<Round>>,

    /// The last reading that was believed.
    pub(super) progress: Option<Arc<Progress>>,
    pub(super) is_retired: bool,
    pub(super) moved_at: Option<Instant>,

    pub(super) coverage: Coverage,
    pub(super) markers: Markers,
    /// The counted offsets, moved past markers.
    pub(super) waits_from: Offsets,
    /// Whether any record waits. `None` where that is not known.
    pub(super) is_behind: Option<bool>,
    pub(super) losses: Losses,
    pub(super) past_log_end: PastLogEnd,
    pub(super) stall_check: StallCheck,
    pub(super) pacer: Option<Pacer>,
    /// Whether the first lookups are over, so that the verdict can be published.
    pub(super) has_verdict: bool,
    pub(super) diagnosis: Option<Arc<Diagnosis>>,

    pub(super) probe: Probe,
    pub(super) is_asking: bool,
    /// Set when a broker left a question unanswered.
    pub(super) ask_again_at: Option<Instant>,

    pub(super) group: GroupState,
    pub(super) has_announced: bool,
    pub(super) job_failure: LoggedProblem,
    pub(super) added_partitions: LoggedProblem,
    pub(super) open_transaction: LoggedProblem,
    pub(super) retired_with_lag: Option<Box<Problem>>,
}

#[derive(Default)]
pub struct Handover {
    guard: Guard,
    losses: Losses,
}

/// How far one round has come.
#[derive(Default)]
pub(super) struct Round {
    pub timing: Timing,
    pub read_at: Option<Instant>,
    /// The reading gave nothing to act on.
    pub is_blind: bool,
    pub may_be_outdated: bool,
    pub has_followed: bool,
    /// The batch before the one that was just seen to finish.
    pub previous_offsets: Option<Offsets>,
    pub has_audited: bool,
    /// An audit that waits for a fresh reading, with its number of groups.
    pub unjudged: Option<(GroupOffsets, usize)>,
    pub has_budget: bool,
    pub deferred_until: Option<Instant>,
    pub has_committed: bool,
    pub dropped: Vec<Partition>,
}

impl Machine {
    pub fn new(assignment: Arc<Assignment>, mode: Mode) -> Self {
        Self {
            assignment,
            mode,
            round: None,
            progress: None,
            is_retired: false,
            moved_at: None,
            coverage: Coverage::default(),
            markers: Markers::default(),
            waits_from: Offsets::default(),
            is_behind: None,
            losses: Losses::default(),
            past_log_end: PastLogEnd::default(),
            stall_check: StallCheck::default(),
            pacer: None,
            has_verdict: false,
            diagnosis: None,
            probe: Probe::default(),
            is_asking: false,
            ask_again_at: None,
            group: GroupState::default(),
            has_announced: false,
            job_failure: LoggedProblem::default(),
            added_partitions: LoggedProblem::default(),
            open_transaction: LoggedProblem::default(),
            retired_with_lag: None,
        }
    }

    /// What must outlive this machine, when another takes its place after a reload or a panic.
    pub fn hand_over(&mut self) -> Handover {
        self.guard().stop();
        Handover { guard: std::mem::take(self.guard()), losses: std::mem::take(&mut self.losses) }
    }

    pub fn take_on(&mut self, Handover { guard, losses }: Handover) {
        (self.group.guard, self.losses) = (guard, losses);
    }

    pub fn start_afresh(&mut self) {
        let handover = self.hand_over();
        *self = Self::new(self.assignment.clone(), self.mode);
        self.take_on(handover);
    }

    pub fn guard(&mut self) -> &mut Guard {
        &mut self.group.guard
    }

    pub fn begin_round(&mut self, timing: Timing) {
        self.round = Some(Box::new(Round { timing, ..Round::default() }));
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired
    }

    /// A job whose offsets equal the log ends has nothing to finish, until a log end moves.
    pub fn is_idle(&self) -> bool {
        self.is_behind == Some(false)
            && self.progress.as_ref().is_some_and(|it| {
                it.planned.is_none()
                    && it.omitted.is_empty()
                    && it.no_offsets != Some(NoOffsets::NotYet)
            })
            && self.past_log_end.is_settled()
    }

    /// The finished offsets, which are what the pacer times.
    pub(super) fn position(&self, progress: &Progress) -> Position {
        Position { offsets: self.coverage.finished.clone(), ..progress.position }
    }
}
