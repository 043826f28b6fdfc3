//! Sorts what the scans found by group. Pure.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::desired::{Bystander, Desired};
use super::found::Found;
use super::notices;
use super::scan::Scan;
use crate::job::NoOffsets;
use crate::problem::Problem;
use crate::store::layout;
use crate::task::{Identity, Standing};

#[derive(Debug, Default)]
pub struct Plan {
    /// The groups that have one checkpoint and one cluster, and whatever has no group.
    pub settled: Desired,
    /// The other groups, each with the checkpoints that want it. An arbiter settles those.
    pub claims: BTreeMap<ClaimKey, Vec<Found>>,
    /// What is probably not as the user meant it.
    pub notices: Vec<Problem>,
}

/// A group's name, and the clusters that it may be on.
pub type ClaimKey = (String, Vec<String>);

impl Plan {
    /// Leaves out the groups that are not `mine`, but for their notices.
    pub(super) fn of(scans: &[Scan], is_mine: impl Fn(&str) -> bool) -> Self {
        let mut plan = Self { notices: notices::about(scans), ..Self::default() };
        let all =
            || scans.iter().flat_map(|scan| scan.found.iter().map(move |found| (scan, found)));
        let named: HashSet<_> =
            all().filter(|(_, it)| it.is_named).map(|(_, it)| it.location()).collect();
        let generations = newest_generations(all().map(|(_, found)| found));
        // A checkpoint with a table of its own is an exception to the globs that cover it.
        for (scan, found) in all().filter(|(_, it)| it.is_named || !named.contains(it.location())) {
            let assignment = &found.assignment;
            if !is_mine(assignment.identity.group.as_ref().unwrap_or(&assignment.identity.name)) {
                continue;
            }
            let newest = generation_of(found)
                .and_then(|(flow, own)| generations.get(&flow).filter(|it| it.0 > own));
            let bystander = match (newest, &assignment.identity.group) {
                (Some((_, newest)), _) if !found.is_named => {
                    Bystander::Resting(Standing::Superseded(newest.location().to_string().into()))
                }
                (_, None) => match scan.nameless.get(found.location()) {
                    Some(Err(problem)) => Bystander::Failing(problem.clone()),
                    Some(Ok(NoOffsets::NoKafkaSource)) => {
                        Bystander::Resting(Standing::NoKafkaSource)
                    }
                    _ => Bystander::Waiting,
                },
                (_, Some(group)) => {
                    let rivals = plan
                        .claims
                        .entry((group.clone(), assignment.rules.clusters.clone()))
                        .or_default();
                    if rivals.iter().all(|rival| rival.location() != found.location()) {
                        rivals.reserve_exact(1);
                        rivals.push(found.clone());
                    }
                    continue;
                }
            };
            plan.settled.bystanders.insert(assignment.identity_without_group(), bystander);
        }

        plan.claims.retain(|(_, clusters), rivals| {
            // A deleted checkpoint waits for its job's next release, and gives way to any other job.
            let present: Vec<_> =
                rivals.iter().filter(|it| it.gone_since.is_none()).cloned().collect();
            rivals.retain(|it| {
                it.gone_since.is_none()
                    || present.iter().all(|other| other.is_release_of_same_job(it))
            });
            let ([only], [_]) = (&rivals[..], &clusters[..]) else { return true };
            plan.settled.tasks.insert(only.assignment.key(), only.assignment.clone());
            false
        });
        for Scan { query, problem, .. } in scans {
            let Some(problem) = problem.clone() else { continue };
            let (name, checkpoint) = (query.name.clone(), query.checkpoint.to_string());
            let identity = Identity {
                name,
                cluster: query.rules.clusters.join(","),
                checkpoint,
                ..Identity::default()
            };
            plan.settled.bystanders.insert(identity, Bystander::Failing(problem));
        }
        plan
    }
}

/// Spark never returns to an older generation of a pipeline's flow.
fn newest_generations<'a>(
    all: impl Iterator<Item = &'a Found>,
) -> HashMap<String, (u64, &'a Found)> {
    let mut newest = HashMap::new();
    for found in all.filter(|found| found.gone_since.is_none()) {
        if let Some((flow, generation)) = generation_of(found) {
            let entry = newest.entry(flow).or_insert((generation, found));
            if entry.0 < generation {
                *entry = (generation, found);
            }
        }
    }
    newest
}

/// The flow's folder, and the number.
fn generation_of(found: &Found) -> Option<(String, u64)> {
    let (flow, last) = found.assignment.identity.checkpoint.rsplit_once('/')?;
    last.parse::<u64>().ok()?;
    Some((flow.into(), layout::pipeline_generation(&found.location().names())?))
}

#[cfg(test)]
mod tests;
