//! Finds the checkpoints that a pattern matches, one folder level at a time.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use object_store::ListResult;

use super::pattern::Step;
use super::{Location, Pattern, Store, layout};
use crate::problem::{Problem, Reason};

/// Well below a root's limit, so that a scan leaves room for the queries that it found.
const LISTINGS_AT_ONCE: usize = 8;

/// Folders of Spark, of table formats and of tools, which can be huge. No wildcard matches them.
const NEVER_MATCHED: [&str; 3] = ["_delta_log", "_spark_metadata", "_temporary"];
/// How the names of snapshots, trash and tools' own folders begin, in lower case. They hold stale
/// copies or no checkpoint, so only a wildcard that starts with a dot matches them.
const HIDDEN: &str =
    ".snap .zfs .ckpt .trash .recycle .git .hoodie .spark .hive-staging .minio .tmp ..";

const CHECKPOINT_FOLDERS: [&str; 4] = ["offsets", "commits", "sources", "state"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovery {
    /// In order of location.
    pub matches: Vec<Match>,
    /// Folders that could not be listed: nothing is known about what lies below them.
    pub failures: Vec<(Location, Problem)>,
    /// Folders that the pattern fits, below which the scan did not look.
    pub cuts: Vec<(Location, Cut)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    /// `**` has taken as many folders as it may.
    Depth,
    /// The folder lies inside a checkpoint.
    Nested,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    pub location: Location,
    /// For each folder of the path, the wildcard that matched it, counted from 1. Otherwise 0.
    pub wildcards: Vec<u8>,
}

impl Match {
    /// For a location that was given by name.
    pub fn exactly(location: Location) -> Self {
        Self { wildcards: vec![0; location.path().parts_count()], location }
    }
}

/// Where a scan stops.
pub trait Bounds: Sync {
    /// The most folders that one `**` stands for on the way to this one.
    fn max_depth(&self, folder: &Location) -> usize;

    fn excludes(&self, folder: &Location) -> bool;
}

/// Gives its own copy of a folder that is a checkpoint, and need not be listed. It is told whether
/// the pattern would also match folders inside it.
pub type IsKnown<'a> = &'a (dyn Fn(&Location, bool) -> Option<Location> + Sync);

pub async fn discover(
    store: &Store,
    pattern: &Pattern,
    bounds: &dyn Bounds,
    is_known: IsKnown<'_>,
) -> Discovery {
    let mut scan = Scan::start(pattern, bounds, is_known);
    let mut listings = FuturesUnordered::new();
    loop {
        while listings.len() < LISTINGS_AT_ONCE
            && let Some(folder) = scan.to_list.pop()
        {
            listings.push(list(store, folder));
        }
        match listings.next().await {
            Some((folder, Ok(listing))) => scan.visit(folder, &listing),
            // A file or a loop of links stands where the pattern names a folder, so there is no match.
            Some((folder, Err(problem)))
                if problem.reason == Reason::CheckpointInvalid
                    && folder.location != *pattern.root() => {}
            Some((folder, Err(problem))) => scan.found.failures.push((folder.location, problem)),
            None => break,
        }
    }
    scan.found.matches.sort_by(|a, b| a.location.cmp(&b.location));
    scan.found.failures.sort_by(|a, b| a.0.cmp(&b.0));
    scan.found.cuts.sort();
    scan.found
}

/// What a scan would find if there were a checkpoint at `location`. It asks no store.
pub fn match_path(pattern: &Pattern, bounds: &dyn Bounds, location: &Location) -> Option<Match> {
    let is_it = |folder: &Location, _| (folder == location).then(|| location.clone());
    let (mut scan, names) = (Scan::start(pattern, bounds, &is_it), location.names());
    while let Some(folder) = scan.to_list.pop().filter(|it| it.location.contains(location)) {
        scan.descend(&folder, &names[folder.location.path().parts_count()]);
    }
    scan.found.matches.pop()
}

async fn list(store: &Store, folder: Folder) -> (Folder, Result<ListResult, Problem>) {
    let listing = store.list(&folder.location).await;
    (folder, listing)
}

struct Folder {
    location: Location,
    /// With `**` there can be several ways to have reached a folder.
    ways: Vec<Progress>,
}

/// How far along the pattern a path has come.
#[derive(Clone, Default)]
struct Progress {
    step: usize,
    /// The folders that this step has taken so far, if it is `**`.
    depth: usize,
    wildcards: Vec<u8>,
}

struct Scan<'a> {
    pattern: &'a Pattern,
    bounds: &'a dyn Bounds,
    is_known: IsKnown<'a>,
    to_list: Vec<Folder>,
    found: Discovery,
}

impl<'a> Scan<'a> {
    fn start(pattern: &'a Pattern, bounds: &'a dyn Bounds, is_known: IsKnown<'a>) -> Self {
        let mut scan =
            Self { pattern, bounds, is_known, to_list: vec![], found: Discovery::default() };
        let Match { location, wildcards } = Match::exactly(pattern.root().clone());
        scan.enter(location, vec![Progress { wildcards, ..Progress::default() }]);
        scan
    }

    fn step(&self, way: &Progress) -> Option<&Step> {
        self.pattern.steps().get(way.step)
    }

    fn enter(&mut self, location: Location, mut ways: Vec<Progress>) {
        let skipping = ways.iter().filter(|way| self.step(way) == Some(&Step::AnyFolders));
        let skipping: Vec<_> =
            skipping.map(|way| Progress { step: way.step + 1, depth: 0, ..way.clone() }).collect();
        ways.extend(skipping);
        ways.sort_by_key(|way| (way.step, way.depth));
        ways.dedup_by_key(|way| way.step);

        let may_nest = ways.iter().any(|way| self.step(way).is_some());
        let folder = Folder { location, ways };
        match folder.ways.as_slice() {
            [] => {}
            // In `tables/*/_checkpoint`, a table's own folder may hold millions of files.
            [way] if let Some(Step::Name(name)) = self.step(way) => {
                self.descend(&folder, &name.clone());
            }
            _ if let Some(location) = (self.is_known)(&folder.location, may_nest) => {
                self.stop_at_checkpoint(Folder { location, ..folder });
            }
            _ => self.to_list.push(folder),
        }
    }

    fn visit(&mut self, folder: Folder, listing: &ListResult) {
        let names: BTreeSet<_> =
            listing.common_prefixes.iter().filter_map(|path| path.filename()).collect();
        if is_checkpoint(&names, listing) {
            for name in names.into_iter().filter(|name| !CHECKPOINT_FOLDERS.contains(name)) {
                let location = folder.location.child(name);
                // Other folders may be a table's partitions, by the thousand.
                if layout::is_release_folder(name) {
                    self.descend(&folder, name);
                } else if !name.starts_with('.')
                    && !self.ways_into(&folder, &location, name).is_empty()
                {
                    self.found.cuts.push((location, Cut::Nested));
                }
            }
            self.stop_at_checkpoint(folder);
        } else if folder.location == *self.pattern.root()
            && names.is_empty()
            && listing.objects.is_empty()
        {
            // A lost mount looks just like this, and must not read as "every job has gone".
            let problem = Problem::new(
                Reason::CheckpointMissing,
                format!(
                    "{} is empty or absent: not created yet, deleted or not mounted",
                    folder.location
                ),
                match folder.location.likely_meaning() {
                    Some(meaning) => format!("Check the path and the mount. {meaning}"),
                    None => "Compare this with the jobs' checkpointLocation".into(),
                },
            );
            self.found.failures.push((folder.location, problem));
        } else {
            // What is left of a half-deleted checkpoint is not searched: its `state`, or, if nothing
            // else tells of it, that folder's numbered operators.
            let is_remnant =
                has_metadata(listing) || names.contains("offsets") || names.contains("commits");
            let is_state = folder.location.path().filename() == Some("state");
            let is_searched = |name: &&str| {
                !(is_remnant && *name == "state" || is_state && name.parse::<u32>().is_ok())
            };
            names.into_iter().filter(is_searched).for_each(|name| self.descend(&folder, name));
        }
    }

    fn stop_at_checkpoint(&mut self, folder: Folder) {
        if let Some(way) = folder.ways.into_iter().find(|way| self.step(way).is_none()) {
            self.found.matches.push(Match { location: folder.location, wildcards: way.wildcards });
        }
    }

    fn descend(&mut self, parent: &Folder, name: &str) {
        let location = parent.location.child(name);
        let ways = self.ways_into(parent, &location, name);
        self.enter(location, ways);
    }

    fn ways_into(&mut self, parent: &Folder, folder: &Location, name: &str) -> Vec<Progress> {
        if self.bounds.excludes(folder) {
            return Vec::new();
        }
        let ways = parent.ways.iter().filter_map(|way| self.advance(way, folder, name));
        let mut ways: Vec<_> = ways.collect();
        let (fitting, max_depth) = (ways.len(), self.bounds.max_depth(folder));
        ways.retain(|way| way.depth <= max_depth);
        if ways.is_empty() && fitting > 0 {
            self.found.cuts.push((folder.clone(), Cut::Depth));
        }
        ways
    }

    fn advance(&self, way: &Progress, folder: &Location, name: &str) -> Option<Progress> {
        let taken_by = |wildcard| [way.wildcards.as_slice(), &[wildcard]].concat();
        let is_hidden = name.starts_with('.')
            && HIDDEN.split(' ').any(|start| name.to_lowercase().starts_with(start));
        let (step, depth) = match self.step(way)? {
            Step::Name(expected) => {
                let next = Progress { step: way.step + 1, depth: 0, wildcards: taken_by(0) };
                return (expected == name).then_some(next);
            }
            _ if NEVER_MATCHED.contains(&name) => return None,
            Step::Wildcard(matcher)
                if matcher.is_match(name)
                    && (!is_hidden || matcher.glob().glob().starts_with('.')) =>
            {
                (way.step + 1, 0)
            }
            Step::AnyFolders if !is_hidden => {
                let counts = !layout::may_be_pipeline_folder(&folder.names());
                (way.step, way.depth + usize::from(counts))
            }
            _ => return None,
        };
        let so_far = self.pattern.steps()[..=way.step].iter();
        let wildcard = so_far.filter(|step| !matches!(step, Step::Name(_))).count();
        Some(Progress { step, depth, wildcards: taken_by(wildcard.try_into().unwrap_or(u8::MAX)) })
    }
}

/// Takes two signs, since a folder of jobs may well hold one that is named `offsets`.
fn is_checkpoint(folders: &BTreeSet<&str>, listing: &ListResult) -> bool {
    (has_metadata(listing) && CHECKPOINT_FOLDERS.iter().any(|name| folders.contains(name)))
        || (folders.contains("offsets") && folders.contains("commits"))
}

fn has_metadata(listing: &ListResult) -> bool {
    listing.objects.iter().any(|file| file.location.filename() == Some("metadata"))
}

#[cfg(test)]
mod tests;
