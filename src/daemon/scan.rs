//! Turns one configured query into the checkpoints that it stands for.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::found::Found;
use crate::checkpoint::{QueryTag, Reader};
use crate::clock::{self, seconds};
use crate::config::Query;
use crate::panics;
use crate::problem::{Problem, Reason};
use crate::store::{self, Cut, Discovery, Location, Match, Store, Stores};
use crate::text::few;

const READS_AT_ONCE: usize = 16;
/// One checkpoint that hangs must not hold up a scan. Its task will tell its id.
const ID_PATIENCE: Duration = Duration::from_secs(3);
/// A query id that no task of ours keeps fresh is read again after this long, if a scan finds
/// something new. That may be a copy of it.
const ID_LIFE: Duration = Duration::from_mins(10);
/// How rarely we look for a new release inside a checkpoint that another replica follows.
const SCANS_FOR_EACH_LOOK_INSIDE: u8 = 60;

#[derive(Clone, Debug)]
pub struct Scan {
    pub query: Arc<Query>,
    /// In order of location.
    pub found: Arc<[Found]>,
    pub problem: Option<Problem>,
    /// Where the scan did not look.
    pub cuts: Vec<Problem>,
    /// How many folders lie deeper than `max_depth`.
    pub too_deep: usize,
    /// How many query ids have been learned so far.
    ids_learned: usize,
}

impl Scan {
    /// What can be said without any store. Matches from `before` stay, so a reload leaves no gap.
    pub fn before_looking(query: Arc<Query>, before: Option<&Self>) -> Self {
        let known = before.map_or(&[][..], |before| &before.found);
        let mut found = Vec::new();
        for known in known.chunk_by(|a, b| a.location() == b.location()) {
            let Some(fresh) = query.match_path(known[0].location()) else { continue };
            let fresh = Found::all(&query, &fresh, known).into_iter();
            found.extend(fresh.map(|it| it.with_missing(known[0].missing.clone())));
        }
        if found.is_empty() && !query.checkpoint.is_glob() {
            found = Found::all(&query, &Match::exactly(query.checkpoint.root().clone()), known);
        }
        let (problem, cuts, too_deep) =
            before.map(|it| (it.problem.clone(), it.cuts.clone(), it.too_deep)).unwrap_or_default();
        Self { query, found: found.into(), problem, cuts, too_deep, ids_learned: 0 }
    }

    /// Why some checkpoints may not have been seen.
    pub fn failure(&self) -> Option<&Problem> {
        self.problem.as_ref().filter(|problem| problem.reason != Reason::CheckpointMissing)
    }

    /// Whether it found just what `before` did, with nothing to report or to decide anew.
    pub fn repeats(&self, before: &Self) -> bool {
        self.problem.is_none()
            && before.problem.is_none()
            && Arc::ptr_eq(&self.found, &before.found)
            && (&self.cuts, self.ids_learned) == (&before.cuts, before.ids_learned)
    }

    /// What cannot be seen now stays as it was: an outage is not a deletion.
    pub async fn renew(&mut self, stores: &Stores) {
        if self.query.checkpoint.is_glob()
            && let Err(problem) = panics::contain(self.try_renew(stores)).await
        {
            self.problem = Some(problem);
        }
    }

    async fn try_renew(&mut self, stores: &Stores) -> Result<(), Problem> {
        let (query, before) = (self.query.clone(), self.found.clone());
        let store = stores.open(query.checkpoint.root());
        let is_known =
            |location: &Location, may_nest| needing_no_listing(&before, location, may_nest);
        let discovery = store::discover(&store, &query.checkpoint, &*query, &is_known).await;

        let found = updated(&query, &before, &discovery);
        let has_new = found.iter().any(|it| at(&before, it.location()).is_empty());
        self.ids_learned += read_ids(&found, &store, has_new).await;
        self.cuts = explain_cuts(&query, &discovery.cuts);
        self.too_deep = discovery.cuts.iter().filter(|(_, cut)| *cut == Cut::Depth).count();
        let failure = discovery.failures.into_iter().next().map(|(_, problem)| problem);
        self.problem =
            failure.or_else(|| found.is_empty().then(|| no_match(&query, self.cuts.first())));
        self.found = found;
        Ok(())
    }
}

/// What a scan finds now. It is `before` itself if nothing has changed.
fn updated(query: &Query, before: &Arc<[Found]>, discovery: &Discovery) -> Arc<[Found]> {
    let matched = discovery.matches.iter().map(|it| (&it.location, None));
    if discovery.failures.is_empty()
        && matched.eq(before.iter().map(|it| (it.location(), it.missing.as_ref())))
    {
        return before.clone();
    }
    let all = |it: &Match| Found::all(query, it, at(before, &it.location));
    let mut found = Vec::from_iter(discovery.matches.iter().flat_map(all));
    let is_hidden =
        |location| discovery.failures.iter().any(|(folder, _)| folder.contains(location));
    let is_found = |location: &Location| {
        discovery.matches.binary_search_by(|it| it.location.cmp(location)).is_ok()
    };
    // A deleted checkpoint stays for as long as its group does, so that its alert goes on.
    for known in before.iter().filter(|known| !is_found(known.location())) {
        if is_hidden(known.location()) {
            found.push(known.clone());
        } else if known.presence().lock().has_group {
            let problem = known.with_topics().assignment.missing(&known.location().to_string());
            found.push(known.clone().with_missing(Some(Arc::new(problem))));
        }
    }
    // A release that cannot be listed may be the one that holds its job's group.
    let unlisted = discovery.failures.iter().filter(|(folder, _)| at(before, folder).is_empty());
    let unlisted = unlisted.filter_map(|(folder, _)| query.match_path(folder));
    let mut presumed = Vec::from_iter(unlisted.flat_map(|it| all(&it)));
    presumed.retain(|it| it.kin.is_some() && found.iter().any(|other| other.kin == it.kin));
    found.append(&mut presumed);
    found.sort_by(|a, b| a.location().cmp(b.location()));

    if *found == **before { before.clone() } else { found.into() }
}

/// A listing in a bucket costs money, so only a checkpoint in doubt gets one. With `may_nest`, the
/// glob would also match a new release inside it. That must be found before the old one stalls.
fn needing_no_listing(known: &[Found], location: &Location, may_nest: bool) -> Option<Location> {
    let found = at(known, location).first()?;
    let next = known.get(known.partition_point(|it| it.location() <= location));
    let trace = found.presence().lock();
    let soon = seconds(clock::wall() + 2 * found.assignment.rules.rescan_interval());
    let may_have_moved = trace.stalls_at.is_some_and(|time| time < soon)
        || next.is_some_and(|it| location.contains(it.location()))
        || trace.progress.is_none() && fastrand::u8(..SCANS_FOR_EACH_LOOK_INSIDE) == 0;
    let is_sound = found.missing.is_none() && trace.problem.is_none();
    (is_sound && !(may_nest && may_have_moved)).then(|| found.location().clone())
}

/// A copy is known by its query id, whichever replica follows the original. Returns how many are news.
async fn read_ids(all: &[Found], store: &Store, has_new: bool) -> usize {
    let is_due = |found: &&Found| {
        let trace = found.presence().lock();
        let is_old = |at: Instant| has_new && trace.progress.is_none() && at.elapsed() > ID_LIFE;
        found.missing.is_none() && trace.query.is_none_or(|(_, at)| is_old(at))
    };
    let reads = Vec::from_iter(all.iter().filter(is_due).map(async |found| {
        let reader = Reader::new(store.clone(), found.location().clone());
        let read = tokio::time::timeout(ID_PATIENCE, panics::contain(reader.query_id()));
        let Ok(Ok(Some(id))) = read.await else { return false };
        let query = QueryTag::of(Some(&id));
        let before = found.presence().lock().query.replace((query, Instant::now()));
        before.is_none_or(|it| it.0 != query)
    }));
    let news: Vec<bool> = stream::iter(reads).buffer_unordered(READS_AT_ONCE).collect().await;
    news.into_iter().filter(|is_news| *is_news).count()
}

fn at<'a>(found: &'a [Found], location: &Location) -> &'a [Found] {
    let from = found.partition_point(|it| it.location() < location);
    &found[from..from + found[from..].partition_point(|it| it.location() == location)]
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
    let why = cut.map(|cut| format!(". {}", cut.what)).unwrap_or_default();
    let what = format!("no checkpoint matches {}{why}", query.checkpoint);
    let usual = "If jobs have started, check the glob: each * stands for one folder, and the last part must be the folder that holds metadata and offsets/";
    Problem::new(Reason::CheckpointMissing, what, cut.map_or(usual, |cut| &cut.next))
}
