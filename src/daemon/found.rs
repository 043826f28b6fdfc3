//! One checkpoint that a scan found, with the names and settings that it gets.

use std::sync::Arc;

use tokio::time::Instant;

use crate::config::Query;
use crate::store::{Location, Match};
use crate::task::{Assignment, Origin, Presence};

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub assignment: Arc<Assignment>,
    /// The same for all releases of one job. `None` while it depends on topics that are not known.
    pub job: Option<Arc<str>>,
    /// Given by name, as against matched by a glob.
    pub is_named: bool,
    /// Since when the scans no longer find it.
    pub gone_since: Option<Instant>,
}

impl Found {
    /// One for each query whose settings the checkpoint gets. That is `query`, unless it is from the
    /// command line and the file covers the checkpoint.
    pub fn all(
        query: &Query,
        found: &Match,
        topics: Option<&str>,
        presence: &Arc<Presence>,
    ) -> Vec<Self> {
        let covering = query
            .stands_in_for
            .iter()
            .filter_map(|it| Some((&**it, it.match_path(&found.location)?)));
        let mut covering: Vec<_> = covering.collect();
        if covering.iter().any(|(it, _)| !it.checkpoint.is_glob()) {
            covering.retain(|(it, _)| !it.checkpoint.is_glob());
        }
        if covering.is_empty() {
            covering.push((query, found.clone()));
        }
        let all = covering.into_iter().map(|(settings, found)| {
            let rules = settings.rules_for(&found.location);
            let names = settings.names_for(&found, &rules, topics.map(Into::into));
            let (found_by, presence) = (query.checkpoint.clone(), presence.clone());
            let origin = Origin::Checkpoint { location: found.location, found_by, presence };
            let job = match rules.newest_wins {
                true => Some(names.name.clone()),
                false => names.job.as_ref().map(|job| format!("{}/{job}", names.job_path)),
            };
            Self {
                // Two globs may each have a job called `orders`.
                job: job.map(|job| format!("{}/{job}", settings.name).into()),
                is_named: !settings.checkpoint.is_glob(),
                assignment: Assignment::new(&names, origin, rules),
                gone_since: None,
            }
        });
        all.collect()
    }

    pub fn location(&self) -> &Location {
        self.assignment.location().expect("scans find checkpoints")
    }

    pub fn presence(&self) -> &Arc<Presence> {
        self.assignment.presence().expect("scans find checkpoints")
    }

    /// Whether its group or a label lacks a value until the topics are known.
    pub fn needs_topics(&self) -> bool {
        let Assignment { identity, rules, .. } = &*self.assignment;
        identity.group.is_none()
            || identity.labels.len() < rules.labels.len() && self.job.is_none()
            || rules.labels.values().any(|label| label.needs_topics())
    }

    pub fn is_release_of_same_job(&self, other: &Self) -> bool {
        self.job.is_some() && self.job == other.job && !self.is_named
    }
}
