//! The pure choice of which checkpoint feeds which group.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use futures::future::join_all;

use super::scan::{Found, Scan};
use crate::config::{Config, Query};
use crate::problem::Problem;
use crate::store::{Location, Stores};

/// One task's work: this checkpoint to this group.
#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub name: String,
    pub group: String,
    pub location: Location,
    pub query: Arc<Query>,
}

/// A cluster's name and a group's.
pub type Key = (String, String);

impl Assignment {
    pub fn key(&self) -> Key {
        (self.query.cluster.clone(), self.group.clone())
    }

    pub fn is_retired(&self, last_active: SystemTime, now: SystemTime) -> bool {
        self.query.retire_after.is_some_and(|limit| last_active + limit < now)
    }
}

/// Something that has no task, and why.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unassigned {
    pub name: String,
    pub cluster: String,
    /// A location or a glob.
    pub checkpoint: String,
}

impl From<&Assignment> for Unassigned {
    fn from(Assignment { name, location, query, .. }: &Assignment) -> Self {
        Self {
            name: name.clone(),
            cluster: query.cluster.clone(),
            checkpoint: location.to_string(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Desired {
    pub tasks: BTreeMap<Key, Arc<Assignment>>,
    pub unassigned: BTreeMap<Unassigned, Problem>,
}

impl Desired {
    /// Scans every query once.
    pub async fn find(config: &Config, stores: &Stores) -> Self {
        let scans = config.queries.iter().map(|query| Scan::run(query.clone(), stores, &[]));
        Self::choose(&join_all(scans).await, &Self::default(), SystemTime::now())
    }

    pub(super) fn choose(scans: &[Scan], before: &Self, now: SystemTime) -> Self {
        let mut desired = Self::default();
        let is_glob = |scan: &Scan| scan.query.checkpoint.is_glob();
        let named: HashSet<_> = scans
            .iter()
            .filter(|scan| !is_glob(scan))
            .map(|scan| scan.query.checkpoint.root())
            .collect();
        let mut by_group = BTreeMap::<Key, Vec<&Found>>::new();
        for scan in scans {
            // A checkpoint with a table of its own is an exception to the globs that cover it.
            for found in scan
                .found
                .iter()
                .filter(|found| !is_glob(scan) || !named.contains(&found.assignment.location))
            {
                let rivals = by_group.entry(found.assignment.key()).or_default();
                if rivals.iter().all(|rival| rival.assignment.location != found.assignment.location)
                {
                    rivals.push(found);
                }
            }
            if let Some(problem) = &scan.problem {
                let Query { name, cluster, checkpoint, .. } = &*scan.query;
                let glob = Unassigned {
                    name: name.clone(),
                    cluster: cluster.clone(),
                    checkpoint: checkpoint.to_string(),
                };
                desired.unassigned.insert(glob, problem.clone());
            }
        }
        for (key, rivals) in by_group {
            let holder = before.tasks.get(&key).map(|assignment| &assignment.location);
            if let Some(winner) = desired.settle(rivals, holder, now) {
                desired.tasks.insert(key, winner.assignment.clone());
            }
        }
        desired
    }

    fn settle<'a>(
        &mut self,
        mut rivals: Vec<&'a Found>,
        holder: Option<&Location>,
        now: SystemTime,
    ) -> Option<&'a Found> {
        let holds = |found: &Found| Some(&found.assignment.location) == holder;
        // While an old and a new release both run, the group does not swing between them.
        let newest = rivals.iter().copied().max_by_key(|found| {
            found
                .activity
                .map(|activity| (holds(found) && activity.moved_since_last_scan, activity.last))
        });
        if rivals.iter().all(|found| found.assignment.query.newest_wins && found.activity.is_some())
        {
            return newest;
        }
        rivals.retain(|found| {
            !found.activity.is_some_and(|activity| found.assignment.is_retired(activity.last, now))
        });
        match rivals[..] {
            [] => return newest,
            [only] => return Some(only),
            _ => {}
        }
        // A newcomer must not take a working query down with it.
        let is_named = |found: &&Found| !found.assignment.query.checkpoint.is_glob();
        let winner = rivals
            .iter()
            .copied()
            .find(is_named)
            .or_else(|| rivals.iter().copied().find(|found| holds(found)));
        for (index, loser) in rivals.iter().enumerate() {
            if winner.is_some_and(|winner| std::ptr::eq(winner, *loser)) {
                continue;
            }
            let other = &winner.unwrap_or(rivals[usize::from(index == 0)]).assignment.location;
            let Assignment { group, location, .. } = &*loser.assignment;
            let problem = Problem::configuration(
                format!("{location} and {other} would share the group {group}"),
                "Exclude one, give it a [queries.NAME] table, or set newest_wins if they are releases of one job",
            );
            self.unassigned.insert(loser.assignment.as_ref().into(), problem);
        }
        winner
    }
}
