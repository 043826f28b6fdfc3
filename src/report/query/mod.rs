//! Where one query stands, derived from what its task published and what Kafka said. Pure.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

use super::ages::Ages;
use super::history::History;
use super::partition::{Figures, Log, PartitionFacts, PartitionStatus, Shown};
use super::time::Millis;
use super::trend::{Direction, Rates, Reading, Trend, is_silent_too_long};
use crate::job::{Bottleneck, Diagnosis, Health, Load};
use crate::problem::{Problem, Reason};
use crate::task::{Standing, Status};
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
    /// The reading is too old to go by.
    pub is_overdue: bool,
    pub memory: Memory,
}

pub struct QueryStatus {
    pub state: QueryState,
    /// Always set when the state is `Failing`. A stalled query may have one too.
    pub problem: Option<Problem>,
    pub warnings: Vec<Problem>,
    /// Set exactly when the state is `Stalled`.
    pub diagnosis: Option<Box<Diagnosis>>,
    pub figures: Figures,
    /// Only while it is running.
    pub rates: Option<Rates>,
    pub catch_up_seconds: Option<f64>,
    pub bottleneck: Option<Bottleneck>,
    pub facts: Facts,
}

impl QueryStatus {
    pub fn derive(mut facts: Facts) -> Self {
        let parts = Vec::from_iter(facts.partitions().map(|partition| partition.figures));
        let figures = Figures::of_all(&parts);
        if !figures.has_records_waiting {
            // No figure needs them, and a report would keep them long after they are replaced.
            facts.memory.ages = None;
        }
        let (problem, published) = (facts.problem(), &facts.published);
        let has_job_failed = problem.as_ref().is_some_and(|it| it.reason == Reason::JobFailed);
        let state = match published.verdict.health {
            Health::Stalled if !has_job_failed => QueryState::Stalled,
            _ if problem.is_some() => QueryState::Failing,
            _ if published.standing.is_retired() => QueryState::Retired,
            _ if published.standing == Standing::NoKafkaSource => QueryState::NoKafkaSource,
            Health::Running => QueryState::Running,
            Health::CaughtUp => QueryState::CaughtUp,
            _ => QueryState::Waiting,
        };
        let is_running = state == QueryState::Running;
        let rates = is_running.then(|| facts.rates(figures)).flatten();
        let catch_up_seconds = match figures.lag_records {
            Some(_) if !figures.has_records_waiting && state != QueryState::Retired => Some(0.0),
            lag => rates.zip(lag).and_then(|(rates, lag)| rates.catch_up_seconds(lag)),
        };
        let lags = || Vec::from_iter(parts.iter().filter_map(|part| part.lag_records));
        let bottleneck =
            is_running.then(|| Bottleneck::of(&published.verdict.batches, &lags())).flatten();
        let mut warnings = Vec::<Problem>::new();
        let of_figures =
            [facts.loss_near(figures), facts.max_lag_exceeded(figures, state, bottleneck)];
        for warning in published
            .verdict
            .warnings
            .iter()
            .chain(&published.warnings)
            .chain(of_figures.iter().flatten())
        {
            if !problem.iter().chain(&warnings).any(|shown| shown.reason == warning.reason) {
                warnings.push(warning.clone());
            }
        }
        let mut diagnosis =
            published.verdict.diagnosis.clone().filter(|_| state == QueryState::Stalled);
        // Whether or not the job is between two runs, the next would come too late.
        let is_at_risk = figures.is_loss_near || figures.lost_records > Some(0);
        diagnosis.iter_mut().for_each(|diagnosis| diagnosis.tentative &= !is_at_risk);
        Self {
            state,
            problem,
            warnings,
            diagnosis,
            figures,
            rates,
            catch_up_seconds,
            bottleneck,
            facts,
        }
    }

    pub fn direction(&self) -> Option<Direction> {
        self.rates.map(Rates::direction)
    }

    /// For the trend.
    pub(super) fn reading(&self) -> Option<Reading> {
        let Status { progress, verdict, .. } = &self.facts.published;
        let counted = &verdict.counted;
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
        let Status { progress, problem, standing, verdict, logs, .. } = &self.published;
        let is_blind =
            self.is_overdue || problem.as_ref().is_some_and(|it| it.reason.is_about_checkpoint());
        let shown = match verdict.health {
            _ if standing.is_retired() => Shown::Lag,
            Health::Stalled if is_blind => Shown::Losses,
            _ if is_blind => Shown::Nothing,
            _ => Shown::All,
        };
        let (ages, reached_in) = (self.memory.ages.as_deref(), self.time_to_next_batch());
        let rows = verdict.counted.iter().zip(verdict.waits_from.values()).zip(&self.logs);
        rows.map(move |(((partition, &finished), &waits_from), &log)| {
            let judged_end = verdict.ends.get(partition).copied().filter(|_| !is_blind);
            let facts = PartitionFacts {
                partition,
                finished,
                waits_from,
                planned: progress
                    .as_ref()
                    .and_then(|it| it.planned_offsets.get(partition).copied()),
                latest: judged_end.or_else(|| Some(logs.as_ref()?.end(partition)?.offset)),
                lost: verdict.lost.get(partition).map_or(0, |range| range.end - range.start),
                log,
                shown: if judged_end.is_none() && !is_blind { Shown::Nothing } else { shown },
                oldest: ages.map(|ages| ages.oldest(partition, log.generation)).unwrap_or_default(),
                found_at: ages.map(|ages| ages.taken_at).unwrap_or_default(),
                reached_in,
            };
            facts.status(self.now)
        })
    }

    pub fn load(&self) -> Load {
        Load::of(&self.published.verdict.batches)
    }

    pub fn last_batch(&self) -> Option<(u64, Option<Millis>)> {
        let progress = self.published.progress.as_ref()?;
        Some((progress.finished?.id, progress.finished_at.map(Millis::from)))
    }

    pub fn planned_batch(&self) -> Option<(u64, Millis)> {
        let batch = self.published.progress.as_ref()?.planned?;
        Some((batch.id, batch.planned_at.into()))
    }

    pub fn stall_after_seconds(&self) -> Option<f64> {
        let verdict = &self.published.verdict;
        Some(verdict.allowed_wait).filter(|wait| verdict.health != Health::Unknown && *wait > 0.0)
    }

    /// Whatever keeps us from telling the lag is a problem, even while commits go through.
    fn problem(&self) -> Option<Problem> {
        let overdue = || {
            Problem::new(
                Reason::ReadingOverdue,
                "the checkpoint has not been read in time, so the job's lag is unknown",
                "Its store or the brokers answer too slowly for so many queries. Look at their latency, raise the store's `concurrency`, or add replicas",
            )
        };
        let Status { problem, verdict, .. } = &self.published;
        let of_task = problem.as_deref().cloned().or_else(|| self.is_overdue.then(overdue));
        of_task.or_else(|| verdict.problem.as_deref().cloned())
    }

    /// For a job that is running: the time until its next run, or else between its last batches.
    fn time_to_next_batch(&self) -> Option<f64> {
        let verdict = &self.published.verdict;
        let waited = self.now.as_seconds()
            - verdict.waiting_since.filter(|_| verdict.health == Health::Running)?;
        let until_run = verdict.next_run_due_at.filter(|_| self.planned_batch().is_none());
        let until_batch = || Some(self.load().spacing?.max(waited));
        until_run
            .map(|_| (verdict.next_batch_at - self.now.as_seconds()).max(0.0))
            .or_else(until_batch)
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

    fn max_lag_exceeded(
        &self,
        figures: Figures,
        state: QueryState,
        bottleneck: Option<Bottleneck>,
    ) -> Option<Problem> {
        let limit = self
            .published
            .identity
            .max_lag
            .filter(|limit| figures.lag_seconds > Some(limit.as_secs_f64()))?;
        Some(Problem::new(
            Reason::MaxLagExceeded,
            format!("the job is further behind than its max_lag of {}", duration(limit)),
            match bottleneck {
                Some(bottleneck) => bottleneck.advice(),
                None if state == QueryState::Stalled => "It is stalled, so follow its diagnosis",
                None => {
                    "Its batches show no limit. Start it more often, look for records with old timestamps, or raise max_lag"
                }
            },
        ))
    }

    fn rates(&self, figures: Figures) -> Option<Rates> {
        let watched = self.memory.trend.rates(self.now);
        let conclusive = watched.filter(|rates| rates.is_conclusive());
        conclusive.or_else(|| self.rates_at_first_look(figures)).or(watched)
    }

    /// The kept batches give the job's pace, but only if a limit, and not the log end, set their size.
    fn rates_at_first_look(&self, figures: Figures) -> Option<Rates> {
        let (Load { finished_rate, spacing, .. }, newest) =
            (self.load(), self.published.verdict.batches.last()?);
        let last_active =
            self.planned_batch().map_or(newest.finished_at(), |(_, time)| time.as_seconds());
        if is_silent_too_long(self.now.as_seconds() - last_active, spacing?) {
            return None;
        }
        Rates::from_one_look(finished_rate?, spacing?, figures.lag_records?, figures.lag_seconds?)
    }
}

#[cfg(test)]
mod tests;
