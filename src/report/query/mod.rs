//! Where one query stands, derived from what its task published and what Kafka said. Pure.

use std::cmp::Reverse;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::ages::Ages;
use super::history::History;
use super::partition::{Figures, Log, LogEnd, PartitionFacts, PartitionStatus};
use super::time::Millis;
use super::trend::{Direction, Rates, Reading, Trend, is_silent_too_long};
use crate::problem::{Problem, Reason};
use crate::task::{Diagnosis, Standing, Status};
use crate::text::{duration, few};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueryState {
    Failing,
    Stalled,
    Running,
    Waiting,
    CaughtUp,
    NoKafkaSource,
    Retired,
}

impl QueryState {
    pub const ALL: [Self; 7] = [
        Self::Failing,
        Self::Stalled,
        Self::Running,
        Self::Waiting,
        Self::CaughtUp,
        Self::NoKafkaSource,
        Self::Retired,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Stalled => "stalled",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::CaughtUp => "caught_up",
            Self::NoKafkaSource => "no_kafka_source",
            Self::Retired => "retired",
        }
    }
}

impl FromStr for QueryState {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let state = Self::ALL.into_iter().find(|state| state.as_str() == text);
        state.ok_or_else(|| format!("expected one of {}", Self::ALL.map(Self::as_str).join(", ")))
    }
}

impl Serialize for QueryState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// What has been learned about a query over time.
#[derive(Clone, Default)]
pub struct Memory {
    pub ages: Option<Arc<Ages>>,
    pub history: History,
    pub trend: Trend,
}

/// Everything that a query's status is derived from.
pub struct Facts {
    pub now: Millis,
    pub published: Status,
    /// In the order of the counted offsets.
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
    /// Set exactly when the state is `Stalled`.
    pub diagnosis: Option<Arc<Diagnosis>>,
    pub figures: Figures,
    /// Only while it is running.
    pub rates: Option<Rates>,
    pub catch_up_seconds: Option<f64>,
    pub facts: Facts,
}

impl QueryStatus {
    pub fn derive(mut facts: Facts) -> Self {
        let present =
            facts.partitions().zip(&facts.logs).filter(|(_, log)| log.end != LogEnd::Absent);
        let parts: Vec<_> = present.map(|(partition, _)| partition.figures).collect();
        let figures = Figures::of_all(&parts);
        if !figures.has_records_waiting {
            // No figure needs them, and a report would keep them long after they are replaced.
            facts.memory.ages = None;
        }
        let (problem, published) = (facts.problem(figures), &facts.published);
        let is_fresh =
            || facts.logs.iter().all(|log| log.is_end_fresh || log.end == LogEnd::Absent);
        let state = match figures.lag_records {
            _ if problem.is_some() => QueryState::Failing,
            _ if published.standing.is_retired() => QueryState::Retired,
            _ if published.standing == Standing::NoKafkaSource => QueryState::NoKafkaSource,
            None => QueryState::Waiting,
            Some(_) if published.pace.is_none() => QueryState::Waiting,
            Some(_) if figures.has_records_waiting && published.diagnosis.is_some() => {
                QueryState::Stalled
            }
            // A busy job is always level with a sample that is older than its last batch.
            Some(_) if figures.has_records_waiting || !is_fresh() => QueryState::Running,
            Some(_) => QueryState::CaughtUp,
        };
        let rates = if state == QueryState::Running { facts.rates(figures) } else { None };
        let catch_up_seconds = match figures.lag_records {
            Some(_) if !figures.has_records_waiting => Some(0.0),
            lag => rates.zip(lag).and_then(|(rates, lag)| rates.catch_up_seconds(lag)),
        };
        let mut warnings = Vec::<Problem>::new();
        let of_figures = [facts.loss_near(figures), facts.max_lag_exceeded(figures)];
        for warning in
            published.warnings.iter().chain(&facts.log_problem).chain(of_figures.iter().flatten())
        {
            if !problem.iter().chain(&warnings).any(|shown| shown.reason == warning.reason) {
                warnings.push(warning.clone());
            }
        }
        let diagnosis = published.diagnosis.clone().filter(|_| state == QueryState::Stalled);
        Self { state, problem, warnings, diagnosis, figures, rates, catch_up_seconds, facts }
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
        let Status { progress, counted, .. } = &self.facts.published;
        Some(Reading {
            at: self.facts.now,
            batch: progress.as_ref()?.position.batch?,
            partitions: counted.len(),
            finished: counted.values().fold(0, |sum, offset| sum.saturating_add(*offset)),
            lag: self.figures.lag_records?,
        })
    }
}

impl Facts {
    /// Derived anew at each call, since thousands of queries would not hold them all at once.
    pub fn partitions(&self) -> impl Iterator<Item = PartitionStatus> {
        let Status { progress, problem, standing, counted, waits_from, .. } = &self.published;
        let is_current = !standing.is_retired()
            && !problem.as_ref().is_some_and(|it| it.reason.is_about_checkpoint());
        let (ages, is_past_log_end) = (self.memory.ages.as_deref(), self.past_log_end().is_some());
        counted.iter().zip(waits_from.values()).zip(&self.logs).map(
            move |(((partition, &finished), &waits_from), &log)| {
                let facts = PartitionFacts {
                    partition,
                    finished,
                    waits_from,
                    planned: progress
                        .as_ref()
                        .and_then(|it| it.planned_offsets.get(partition).copied()),
                    log,
                    is_comparable: is_current
                        && !(is_past_log_end && log.end.offset() < Some(finished)),
                    oldest: ages
                        .map(|ages| ages.oldest(partition, log.generation))
                        .unwrap_or_default(),
                    found_at: ages.map(|ages| ages.taken_at).unwrap_or_default(),
                    routine_wait_seconds: self.stall_after_seconds().unwrap_or(f64::INFINITY),
                };
                facts.status(self.now)
            },
        )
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
        if published.problem.is_some()
            || published.standing.is_retired()
            || figures.lag_records.is_some()
        {
            return published.problem.as_deref().cloned();
        }
        let has_unknown_end = self.logs.iter().any(|log| log.end == LogEnd::Unknown);
        let log_problem = self
            .log_problem
            .as_ref()
            .filter(|it| it.reason != Reason::TopicMissing || !has_unknown_end);
        self.past_log_end().filter(|_| !has_unknown_end).or(log_problem).cloned()
    }

    fn past_log_end(&self) -> Option<&Problem> {
        self.published.warnings.iter().find(|warning| warning.reason == Reason::PastLogEnd)
    }

    fn loss_near(&self, figures: Figures) -> Option<Problem> {
        let is_losing = figures.lost_records > Some(0);
        let seconds =
            figures.time_to_loss_seconds.filter(|_| figures.is_loss_near && !is_losing)?;
        let partitions = self.partitions().filter(|it| it.figures.is_loss_near);
        let partitions = few(partitions.map(|it| format!("{}-{}", it.topic, it.partition)));
        Some(Problem::new(
            Reason::LossNear,
            format!(
                "in about {}, Kafka may delete records that the job has not finished: {partitions}",
                duration(Duration::from_secs(seconds as u64))
            ),
            "Raise retention.ms and retention.bytes on those topics now, which buys time. Then restart the job or speed it up",
        ))
    }

    fn max_lag_exceeded(&self, figures: Figures) -> Option<Problem> {
        let limit = self
            .published
            .identity
            .max_lag
            .filter(|limit| figures.lag_seconds > Some(limit.as_secs_f64()))?;
        Some(Problem::new(
            Reason::MaxLagExceeded,
            format!("the job is further behind than its max_lag of {}", duration(limit)),
            "Raise maxOffsetsPerTrigger if it is set, or give the job more executors",
        ))
    }

    fn planned_records(&self) -> i64 {
        let sizes =
            self.partitions().filter_map(|it| Some(it.planned?.saturating_sub(it.finished)));
        sizes.fold(0, |sum, size| sum.saturating_add(size.max(0)))
    }

    fn rates(&self, figures: Figures) -> Option<Rates> {
        let watched = self.memory.trend.rates(self.now);
        let conclusive = watched.filter(|rates| rates.is_conclusive());
        conclusive.or_else(|| self.rates_at_first_look(figures)).or(watched)
    }

    fn rates_at_first_look(&self, figures: Figures) -> Option<Rates> {
        let last_planned_at = self.published.progress.as_ref()?.finished?.planned_at;
        let planned_at = self.planned_batch()?.1;
        let batch_seconds = planned_at.seconds_since(last_planned_at.into());
        if is_silent_too_long(self.now.seconds_since(planned_at), batch_seconds) {
            return None;
        }
        let Figures { lag_records, lag_seconds, .. } = figures;
        Rates::from_one_look(self.planned_records(), batch_seconds, lag_records?, lag_seconds?)
    }
}

#[cfg(test)]
mod tests;
