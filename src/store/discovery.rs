//! Finds the checkpoints that a pattern matches, one folder level at a time.

use std::collections::BTreeSet;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use object_store::ListResult;

use super::pattern::Step;
use super::{Exclusions, Location, Pattern, Store};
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
/// matches its own location, whatever is there. A folder that `is_known` to be a checkpoint is
/// not listed.
pub async fn discover(
    store: &Store,
    pattern: &Pattern,
    max_depth: usize,
    exclusions: &Exclusions,
    is_known: &(dyn Fn(&Location) -> bool + Sync),
) -> Discovery {
    let mut scan = Scan {
        pattern,
        max_depth,
        exclusions,
        is_known,
        to_list: vec![],
        found: Discovery::default(),
    };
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
            listings.push(list(store, folder));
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
    wildcard_parts: Vec<String>,
}

struct Scan<'a> {
    pattern: &'a Pattern,
    max_depth: usize,
    exclusions: &'a Exclusions,
    is_known: &'a (dyn Fn(&Location) -> bool + Sync),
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
            _ if (self.is_known)(&folder.location) => self.stop_at_checkpoint(folder),
            _ => self.to_list.push(folder),
        }
    }

    fn visit(&mut self, folder: Folder, listing: &ListResult) {
        let names: BTreeSet<_> =
            listing.common_prefixes.iter().filter_map(|path| path.filename()).collect();
        if is_checkpoint(&names, listing) {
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
                "Check the path and the mount. A bare path is local; for a job on YARN, try hdfs://",
            );
            self.found.failures.push((folder.location, problem));
        } else {
            names.into_iter().for_each(|name| self.descend(&folder, name));
        }
    }

    fn stop_at_checkpoint(&mut self, folder: Folder) {
        if let Some(way) = folder.ways.into_iter().find(|way| self.step(way).is_none()) {
            let wildcard_parts = way.wildcard_parts;
            self.found.matches.push(Match { location: folder.location, wildcard_parts });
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::UNIX_EPOCH;

    use async_trait::async_trait;
    use object_store::path::Path;
    use parking_lot::Mutex;
    use proptest::prelude::*;

    use super::*;
    use crate::store::backend::{self, Backend, File, Want};
    use crate::store::fault::Fault;
    use crate::store::testing::{at, seeded};

    /// Files by path. Records what is listed, and refuses folders called `locked`.
    #[derive(Debug, Default)]
    struct Tree {
        files: Vec<Path>,
        listed: Mutex<Vec<String>>,
    }

    #[async_trait]
    impl Backend for Tree {
        async fn read(&self, file: &Path, _: Want) -> Result<Option<File>, Fault> {
            panic!("discovery read {file}")
        }

        async fn list(&self, folder: &Path) -> Result<ListResult, Fault> {
            self.listed.lock().push(folder.to_string());
            if folder.filename() == Some("locked") {
                return Err(Fault::denied("denied", "Ask"));
            }
            let mut listing = backend::empty_listing();
            for mut below in self.files.iter().filter_map(|file| file.prefix_match(folder)) {
                let path = folder.clone().join(below.next().ok_or_else(Fault::file_for_folder)?);
                match below.next() {
                    Some(_) => listing.common_prefixes.push(path),
                    None => listing.objects.push(backend::meta(path, 1, UNIX_EPOCH)),
                }
            }
            Ok(listing)
        }
    }

    fn tree(checkpoints: &[impl AsRef<str>], other_files: &[&str]) -> Arc<Tree> {
        let inside =
            ["metadata", "offsets/0", "commits/0", "state/0/metadata", "state/0/offsets/0"];
        let files = checkpoints
            .iter()
            .flat_map(|job| inside.map(|file| format!("{}/{file}", job.as_ref())));
        let files = files.chain(other_files.iter().map(|file| file.to_string()));
        let files = files.map(|file| Path::parse(format!("root/{file}")).unwrap()).collect();
        Arc::new(Tree { files, ..Tree::default() })
    }

    fn scan(tree: &Arc<Tree>, glob: &str, depth: usize, exclude: &[&str]) -> Discovery {
        rescan(tree, glob, depth, exclude, &[])
    }

    fn rescan(
        tree: &Arc<Tree>,
        glob: &str,
        depth: usize,
        exclude: &[&str],
        known: &[Location],
    ) -> Discovery {
        let store = Store::new(tree.clone());
        let pattern = Pattern::parse(&format!("s3a://lake/root/{glob}")).unwrap();
        let exclude: Vec<_> = exclude.iter().map(|text| text.to_string()).collect();
        futures::executor::block_on(discover(
            &store,
            &pattern,
            depth,
            &Exclusions::new(&exclude).unwrap(),
            &|location| known.contains(location),
        ))
    }

    fn names(found: &Discovery) -> Vec<String> {
        found.matches.iter().map(|found| found.wildcard_parts.join(".")).collect()
    }

    #[test]
    fn a_match_is_named_by_what_the_wildcards_took() {
        let tree =
            tree(&["a/prod/x/ck", "b/prod/y/ck", "b/test/y/ck", "c/prod/z"], &["d/prod/w/ck"]);
        let found = scan(&tree, "*/prod/?/ck", 4, &[]);
        assert_eq!(names(&found), ["a.x", "b.y"]);
        assert_eq!(found.matches[0].location, at("s3://lake/root/a/prod/x/ck"));
        assert_eq!(found.failures, []);
    }

    #[test]
    fn a_known_checkpoint_is_not_listed_and_is_lost_with_its_folder() {
        let tree = tree(&["new", "old"], &[]);
        let known = ["s3://lake/root/old", "s3://lake/root/gone"].map(at);
        assert_eq!(names(&rescan(&tree, "*", 4, &[], &known)), ["new", "old"]);
        assert_eq!(*tree.listed.lock(), ["root", "root/new"]);
    }

    #[test]
    fn a_folder_before_a_fixed_name_is_not_listed() {
        let tree = tree(&["table/_checkpoint"], &["table/part-0.parquet"]);
        assert_eq!(names(&scan(&tree, "*/_checkpoint", 4, &[])), ["table"]);
        assert_eq!(*tree.listed.lock(), ["root", "root/table/_checkpoint"]);
    }

    #[test]
    fn two_stars_stand_for_at_most_max_depth_folders() {
        let tree = tree(&["a", "b/c", "b/d/e", "ck", "f/g/ck"], &[]);
        assert_eq!(names(&scan(&tree, "**", 2, &[])), ["a", "b.c", "ck"]);
        assert_eq!(names(&scan(&tree, "**", 3, &[])), ["a", "b.c", "b.d.e", "ck", "f.g.ck"]);
        assert_eq!(names(&scan(&tree, "**/ck", 2, &[])), ["", "f.g"]);
    }

    #[test]
    fn exclusions_go_by_name_by_path_or_by_location_and_are_not_listed() {
        for exclusion in ["tmp-*", "a/tmp-1/", "*/tmp-1/**", "s3n://lake/root/*/tmp-?"] {
            let tree = tree(&["a/job", "a/tmp-1/job"], &[]);
            assert_eq!(names(&scan(&tree, "**", 4, &[exclusion])), ["a.job"], "{exclusion}");
            assert!(!tree.listed.lock().iter().any(|folder| folder.contains("tmp")));
        }
    }

    #[test]
    fn hidden_folders_match_only_a_wildcard_that_starts_with_a_dot() {
        let tree = tree(&[".snapshot/job", "live/job"], &[]);
        assert_eq!(names(&scan(&tree, "**", 4, &[])), ["live.job"]);
        assert_eq!(names(&scan(&tree, "*/job", 4, &[])), ["live"]);
        assert_eq!(names(&scan(&tree, ".*/job", 4, &[])), [".snapshot"]);
    }

    #[test]
    fn a_job_called_offsets_does_not_make_its_parent_a_checkpoint() {
        assert_eq!(
            names(&scan(&tree(&["offsets", "orders"], &[]), "*", 4, &[])),
            ["offsets", "orders"]
        );
    }

    #[test]
    fn a_folder_that_cannot_be_listed_is_reported_and_the_rest_is_found() {
        let found = scan(&tree(&["a/job", "locked/job"], &[]), "*/*", 4, &[]);
        assert_eq!(names(&found), ["a.job"]);
        let [(folder, problem)] = &found.failures[..] else { panic!("{found:?}") };
        assert_eq!((folder, problem.reason), (&at("s3://lake/root/locked"), Reason::StoreDenied));
    }

    #[test]
    fn an_empty_root_is_a_failure_since_a_lost_mount_looks_the_same() {
        let found = scan(&Arc::default(), "*", 4, &[]);
        assert!(found.failures[0].1.what.contains("not mounted"), "{found:?}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_matches_are_those_of_a_whole_path_glob_and_state_is_never_listed(
            jobs in prop::collection::btree_set("([ab]/){0,3}[jk]", 1..8),
            parts in prop::collection::vec(r"\*|\*\*|a|j|\[ak\]", 0..3),
            last in r"\*|\[aj\]",
        ) {
            let glob = [parts, vec![last]].concat().join("/");
            let jobs: Vec<_> = jobs.into_iter().collect();
            let tree = tree(&jobs, &["half-deleted/state/0/1.delta"]);
            let found = scan(&tree, &glob, 4, &[]);

            let oracle = crate::store::pattern::glob(&glob).unwrap().compile_matcher();
            let expected: Vec<_> = jobs.into_iter().filter(|job| oracle.is_match(job)).collect();
            let paths: Vec<_> = found.matches.iter().map(|found| found.location.names()[1..].join("/")).collect();
            prop_assert_eq!(paths, expected);
            prop_assert!(!tree.listed.lock().iter().any(|folder| folder.contains("state")));
        }
    }
}
