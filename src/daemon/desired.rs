//! What should be running and shown at this moment.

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
/// It is the names of the cluster and the group, or else of the cluster, the query and the checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(Box<str>);

impl Slot {
    fn of(Assignment { identity, role, .. }: &Assignment) -> Self {
        let Identity { checkpoint, name, cluster, group, .. } = &**identity;
        Self(Box::from(match role.duty.has_group() {
            true => format!("{cluster}\0{}", group.as_deref().unwrap_or_default()),
            false => format!("{cluster}\0{name}\0{checkpoint}"),
        }))
    }
}

impl Desired {
    pub fn add(&mut self, assignment: Arc<Assignment>) {
        self.tasks.entry(Slot::of(&assignment)).or_insert(assignment);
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
            let holder = self.tasks.get(&Slot::of(&new));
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
