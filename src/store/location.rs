//! A folder or file in any store, in one normal form.

use std::fmt;
use std::path::PathBuf;

use object_store::path::{Path, PathPart};

use super::spelling::{self, FileSystem};
use crate::problem::Problem;

/// Absolute and free of secrets. Two spellings of one place are equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    file_system: FileSystem,
    path: Path,
}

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
        Ok((Self { file_system, path: start }, names))
    }

    /// The path within the store.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn file_system(&self) -> &FileSystem {
        &self.file_system
    }

    /// `name` may have several parts, such as `commits/7`.
    pub fn child(&self, name: &str) -> Self {
        let mut path = self.path.clone();
        // Converting a `&str` would escape characters such as `%` and `#`, and so name another file.
        path.extend(
            name.split('/').map(|name| PathPart::parse(name).unwrap_or_else(|_| name.into())),
        );
        Self { file_system: self.file_system.clone(), path }
    }

    pub fn names(&self) -> Vec<String> {
        self.path.parts().map(|part| part.as_ref().to_owned()).collect()
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        (self.file_system == FileSystem::Local).then(|| format!("/{}", self.path).into())
    }

    /// Whether `other` is this location or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        self.file_system == other.file_system && other.path.prefix_matches(&self.path)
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

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.file_system, self.path)
    }
}
