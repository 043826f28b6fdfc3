//! All queries at one moment, worst first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;

use super::query::{QueryState, QueryStatus};
use super::time::Millis;
use crate::kafka::Share;
use crate::problem::Reason;
use crate::task::Identity;

pub struct Report {
    pub taken_at: Millis,
    pub queries: Vec<QueryStatus>,
    /// Set if this daemon is a replica, and so has only some of the queries.
    pub share: Option<Share>,
}

/// Which queries to give, and how fully.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// Lower case. Looked for in the names, group, cluster, checkpoint, labels and topics.
    /// A label is found by its value, or as `name=value`.
    pub filter: String,
    pub name: Option<String>,
    pub group: Option<String>,
    pub state: Option<QueryState>,
    pub order: Order,
    pub limit: Option<usize>,
    pub omits_partitions: bool,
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

    fn admits_in_any_state(&self, query: &QueryStatus) -> bool {
        let (published, it) = (&query.facts.published, &query.facts.published.identity);
        let names = [&it.name, &it.cluster, &it.checkpoint]
            .into_iter()
            .chain(&it.group)
            .chain(&published.spark_name);
        let names = names.chain(it.labels.iter().map(|(_, value)| value)).map(String::as_str);
        let mut texts =
            names.chain(published.verdict.counted.keys().map(|partition| &*partition.topic));
        let mut pairs = it.labels.iter().map(|(name, value)| format!("{name}={value}"));
        let holds_filter = |text: &str| text.to_lowercase().contains(&self.filter);
        self.name.as_ref().is_none_or(|name| *name == it.name)
            && (self.group.is_none() || self.group == it.group)
            && (texts.any(holds_filter)
                // Without the sign, a label's name would find every query that has the label.
                || self.filter.contains('=') && pairs.any(|pair| holds_filter(&pair)))
    }
}

impl Report {
    pub fn new(taken_at: Millis, mut queries: Vec<QueryStatus>) -> Self {
        // By whole minutes, so that healthy queries do not swap places at each refresh.
        let rank = |query: &QueryStatus| query.rank(60.0);
        queries.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.key().cmp(b.key())));
        Self { taken_at, queries, share: None }
    }

    pub fn counts(&self) -> BTreeMap<QueryState, usize> {
        count_states(self.queries.iter())
    }

    /// The indexes of the chosen queries, in the chosen order and before any limit. Also returns
    /// how many queries each state would have given.
    pub(super) fn choose(&self, choice: &Choice) -> (Vec<usize>, BTreeMap<QueryState, usize>) {
        let query = |index: &usize| &self.queries[*index];
        let all = 0..self.queries.len();
        let mut chosen: Vec<_> = all.filter(|it| choice.admits_in_any_state(query(it))).collect();
        let counts = count_states(chosen.iter().map(query));
        chosen.retain(|it| choice.admits(query(it)));
        if choice.order == Order::Steady {
            chosen.sort_by_cached_key(|it| (query(it).steady_rank(), query(it).key()));
        }
        (chosen, counts)
    }
}

fn count_states<'a>(queries: impl Iterator<Item = &'a QueryStatus>) -> BTreeMap<QueryState, usize> {
    let mut counts = BTreeMap::from(QueryState::ALL.map(|state| (state, 0)));
    queries.for_each(|query| *counts.entry(query.state).or_default() += 1);
    counts
}

impl QueryStatus {
    /// The one order of every view: by urgency, and then by lag. Lags within one step count as equal.
    pub fn rank(&self, step_seconds: f64) -> impl Ord + use<> {
        let steps = self.figures.lag_seconds.map_or(u64::MAX, |age| (age / step_seconds) as u64);
        (self.steady_rank(), self.state, Reverse(steps))
    }

    /// Lower is more urgent. A healthy job keeps its rank while it goes back and forth between
    /// `running` and `caught_up`, so a list in this order moves only when something has happened.
    pub(super) fn steady_rank(&self) -> u8 {
        let is_data_at_risk = self.figures.lost_records > Some(0)
            || self.warnings.iter().any(|warning| {
                matches!(
                    warning.reason,
                    Reason::LossNear | Reason::RecordsSkipped | Reason::WatermarkAhead
                )
            });
        let lag_and_limit = self.figures.lag_seconds.zip(self.facts.stall_after_seconds());
        let is_far_behind = lag_and_limit.is_some_and(|(lag, limit)| lag > limit);
        match self.state {
            _ if is_data_at_risk => 0,
            QueryState::Stalled => 1,
            QueryState::Failing
                if self.problem.as_ref().is_some_and(|it| it.reason == Reason::JobFailed) =>
            {
                1
            }
            QueryState::Failing => 2,
            _ if is_far_behind || !self.warnings.is_empty() => 3,
            QueryState::Waiting => 4,
            QueryState::Running | QueryState::CaughtUp => 5,
            QueryState::NoKafkaSource => 6,
            QueryState::Retired => 7,
        }
    }

    fn key(&self) -> &Identity {
        &self.facts.published.identity
    }
}
