//! Chooses the sources and topics that belong in one group, and merges them.

use std::sync::Arc;

use globset::{Glob, GlobSet};

use super::Source;
use crate::offsets::Offsets;
use crate::problem::Problem;

/// An empty `sources` or `topics` selects all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub sources: Vec<String>,
    pub exclude_sources: Vec<String>,
    pub topics: TopicPatterns,
    pub exclude_topics: TopicPatterns,
}

impl Selection {
    /// Where two sources read one partition, the lower offset counts: that work is still to do.
    pub fn merge(&self, sources: &[Source]) -> Offsets {
        let selected = sources.iter().filter(|source| self.has_source(&source.name));
        let mut selected = selected.filter_map(|source| source.offset.kafka());
        // The usual job has one source and no filter, and then nothing is copied.
        let mut merged = selected.next().cloned().unwrap_or_default();
        for (partition, &offset) in selected.flatten() {
            let lowest = merged.entry(partition.clone()).or_insert(offset);
            *lowest = offset.min(*lowest);
        }
        if !merged.keys().all(|partition| self.has_topic(&partition.topic)) {
            merged.retain(|partition, _| self.has_topic(&partition.topic));
        }
        merged
    }

    fn has_source(&self, name: &String) -> bool {
        (self.sources.is_empty() || self.sources.contains(name))
            && !self.exclude_sources.contains(name)
    }

    fn has_topic(&self, topic: &str) -> bool {
        self.topics.set.as_ref().is_none_or(|set| set.is_match(topic))
            && self.exclude_topics.set.as_ref().is_none_or(|set| !set.is_match(topic))
    }
}

/// Topic names, which may hold wildcards.
#[derive(Clone, Debug, Default, derive_more::PartialEq)]
pub struct TopicPatterns {
    patterns: Vec<String>,
    #[partial_eq(skip)]
    set: Option<Arc<GlobSet>>,
}

impl TryFrom<Vec<String>> for TopicPatterns {
    type Error = Problem;

    fn try_from(patterns: Vec<String>) -> Result<Self, Problem> {
        let globs: Result<Vec<_>, _> = patterns.iter().map(|pattern| Glob::new(pattern)).collect();
        let set = globs.and_then(GlobSet::new).map_err(|error| {
            Problem::configuration(error.to_string(), "Give topic names, with * for any text")
        })?;
        Ok(Self { patterns, set: Some(Arc::new(set)).filter(|set| !set.is_empty()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::SourceOffset;
    use crate::offsets::of;

    fn merged(selection: Selection) -> Offsets {
        let source = |name: &str, offset| Source { name: name.into(), offset };
        selection.merge(&[
            source("0", SourceOffset::Kafka(of(&[("orders", 0, 30), ("orders", 1, 2)]))),
            source("1", SourceOffset::Other),
            source("2", SourceOffset::Kafka(of(&[("orders", 0, 8), ("refunds", 0, 1)]))),
        ])
    }

    #[test]
    fn the_lower_of_two_offsets_counts() {
        let expected = of(&[("orders", 0, 8), ("orders", 1, 2), ("refunds", 0, 1)]);
        assert_eq!(merged(Selection::default()), expected);
    }

    #[test]
    fn sources_are_chosen_or_left_out_by_name() {
        let first = of(&[("orders", 0, 30), ("orders", 1, 2)]);
        assert_eq!(merged(Selection { sources: vec!["0".into()], ..Selection::default() }), first);
        let exclude_sources = vec!["2".into()];
        assert_eq!(merged(Selection { exclude_sources, ..Selection::default() }), first);
    }

    #[test]
    fn topics_are_chosen_or_left_out_by_pattern() {
        let patterns = |pattern: &str| TopicPatterns::try_from(vec![pattern.to_owned()]).unwrap();
        let refunds = of(&[("refunds", 0, 1)]);
        assert_eq!(merged(Selection { topics: patterns("ref*"), ..Selection::default() }), refunds);
        let exclude_topics = patterns("orders");
        assert_eq!(merged(Selection { exclude_topics, ..Selection::default() }), refunds);
    }
}
