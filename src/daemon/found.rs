//! One checkpoint that a scan found, with the names and settings that it gets.

use std::sync::Arc;

use crate::config::{Names, Query, Rules, join_topics};
use crate::job::Kin;
use crate::problem::Problem;
use crate::store::{Location, Match};
use crate::task::{Assignment, Key, Origin, Presence};

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// It has no role yet, and names every cluster that it may be on.
    pub assignment: Arc<Assignment>,
    /// `None` while it depends on topics that are not known.
    pub kin: Option<Kin>,
    /// Given by name, as against matched by a glob.
    pub is_named: bool,
    /// Set once the scans no longer find it.
    pub missing: Option<Arc<Problem>>,
    /// Set if its group, a label or its kin depend on its topics.
    pub draft: Option<Arc<Names>>,
}

impl Found {
    /// One for each query whose settings the checkpoint gets. That is `query`, unless it is from the
    /// command line and the file covers the checkpoint. `known` is what this gave the last time.
    pub fn all(query: &Query, found: &Match, known: &[Self]) -> Vec<Self> {
        let covering = query
            .stands_in_for
            .iter()
            .filter_map(|it| Some((&**it, it.match_path(&found.location)?)));
        let mut covering = Vec::from_iter(covering);
        if covering.iter().any(|(it, _)| !it.checkpoint.is_glob()) {
            covering.retain(|(it, _)| !it.checkpoint.is_glob());
        }
        if covering.is_empty() {
            covering.push((query, found.clone()));
        }
        let all = covering.into_iter().enumerate().map(|(index, (settings, found))| {
            let rules = settings.rules_for(&found.location);
            let names = settings.names_for(&found, &rules);
            let presence = known.get(index).map(|it| it.presence().clone()).unwrap_or_default();
            let (location, found_by) = (found.location, query.checkpoint.clone());
            let origin = Origin::Checkpoint { location, found_by, presence };
            Self::new(&names, origin, rules, !settings.checkpoint.is_glob())
        });
        // Keeps one copy of what has not changed.
        Some(Vec::from_iter(all)).filter(|all| all != known).unwrap_or_else(|| known.to_vec())
    }

    fn new(names: &Names, origin: Origin, rules: Arc<Rules>, is_named: bool) -> Self {
        let needs_topics = names.is_unnamed
            || rules.labels.values().chain([&rules.group]).any(|it| it.needs_topics());
        Self {
            kin: names.lineage().map(|job| Kin { job, is_loose: names.is_loose }),
            draft: needs_topics.then(|| Arc::new(names.clone())),
            assignment: Assignment::new(names, origin, rules),
            missing: None,
            is_named,
        }
    }

    pub fn with_missing(self, missing: Option<Arc<Problem>>) -> Self {
        Self { missing, ..self }
    }

    pub fn folder_of_unnamed(&self) -> Option<&str> {
        self.draft.as_ref().filter(|names| names.is_unnamed).map(|names| &*names.folders_of_job)
    }

    /// With the names that its topics give it, as far as those have been read.
    pub fn with_topics(&self) -> Self {
        let Some(draft) = &self.draft else { return self.clone() };
        let trace = &mut *self.presence().lock();
        let offsets = trace.progress.as_ref().map(|it| it.named_offsets()).unwrap_or_default();
        let topics = join_topics(&offsets.keys().map(|it| &*it.topic).collect());
        trace.topics = topics.map(Into::into).or(trace.topics.take());
        let names = Names { topics: trace.topics.as_deref().map(Into::into), ..(**draft).clone() };
        let Assignment { origin, rules, .. } = (*self.assignment).clone();
        Self { missing: self.missing.clone(), ..Self::new(&names, origin, rules, self.is_named) }
    }

    /// For a checkpoint of which only this group is left. Its path is a guess.
    pub fn behind(self, (cluster, group): Key) -> Self {
        let mut assignment = self.with_topics().assignment;
        let identity = Arc::make_mut(&mut Arc::make_mut(&mut assignment).identity);
        (identity.cluster, identity.group) = (cluster, Some(group));
        let missing = assignment
            .missing(&format!("the checkpoint that fed the group {}", assignment.group()));
        let (kin, missing) = (self.with_topics().kin, Some(Arc::new(missing)));
        Self { assignment, kin, missing, is_named: false, draft: None }
    }

    pub fn location(&self) -> &Location {
        self.assignment.location().expect("scans find checkpoints")
    }

    pub fn presence(&self) -> &Arc<Presence> {
        self.assignment.presence().expect("scans find checkpoints")
    }

    /// Whether the configuration leaves its cluster to evidence.
    pub fn is_unplaced(&self) -> bool {
        !self.assignment.rules.clusters.contains(&self.assignment.identity.cluster)
    }

    /// Its group on each cluster that it may be on.
    pub fn keys(&self) -> impl Iterator<Item = (&str, &str)> {
        let Assignment { identity, rules, .. } = &*self.assignment;
        let clusters =
            rules.clusters.iter().filter(|it| self.is_unplaced() || **it == identity.cluster);
        clusters.filter_map(|cluster| Some((&**cluster, identity.group.as_deref()?)))
    }
}
