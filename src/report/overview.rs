//! All queries at one moment, worst first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::query::{QueryState, QueryStatus};
use super::time::Millis;
use crate::task::Identity;
use crate::text::printable;

pub struct Report {
    pub taken_at: Millis,
    pub queries: Vec<QueryStatus>,
}

/// Which queries to give, and how fully.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// Lower case. Looked for in the names, group, cluster, checkpoint, labels and topics.
    pub filter: String,
    pub group: Option<String>,
    pub state: Option<QueryState>,
    pub limit: Option<usize>,
    pub omits_partitions: bool,
}

impl Choice {
    pub fn admits(&self, query: &QueryStatus) -> bool {
        let (published, it) = (&query.facts.published, &query.facts.published.identity);
        let names = [&it.name, &it.cluster, &it.checkpoint]
            .into_iter()
            .chain(&it.group)
            .chain(&published.spark_name);
        let names = names.chain(it.labels.iter().map(|(_, value)| value)).map(String::as_str);
        let mut texts = names.chain(published.counted.keys().map(|partition| &*partition.topic));
        self.state.is_none_or(|state| state == query.state)
            && (self.group.is_none() || self.group == it.group)
            && texts.any(|text| text.to_lowercase().contains(&self.filter))
    }
}

impl Report {
    pub fn new(taken_at: Millis, mut queries: Vec<QueryStatus>) -> Self {
        // By whole minutes, so that healthy queries do not swap places at each refresh.
        let rank = |query: &QueryStatus| query.rank(60.0);
        queries.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.key().cmp(b.key())));
        hint_at_leftovers(&mut queries);
        Self { taken_at, queries }
    }

    pub fn counts(&self) -> BTreeMap<QueryState, usize> {
        let count = |state| self.queries.iter().filter(|query| query.state == state).count();
        QueryState::ALL.into_iter().map(|state| (state, count(state))).collect()
    }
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
