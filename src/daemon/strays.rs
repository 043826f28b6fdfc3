//! Finds the groups that one of our queries has marked, and that no checkpoint wants any more.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::found::Found;
use super::scan::Scan;
use super::services::Services;
use crate::clock::{self, seconds, time_of};
use crate::config::{Query, join_topics};
use crate::group::{Destination, GlobTag, Mark};
use crate::job::Progress;
use crate::kafka::GroupOffsets;
use crate::panics::spawn_vital;
use crate::problem::Problem;
use crate::task::{Duty, Key, Registry, Trace};
use crate::text::hash;

const SEARCH_EVERY: Duration = Duration::from_secs(60);
const GROUPS_AT_ONCE: usize = 8;

struct Stray {
    found: Found,
    /// Whether every daemon has stopped committing to it.
    is_left_alone: bool,
}

struct Search {
    by_group: BTreeMap<String, Stray>,
    /// No group has been given up since it began.
    is_current: bool,
}

/// Each cluster's last search.
type Known = Arc<parking_lot::Mutex<BTreeMap<String, Search>>>;

#[derive(Default)]
pub struct Strays {
    known: Known,
    /// Hashes of the groups that checkpoints want. A search follows whenever one of them is given up.
    wanted: watch::Sender<HashSet<u64>>,
    searches: Vec<AbortOnDropHandle<()>>,
}

impl Strays {
    /// The strays, as checkpoints that are gone. `all` are those that the scans know.
    pub fn among(&mut self, all: &[Found], scans: &[Scan]) -> Vec<Found> {
        let (mut wanted, mut queries) = (HashSet::new(), HashSet::new());
        for found in all {
            let trace = found.presence().lock();
            let placed =
                trace.survey.as_ref().filter(|it| !it.is_provisional).map(|it| &*it.cluster);
            let keys = found.keys().filter(|key| placed.is_none_or(|cluster| cluster == key.0));
            wanted.extend(keys.map(hash));
            queries.extend(trace.query.map(|it| it.0));
        }
        let has_given_up = !self.wanted.borrow().is_subset(&wanted);
        let known = &mut *self.known.lock();
        for (cluster, Search { by_group, is_current }) in &mut *known {
            by_group.retain(|group, _| !wanted.contains(&hash((cluster, group))));
            by_group.retain(|_, it| it.found.presence().lock().has_group);
            *is_current &= !has_given_up;
        }
        self.wanted.send_if_modified(|before| (*before = wanted, has_given_up).1);
        let mut last_at_work = HashMap::new();
        let strays = known.values().flat_map(|it| it.by_group.values());
        let strays = strays.filter_map(|Stray { found, is_left_alone }| {
            let Trace { query, career, progress, .. } = found.presence().lock().clone();
            // Forks share a query id, so it does not tell which of them fed the group.
            let is_found = !career.is_fork && query.is_some_and(|it| queries.contains(&it.0));
            if let Some(kin) = found.kin.as_ref().filter(|_| !is_found) {
                let last = last_at_work.entry(kin.job).or_default();
                *last = progress.and_then(|it| it.last_active).max(*last);
            }
            // Another daemon may follow the same job under another name, or the same path on another host.
            if !is_left_alone && (is_found || found.location().is_local()) {
                return None;
            }
            let glob = found.assignment.found_by()?;
            let failure = scans.iter().find(|it| *it.query.checkpoint == *glob)?.failure().cloned();
            Some(found.clone().with_missing(failure.map(Arc::new).or(found.missing.clone())))
        });
        let strays = Vec::from_iter(strays);
        let is_searched = |(cluster, _)| known.get(cluster).is_some_and(|it| it.is_current);
        for found in all.iter().chain(&strays).filter(|it| it.keys().any(is_searched)) {
            let last = found.kin.as_ref().and_then(|kin| *last_at_work.get(&kin.job)?);
            let outlived_at = &mut found.presence().lock().outlived_at;
            *outlived_at = Some(last.map_or(0.0, seconds).max(outlived_at.unwrap_or_default()));
        }
        strays
    }

    pub async fn search_once(&self, services: &Services) {
        for mut searcher in self.searchers(services) {
            let _ = searcher.search().await;
        }
    }

    /// For once every query has been scanned.
    pub fn keep_searching(&mut self, services: &Services, registry: &Arc<Registry>) {
        if self.searches.is_empty() {
            let start = |it: Searcher| spawn_vital(it.repeat(registry.clone()));
            self.searches = self.searchers(services).map(start).collect();
        }
    }

    /// For a reload. What was found stays until the next search, so that no alert has a gap.
    pub fn stop_searching(&mut self, services: &Services) {
        self.searches.clear();
        self.known.lock().retain(|cluster, _| services.destinations.contains_key(cluster));
    }

    /// One for each cluster. A checkpoint that is named, and on a named cluster, never gives up its group.
    fn searchers(&self, services: &Services) -> impl Iterator<Item = Searcher> {
        let queries = &services.config.queries;
        let may_stray =
            queries.iter().any(|it| it.checkpoint.is_glob() || it.rules.clusters.len() > 1);
        let tagged = |it: &Arc<Query>| (GlobTag::of(&it.checkpoint.to_string()), it.clone());
        services.destinations.values().filter(move |_| may_stray).map(move |cluster| Searcher {
            cluster: cluster.clone(),
            queries: queries.iter().map(tagged).collect(),
            known: self.known.clone(),
            wanted: self.wanted.subscribe(),
            foreign: HashSet::new(),
        })
    }
}

struct Searcher {
    cluster: Arc<Destination>,
    queries: Vec<(GlobTag, Arc<Query>)>,
    known: Known,
    wanted: watch::Receiver<HashSet<u64>>,
    /// Groups that were read, and are not ours.
    foreign: HashSet<String>,
}

impl Searcher {
    async fn repeat(mut self, registry: Arc<Registry>) {
        loop {
            let log = |why: &Problem| debug!("no search for groups without a checkpoint: {why}");
            let is_final = self.search().await.inspect_err(log);
            registry.news.notify_one();
            sleep(SEARCH_EVERY).await;
            if is_final == Ok(true) && self.wanted.changed().await.is_err() {
                return;
            }
        }
    }

    /// Returns whether another search could find nothing new.
    async fn search(&mut self) -> Result<bool, Problem> {
        self.wanted.mark_unchanged();
        let mut names = self.cluster.groups.names().await?;
        names.retain(|name| {
            !self.foreign.contains(name)
                && !self.wanted.borrow().contains(&hash((&self.cluster.name, name)))
                && self.queries.iter().any(|(_, query)| query.stem_of(name).is_some())
        });
        let groups = self.cluster.groups.clone();
        let reads = stream::iter(names).map(|name| {
            let mut group = groups.open(&name);
            async move { (group.offsets().await, name) }
        });
        let (mut reads, mut strays) = (reads.buffered(GROUPS_AT_ONCE), BTreeMap::new());
        while let Some((held, name)) = reads.next().await {
            let held = match held {
                Err(problem) if problem.reason.is_outage() => return Err(problem),
                held => held.unwrap_or_default(),
            };
            match self.stray(&(self.cluster.name.clone(), name.clone()), &held) {
                Some(stray) => _ = strays.insert(name, stray),
                None => _ = self.foreign.insert(name),
            }
        }
        // Another host's daemon may come back to a stray.
        let (is_final, known) = (strays.is_empty(), &mut *self.known.lock());
        let is_current = matches!(self.wanted.has_changed(), Ok(false));
        known.insert(self.cluster.name.clone(), Search { by_group: strays, is_current });
        Ok(is_final)
    }

    fn stray(&self, key: &Key, held: &GroupOffsets) -> Option<Stray> {
        let found_in = |it: &Search| Some(it.by_group.get(&key.1)?.found.clone());
        let before = Vec::from_iter(self.known.lock().get(&key.0).and_then(found_in));
        let mark = Mark::newest(held.values().map(|commit| &*commit.metadata))?;
        let (stored, now) = (mark.stored.as_ref()?, seconds(clock::wall()));
        let mut ours = self.queries.iter().filter(|(tag, _)| *tag == stored.glob);
        let found = ours
            .find_map(|(_, query)| Found::all(query, &query.guess_match(&key.1)?, &before).pop())?;
        if before.is_empty() {
            let position = mark.recall(held).position;
            let last_active = Some(time_of(stored.memory.waiting_since.unwrap_or(stored.at)));
            *found.presence().lock() = Trace {
                query: Some((mark.query, Instant::now())),
                topics: join_topics(&position.offsets.keys().map(|it| &*it.topic).collect())
                    .map(Into::into),
                progress: Some(Arc::new(Progress { position, last_active, ..Progress::default() })),
                read_at: now,
                has_group: true,
                duty: Some(Duty::Feed),
                ..Trace::default()
            };
        }
        found.presence().lock().career.is_fork |= stored.is_fork;
        Some(Stray { found: found.behind(key.clone()), is_left_alone: mark.is_left_alone(now) })
    }
}
