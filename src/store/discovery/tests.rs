use std::sync::Arc;
use std::time::UNIX_EPOCH;

use async_trait::async_trait;
use object_store::path::Path;
use parking_lot::Mutex;
use proptest::prelude::*;

use super::*;
use crate::store::Exclusions;
use crate::store::backend::{self, Backend, File, Want};
use crate::store::fault::Fault;
use crate::store::testing::{at, seeded};

struct Fixed(usize, Exclusions);

impl Bounds for Fixed {
    fn max_depth(&self, _: &Location) -> usize {
        self.0
    }

    fn excludes(&self, folder: &Location) -> bool {
        self.1.excludes(&at("s3://lake/root"), folder)
    }
}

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
    let inside = ["metadata", "offsets/0", "commits/0", "state/0/metadata", "state/0/offsets/0"];
    let files =
        checkpoints.iter().flat_map(|job| inside.map(|file| format!("{}/{file}", job.as_ref())));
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
        &Fixed(depth, Exclusions::try_from(exclude).unwrap()),
        &|location, _| known.contains(location).then(|| location.clone()),
    ))
}

fn names(found: &Discovery) -> Vec<String> {
    let name = |found: &Match| {
        let taken =
            found.location.names().into_iter().zip(&found.wildcards).filter(|(_, by)| **by > 0);
        Vec::from_iter(taken.map(|(name, _)| name)).join(".")
    };
    found.matches.iter().map(name).collect()
}

#[test]
fn a_match_is_named_by_what_the_wildcards_took() {
    let tree = tree(&["a/prod/x/ck", "b/prod/y/ck", "b/test/y/ck", "c/prod/z"], &["d/prod/w/ck"]);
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
fn snapshots_match_only_a_wildcard_that_starts_with_a_dot() {
    let tree = tree(&[".snapshot/job", "live/job"], &[]);
    assert_eq!(names(&scan(&tree, "**", 4, &[])), ["live.job"]);
    assert_eq!(names(&scan(&tree, "*/job", 4, &[])), ["live"]);
    assert_eq!(names(&scan(&tree, ".*/job", 4, &[])), [".snapshot"]);
}

#[test]
fn only_a_checkpoints_own_state_and_known_dot_folders_are_left_out() {
    let jobs = ["geo/state", "table/.checkpoint", ".Trash-1000/job", "a/.zfs/snapshot/job"];
    let tree = tree(&jobs, &["half/commits/0", "half/state/0/1.delta"]);
    assert_eq!(names(&scan(&tree, "**", 4, &[])), ["geo.state", "table..checkpoint"]);
    assert!(
        !tree
            .listed
            .lock()
            .iter()
            .any(|it| it.contains("half/state") || it.contains("state/state"))
    );
}

#[test]
fn a_release_inside_a_checkpoint_is_found() {
    let found = scan(&tree(&["orders", "orders/v1"], &[]), "**", 4, &[]);
    assert_eq!((names(&found), found.cuts), (vec!["orders".into(), "orders.v1".into()], vec![]));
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

#[test]
fn a_pipelines_own_folders_do_not_count_toward_the_depth() {
    let jobs = ["etl/_checkpoints/c/d/t/f/3", "t/_dlt_metadata/checkpoints/f/0"];
    let found = scan(&tree(&jobs, &[]), "**", 1, &[]);
    assert_eq!((names(&found), found.cuts), (jobs.map(|it| it.replace('/', ".")).into(), vec![]));
}

#[test]
fn a_scan_says_where_depth_or_a_checkpoint_cut_it_short() {
    let tree = tree(&["a/b/c", "outer", "outer/second"], &[]);
    let cuts = [
        (at("s3://lake/root/a/b/c"), Cut::Depth),
        (at("s3://lake/root/outer/second"), Cut::Nested),
    ];
    assert_eq!(scan(&tree, "**", 2, &[]).cuts, cuts);
    assert_eq!(scan(&tree, "outer/*", 2, &[]).cuts, cuts[1..]);
    assert_eq!(scan(&tree, "*", 2, &[]).cuts, []);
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

        let oracle = crate::store::pattern::Matcher::new(&glob).unwrap();
        let expected: Vec<_> = jobs.into_iter().filter(|job| oracle.is_match(job)).collect();
        let paths: Vec<_> = found.matches.iter().map(|found| found.location.names()[1..].join("/")).collect();
        prop_assert_eq!(paths, expected);
        let pattern = Pattern::parse(&format!("s3a://lake/root/{glob}")).unwrap();
        for found in found.matches {
            prop_assert!(pattern.covers(&found.location));
            let without_store = match_path(&pattern, &Fixed(4, Exclusions::default()), &found.location);
            prop_assert_eq!(without_store, Some(found));
        }
        prop_assert!(!tree.listed.lock().iter().any(|folder| folder.contains("state") && !folder.ends_with("half-deleted/state")));
    }
}
