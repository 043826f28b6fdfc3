//! What should be running and shown at this moment.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::config::{Names, Rules};
use crate::listener::Unwatched;
use crate::problem::Problem;
use crate::task::{Assignment, Identity, Key, Origin, Standing};

#[derive(Clone, Debug, Default)]
pub struct Desired {
    pub tasks: BTreeMap<Key, Arc<Assignment>>,
    pub bystanders: BTreeMap<Identity, Bystander>,
    /// Spark's ids of the releases among the bystanders. Their listeners may still report.
    pub release_ids: HashSet<String>,
}

/// Something that is shown and has no task.
#[derive(Clone, Debug, PartialEq)]
pub enum Bystander {
    Failing(Problem),
    /// Something must happen before it can get a task.
    Waiting,
    Challenger(Problem),
    Resting(Standing),
}

impl Desired {
    /// Of two that want one group, the first keeps it.
    pub fn add_task(&mut self, assignment: Arc<Assignment>, advice: &str) {
        let holder = self.tasks.entry(assignment.key()).or_insert_with(|| assignment.clone());
        if holder.origin != assignment.origin {
            let problem = shared_group(&assignment, holder, advice);
            self.bystanders
                .insert(assignment.identity_without_group(), Bystander::Failing(problem));
        }
    }

    /// Adds queries that only a listener tells of. They never take a checkpoint's group.
    pub fn add_reported(&mut self, mut reported: Vec<Unwatched>, rules: &Arc<Rules>) {
        reported.retain(|query| !self.release_ids.contains(&query.query_id));
        // The longest-running keeps its group; once none runs, the last to come does.
        reported.sort_by(|a, b| match (a.is_live, b.is_live) {
            (true, true) => a.first_heard.cmp(&b.first_heard),
            _ => (b.is_live, b.first_heard).cmp(&(a.is_live, a.first_heard)),
        });
        for Unwatched { query_id, name, is_live, .. } in reported {
            // It has no folders, and its topics are not known before its task runs.
            let names = Names { topics: Some(name.clone()), ..Names::plain(&name) };
            let assignment = Assignment::new(&names, Origin::Listener { query_id }, rules.clone());
            if is_live || !self.tasks.contains_key(&assignment.key()) {
                self.add_task(assignment, "Give each query a queryName of its own");
            }
        }
    }
}

pub const CLASH_ADVICE: &str = "Exclude one, give it a `group` in an [overrides.NAME] table, or set newest_wins if they are releases of one job";

pub fn shared_group(loser: &Assignment, other: &Assignment, advice: &str) -> Problem {
    let what =
        format!("{} and {} would share the group {}", loser.origin, other.origin, loser.group());
    Problem::configuration(what, advice)
}
