//! What each placeholder stands for, given where a checkpoint lies and what it reads.

use std::collections::BTreeSet;

use crate::checkpoint::QueryTag;
use crate::store::{Location, Match, layout};

/// A longer list of topics is cut, and ends in a hash, so that it can be part of a group's name.
const LONGEST_TOPICS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    pub name: String,
    /// `{job}`, but for the topics that an unnamed query adds.
    pub stem: String,
    /// Spark has named its folder by a UUID.
    pub is_unnamed: bool,
    /// The query's table, and the folders that its releases and backups have in common. They are
    /// kept apart, since `a.b/c` and `a/b.c` spell one name but are two jobs.
    pub folders_of_job: String,
    /// Its folder has a UUID or a backup's name.
    pub is_loose: bool,
    pub topics: Option<String>,
    pub wildcards: Vec<String>,
}

impl Names {
    /// For a query that has nothing but a name.
    pub fn plain(name: &str) -> Self {
        let [name, stem, folders_of_job] = [name; 3].map(Into::into);
        Self { name, stem, folders_of_job, ..Self::default() }
    }

    /// `None` while it depends on topics that are not known.
    pub fn job(&self) -> Option<String> {
        match (self.is_unnamed, &self.stem) {
            (false, stem) => Some(stem.clone()),
            (true, stem) if stem.is_empty() => self.topics.clone(),
            (true, stem) => Some(format!("{stem}.{}", self.topics.as_ref()?)),
        }
    }

    /// The same for all checkpoints that may be releases of one job.
    pub fn lineage(&self) -> Option<u64> {
        let topics = if self.is_unnamed { self.topics.as_deref()? } else { "" };
        Some(crate::text::hash((&self.folders_of_job, topics)))
    }

    /// `fallback` is the name if no wildcard leaves one. With `newest_wins`, the last folder that a
    /// wildcard matched stands for the release, so it is not part of any name.
    pub fn of_match(found: &Match, fallback: &str, newest_wins: bool) -> Self {
        let folders = found.location.names();
        let mut matched: Vec<_> =
            (0..folders.len()).filter(|&at| found.wildcards[at] > 0).collect();
        let join = |places: &mut dyn Iterator<Item = &usize>| {
            Vec::from_iter(places.map(|&at| folders[at].as_str())).join(".")
        };
        let last_wildcard = found.wildcards.iter().copied().max().unwrap_or_default();
        let wildcards = (1..=last_wildcard)
            .map(|number| join(&mut matched.iter().filter(|&&at| found.wildcards[at] == number)))
            .collect();

        let release = Release::of(&folders);
        let is_unnamed = release.is_uuid && matched.contains(&release.folders[0]);
        matched.truncate(matched.len().saturating_sub(newest_wins.into()));
        let name = if matched.is_empty() { fallback.into() } else { join(&mut matched.iter()) };

        let is_unnamed = is_unnamed && !newest_wins;
        let telling = |folders: &[String]| {
            let release = Release::of(folders);
            let is_telling =
                |at: &&usize| !release.folders.contains(at) && !is_generic(&folders[**at]);
            Vec::from_iter(matched.iter().filter(is_telling).map(|&at| folders[at].clone()))
        };
        let stem = Some(telling(&folders).join(".")).filter(|it| !it.is_empty() || is_unnamed);
        let originals =
            Vec::from_iter(folders.iter().map(|it| layout::without_backup_suffix(it).to_owned()));
        Self {
            stem: stem.unwrap_or(fallback.into()),
            folders_of_job: format!("{fallback}/{}", telling(&originals).join("/")),
            is_loose: is_unnamed || telling(&originals) != telling(&folders),
            topics: None,
            name,
            is_unnamed,
            wildcards,
        }
    }
}

/// The folders of a path that change between releases of one job, or say nothing about it.
#[derive(Default)]
struct Release {
    /// Places in the path.
    folders: Vec<usize>,
    is_uuid: bool,
}

impl Release {
    fn of(path: &[String]) -> Self {
        let Some(last) = path.iter().rposition(|name| !is_generic(name)) else {
            return Self::default();
        };
        if layout::pipeline_generation(path).is_some() {
            let (flow, mut folders) = (last - 1, vec![last]);
            let table = path[..flow].iter().rfind(|name| !is_generic(name));
            folders.extend((table == Some(&path[flow])).then_some(flow));
            folders.extend(flow.checked_sub(3).filter(|&catalog| path[catalog] == "spark_catalog"));
            return Self { folders, is_uuid: false };
        }
        let folders = Vec::from_iter(layout::is_release_folder(&path[last]).then_some(last));
        Self { folders, is_uuid: layout::is_uuid(&path[last]) }
    }
}

/// The value of `{topics}`.
pub fn join_topics(topics: &BTreeSet<&str>) -> Option<String> {
    let joined = Vec::from_iter(topics.iter().copied()).join(".");
    match joined.len() {
        0 => None,
        1..=LONGEST_TOPICS => Some(joined),
        // Topic names are ASCII.
        _ => Some(format!("{}.{}", &joined[..LONGEST_TOPICS], QueryTag::hash_of(&joined))),
    }
}

/// The last part of the path that says more than "checkpoint", or else the bucket's name.
/// So many `parents` go before it.
pub fn name_from_path(location: &Location, parents: usize) -> Option<String> {
    let telling = location.names().into_iter().filter(|part| !is_checkpoint_word(part));
    last_of(location.bucket().map(Into::into).into_iter().chain(telling).collect(), parents)
}

/// The same for `{job}`, which also passes over a release's folders.
pub fn job_from_path(location: &Location, parents: usize) -> Option<String> {
    let path = location.names();
    let release = Release::of(&path);
    let is_telling = |at: &usize| !release.folders.contains(at) && !is_generic(&path[*at]);
    last_of((0..path.len()).filter(is_telling).map(|at| path[at].clone()).collect(), parents)
}

fn last_of(names: Vec<String>, parents: usize) -> Option<String> {
    Some(names[names.len().checked_sub(1)?.saturating_sub(parents)..].join("."))
}

fn is_checkpoint_word(folder: &str) -> bool {
    let word = folder.strip_prefix('_').unwrap_or(folder);
    word.eq_ignore_ascii_case("checkpoint") || word.eq_ignore_ascii_case("checkpoints")
}

fn is_generic(folder: &str) -> bool {
    is_checkpoint_word(folder) || folder == layout::LAKEFLOW
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "5f3a9c1e-7d52-4b0e-9a41-0c6f1e2d3b4a";

    /// As under `/lake/*/**`.
    fn names(path: &str, topics: Option<&str>) -> Names {
        let location = Location::parse(&format!("/lake/{path}")).unwrap();
        let wildcards = (0..location.names().len() as u8).map(|at| at.min(2)).collect();
        let names = Names::of_match(&Match { location, wildcards }, "lake", false);
        Names { topics: topics.map(Into::into), ..names }
    }

    #[test]
    fn the_job_is_the_name_without_what_changes_between_releases() {
        for (path, job) in [
            ("billing/invoices", "billing.invoices"),
            ("billing/invoices/_checkpoint", "billing.invoices"),
            ("fraud/scorer/v7", "fraud.scorer"),
            ("fraud/scorer/v7.1.0/checkpoint", "fraud.scorer"),
            ("fraud/v7/scorer", "fraud.v7.scorer"),
            ("fraud/vault", "fraud.vault"),
            (&format!("growth/{UUID}"), "growth.a.b"),
            ("etl/_checkpoints/cat/db/table/flow/3", "etl.cat.db.table.flow"),
            ("etl/_checkpoints/spark_catalog/db/table/table/0", "etl.db.table"),
            ("etl/table/_dlt_metadata/checkpoints/flow/3", "etl.table.flow"),
            ("shards/0", "shards.0"),
            ("etl/_checkpoints/team/shards/1", "etl.team.shards.1"),
            ("v7", "lake"),
        ] {
            let names = names(path, Some("a.b"));
            assert_eq!((names.job(), names.name), (Some(job.into()), path.replace('/', ".")));
        }
        assert_eq!(names(&format!("growth/{UUID}"), None).job(), None);
        assert_eq!(names("a/b/c", None).wildcards, ["a", "b.c"]);
    }

    #[test]
    fn the_name_is_the_last_telling_part_of_the_path() {
        let name = |path| name_from_path(&Location::parse(path).unwrap(), 0);
        assert_eq!(name("/data/checkpoints/orders/").as_deref(), Some("orders"));
        assert_eq!(name("/data/orders/_checkpoints/checkpoint").as_deref(), Some("orders"));
        assert_eq!(name("s3a://orders-job/checkpoint/").as_deref(), Some("orders-job"));
        assert_eq!(name("/checkpoints"), None);
    }

    #[test]
    fn many_topics_give_a_name_of_bounded_length_that_still_tells_them_apart() {
        let topics: Vec<_> = (0..1000).map(|n| format!("topic-{n}")).collect();
        let name =
            |count| join_topics(&topics[..count].iter().map(String::as_str).collect()).unwrap();
        assert!(name(1000).len() < 250 && name(1000) != name(999));
    }
}
