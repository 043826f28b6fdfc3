//! What each placeholder stands for, given where a checkpoint lies and what it reads.

use std::collections::BTreeSet;

use crate::checkpoint::QueryTag;
use crate::store::{Location, Match, layout};

/// A longer list of topics is cut, and ends in a hash, so that it can be part of a group's name.
const LONGEST_TOPICS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Names {
    pub name: String,
    /// `None` while it depends on topics that are not known.
    pub job: Option<String>,
    /// The folders that `job` is made of. `a.b/c` and `a/b.c` spell one name, but are two jobs.
    pub job_path: String,
    pub topics: Option<String>,
    pub wildcards: Vec<String>,
}

impl Names {
    /// For a query that has nothing but a name.
    pub fn plain(name: &str) -> Self {
        Self { name: name.into(), job: Some(name.into()), ..Self::default() }
    }

    /// `fallback` is the name if no wildcard leaves one. With `newest_wins`, the last folder that a
    /// wildcard matched stands for the release, so it is not part of any name.
    pub fn of_match(
        found: &Match,
        fallback: &str,
        newest_wins: bool,
        topics: Option<String>,
    ) -> Self {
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

        matched.retain(|at| !release.folders.contains(at) && !is_generic(&folders[*at]));
        let stem = join(&mut matched.iter());
        let job = match (stem.is_empty(), is_unnamed && !newest_wins) {
            (true, true) => topics.clone(),
            (false, true) => topics.as_ref().map(|topics| format!("{stem}.{topics}")),
            (true, false) => Some(fallback.into()),
            (false, false) => Some(stem),
        };
        let job_path = Vec::from_iter(matched.iter().map(|&at| folders[at].as_str())).join("/");
        Self { name, job, job_path, topics, wildcards }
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
        let (name, digits) = (&path[last], path[last].strip_prefix('v').unwrap_or_default());
        let is_version = digits.starts_with(|c: char| c.is_ascii_digit())
            && digits.chars().all(|c| c.is_ascii_digit() || c == '.');
        let is_uuid = name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && name.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
        Self { folders: Vec::from_iter((is_version || is_uuid).then_some(last)), is_uuid }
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
pub fn name_from_path(location: &Location) -> Option<String> {
    let name = location.names().into_iter().rfind(|part| !is_checkpoint_word(part));
    name.or_else(|| location.bucket().map(Into::into))
}

/// The same for `{job}`, which also passes over a release's folders.
pub fn job_from_path(location: &Location) -> Option<String> {
    let path = location.names();
    let release = Release::of(&path);
    let is_telling = |at: &usize| !release.folders.contains(at) && !is_generic(&path[*at]);
    (0..path.len()).rfind(is_telling).map(|at| path[at].clone())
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
        Names::of_match(&Match { location, wildcards }, "lake", false, topics.map(Into::into))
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
            assert_eq!((names.job.as_deref(), names.name), (Some(job), path.replace('/', ".")));
        }
        assert_eq!(names(&format!("growth/{UUID}"), None).job, None);
        assert_eq!(names("a/b/c", None).wildcards, ["a", "b.c"]);
    }

    #[test]
    fn the_name_is_the_last_telling_part_of_the_path() {
        let name = |path| name_from_path(&Location::parse(path).unwrap());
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
