//! Folders that discovery leaves out, with all that is below them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use globset::GlobMatcher;

use super::pattern::glob;
use super::{Location, Pattern};
use crate::problem::Problem;

/// Each remembers whether it has matched a folder, so that `check` can tell of a slip.
#[derive(Debug, Default)]
pub struct Exclusions(Vec<(Against, GlobMatcher, AtomicBool)>);

/// What an exclusion is compared with.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Against {
    /// `tmp-*`: a folder's name, at any depth.
    Name,
    /// `team/tmp-*`: its path from the pattern's root.
    PathFromRoot,
    /// `s3://lake/team/tmp-*`: its whole location.
    Location,
}

impl TryFrom<Vec<String>> for Exclusions {
    type Error = Problem;

    fn try_from(patterns: Vec<String>) -> Result<Self, Problem> {
        patterns.iter().map(|text| parse(text)).collect::<Result<_, _>>().map(Self)
    }
}

impl Exclusions {
    pub fn excludes(&self, root: &Location, folder: &Location) -> bool {
        let matching = self.0.iter().filter(|(against, matcher, _)| {
            matcher.is_match(match against {
                Against::Name => folder.path().filename().unwrap_or_default().to_owned(),
                Against::PathFromRoot => {
                    folder.names().split_off(root.path().parts_count()).join("/")
                }
                Against::Location => folder.to_string(),
            })
        });
        matching.map(|(.., has_matched)| has_matched.store(true, Relaxed)).count() > 0
    }

    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|it| !it.2.load(Relaxed)).map(|it| it.1.glob().glob())
    }
}

fn parse(text: &str) -> Result<(Against, GlobMatcher, AtomicBool), Problem> {
    let (against, text) = if text.starts_with('/') || text.contains(":/") {
        (Against::Location, Pattern::parse(text)?.to_string())
    } else {
        let names: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        let against = if names.len() > 1 { Against::PathFromRoot } else { Against::Name };
        (against, names.join("/"))
    };
    if text.is_empty() {
        return Err(Problem::configuration(
            "an exclusion is empty",
            "Give a folder name such as `tmp-*`, or remove it",
        ));
    }
    // `old/**` is meant to cover a checkpoint at `old` too, and spares listing it.
    Ok((against, glob(text.strip_suffix("/**").unwrap_or(&text))?.compile_matcher(), false.into()))
}

impl PartialEq for Exclusions {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().zip(&other.0).all(|(a, b)| a.0 == b.0 && a.1.glob() == b.1.glob())
    }
}
