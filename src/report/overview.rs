//! All queries at one moment, worst first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;

use super::query::{QueryState, QueryStatus};
use super::time::Millis;
use crate::kafka::Share;
use crate::problem::Reason;
use crate::task::Identity;
use crate::text::printable;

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
    /// By state, and then by lag.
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
        let mut texts = names.chain(published.counted.keys().map(|partition| &*partition.topic));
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
        hint_at_leftovers(&mut queries);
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

/// A stalled `orders.old` beside a live `orders` on the same topics is probably a leftover.
fn hint_at_leftovers(queries: &mut [QueryStatus]) {
    let stalled = queries.iter().enumerate().filter(|(_, query)| query.diagnosis.is_some());
    let mut by_place = HashMap::<_, Vec<_>>::new();
    stalled.for_each(|(index, query)| by_place.entry(query.place()).or_default().push(index));
    let is_live =
        |query: &&QueryStatus| matches!(query.state, QueryState::Running | QueryState::CaughtUp);
    let mut hints = BTreeMap::new();
    for live in queries.iter().filter(|_| !by_place.is_empty()).filter(is_live) {
        for &index in by_place.get(&live.place()).into_iter().flatten() {
            let [leftover, original] = [&queries[index], live].map(|query| query.folder().1);
            if leftover != original && leftover.contains(original) {
                hints.insert(index, format!(
                    "It looks like a leftover copy of {original}, which lies beside it, reads the same topics and is alive. If so, add {leftover} to `exclude`"
                ));
            }
        }
    }
    for (index, hint) in hints {
        if let Some(diagnosis) = queries[index].diagnosis.as_mut().map(Arc::make_mut) {
            diagnosis.next = format!("{}. {}", printable(&hint), diagnosis.next);
        }
    }
}

impl QueryStatus {
    /// Lower is more urgent. A healthy job keeps its rank while it goes back and forth between
    /// `running` and `caught_up`, so a list in this order moves only when something has happened.
    pub(super) fn steady_rank(&self) -> u8 {
        let is_data_at_risk = self.figures.lost_records > Some(0)
            || self.warnings.iter().any(|warning| warning.reason == Reason::LossNear);
        let lag_and_limit = self.figures.lag_seconds.zip(self.facts.stall_after_seconds());
        let is_far_behind = lag_and_limit.is_some_and(|(lag, limit)| lag > limit);
        match self.state {
            QueryState::Failing => 0,
            _ if is_data_at_risk => 1,
            QueryState::Stalled => 2,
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

    /// The checkpoint's parent folder, and its own name.
    fn folder(&self) -> (&str, &str) {
        self.key().checkpoint.rsplit_once('/').unwrap_or_default()
    }

    /// The parent folder, the cluster and the topics.
    fn place(&self) -> (&str, &str, Vec<&str>) {
        let mut topics: Vec<_> = self.facts.published.counted.keys().map(|it| &*it.topic).collect();
        topics.dedup();
        (self.folder().0, &self.key().cluster, topics)
    }
}
