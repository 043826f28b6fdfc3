//! Folders that discovery leaves out, with all that is below them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::pattern::Matcher;
use super::{Location, Pattern};
use crate::problem::Problem;

#[derive(Debug, Default, PartialEq)]
pub struct Exclusions(Vec<Exclusion>);

#[derive(Debug, derive_more::PartialEq)]
struct Exclusion {
    against: Against,
    matcher: Matcher,
    /// Lets `check` tell of a slip.
    #[partial_eq(skip)]
    has_matched: AtomicBool,
}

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
        let matching = self.0.iter().filter(|it| {
            it.matcher.is_match(match it.against {
                Against::Name => folder.path().filename().unwrap_or_default().to_owned(),
                Against::PathFromRoot => {
                    folder.names().split_off(root.path().parts_count()).join("/")
                }
                Against::Location => folder.to_string(),
            })
        });
        matching.map(|it| it.has_matched.store(true, Relaxed)).count() > 0
    }

    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|it| !it.has_matched.load(Relaxed)).map(|it| it.matcher.glob().glob())
    }
}

fn parse(text: &str) -> Result<Exclusion, Problem> {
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
    let matcher = Matcher::new(text.strip_suffix("/**").unwrap_or(&text))?;
    Ok(Exclusion { against, matcher, has_matched: false.into() })
}
