//! Turns one configured query into the checkpoints that it stands for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use futures::future::join_all;

use crate::checkpoint::Reader;
use crate::config::Query;
use crate::problem::{Problem, Reason};
use crate::store::{self, Location, Stores};
use crate::task::assignment::{Assignment, Origin};

#[derive(Clone, Debug)]
pub struct Scan {
    pub query: Arc<Query>,
    pub found: Vec<Found>,
    pub problem: Option<Problem>,
}

#[derive(Clone, Debug)]
pub struct Found {
    pub assignment: Arc<Assignment>,
    wildcard_parts: Arc<[String]>,
    /// Looked up only for matches that compete for a group.
    pub activity: Option<Activity>,
}

#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub last: SystemTime,
    pub moved_since_last_scan: bool,
}

impl Scan {
    /// For a query that is no glob.
    pub fn fixed(query: Arc<Query>) -> Self {
        let found = vec![Found::new(&query, Arc::default(), query.checkpoint.root().clone())];
        Self { query, found, problem: None }
    }

    /// The same matches under reloaded settings.
    pub fn under(&self, query: Arc<Query>) -> Self {
        let found = self.found.iter().map(|found| Found {
            activity: found.activity,
            ..Found::new(&query, found.wildcard_parts.clone(), found.location().clone())
        });
        Self { found: found.collect(), problem: self.problem.clone(), query }
    }

    /// Whether it found just what `before` did, with nothing to report or to decide anew.
    pub fn repeats(&self, before: &Self) -> bool {
        let is_same = |(now, before): (&Found, &Found)| {
            Arc::ptr_eq(&now.assignment, &before.assignment)
                && now.activity.or(before.activity).is_none()
        };
        self.problem.is_none()
            && before.problem.is_none()
            && self.found.len() == before.found.len()
            && self.found.iter().zip(&before.found).all(is_same)
    }

    /// What cannot be seen now stays as it was in `previous`: an outage is not a deletion.
    /// Checkpoints that are `being_read` need no listing, which in a bucket costs money.
    pub async fn run(
        query: Arc<Query>,
        stores: &Stores,
        previous: &[Found],
        being_read: &HashSet<String>,
    ) -> Self {
        if !query.checkpoint.is_glob() {
            return Self::fixed(query);
        }
        let store = match stores.open(query.checkpoint.root()) {
            Ok(store) => store,
            Err(problem) => return Self { query, found: Vec::new(), problem: Some(problem) },
        };
        let is_known = |location: &Location| being_read.contains(&location.to_string());
        let discovery =
            store::discover(&store, &query.checkpoint, query.max_depth, &query.exclude, &is_known)
                .await;
        let known: HashMap<_, _> = previous.iter().map(|known| (known.location(), known)).collect();
        let matches = discovery.matches.into_iter().map(|it| match known.get(&it.location) {
            Some(&known) => Found { activity: None, ..known.clone() },
            None => Found::new(&query, it.wildcard_parts.into(), it.location),
        });
        let mut all: Vec<_> = matches.collect();
        let is_hidden =
            |location| discovery.failures.iter().any(|(folder, _)| folder.contains(location));
        all.extend(previous.iter().filter(|known| is_hidden(known.location())).cloned());
        all.sort_by(|a, b| order(a).cmp(&order(b)));
        all.dedup_by(|a, b| order(a) == order(b));

        let mut problem = discovery.failures.into_iter().next().map(|(_, problem)| problem);
        let mut found = Vec::with_capacity(all.len());
        for rivals in all.chunk_by(|a, b| a.assignment.group == b.assignment.group) {
            if let [only] = rivals {
                found.push(only.clone());
                continue;
            }
            let looks = rivals.iter().map(async |rival| {
                let location = rival.location();
                let last = Reader::new(store.clone(), location.clone()).last_active().await?;
                let before = known.get(location).and_then(|known| known.activity);
                let moved_since_last_scan = before.is_some_and(|before| before.last != last);
                Ok(Found {
                    activity: Some(Activity { last, moved_since_last_scan }),
                    ..rival.clone()
                })
            });
            match join_all(looks).await.into_iter().collect::<Result<Vec<_>, Problem>>() {
                Ok(rivals) => found.extend(rivals),
                Err(failure) => {
                    let before = rivals.iter().filter_map(|rival| known.get(rival.location()));
                    found.extend(before.copied().cloned());
                    problem.get_or_insert(failure);
                }
            }
        }
        if found.is_empty() {
            problem.get_or_insert_with(|| no_match(&query));
        }
        Self { query, found, problem }
    }
}

impl Found {
    pub fn new(query: &Arc<Query>, wildcard_parts: Arc<[String]>, location: Location) -> Self {
        let origin = Origin::Checkpoint { location, query: query.clone() };
        let assignment =
            Assignment::new(query.name_of_match(&wildcard_parts), origin, &query.rules);
        Self { assignment, wildcard_parts, activity: None }
    }

    pub fn location(&self) -> &Location {
        self.checkpoint().0
    }

    pub fn query(&self) -> &Query {
        self.checkpoint().1
    }

    /// As against matched by a glob.
    pub fn is_named(&self) -> bool {
        !self.query().checkpoint.is_glob()
    }

    fn checkpoint(&self) -> (&Location, &Query) {
        match &self.assignment.origin {
            Origin::Checkpoint { location, query } => (location, query),
            Origin::Listener { .. } => unreachable!("scans find checkpoints"),
        }
    }
}

fn order(found: &Found) -> (&str, &Location) {
    (&found.assignment.group, found.location())
}

fn no_match(query: &Query) -> Problem {
    Problem::new(
        Reason::CheckpointMissing,
        format!("no checkpoint matches {}", query.checkpoint),
        "If jobs have started, check the glob: each * stands for one folder, and the last part must be \
         the folder that holds metadata and offsets/",
    )
}
