//! Finds the checkpoints that a pattern matches, one folder level at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use object_store::{ListResult, ObjectStore};

use super::pattern::Step;
use super::{Exclusions, Location, Pattern, explain};
use crate::problem::{Problem, Reason};

/// Well below a root's limit, so that a scan leaves room for the queries that it found.
const LISTINGS_AT_ONCE: usize = 8;

/// Spark's and Delta's own folders, which can be huge. No wildcard matches them, since a
/// half-deleted checkpoint cannot be recognised and its `state` must still not be listed.
const NEVER_MATCHED: [&str; 4] = ["state", "_delta_log", "_spark_metadata", "_temporary"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovery {
    /// In order of location.
    pub matches: Vec<Match>,
    /// Folders that could not be listed: nothing is known about what lies below them.
    pub failures: Vec<(Location, Problem)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    pub location: Location,
    /// The names that wildcards matched.
    pub wildcard_parts: Vec<String>,
}

/// `max_depth` is the most folders that one `**` stands for. A pattern without wildcards
/// matches its own location, whatever is there.
pub async fn discover(
    store: &Arc<dyn ObjectStore>,
    pattern: &Pattern,
    max_depth: usize,
    exclusions: &Exclusions,
) -> Discovery {
    let mut scan =
        Scan { pattern, max_depth, exclusions, to_list: vec![], found: Discovery::default() };
    if !pattern.is_glob() {
        scan.found.matches.push(Match { location: pattern.root().clone(), wildcard_parts: vec![] });
        return scan.found;
    }
    scan.enter(pattern.root().clone(), vec![Progress::default()]);
    let mut listings = FuturesUnordered::new();
    loop {
        while listings.len() < LISTINGS_AT_ONCE
            && let Some(folder) = scan.to_list.pop()
        {
            listings.push(list(Arc::clone(store), folder));
        }
        match listings.next().await {
            Some((folder, Ok(listing))) => scan.visit(folder, &listing),
            // A file stands where the pattern names a folder, so there is no match.
            Some((folder, Err(problem)))
                if problem.reason == Reason::CheckpointInvalid
                    && folder.location != *pattern.root() => {}
            Some((folder, Err(problem))) => scan.found.failures.push((folder.location, problem)),
            None => break,
        }
    }
    scan.found.matches.sort_by(|a, b| a.location.cmp(&b.location));
    scan.found.failures.sort_by(|a, b| a.0.cmp(&b.0));
    scan.found
}

async fn list(
    store: Arc<dyn ObjectStore>,
    folder: Folder,
) -> (Folder, Result<ListResult, Problem>) {
    let listing = store.list_with_delimiter(Some(folder.location.path())).await;
    let listing = listing.map_err(|error| explain(&error, &folder.location));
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
    wildcard_parts: Vec<String>,
}

struct Scan<'a> {
    pattern: &'a Pattern,
    max_depth: usize,
    exclusions: &'a Exclusions,
    to_list: Vec<Folder>,
    found: Discovery,
}

impl Scan<'_> {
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

        let folder = Folder { location, ways };
        match folder.ways.as_slice() {
            [] => {}
            // In `tables/*/_checkpoint`, a table's own folder may hold millions of files.
            [way] if let Some(Step::Name(name)) = self.step(way) => {
                self.descend(&folder, &name.clone());
            }
            _ => self.to_list.push(folder),
        }
    }

    fn visit(&mut self, folder: Folder, listing: &ListResult) {
        let names: BTreeSet<_> =
            listing.common_prefixes.iter().filter_map(|path| path.filename()).collect();
        if is_checkpoint(&names, listing) {
            if let Some(way) = folder.ways.into_iter().find(|way| self.step(way).is_none()) {
                let wildcard_parts = way.wildcard_parts;
                self.found.matches.push(Match { location: folder.location, wildcard_parts });
            }
        } else if folder.location == *self.pattern.root()
            && names.is_empty()
            && listing.objects.is_empty()
        {
            // A lost mount looks just like this, and must not read as "every job has gone".
            let problem = Problem::new(
                Reason::CheckpointMissing,
                format!(
                    "{} is empty or absent: not created yet, deleted or not mounted?",
                    folder.location
                ),
                "Check the path and the mount. A bare path is local; for a job on YARN, try hdfs://",
            );
            self.found.failures.push((folder.location, problem));
        } else {
            names.into_iter().for_each(|name| self.descend(&folder, name));
        }
    }

    fn descend(&mut self, parent: &Folder, name: &str) {
        let location = parent.location.child(name);
        if !self.exclusions.excludes(self.pattern.root(), &location) {
            let ways = parent.ways.iter().filter_map(|way| self.advance(way, name)).collect();
            self.enter(location, ways);
        }
    }

    fn advance(&self, way: &Progress, name: &str) -> Option<Progress> {
        // As in a shell; `.snapshot` and `.Trash` hold stale copies of checkpoints.
        let is_hidden = name.starts_with('.');
        let (step, depth) = match self.step(way)? {
            Step::Name(expected) => {
                return (expected == name).then(|| Progress { step: way.step + 1, ..way.clone() });
            }
            _ if NEVER_MATCHED.contains(&name) => return None,
            Step::Wildcard(matcher)
                if matcher.is_match(name)
                    && (!is_hidden || matcher.glob().glob().starts_with('.')) =>
            {
                (way.step + 1, 0)
            }
            Step::AnyFolders if way.depth < self.max_depth && !is_hidden => {
                (way.step, way.depth + 1)
            }
            _ => return None,
        };
        let wildcard_parts = [way.wildcard_parts.as_slice(), &[name.to_owned()]].concat();
        Some(Progress { step, depth, wildcard_parts })
    }
}

/// Takes two signs, since a folder of jobs may well hold one that is named `offsets`.
fn is_checkpoint(folders: &BTreeSet<&str>, listing: &ListResult) -> bool {
    let has_metadata =
        listing.objects.iter().any(|file| file.location.filename() == Some("metadata"));
    (has_metadata
        && ["offsets", "commits", "sources", "state"].iter().any(|name| folders.contains(name)))
        || (folders.contains("offsets") && folders.contains("commits"))
}
