//! Turns one configured query into the checkpoints that it stands for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;
use tracing::warn;

use super::found::Found;
use crate::checkpoint::{Hints, Poller, Reader};
use crate::config::{Query, join_topics};
use crate::job::{NoOffsets, Progress};
use crate::problem::{Problem, Reason};
use crate::store::{self, Cut, Location, Match, Store, Stores};
use crate::task::Presence;
use crate::text::{few, printable};
use crate::{clock, panics};

/// A deleted checkpoint stays for long enough to fire an alert, instead of resolving its job's.
const KEEP_DELETED_FOR: Duration = Duration::from_secs(3600);
/// A checkpoint without a batch for this long has its topics read no more often than that.
const DORMANT_AFTER: Duration = Duration::from_secs(3600);
const READS_AT_ONCE: usize = 16;

#[derive(Clone, Debug)]
pub struct Scan {
    pub query: Arc<Query>,
    /// In order of location.
    pub found: Arc<[Found]>,
    /// Why some of them have no group, though their template gives them one once topics are known.
    pub nameless: BTreeMap<Location, Result<NoOffsets, Problem>>,
    pub problem: Option<Problem>,
    /// Where the scan did not look.
    pub cuts: Vec<Problem>,
}

/// Scans one query again and again.
pub struct Scanner {
    pub latest: Scan,
    topics: HashMap<Location, Topics>,
}

/// What is read of a checkpoint whose names depend on its topics.
struct Topics {
    poller: Poller,
    joined: Option<String>,
    why_none: Result<NoOffsets, Problem>,
    dormant_until: Option<Instant>,
}

impl Scan {
    /// What can be said without any store. Matches from `before` stay, so a reload leaves no gap.
    pub fn before_looking(query: Arc<Query>, before: Option<&Self>) -> Self {
        let known = before.map_or(&[][..], |before| &before.found);
        let mut found = Vec::new();
        for known in known.chunk_by(|a, b| a.location() == b.location()) {
            let Some(matched) = query.match_path(known[0].location()) else { continue };
            let fresh = Found::all(&query, &matched, None, known[0].presence());
            // Its topics are read again soon. Until then, it goes on as it was.
            let is_kept = fresh.iter().any(Found::needs_topics)
                && before.is_some_and(|it| it.query.clusters() == query.clusters());
            let fresh = fresh.into_iter().map(|it| Found { gone_since: known[0].gone_since, ..it });
            found.extend(if is_kept {
                known.to_vec()
            } else {
                share_equal(fresh.collect(), known)
            });
        }
        if found.is_empty() && !query.checkpoint.is_glob() {
            found = Found::all(
                &query,
                &Match::exactly(query.checkpoint.root().clone()),
                None,
                &Arc::default(),
            );
        }
        let (problem, cuts) =
            before.map(|it| (it.problem.clone(), it.cuts.clone())).unwrap_or_default();
        Self { query, found: found.into(), nameless: BTreeMap::new(), problem, cuts }
    }

    /// Otherwise `before_looking` has said it all.
    pub fn needs_store(&self) -> bool {
        self.query.checkpoint.is_glob()
            || self.found.iter().any(Found::needs_topics)
            || self.query.rules.group.needs_topics()
    }

    /// Whether it found just what `before` did, with nothing to report or to decide anew.
    pub fn repeats(&self, before: &Self) -> bool {
        self.problem.is_none()
            && before.problem.is_none()
            && Arc::ptr_eq(&self.found, &before.found)
            && (&self.nameless, &self.cuts) == (&before.nameless, &before.cuts)
    }
}

impl Scanner {
    pub fn new(latest: Scan) -> Self {
        Self { latest, topics: HashMap::new() }
    }

    /// What cannot be seen now stays as it was: an outage is not a deletion.
    pub async fn scan(&mut self, stores: &Stores) {
        if let Err(problem) = panics::contain(self.try_scan(stores)).await {
            self.latest.problem = Some(problem);
        }
    }

    async fn try_scan(&mut self, stores: &Stores) -> Result<(), Problem> {
        let (query, before) = (self.latest.query.clone(), self.latest.found.clone());
        let store = stores.open(query.checkpoint.root())?;
        let discovery = if query.checkpoint.is_glob() {
            // A listing in a bucket costs money, so only a checkpoint in doubt gets one.
            let is_known = |location: &Location| {
                at(&before, location)
                    .first()
                    .is_some_and(|it| it.gone_since.is_none() && !it.presence().is_unreadable())
            };
            store::discover(&store, &query.checkpoint, &*query, &is_known).await
        } else {
            store::Discovery {
                matches: vec![Match::exactly(query.checkpoint.root().clone())],
                ..Default::default()
            }
        };

        let mut found = self.name(&discovery.matches, &before, &store).await;
        let is_hidden =
            |location| discovery.failures.iter().any(|(folder, _)| folder.contains(location));
        let is_found = |location: &Location| {
            discovery.matches.binary_search_by(|it| it.location.cmp(location)).is_ok()
        };
        for known in before.iter().filter(|known| !is_found(known.location())) {
            let gone_since = known.gone_since.unwrap_or_else(Instant::now);
            if is_hidden(known.location()) {
                found.push(known.clone());
            } else if known.presence().is_synced() && gone_since.elapsed() < KEEP_DELETED_FOR {
                found.push(Found { gone_since: Some(gone_since), ..known.clone() });
            }
        }
        // A release that cannot be listed may be the one that holds its job's group.
        let unlisted =
            discovery.failures.iter().filter(|(folder, _)| at(&before, folder).is_empty());
        let unlisted = unlisted.filter_map(|(folder, _)| query.match_path(folder));
        let mut presumed: Vec<_> =
            unlisted.flat_map(|it| Found::all(&query, &it, None, &Arc::default())).collect();
        presumed.retain(|it| found.iter().any(|other| other.is_release_of_same_job(it)));
        presumed.iter().for_each(|it| it.presence().set_unreadable(true));
        found.append(&mut presumed);
        found.sort_by(|a, b| a.location().cmp(b.location()));
        self.topics.retain(|location, _| !at(&found, location).is_empty());

        let cuts = explain_cuts(&query, &discovery.cuts);
        let failure = discovery.failures.into_iter().next().map(|(_, problem)| problem);
        let nameless = self.topics.iter().filter(|(_, topics)| topics.joined.is_none());
        self.latest = Scan {
            problem: failure.or_else(|| found.is_empty().then(|| no_match(&query, cuts.first()))),
            nameless: nameless
                .map(|(location, it)| (location.clone(), it.why_none.clone()))
                .collect(),
            found: if *found == *before { before } else { found.into() },
            query,
            cuts,
        };
        Ok(())
    }

    async fn name(&mut self, matches: &[Match], before: &[Found], store: &Store) -> Vec<Found> {
        let query = self.latest.query.clone();
        let (mut found, mut needing_topics) = (Vec::with_capacity(matches.len()), Vec::new());
        for matched in matches {
            let known = at(before, &matched.location);
            let presence: Arc<Presence> =
                known.first().map(|it| it.presence().clone()).unwrap_or_default();
            let fresh = Found::all(&query, matched, None, &presence);
            if fresh.iter().any(Found::needs_topics) {
                let new = || Topics::new(Reader::new(store.clone(), matched.location.clone()));
                let topics = self.topics.remove(&matched.location).unwrap_or_else(new);
                needing_topics.push(topics.read(fresh[0].clone(), matched.clone()));
            } else {
                found.extend(share_equal(fresh, known));
            }
        }
        let mut reads = stream::iter(needing_topics).buffer_unordered(READS_AT_ONCE);
        while let Some((topics, draft, matched)) = reads.next().await {
            let known = at(before, &matched.location);
            let fresh = Found::all(&query, &matched, topics.joined.as_deref(), draft.presence());
            let is_unread =
                topics.joined.is_none() && topics.why_none.is_err() && !known.is_empty();
            let groups = known
                .first()
                .and_then(|it| it.assignment.identity.group.as_ref())
                .zip(fresh[0].assignment.identity.group.as_ref());
            if let Some((old, new)) =
                groups.filter(|(old, new)| old != new && topics.dormant_until.is_none())
            {
                warn!(checkpoint = %matched.location, "{}", printable(&format!(
                    "the job's group changes from {old} to {new}, as it does whenever the job's topics change. \
                     Delete the old group with `forget`, and give the query a queryName or a `group` without {{topics}}"
                )));
            }
            let stays = |it: &Found| Found { gone_since: None, ..it.clone() };
            found.extend(if is_unread {
                known.iter().map(stays).collect()
            } else {
                share_equal(fresh, known)
            });
            self.topics.insert(matched.location, topics);
        }
        found
    }
}

impl Topics {
    fn new(reader: Reader) -> Self {
        Self {
            poller: Poller::new(reader),
            joined: None,
            why_none: Ok(NoOffsets::NotYet),
            dormant_until: None,
        }
    }

    async fn read(mut self, draft: Found, matched: Match) -> (Self, Found, Match) {
        if self.dormant_until.is_some_and(|until| Instant::now() < until) {
            return (self, draft, matched);
        }
        let now = clock::now();
        let read = panics::contain(self.poller.poll(Hints::default())).await;
        let read = read.map(|it| Progress::new(it, &draft.assignment.rules.selection(), now.wall));
        if let Ok(progress) = &read {
            let omitted = progress.omitted.iter().flat_map(|(_, offsets)| offsets.keys());
            let partitions = progress.position.offsets.keys().chain(omitted);
            self.joined =
                join_topics(&partitions.map(|it| &*it.topic).collect()).or(self.joined.take());
            let is_dormant =
                self.joined.is_some() && progress.last_active < Some(now.wall - DORMANT_AFTER);
            self.dormant_until = (is_dormant && !draft.presence().is_synced())
                .then_some(now.instant + DORMANT_AFTER);
        }
        if self.joined.is_none() {
            draft.presence().set_unreadable(read.is_err());
        }
        self.why_none = read.map(|progress| progress.no_offsets.unwrap_or(NoOffsets::NotYet));
        (self, draft, matched)
    }
}

fn at<'a>(found: &'a [Found], location: &Location) -> &'a [Found] {
    let from = found.partition_point(|it| it.location() < location);
    &found[from..from + found[from..].partition_point(|it| it.location() == location)]
}

/// Keeps one copy of what has not changed.
fn share_equal(fresh: Vec<Found>, known: &[Found]) -> Vec<Found> {
    if fresh == known { known.to_vec() } else { fresh }
}

fn explain_cuts(query: &Query, cuts: &[(Location, Cut)]) -> Vec<Problem> {
    let kinds = [
        (
            Cut::Depth,
            "they lie deeper than max_depth",
            "If checkpoints lie there, raise max_depth. If none do, add those folders to `exclude`",
        ),
        (
            Cut::Nested,
            "they lie inside a folder that is itself a checkpoint",
            "Give each job a checkpoint folder of its own, or name the inner one in a [queries.NAME] table",
        ),
    ];
    let explained = kinds.into_iter().filter_map(|(kind, why, next)| {
        let folders = few(cuts.iter().filter(|(_, cut)| *cut == kind).map(|(folder, _)| folder));
        let what =
            format!("{} does not search these folders, since {why}: {folders}", query.checkpoint);
        (!folders.is_empty()).then(|| Problem::configuration(what, next))
    });
    explained.collect()
}

fn no_match(query: &Query, cut: Option<&Problem>) -> Problem {
    let what = format!("no checkpoint matches {}", query.checkpoint);
    match cut {
        Some(cut) => {
            Problem::new(Reason::CheckpointMissing, format!("{what}. {}", cut.what), &cut.next)
        }
        None => Problem::new(
            Reason::CheckpointMissing,
            what,
            "If jobs have started, check the glob: each * stands for one folder, and the last part must be \
             the folder that holds metadata and offsets/",
        ),
    }
}
