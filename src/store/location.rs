//! A folder or file in any store, in one normal form.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::path::{Path, PathPart};

use super::cloud::Bucket;
use super::spelling::{self, FileSystem};
use super::unsupported;
use crate::problem::Problem;

/// Absolute and free of secrets. Two spellings of one place are equal, and copies share their memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("{}/{}", _0.0, _0.1)]
pub struct Location(Arc<(Arc<FileSystem>, Path)>);

impl Location {
    /// Takes every character literally; `Pattern` is for text that may hold wildcards.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let (start, names) = Self::start_and_names(text)?;
        Ok(names.into_iter().fold(start, |location, name| location.child(name)))
    }

    /// Where a path starts (the store's top, or by the working folder) and its names from there.
    /// `.` and `..` are resolved by their spelling alone, as Hadoop does.
    pub(super) fn start_and_names(text: &str) -> Result<(Self, Vec<&str>), Problem> {
        let (file_system, path) = spelling::split(text)?;
        let is_relative = file_system == FileSystem::Local && !path.starts_with('/');
        let mut start = if is_relative { working_folder()? } else { Path::ROOT };
        let mut names = Vec::new();
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            if name != ".." {
                names.push(name);
            } else if names.pop().is_none() {
                start = start.parent().ok_or_else(|| {
                    Problem::configuration(
                        "the location's `..` leads above the top folder",
                        "Write the path without `..`",
                    )
                })?;
            }
        }
        if file_system == FileSystem::Databricks && names.first() != Some(&"Volumes") {
            return Err(unsupported::dbfs_outside_volumes());
        }
        Ok((Self(Arc::new((file_system.into(), start))), names))
    }

    /// The path within the store.
    pub fn path(&self) -> &Path {
        &self.0.1
    }

    pub(super) fn file_system(&self) -> &FileSystem {
        &self.0.0
    }

    /// The top folder of its store.
    pub fn top(&self) -> Self {
        Self(Arc::new((self.0.0.clone(), Path::ROOT)))
    }

    /// `name` may have several parts, such as `commits/7`.
    pub fn child(&self, name: &str) -> Self {
        let mut path = self.path().clone();
        // Converting a `&str` would escape characters such as `%` and `#`, and so name another file.
        path.extend(
            name.split('/').map(|name| PathPart::parse(name).unwrap_or_else(|_| name.into())),
        );
        Self(Arc::new((self.0.0.clone(), path.clone()))) // A copy has no spare capacity.
    }

    pub fn names(&self) -> Vec<String> {
        self.path().parts().map(|part| part.as_ref().to_owned()).collect()
    }

    pub fn is_local(&self) -> bool {
        *self.file_system() == FileSystem::Local
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        self.is_local().then(|| format!("/{}", self.path()).into())
    }

    pub fn bucket(&self) -> Option<&str> {
        match self.file_system() {
            FileSystem::Cloud(Bucket::S3(name) | Bucket::Gcs(name)) => Some(name),
            FileSystem::Cloud(Bucket::Azure { container, .. }) => Some(container),
            _ => None,
        }
    }

    /// Whether one of the two contains the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }

    /// Where the job may really keep this location, if it is a bare path with nothing at it. Each
    /// platform reads a bare path in its own way, and only this machine reads it as local.
    pub fn likely_meaning(&self) -> Option<String> {
        let path = self.local_path()?;
        let bases = [Some("/lakehouse/default".into()), std::env::current_dir().ok()];
        let mut relative =
            bases.iter().flatten().filter_map(|base: &PathBuf| path.strip_prefix(base).ok());
        Some(match relative.find(|rest| rest.starts_with("Files") || rest.starts_with("Tables")) {
            Some(rest) => format!(
                "On Fabric it is in the job's lakehouse: try \
                 abfss://WORKSPACE@onelake.dfs.fabric.microsoft.com/ITEM.Lakehouse/{}",
                rest.display()
            ),
            None => format!("On YARN a bare path is on HDFS: try hdfs://{self}"),
        })
    }

    /// Whether `other` is this location or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        self.file_system() == other.file_system() && other.path().prefix_matches(self.path())
    }
}

fn working_folder() -> Result<Path, Problem> {
    let folder = std::env::current_dir().ok();
    folder.and_then(|folder| Path::parse(folder.to_str()?).ok()).ok_or_else(|| {
        Problem::configuration(
            "the location is relative, and the working folder is gone or has an unreadable name",
            "Give an absolute path",
        )
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::store::testing::{at, seeded};

    #[test]
    fn every_spelling_of_a_place_has_one_normal_form() {
        let azure = "abfss://box@lake.dfs.core.windows.net/job";
        for (spelling, normal) in [
            ("s3a://lake/job/", "s3://lake/job"),
            ("S3N://lake//tmp//job", "s3://lake/tmp/job"),
            ("s3://lake", "s3://lake/"),
            ("gs://my_lake/a/./b/../job", "gs://my_lake/a/job"),
            ("wasbs://box@lake.blob.core.windows.net/job", azure),
            ("abfs://box@Lake.dfs.core.windows.net/job", azure),
            (
                "wasb://box@lake.blob.core.chinacloudapi.cn/",
                "abfss://box@lake.dfs.core.chinacloudapi.cn/",
            ),
            ("hdfs://nn:8020/user/a@b/job", "hdfs://nn:8020/user/a@b/job"),
            ("hdfs://[::1]:8020/job", "hdfs://[::1]:8020/job"),
            ("hdfs:/job", "hdfs:///job"),
            ("viewfs://all/job", "viewfs://all/job"),
            ("file:/data/job", "/data/job"),
            ("file:///data//job/", "/data/job"),
            ("file://localhost/data", "/data"),
            ("/Volumes/no_such_disk/ops/a/job", "dbfs:/Volumes/no_such_disk/ops/a/job"),
            ("dbfs:///Volumes/main/ops/a/", "dbfs:/Volumes/main/ops/a"),
            ("file:/Volumes/disk/job", "/Volumes/disk/job"),
            ("/data/a b/day=1/größe#1%20?", "/data/a b/day=1/größe#1%20?"),
        ] {
            assert_eq!(at(spelling).to_string(), normal);
        }
    }

    #[test]
    fn a_relative_path_starts_at_the_working_folder() {
        let here = std::env::current_dir().unwrap();
        assert_eq!(at("./at 12:00").local_path(), Some(here.join("at 12:00")));
        assert_eq!(at("../job").local_path(), Some(here.parent().unwrap().join("job")));
    }

    #[test]
    fn what_cannot_be_read_says_what_to_give_in_its_place() {
        for (text, advice) in [
            ("dbfs:/mnt/lake/job", "dbutils.fs.mounts()"),
            ("dbfs:/Volumes/../tmp/job", "only under dbfs:/Volumes"),
            ("dbfs://Volumes/main/ops/job", "dbfs:///Volumes/CATALOG"),
            ("wasb:///job", "fs.defaultFS"),
            ("wasbs://box@lake/job", "ACCOUNT.blob.core"),
            ("https://lake.s3.amazonaws.com/job", "s3a://BUCKET/PATH"),
            ("webhdfs://nn:9870/job", "hdfs://NAMENODE"),
            ("oss://lake/job", "virtual_hosted = true"),
            ("ftp://host/job", "Give a local path"),
            ("abfss://lake.dfs.core.windows.net/job", "CONTAINER@ACCOUNT"),
            ("s3://*/job", "wildcards in PATH only"),
            ("s3:/lake/job", "s3://BUCKET/PATH"),
            ("s3:lake/job", "no slash"),
            ("hdfs://nn:port/job", "NAME[:PORT]"),
            ("file://data/job", "file:///PATH"),
            (" s3://lake/job", "in front"),
            ("~/job", "in full"),
            ("/job\n", "line break"),
            ("s3://lake/../job", "above the top"),
            ("", "empty"),
        ] {
            let problem = Location::parse(text).unwrap_err().to_string();
            assert!(problem.contains(advice), "{text:?}: {problem}");
        }
    }

    #[test]
    fn credentials_in_a_url_are_refused_and_never_quoted() {
        for text in [
            "s3a://AKIA:HUSH@lake/job",
            "s3n://AKIA:HUSH/HUSH@lake/job",
            "s3a://AKIA:12/HUSH@lake/job",
            "hdfs://HUSH@nn:8020/job",
            "abfss://box:HUSH@lake.dfs.core.windows.net/job",
            "wasbs://box@lake.blob.core.windows.net/job?sv=2024&sig=HUSH",
            "s3://lake/job?X-Amz-Signature=HUSH",
            "https://user:HUSH@host/job",
            "'s3a://AKIA:HUSH@lake/job'",
        ] {
            let problem = Location::parse(text).unwrap_err().to_string();
            assert!(!problem.contains("HUSH"), "{problem}");
        }
    }

    #[test]
    fn containing_goes_by_whole_names_within_one_store() {
        let root = at("s3://lake/jobs");
        assert!(root.contains(&root) && root.contains(&at("s3a://lake/jobs/a")));
        assert!(!root.contains(&at("s3://lake/jobs2")) && !root.contains(&at("gs://lake/jobs/a")));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn whatever_parses_reads_back_from_its_display(
            text in "(s3a://|gs://|hdfs:|dbfs:/Volumes/|file:|wasbs://c@a.blob.x|/|)[a-c/.:@%# =é\\[*]{0,14}"
        ) {
            if let Ok(location) = Location::parse(&text) {
                prop_assert_eq!(at(&location.to_string()), location);
            }
        }

        #[test]
        fn a_child_keeps_its_name_exactly(name in "[a-c%#~{\\[*?\\\\ é]{1,8}") {
            prop_assert_eq!(at("s3://lake/a").child(&name).names(), ["a", &name]);
        }
    }
}
