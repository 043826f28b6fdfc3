//! What should be running and shown at this moment.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::family::shared_group;
use crate::config::{Names, Rules};
use crate::listener::Unwatched;
use crate::problem::Problem;
use crate::task::{Assignment, Duty, Identity, Origin, Role};

#[derive(Clone, Debug, Default)]
pub struct Desired {
    pub tasks: BTreeMap<Slot, Arc<Assignment>>,
    /// What is shown and has no task, such as a glob that cannot be listed.
    pub troubles: BTreeMap<Identity, Problem>,
}

/// A slot has one task at a time, so a group has one writer.
#[derive(Clone, Debug)]
pub struct Slot(Arc<Assignment>);

impl Slot {
    fn key(&self) -> (&str, &str, Option<&str>) {
        let Identity { checkpoint, name, cluster, .. } = &*self.0.identity;
        match self.0.role.duty.has_group() {
            true => (cluster, self.0.group(), None),
            false => (cluster, name, Some(checkpoint)),
        }
    }
}

impl Ord for Slot {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Slot {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Slot {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Slot {}

impl Desired {
    pub fn add(&mut self, assignment: Arc<Assignment>) {
        self.tasks.entry(Slot(assignment.clone())).or_insert(assignment);
    }

    /// Adds queries that only a listener tells of. They never take a checkpoint's group.
    ///
    /// While a store is down, such a query may be one of its checkpoints. So only those that are
    /// `fed` already get a group then.
    pub fn add_reported(
        &mut self,
        mut reported: Vec<Unwatched>,
        rules: &Arc<Rules>,
        fed: Option<HashSet<&str>>,
    ) {
        // The longest-running keeps its group; once none runs, the last to come does.
        reported.sort_by(|a, b| match (a.is_live, b.is_live) {
            (true, true) => a.first_heard.cmp(&b.first_heard),
            _ => (b.is_live, b.first_heard).cmp(&(a.is_live, a.first_heard)),
        });
        for Unwatched { query_id, name, is_live, .. } in reported {
            // It has no folders, and its topics are not known before its task runs.
            let names = Names { topics: Some(name.clone()), ..Names::plain(&name) };
            let mut new = Assignment::new(&names, Origin::Listener { query_id }, rules.clone());
            let holder = self.tasks.get(&Slot(new.clone()));
            if holder.is_some() && !is_live {
                continue;
            }
            let advice = "Give each query a queryName of its own";
            let trouble = holder.map(|holder| Box::new(shared_group(&new, holder, advice)));
            if trouble.is_some() || fed.as_ref().is_some_and(|fed| !fed.contains(new.group())) {
                new = new.with_role(Role { duty: Duty::Judge, trouble, ..Role::default() });
            }
            self.add(new);
        }
    }
}
