//! Where one query stands, derived from what its task published and what Kafka said. Pure.

use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::ages::Ages;
use super::batches::{BatchStatus, RecentBatches};
use super::history::History;
use super::partition::{Figures, Log, PartitionFacts, PartitionStatus, Shown};
use super::time::Millis;
use super::trend::{Rates, is_silent_too_long};
use crate::job::{Bottleneck, Diagnosis, Health, Pace, Verdict};
use crate::problem::{Problem, Reason};
use crate::task::{Standing, Status};
use crate::text::{duration, few};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ValueEnum,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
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
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What has been learned about a query over time.
#[derive(Clone, Default)]
pub struct Memory {
    pub ages: Option<Arc<Ages>>,
    pub history: History,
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
    /// These two only while the job is running.
    pub rates: Option<Rates>,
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
        let is_running = published.verdict.health == Health::Running && !has_job_failed;
        let lag = figures.lag_records.filter(|_| is_running);
        let pace = lag.and_then(|_| facts.present_pace());
        let rates = pace.zip(lag).and_then(|(pace, lag)| Rates::of(pace, lag, figures.lag_seconds));
        let bottleneck = pace.and_then(|_| {
            let lags = Vec::from_iter(parts.iter().filter_map(|part| part.lag_records));
            Bottleneck::of(&published.verdict.batches, &lags, facts.now.as_seconds())
        });
        let mut warnings = Vec::<Problem>::new();
        let of_figures = [facts.loss_near(figures), facts.max_lag_exceeded(figures, bottleneck)];
        let of_task = published.verdict.warnings.iter().chain(&published.warnings);
        for warning in of_task.chain(of_figures.iter().flatten()) {
            if !problem.iter().chain(&warnings).any(|shown| shown.reason == warning.reason) {
                warnings.push(warning.clone());
            }
        }
        let mut diagnosis =
            published.verdict.diagnosis.clone().filter(|_| state == QueryState::Stalled);
        // Whether or not the job is between two runs, the next would come too late.
        let is_at_risk = figures.is_loss_near || figures.lost_records > Some(0);
        diagnosis.iter_mut().for_each(|diagnosis| diagnosis.tentative &= !is_at_risk);
        Self { state, problem, warnings, diagnosis, figures, rates, bottleneck, facts }
    }

    pub fn catch_up_seconds(&self) -> Option<f64> {
        let lag = self.figures.lag_records?;
        let is_level = !self.figures.has_records_waiting && self.state != QueryState::Retired;
        if is_level { Some(0.0) } else { self.rates?.catch_up_seconds(lag) }
    }

    pub fn verdict(&self) -> &Verdict {
        &self.facts.published.verdict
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
        let backlog = reached_in.and_then(|_| verdict.lag().zip(Pace::of(&verdict.batches)));
        let backlog_seconds = backlog.map(|(lag, pace)| lag as f64 / pace.records_per_second());
        let planned = progress.as_ref().map(|it| &it.planned_offsets);
        let rows = verdict.counted.iter().zip(verdict.waits_from.values()).zip(&self.logs);
        rows.map(move |(((partition, &finished), &waits_from), &log)| {
            let judged_end = verdict.ends.get(partition).copied().filter(|_| !is_blind);
            let facts = PartitionFacts {
                partition,
                finished,
                waits_from,
                planned: planned.and_then(|offsets| offsets.get(partition).copied()),
                latest: judged_end.or_else(|| Some(logs.as_ref()?.end(partition)?.offset)),
                lost: verdict.lost.get(partition).map_or(0, |range| range.end - range.start),
                log,
                shown: if judged_end.is_none() && !is_blind { Shown::Nothing } else { shown },
                oldest: ages.map_or(log.oldest, |ages| ages.oldest(partition, log.generation)),
                found_at: ages.map_or(self.now, |ages| ages.taken_at),
                reached_in,
                backlog_seconds,
            };
            facts.status(self.now)
        })
    }

    pub fn batches(&self) -> RecentBatches<'_> {
        let Status { progress, verdict, .. } = &self.published;
        let are_timed = progress.as_ref().is_some_and(|it| !it.is_continuous);
        RecentBatches { all: &verdict.batches, are_timed }
    }

    /// The duration and records of the batch that `last_batch` names.
    pub fn last_batch_status(&self) -> Option<BatchStatus> {
        let (id, _) = self.last_batch()?;
        self.batches().statuses().next_back().filter(|batch| batch.id == id)
    }

    pub fn last_batch(&self) -> Option<(u64, Option<Millis>)> {
        let progress = self.published.progress.as_ref()?;
        Some((progress.finished?.id, progress.finished_at.map(Millis::from)))
    }

    pub fn planned_batch(&self) -> Option<(u64, Millis)> {
        let batch = self.published.progress.as_ref()?.planned.as_deref()?;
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

    /// For a job that is running. One that has kept records waiting, or is late for its run, may
    /// well take as long again.
    fn time_to_next_batch(&self) -> Option<f64> {
        let (verdict, now) = (&self.published.verdict, self.now.as_seconds());
        let waited = now - verdict.waiting_since.filter(|_| verdict.health == Health::Running)?;
        let is_between_runs = verdict.next_run_due_at.is_some() && self.planned_batch().is_none();
        let until_batch = (verdict.next_batch_at - now).abs();
        Some(if is_between_runs { until_batch } else { until_batch.max(waited) })
    }

    /// Unless the job has fallen silent.
    fn present_pace(&self) -> Option<Pace> {
        let batches = &self.published.verdict.batches;
        let planned_at = self.planned_batch().map(|(_, time)| time.as_seconds());
        let silence = self.now.as_seconds() - planned_at.unwrap_or(batches.last()?.finished_at());
        Pace::of(batches).filter(|pace| !is_silent_too_long(silence, *pace))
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

    fn max_lag_exceeded(&self, figures: Figures, cause: Option<Bottleneck>) -> Option<Problem> {
        let max_lag = self.published.identity.max_lag;
        let limit = max_lag.filter(|limit| figures.lag_seconds > Some(limit.as_secs_f64()))?;
        let is_stalled = self.published.verdict.health == Health::Stalled;
        Some(Problem::new(
            Reason::MaxLagExceeded,
            format!("the job is further behind than its max_lag of {}", duration(limit)),
            match cause {
                Some(bottleneck) => bottleneck.advice(),
                None if is_stalled => "It is stalled, so follow its diagnosis",
                None => {
                    "Its batches show no single limit. Look at how long they take and how often they come, look for records with old timestamps, or raise max_lag"
                }
            },
        ))
    }
}

#[cfg(test)]
mod tests;
