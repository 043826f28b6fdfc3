//! Where one query stands, derived from what its task published and what Kafka said. Pure.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::ages::Ages;
use super::history::History;
use super::partition::{Figures, Finding, PartitionFacts, PartitionStatus};
use super::time::Millis;
use super::trend::{Direction, Rates, Reading, Trend};
use crate::problem::{Problem, Reason};
use crate::task::{Status, past_log_end};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueryState {
    Failing,
    Stalled,
    Running,
    Waiting,
    CaughtUp,
    Retired,
}

impl QueryState {
    pub const ALL: [Self; 6] =
        [Self::Failing, Self::Stalled, Self::Running, Self::Waiting, Self::CaughtUp, Self::Retired];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Stalled => "stalled",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::CaughtUp => "caught_up",
            Self::Retired => "retired",
        }
    }
}

impl Serialize for QueryState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogEnd {
    At(i64),
    /// The cluster has no such partition, so it is left out of the totals.
    Absent,
    Unknown,
}

#[derive(Clone, Copy, Default)]
pub struct Log {
    pub start: Option<i64>,
    pub retention_seconds: Option<f64>,
    pub generation: u32,
}

/// What has been learned about a query over time.
#[derive(Clone, Default)]
pub struct Memory {
    pub ages: Option<Arc<Ages>>,
    pub history: History,
    pub trend: Trend,
    pub caught_up_at: Option<Millis>,
}

/// Everything that a query's status is derived from.
pub struct Facts {
    pub now: Millis,
    pub published: Status,
    /// In the order of the position's offsets.
    pub ends: Vec<LogEnd>,
    pub logs: Vec<Log>,
    /// Why an end is missing: the gravest reason.
    pub log_problem: Option<Problem>,
    pub memory: Memory,
}

pub struct QueryStatus {
    pub state: QueryState,
    /// Set exactly when the state is `Failing`.
    pub problem: Option<Problem>,
    pub warnings: Vec<Problem>,
    pub figures: Figures,
    /// Only while it is running.
    pub rates: Option<Rates>,
    pub catch_up_seconds: Option<f64>,
    pub facts: Facts,
}

impl QueryStatus {
    pub fn derive(facts: Facts) -> Self {
        let present =
            facts.partitions().zip(&facts.ends).filter(|(_, end)| **end != LogEnd::Absent);
        let parts: Vec<_> = present.map(|(partition, _)| partition.figures).collect();
        let figures = Figures::of_all(&parts);
        let problem = facts.problem(figures);
        let state = match figures.lag_records {
            _ if problem.is_some() => QueryState::Failing,
            _ if facts.published.is_retired => QueryState::Retired,
            None => QueryState::Waiting,
            Some(0) => QueryState::CaughtUp,
            Some(_) if facts.is_stalled(&parts) => QueryState::Stalled,
            Some(_) => QueryState::Running,
        };
        let rates = if state == QueryState::Running { facts.rates(figures) } else { None };
        let catch_up_seconds = match figures.lag_records {
            Some(0) => Some(0.0),
            lag => rates.zip(lag).and_then(|(rates, lag)| rates.catch_up_seconds(lag)),
        };
        let mut warnings = Vec::<Problem>::new();
        for warning in facts.published.warnings.iter().chain(&facts.log_problem) {
            if !problem.iter().chain(&warnings).any(|shown| shown.reason == warning.reason) {
                warnings.push(warning.clone());
            }
        }
        Self { state, problem, warnings, figures, rates, catch_up_seconds, facts }
    }

    pub fn direction(&self) -> Option<Direction> {
        self.rates.map(Rates::direction)
    }

    /// Sorts the worst first. Lags within one step count as equal.
    pub fn rank(&self, step_seconds: f64) -> impl Ord + use<> {
        let Figures { lag_seconds, lost_records, .. } = self.figures;
        let steps = lag_seconds.map_or(u64::MAX, |age| (age / step_seconds) as u64);
        (self.state, Reverse((lost_records > Some(0), steps)))
    }

    /// For the trend.
    pub(super) fn reading(&self) -> Option<Reading> {
        let position = &self.facts.published.progress.as_ref()?.position;
        Some(Reading {
            at: self.facts.now,
            batch: position.batch?,
            partitions: position.offsets.len(),
            finished: position.offsets.values().fold(0, |sum, offset| sum.saturating_add(*offset)),
            lag: self.figures.lag_records?,
        })
    }
}

impl Facts {
    /// Derived anew at each call, since thousands of queries would not hold them all at once.
    pub fn partitions(&self) -> impl Iterator<Item = PartitionStatus> {
        let Status { progress, problem, is_retired, is_past_log_end, .. } = &self.published;
        let is_current =
            !is_retired && !problem.as_ref().is_some_and(|it| it.reason.is_about_checkpoint());
        let ages = self.memory.ages.as_deref();
        let offsets = progress.iter().flat_map(|progress| &progress.position.offsets);
        offsets.zip(&self.ends).zip(&self.logs).map(move |(((partition, &finished), end), log)| {
            let latest = if let LogEnd::At(latest) = *end { Some(latest) } else { None };
            let facts = PartitionFacts {
                partition,
                finished,
                planned: progress
                    .as_ref()
                    .and_then(|it| it.planned_offsets.get(partition).copied()),
                latest,
                is_comparable: is_current && !(*is_past_log_end && latest < Some(finished)),
                finding: Finding {
                    oldest: ages
                        .map(|ages| ages.oldest(partition, log.generation))
                        .unwrap_or_default(),
                    earliest: log.start,
                    retention_seconds: log.retention_seconds,
                },
                found_at: ages.map(|ages| ages.taken_at).unwrap_or_default(),
            };
            facts.status(self.now)
        })
    }

    pub fn last_batch(&self) -> Option<(u64, Option<Millis>)> {
        let batch = self.published.progress.as_ref()?.finished?;
        Some((batch.id, batch.finished_at.map(Millis::from)))
    }

    pub fn planned_batch(&self) -> Option<(u64, Millis)> {
        let batch = self.published.progress.as_ref()?.planned?;
        Some((batch.id, batch.planned_at.into()))
    }

    pub fn stall_after_seconds(&self) -> Option<f64> {
        self.published.pace.map(|pace| pace.stall_after.as_secs_f64())
    }

    /// Whatever keeps us from telling the lag is a failure, even while commits go through.
    fn problem(&self, figures: Figures) -> Option<Problem> {
        let published = &self.published;
        if published.problem.is_some() || published.is_retired || figures.lag_records.is_some() {
            return published.problem.clone();
        }
        let mut past =
            self.partitions().filter(|it| it.latest.is_some_and(|end| end < it.finished));
        match past.next() {
            Some(partition) if published.is_past_log_end => Some(past_log_end(&partition.topic)),
            _ => self.log_problem.clone().filter(|problem| {
                problem.reason != Reason::TopicMissing || !self.ends.contains(&LogEnd::Unknown)
            }),
        }
    }

    /// The pacer knows only what it has watched, so a fresh one is helped out by the evidence.
    fn is_stalled(&self, parts: &[Figures]) -> bool {
        let (Some(pace), Some(progress)) = (self.published.pace, &self.published.progress) else {
            return false;
        };
        let limit = pace.stall_after.as_secs_f64();
        let is_long_ago = |time: Millis| self.now.seconds_since(time) > limit;
        let last_finished = self.last_batch().and_then(|(_, finished_at)| finished_at);
        let quiet_since = last_finished.or(progress.last_active.map(Millis::from));
        let records_have_waited = parts.iter().any(|part| part.lag_seconds > Some(limit))
            || (self.planned_records() > 0
                && self.planned_batch().is_some_and(|(_, planned_at)| is_long_ago(planned_at)));
        pace.is_stalled
            || (records_have_waited
                && quiet_since.is_some_and(is_long_ago)
                // Records that have just arrived can bear old timestamps.
                && self.memory.caught_up_at.is_none_or(is_long_ago))
    }

    fn planned_records(&self) -> i64 {
        let sizes =
            self.partitions().filter_map(|it| Some(it.planned?.saturating_sub(it.finished)));
        sizes.fold(0, |sum, size| sum.saturating_add(size.max(0)))
    }

    fn rates(&self, figures: Figures) -> Option<Rates> {
        let watched = self.memory.trend.rates();
        let conclusive = watched.filter(|rates| rates.is_conclusive());
        conclusive.or_else(|| self.rates_at_first_look(figures)).or(watched)
    }

    fn rates_at_first_look(&self, figures: Figures) -> Option<Rates> {
        let last_planned_at = self.published.progress.as_ref()?.finished?.planned_at;
        let batch_seconds = self.planned_batch()?.1.seconds_since(last_planned_at.into());
        let Figures { lag_records, lag_seconds, .. } = figures;
        Rates::from_one_look(self.planned_records(), batch_seconds, lag_records?, lag_seconds?)
    }
}

#[cfg(test)]
mod tests;
