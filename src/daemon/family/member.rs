//! One checkpoint of a family, as it stands at one moment.

use crate::clock;
use crate::daemon::found::Found;
use crate::daemon::surveys::can_be_surveyed;
use crate::job::{Feeds, Life, NoOffsets};
use crate::problem::Problem;
use crate::task::{Duty, Trace};

pub struct Member<'a> {
    pub found: &'a Found,
    pub trace: Trace,
    pub feeds: Feeds,
    /// The place in the family of the one that has retired it.
    pub successor: Option<usize>,
}

/// Why it is not known whether a checkpoint has a group.
#[derive(Clone, Copy)]
pub enum Doubt<'a> {
    /// The evidence is on its way.
    NotYet,
    Outage(&'a Problem),
}

/// A family has each checkpoint once.
impl PartialEq for Member<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.found, other.found)
    }
}

impl<'a> Member<'a> {
    pub fn new(found: &'a Found) -> Self {
        let mut trace = found.presence().lock().clone();
        trace.survey.take_if(|it| !found.assignment.rules.clusters.contains(&it.cluster));
        trace.career.is_fork |= trace.survey.iter().flat_map(|it| it.marked).any(|it| it.is_fork);
        let feeds = match trace.duty {
            Some(Duty::Feed) => Feeds::OwnGroup,
            None if trace.survey.is_none() => Feeds::Unknown,
            None if trace.is_marked() => Feeds::OwnGroup,
            _ => Feeds::NoGroup,
        };
        Self { found, trace, feeds, successor: None }
    }

    /// `None` until it has been read.
    pub fn life(&self) -> Option<Life<'_>> {
        let Self { found, trace, feeds, .. } = self;
        Some(Life {
            place: &found.assignment.identity.checkpoint,
            kin: found.kin.as_ref(),
            progress: trace.progress.as_ref()?,
            batches: &trace.batches,
            usual_pause: trace.usual_pause,
            read_at: trace.read_at,
            would_stall: trace.would_stall,
            feeds: *feeds,
            is_named: found.is_named,
            is_gone: self.is_gone(),
            was_unmarked: trace.was_unmarked,
        })
    }

    pub fn cluster(&self) -> Option<&str> {
        match self.found.is_unplaced() {
            true => Some(&self.trace.survey.as_ref()?.cluster),
            false => Some(&self.found.assignment.identity.cluster),
        }
    }

    pub fn group(&self) -> Option<&str> {
        self.found.assignment.identity.group.as_deref()
    }

    /// One whose cluster is not known may.
    pub fn shares_group(&self, other: &Member) -> bool {
        self.group().is_some_and(|group| other.group() == Some(group))
            && self.cluster().zip(other.cluster()).is_none_or(|(own, other)| own == other)
    }

    pub fn is_gone(&self) -> bool {
        self.found.missing.is_some()
    }

    pub fn is_retired(&self) -> bool {
        self.successor.is_some() || self.found.assignment.rules.retired
    }

    /// It was long silent before any daemon saw it.
    pub fn is_abandoned(&self) -> bool {
        let last_active = self.trace.progress.as_ref().and_then(|it| it.last_active);
        !self.trace.is_marked() && self.found.assignment.is_long_silent(last_active, clock::wall())
    }

    pub fn no_offsets(&self) -> Option<NoOffsets> {
        self.trace.progress.as_ref().map_or(Some(NoOffsets::NotYet), |it| it.no_offsets)
    }

    pub fn is_release_of(&self, other: &Member) -> bool {
        let is_fork = self.trace.career.is_fork || other.trace.career.is_fork;
        self.life().zip(other.life()).is_some_and(|(own, other)| own.is_release_of(&other, is_fork))
    }

    /// A problem that will not pass by itself is an answer too.
    pub fn doubt(&self) -> Option<Doubt<'_>> {
        let problem = match &self.trace {
            Trace { progress: None, problem, .. } => problem,
            trace if trace.survey.is_none() && can_be_surveyed(self.found, trace) => {
                &trace.survey_problem
            }
            _ => return None,
        };
        problem
            .as_deref()
            .map_or(Some(Doubt::NotYet), |it| it.reason.is_outage().then_some(Doubt::Outage(it)))
    }

    /// Why the cluster of its present query is not known.
    pub fn why_unplaced(&self) -> Option<&Problem> {
        let Trace { progress, survey, survey_problem, .. } = &self.trace;
        let is_placed = !self.found.is_unplaced()
            || survey.as_ref().map(|it| it.query) == progress.as_ref().map(|it| it.position.query);
        let problem = survey_problem.as_deref().filter(|_| !is_placed)?;
        (problem.reason.is_outage() || !self.is_abandoned()).then_some(problem)
    }
}
