//! The pure choice of which query feeds which group.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use futures::future::join_all;

use super::scan::{Found, Scan};
use crate::config::{Config, Query, Rules};
use crate::listener::Unwatched;
use crate::problem::Problem;
use crate::store::Stores;
use crate::task::assignment::{Assignment, Key, Origin};

/// Something that has no task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unassigned {
    pub name: String,
    pub cluster: String,
    /// A location or a glob.
    pub checkpoint: String,
}

impl From<&Assignment> for Unassigned {
    fn from(Assignment { name, origin, rules, .. }: &Assignment) -> Self {
        Self { name: name.clone(), cluster: rules.cluster.clone(), checkpoint: origin.to_string() }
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
        let none = HashSet::new();
        let scans = config.queries.iter().map(|query| Scan::run(query.clone(), stores, &[], &none));
        Self::choose(&join_all(scans).await, &Self::default(), SystemTime::now())
    }

    pub(super) fn choose(scans: &[Scan], before: &Self, now: SystemTime) -> Self {
        let mut desired = Self::default();
        let all = || scans.iter().flat_map(|scan| &scan.found);
        let named: HashSet<_> =
            all().filter(|found| found.is_named()).map(Found::location).collect();
        let mut by_group = BTreeMap::<Key, Vec<&Found>>::new();
        // A checkpoint with a table of its own is an exception to the globs that cover it.
        for found in all().filter(|found| found.is_named() || !named.contains(found.location())) {
            let rivals = by_group.entry(found.assignment.key()).or_default();
            if rivals.iter().all(|rival| rival.location() != found.location()) {
                rivals.push(found);
            }
        }
        for (key, rivals) in by_group {
            if let Some(winner) = desired.settle(rivals, before.tasks.get(&key), now) {
                desired.tasks.insert(key, winner.assignment.clone());
            }
        }
        for scan in scans {
            let Query { name, rules, checkpoint, .. } = &*scan.query;
            desired.unassigned.extend(scan.problem.clone().map(|problem| {
                (
                    Unassigned {
                        name: name.clone(),
                        cluster: rules.cluster.clone(),
                        checkpoint: checkpoint.to_string(),
                    },
                    problem,
                )
            }));
        }
        desired
    }

    /// Adds queries that only a listener tells of. They never take a checkpoint's group.
    pub(super) fn add_reported(&mut self, mut reported: Vec<Unwatched>, rules: &Arc<Rules>) {
        // The longest-running keeps its group; once none runs, the last to come does.
        reported.sort_by(|a, b| match (a.is_live, b.is_live) {
            (true, true) => a.first_heard.cmp(&b.first_heard),
            _ => (b.is_live, b.first_heard).cmp(&(a.is_live, a.first_heard)),
        });
        for Unwatched { query_id, name, is_live, .. } in reported {
            let assignment = Assignment::new(name, Origin::Listener { query_id }, rules);
            match self.tasks.get(&assignment.key()).cloned() {
                None => drop(self.tasks.insert(assignment.key(), assignment)),
                Some(holder) if is_live => {
                    self.refuse(&assignment, &holder, "Give each query a queryName of its own")
                }
                Some(_) => {}
            }
        }
    }

    fn settle<'a>(
        &mut self,
        mut rivals: Vec<&'a Found>,
        holder: Option<&Arc<Assignment>>,
        now: SystemTime,
    ) -> Option<&'a Found> {
        let holds =
            |found: &&Found| holder.and_then(|holder| holder.location()) == Some(found.location());
        // While an old and a new release both run, the group does not swing between them.
        let newest = rivals.iter().copied().max_by_key(|found| {
            found
                .activity
                .map(|activity| (holds(found) && activity.moved_since_last_scan, activity.last))
        });
        if rivals.iter().all(|found| found.query().newest_wins && found.activity.is_some()) {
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
        let winner = rivals
            .iter()
            .copied()
            .find(|found| found.is_named())
            .or_else(|| rivals.iter().copied().find(holds));
        for (index, loser) in rivals.iter().enumerate() {
            let other = winner.unwrap_or(rivals[usize::from(index == 0)]);
            if other.location() != loser.location() {
                let next = "Exclude one, give it a [queries.NAME] table, or set newest_wins if they are releases of one job";
                self.refuse(&loser.assignment, &other.assignment, next);
            }
        }
        winner
    }

    fn refuse(&mut self, loser: &Assignment, other: &Assignment, next: &str) {
        let what =
            format!("{} and {} would share the group {}", loser.origin, other.origin, loser.group);
        self.unassigned.insert(loser.into(), Problem::configuration(what, next));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::Instant;

    use super::*;
    use crate::daemon::scan::Activity;
    use crate::store::Location;

    const DAY: u64 = 86_400;

    fn query(table: &str) -> Arc<Query> {
        crate::config::from_text(&format!("[queries.q]\n{table}")).queries.remove(0)
    }

    /// Each match is a folder of `/jobs`, its age in seconds, and whether it has just moved.
    fn scan(table: &str, matches: &[(&str, u64, bool)]) -> Scan {
        let query = query(&format!("checkpoint = '/jobs/*'\n{table}"));
        let found = matches.iter().map(|&(name, age, moved_since_last_scan)| {
            let mut found = Found::new(
                &query,
                [name.into()].into(),
                Location::parse(&format!("/jobs/{name}")).unwrap(),
            );
            found.activity = Some(Activity {
                last: SystemTime::now() - Duration::from_secs(age),
                moved_since_last_scan,
            });
            found
        });
        Scan { found: found.collect(), query, problem: None }
    }

    fn choose(scans: &[Scan], before: &Desired) -> Desired {
        Desired::choose(scans, before, SystemTime::now())
    }

    fn tasks(desired: &Desired) -> Vec<String> {
        desired.tasks.values().map(|task| format!("{} > {}", task.origin, task.group)).collect()
    }

    fn problems(desired: &Desired) -> Vec<&str> {
        desired.unassigned.values().map(|problem| problem.what.as_str()).collect()
    }

    #[test]
    fn two_matches_for_one_group_are_an_error_that_spares_the_one_that_was_working() {
        let both = [scan("group = 'g'", &[("a", 1, false), ("b", 1, false)])];
        let at_start = choose(&both, &Desired::default());
        assert_eq!((tasks(&at_start).len(), problems(&at_start).len()), (0, 2));

        let later =
            choose(&both, &choose(&[scan("group = 'g'", &[("b", 1, false)])], &Desired::default()));
        assert_eq!(tasks(&later), ["/jobs/b > g"]);
        assert_eq!(problems(&later), ["/jobs/a and /jobs/b would share the group g"]);
    }

    #[test]
    fn a_retired_match_is_no_rival() {
        let desired = choose(
            &[scan("group = 'g'", &[("a", 8 * DAY, false), ("b", 1, false)])],
            &Desired::default(),
        );
        assert_eq!((tasks(&desired), problems(&desired)), (vec!["/jobs/b > g".into()], vec![]));
    }

    #[test]
    fn the_newest_release_wins_once_the_old_one_has_stopped() {
        let releases =
            |old_moved| [scan("newest_wins = true", &[("v7", 9, old_moved), ("v8", 1, true)])];
        let before =
            choose(&[scan("newest_wins = true", &[("v7", 60, false)])], &Desired::default());
        assert_eq!(tasks(&choose(&releases(true), &before)), ["/jobs/v7 > spark-q"]);
        assert_eq!(tasks(&choose(&releases(false), &before)), ["/jobs/v8 > spark-q"]);
    }

    #[test]
    fn a_checkpoint_with_its_own_table_is_left_out_of_globs() {
        let scans = [
            scan("", &[("a", 1, false), ("b", 1, false)]),
            Scan::fixed(query("checkpoint = '/jobs/a'")),
        ];
        assert_eq!(
            tasks(&choose(&scans, &Desired::default())),
            ["/jobs/b > spark-b", "/jobs/a > spark-q"]
        );
    }

    #[test]
    fn a_reported_query_stays_in_the_template_and_takes_no_live_querys_group() {
        let scans = [scan("", &[("a", 1, false)])];
        let mut desired = choose(&scans, &Desired::default());
        let start = Instant::now();
        let reported = [
            ("1", "a", true),
            ("2", "b", false),
            ("3", "b", true),
            ("4", "b", true),
            ("5", "../{x}:", true),
        ];
        let reported = reported.iter().zip(0..).map(|(&(id, name, is_live), second)| Unwatched {
            query_id: id.into(),
            name: name.into(),
            is_live,
            first_heard: start + Duration::from_secs(second),
        });
        desired.add_reported(reported.collect(), &scans[0].query.rules);
        assert_eq!(
            tasks(&desired),
            ["listener:5 > spark-..__x__", "/jobs/a > spark-a", "listener:3 > spark-b"]
        );
        assert_eq!(problems(&desired).len(), 2);
    }
}
