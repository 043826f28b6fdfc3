//! A location that may hold wildcards.

use std::fmt;
use std::sync::{Arc, LazyLock};

use derive_more::{Deref, Display};
use globset::{GlobBuilder, GlobMatcher};

use super::Location;
use crate::problem::Problem;

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

/// A matcher takes tens of kilobytes once it is used, and most globs need only this one.
static ANY_NAME: LazyLock<Matcher> = LazyLock::new(|| Matcher::new("*").expect("it is a glob"));

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    root: Location,
    /// Empty, or starting with a wildcard.
    steps: Vec<Step>,
}

/// What one part of the pattern accepts.
#[derive(Clone, Debug, PartialEq, Display)]
pub(super) enum Step {
    #[display("{}", escape(_0))]
    Name(String),
    #[display("{}", _0.glob())]
    Wildcard(Matcher),
    /// `**`: any number of folders, or none.
    #[display("**")]
    AnyFolders,
}

/// A glob whose `*` stays within one name.
#[derive(Clone, Debug, Deref)]
pub(super) struct Matcher(Arc<GlobMatcher>);

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let (mut root, names) = Location::start_and_names(text)?;
        let mut steps = Vec::new();
        for name in names {
            match Step::parse(name)? {
                Step::Name(name) if steps.is_empty() => root = root.child(&name),
                Step::AnyFolders if steps.last() == Some(&Step::AnyFolders) => {}
                step => steps.push(step),
            }
        }
        Ok(Self { root, steps })
    }

    /// The part before the first wildcard.
    pub fn root(&self) -> &Location {
        &self.root
    }

    pub fn is_glob(&self) -> bool {
        !self.steps.is_empty()
    }

    pub fn wildcard_count(&self) -> usize {
        self.steps.iter().filter(|step| !matches!(step, Step::Name(_))).count()
    }

    /// Whether the pattern fits this location or a folder above it, at any depth.
    pub fn covers(&self, location: &Location) -> bool {
        fn fits(steps: &[Step], names: &[String]) -> bool {
            match (steps, names) {
                ([], _) => true,
                ([Step::AnyFolders, rest @ ..], _) => {
                    (0..=names.len()).any(|n| fits(rest, &names[n..]))
                }
                ([Step::Name(expected), rest @ ..], [name, below @ ..]) => {
                    expected == name && fits(rest, below)
                }
                ([Step::Wildcard(matcher), rest @ ..], [name, below @ ..]) => {
                    matcher.is_match(name) && fits(rest, below)
                }
                (_, []) => false,
            }
        }
        self.root.contains(location)
            && fits(&self.steps, &location.names()[self.root.path().parts_count()..])
    }

    /// A location that fits, whose wildcards take these names as far as they can. The last takes
    /// all that are left.
    pub fn filled_with<'a>(&self, names: impl Iterator<Item = &'a str>) -> Location {
        let (mut names, mut location) =
            (Vec::from_iter(names.filter(|it| !it.is_empty())), self.root.clone());
        for (at, step) in self.steps.iter().enumerate() {
            let later =
                self.steps[at + 1..].iter().filter(|it| !matches!(it, Step::Name(_))).count();
            let spare = names.len().saturating_sub(later);
            let folders = match step {
                Step::Name(name) => vec![name.clone()],
                Step::AnyFolders => names.drain(..spare).map(Into::into).collect(),
                Step::Wildcard(matcher) => {
                    let count = if later == 0 { spare } else { names.len().min(1) };
                    let name = Vec::from_iter(names.drain(..count)).join(".");
                    let example = || step.to_string().replace(['*', '?'], "0");
                    vec![if !name.is_empty() && matcher.is_match(&name) { name } else { example() }]
                }
            };
            location = folders.iter().fold(location, |above, name| above.child(name));
        }
        location
    }

    /// Greater for a pattern that spells out more folders, and then more of the others' names.
    pub fn specificity(&self) -> (usize, usize) {
        let spelled = self.steps.iter().filter(|step| matches!(step, Step::Name(_))).count();
        let lengths = self.steps.iter().filter_map(|step| match step {
            Step::Wildcard(matcher) => Some(matcher.glob().glob().len()),
            _ => None,
        });
        (self.root.path().parts_count() + spelled, lengths.sum())
    }

    pub(super) fn steps(&self) -> &[Step] {
        &self.steps
    }
}

impl Step {
    fn parse(part: &str) -> Result<Self, Problem> {
        if part == "**" {
            return Ok(Self::AnyFolders);
        }
        if part == "*" {
            return Ok(Self::Wildcard(ANY_NAME.clone()));
        }
        let mut name = String::new();
        let mut chars = part.chars();
        while let Some(c) = chars.next() {
            if WILDCARDS.contains(&c) {
                return Ok(Self::Wildcard(Matcher::new(part)?));
            }
            name.push(if c == '\\' { chars.next().unwrap_or(c) } else { c });
        }
        Ok(Self::Name(name))
    }
}

impl Matcher {
    pub fn new(text: &str) -> Result<Self, Problem> {
        let mut builder = GlobBuilder::new(text);
        builder.literal_separator(true).backslash_escape(true).empty_alternates(true);
        let glob = builder.build().map_err(|error| {
            Problem::configuration(
                format!("`{text}` is not a valid wildcard: {}", error.kind()),
                r"Close each [ and { within one folder name, or put \ before one that is part of the name",
            )
        })?;
        Ok(Self(Arc::new(glob.compile_matcher())))
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.glob() == other.glob()
    }
}

fn escape(name: &str) -> String {
    let mut escaped = String::new();
    for c in name.chars() {
        if WILDCARDS.contains(&c) || matches!(c, '\\' | '}') {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = self.root.names().into_iter().map(|name| escape(&name));
        let parts: Vec<_> = root.chain(self.steps.iter().map(Step::to_string)).collect();
        write!(f, "{}/{}", self.root.file_system(), parts.join("/"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::store::testing::{at, seeded};

    #[test]
    fn the_root_ends_before_the_first_wildcard() {
        for (text, root, is_glob) in [
            ("s3a://lake/jobs/*/checkpoint/", "s3://lake/jobs", true),
            ("s3a://lake/**", "s3://lake", true),
            ("/jobs/v?/a", "/jobs", true),
            ("/jobs/{a,b}", "/jobs", true),
            ("/jobs/a b", "/jobs/a b", false),
            (r"/jobs/\[old]/\*", "/jobs/[old]/*", false),
        ] {
            let pattern = Pattern::parse(text).unwrap();
            assert_eq!((pattern.root(), pattern.is_glob()), (&at(root), is_glob), "{text}");
        }
    }

    #[test]
    fn an_unclosed_wildcard_is_named() {
        let problem = Pattern::parse("/jobs/{a/b,c}").unwrap_err();
        assert!(problem.what.starts_with("`{a` is not a valid wildcard"), "{problem}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn whatever_parses_reads_back_from_its_display(text in r"s3://lake/[ab/*?{},\[\]\\.]{0,12}") {
            if let Ok(pattern) = Pattern::parse(&text) {
                prop_assert_eq!(Pattern::parse(&pattern.to_string()).unwrap(), pattern);
            }
        }
    }
}
