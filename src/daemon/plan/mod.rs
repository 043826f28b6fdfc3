//! Sorts what the scans found into families, and turns their roles into tasks. It asks no one.

use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::sync::Arc;

use super::desired::Desired;
use super::family;
use super::found::Found;
use super::notices;
use super::scan::Scan;
use super::strays::Strays;
use crate::checkpoint::QueryTag;
use crate::problem::Problem;
use crate::store::Location;
use crate::task::{Assignment, Duty, Identity, Role, Trace};
use crate::text::hash;

#[derive(Default)]
pub struct Plan {
    pub desired: Desired,
    /// Every checkpoint that is there, including those of other replicas.
    pub present: Vec<Found>,
    /// Those whose groups must be read, to find their cluster or their family's holder.
    pub to_survey: Vec<Found>,
    /// What is probably not as the user meant it.
    pub notices: Vec<Problem>,
    /// Those with several members, whose roles may change with any batch.
    families: Vec<(Vec<Found>, Vec<Arc<Assignment>>)>,
}

/// Whose a group is, among replicas.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Us,
    Peer,
    /// Nobody may be judging it, and somebody may be committing.
    Unknown,
}

/// What makes two checkpoints members of one family.
#[derive(Hash)]
enum Tie<'a> {
    Group((&'a str, &'a str)),
    Job(u64),
    /// Unnamed queries in one folder, while one of them has not been read.
    Folder(&'a str),
    Query(QueryTag),
}

impl Plan {
    pub fn of(scans: &[Scan], strays: &mut Strays, owner_of: impl Fn(&str) -> Owner) -> Self {
        let mut plan = Self { notices: notices::about(scans), ..Self::default() };
        let found = || scans.iter().flat_map(|scan| scan.found.iter());
        let named: HashSet<_> = found().filter(|it| it.is_named).map(Found::location).collect();
        // A checkpoint with a table of its own is an exception to the globs that cover it.
        let all = found().filter(|it| it.is_named || !named.contains(it.location()));
        let all = all.filter(|it| it.missing.is_none() || it.presence().lock().has_group);
        let mut all = Vec::from_iter(all.map(Found::with_topics));
        // Two queries that give one checkpoint the same group are one.
        let mut seen = HashSet::new();
        all.retain(|found| {
            let Identity { checkpoint, cluster, group, .. } = &*found.assignment.identity;
            scans.len() == 1 || group.is_none() || seen.insert(hash((checkpoint, cluster, group)))
        });
        plan.present = all.iter().filter(|it| it.missing.is_none()).cloned().collect();
        all.extend(strays.among(&all, scans));

        for family in families(all).chunk_by(|a, b| a.0 == b.0) {
            let family = Vec::from_iter(family.iter().map(|it| it.1.clone()));
            let owners = Vec::from_iter(family.iter().map(|it| owner(it, &family, &owner_of)));
            if owners.iter().all(|owner| *owner == Owner::Peer) {
                family.iter().for_each(|found| plan.leave_to_peer(found));
                continue;
            }
            let dealt = family::deal(&family);
            for ((found, assignment), owner) in family.iter().zip(&dealt).zip(owners) {
                plan.desired.add(as_owned_by(owner, found, assignment));
                let is_in_doubt = family.len() > 1 || found.is_unplaced();
                plan.to_survey.extend(is_in_doubt.then(|| found.clone()));
            }
            plan.families.extend((family.len() > 1).then_some((family, dealt)));
        }
        for Scan { query, problem, .. } in scans {
            let (name, checkpoint) = (query.name.clone(), query.checkpoint.to_string());
            let cluster = query.rules.clusters.join(",");
            let identity = Identity { name, cluster, checkpoint, ..Identity::default() };
            plan.desired.troubles.extend(problem.clone().map(|problem| (identity, problem)));
        }
        plan
    }

    /// Whether time, or a batch, has changed a role.
    pub fn is_outdated(&self) -> bool {
        self.families.iter().any(|(family, dealt)| family::deal(family) != *dealt)
    }

    fn leave_to_peer(&mut self, found: &Found) {
        let trace = &mut *found.presence().lock();
        if found.draft.is_some() {
            // Every replica must know its name.
            let role = Role { duty: Duty::Watch, is_hidden: true, ..Role::default() };
            self.desired.add(found.assignment.clone().with_role(role));
            (trace.duty, trace.survey, trace.career) = Default::default();
        } else if found.missing.is_none()
            || trace.progress.as_ref().is_some_and(|it| it.query_id.is_some())
        {
            *trace = Trace { query: trace.query, ..Trace::default() };
        }
    }
}

/// A release inside an older one goes with it, since only that one's replica looks there in time.
fn owner(found: &Found, family: &[Found], owner_of: impl Fn(&str) -> Owner) -> Owner {
    let is_around =
        |outer: &Location| outer != found.location() && outer.contains(found.location());
    let outer = family.iter().find(|it| it.missing.is_none() && is_around(it.location()));
    let identity = &outer.unwrap_or(found).assignment.identity;
    owner_of(identity.group.as_ref().unwrap_or(&identity.name))
}

/// What is left of an assignment for this replica.
fn as_owned_by(owner: Owner, found: &Found, assignment: &Arc<Assignment>) -> Arc<Assignment> {
    let (role, trace) = (&*assignment.role, &mut *found.presence().lock());
    let duty = match (owner, role.duty) {
        (Owner::Us, _) => return assignment.clone(),
        (Owner::Unknown, Duty::Feed) => Duty::Shadow,
        (Owner::Unknown, Duty::Judge) => Duty::Judge,
        // Its successor may be ours, and must learn when this one retires.
        (_, Duty::Feed) if trace.career.is_challenged() && !trace.career.has_answered() => {
            Duty::Judge
        }
        _ => Duty::Watch,
    };
    if owner == Owner::Peer {
        trace.has_group = role.duty == Duty::Feed;
    }
    assignment.clone().with_role(Role { duty, is_hidden: owner == Owner::Peer, ..role.clone() })
}

/// Each checkpoint with its family's number, in order of that.
fn families(all: Vec<Found>) -> Vec<(usize, Found)> {
    // Each checkpoint points toward the first of its family.
    let mut first = Vec::from_iter(0..all.len());
    let root = |first: &[usize], at| {
        successors(Some(at), |&at| (first[at] < at).then(|| first[at])).last().unwrap_or(at)
    };
    let is_unread = |it: &&Found| it.kin.is_none() && it.presence().lock().progress.is_none();
    let unread =
        HashSet::<_>::from_iter(all.iter().filter(is_unread).filter_map(Found::folder_of_unnamed));
    let mut first_with = HashMap::new();
    for (at, found) in all.iter().enumerate() {
        let query =
            found.presence().lock().query.map(|it| it.0).filter(|it| *it != QueryTag::default());
        let job = found.kin.as_ref().map(|kin| Tie::Job(kin.job));
        let folder = found.folder_of_unnamed().filter(|it| unread.contains(it)).map(Tie::Folder);
        let others = [job, folder, query.map(Tie::Query)].into_iter().flatten();
        for tie in found.keys().map(Tie::Group).chain(others) {
            let other = *first_with.entry(hash(tie)).or_insert(at);
            let roots = [other, at].map(|it| root(&first, it));
            first[roots[0].max(roots[1])] = roots[0].min(roots[1]);
        }
    }
    let mut all = Vec::from_iter((0..all.len()).map(|at| root(&first, at)).zip(all));
    all.sort_by_key(|(root, _)| *root);
    all
}

#[cfg(test)]
mod tests;
