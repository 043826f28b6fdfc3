//! All queries at one moment, worst first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::Deserialize;

use super::query::{QueryState, QueryStatus};
use super::time::Millis;
use crate::kafka::Share;
use crate::problem::Reason;
use crate::task::Identity;

/// Fewer queries that fail for one reason are not folded.
const LEAST_TO_FOLD: usize = 5;
/// The rank of a query whose job may be fine, but cannot be watched.
const UNWATCHED: u8 = 2;

pub struct Report {
    pub taken_at: Millis,
    pub queries: Vec<QueryStatus>,
    /// Set if this daemon is a replica, and so has only some of the queries.
    pub share: Option<Share>,
    /// Otherwise some globs have not been scanned yet, so queries may be missing.
    pub is_complete: bool,
}

/// Which queries to give, and how fully. These are the parameters of `/api/v1/queries`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    /// Words that must all match. `name=value` matches a label exactly. Any other word is looked
    /// for in the names, group, cluster, checkpoint, label values and topics.
    pub filter: String,
    pub name: Option<String>,
    pub group: Option<String>,
    pub state: Option<QueryState>,
    pub order: Order,
    pub limit: Option<usize>,
    /// With `false`, the lists of partitions and of batches are left out.
    pub partitions: Option<bool>,
    /// Whether many queries that fail for one reason are counted, and not listed.
    pub fold: bool,
    /// With `false`, a replica gives only the jobs that it follows itself.
    pub peers: Option<bool>,
}

/// What a choice comes to. Queries are given by their places in the report.
pub(super) struct Chosen {
    /// In the chosen order, and before any limit.
    pub listed: Vec<usize>,
    /// A list for each reason.
    pub folded: Vec<Vec<usize>>,
    /// How many queries each state would have given.
    pub states: BTreeMap<QueryState, usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// By `steady_rank`, and then by lag.
    #[default]
    Worst,
    /// By `steady_rank`, and then by name.
    Steady,
}

impl Choice {
    pub fn admits(&self, query: &QueryStatus) -> bool {
        self.state.is_none_or(|state| state == query.state) && self.admits_in_any_state(query)
    }

    /// Trouble with a glob has no task, and every replica has it.
    pub(super) fn has_in_view(&self, query: &QueryStatus) -> bool {
        self.peers != Some(false) || !query.facts.published.is_of_daemon
    }

    fn admits_in_any_state(&self, query: &QueryStatus) -> bool {
        let it = query.identity();
        self.has_in_view(query)
            && self.name.as_ref().is_none_or(|name| *name == it.name)
            && (self.group.is_none() || self.group == it.group)
            && (self.filter.is_empty() || query.matches(&self.filter))
    }
}

impl Report {
    pub fn new(taken_at: Millis, mut queries: Vec<QueryStatus>) -> Self {
        // By whole minutes, so that healthy queries do not swap places at each refresh.
        let minutes =
            |it: &QueryStatus| it.figures.lag_seconds.map_or(u64::MAX, |age| age as u64 / 60);
        let rank = |it: &QueryStatus| (it.steady_rank(), it.state, Reverse(minutes(it)));
        queries.sort_by_cached_key(|it| (rank(it), it.facts.published.identity.clone()));
        Self { taken_at, queries, share: None, is_complete: true }
    }

    pub fn counts(&self) -> BTreeMap<QueryState, usize> {
        count_states(self.queries.iter())
    }

    pub(super) fn choose(&self, choice: &Choice) -> Chosen {
        let query = |index: &usize| &self.queries[*index];
        let all = 0..self.queries.len();
        let mut listed: Vec<_> = all.filter(|it| choice.admits_in_any_state(query(it))).collect();
        let states = count_states(listed.iter().map(query));
        listed.retain(|it| choice.state.is_none_or(|state| state == query(it).state));
        if choice.order == Order::Steady {
            listed.sort_by_cached_key(|it| (query(it).steady_rank(), query(it).identity()));
        }
        let reason = |it: &usize| {
            let problem = query(it).problem.as_ref().filter(|_| choice.fold)?;
            (query(it).steady_rank() == UNWATCHED).then_some(problem.reason)
        };
        let mut folded = BTreeMap::<_, Vec<_>>::new();
        listed.iter().for_each(|it| folded.entry(reason(it)).or_default().push(*it));
        folded.retain(|reason, alike| reason.is_some() && alike.len() >= LEAST_TO_FOLD);
        listed.retain(|it| !folded.contains_key(&reason(it)));
        Chosen { listed, folded: folded.into_values().collect(), states }
    }
}

pub(super) fn count_states<'a>(
    queries: impl Iterator<Item = &'a QueryStatus>,
) -> BTreeMap<QueryState, usize> {
    let mut counts = BTreeMap::from_iter(QueryState::value_variants().iter().map(|it| (*it, 0)));
    queries.for_each(|query| *counts.entry(query.state).or_default() += 1);
    counts
}

impl QueryStatus {
    fn matches(&self, filter: &str) -> bool {
        let (published, it) = (&self.facts.published, self.identity());
        // Labels go first, since a value may hold spaces.
        let mut words = format!(" {filter} ").to_lowercase();
        for (name, value) in &it.labels {
            words = words.replace(&format!(" {name}={value} ").to_lowercase(), " ");
            if words.contains(&format!(" {name}=").to_lowercase()) {
                return false;
            }
        }
        let names = [&it.name, &it.cluster, &it.checkpoint].into_iter().chain(&it.group);
        let names = names.chain(it.labels.iter().map(|it| &it.1)).map(String::as_str);
        let names = names.chain(published.spark_name.as_deref());
        let topics = published.verdict.counted.keys().map(|partition| &*partition.topic);
        let text = Vec::from_iter(names.chain(topics)).join(" ").to_lowercase();
        words.split_whitespace().all(|word| text.contains(word))
    }

    /// What every view sorts by. Lower is more urgent. A healthy job keeps its rank while it goes
    /// between `running` and `caught_up`, so a list moves only when something has happened.
    pub fn steady_rank(&self) -> u8 {
        use Reason::{JobFailed, LossNear, RecordsSkipped, WatermarkAhead};
        let is_data_at_risk = self.figures.lost_records > Some(0)
            || [LossNear, RecordsSkipped, WatermarkAhead].into_iter().any(|it| self.has(it));
        let lag_and_limit = self.figures.lag_seconds.zip(self.facts.stall_after_seconds());
        let is_far_behind = lag_and_limit.is_some_and(|(lag, limit)| lag > limit);
        match self.state {
            _ if is_data_at_risk => 0,
            QueryState::Stalled => 1,
            QueryState::Failing if self.has(JobFailed) => 1,
            QueryState::Failing => UNWATCHED,
            _ if is_far_behind || !self.warnings.is_empty() => 3,
            QueryState::Waiting => 4,
            QueryState::Running | QueryState::CaughtUp => 5,
            QueryState::NoKafkaSource => 6,
            QueryState::Retired => 7,
        }
    }

    /// As its problem, or as a warning.
    pub fn has(&self, reason: Reason) -> bool {
        self.problem.iter().chain(&self.warnings).any(|it| it.reason == reason)
    }

    pub fn identity(&self) -> &Identity {
        &self.facts.published.identity
    }
}
