//! Configurations that work, but probably not as they were meant.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::json;

use super::found::Found;
use super::scan::Scan;
use crate::config::Query;
use crate::problem::Problem;

pub fn about(scans: &[Scan]) -> Vec<Problem> {
    let cuts =
        scans.iter().filter(|scan| !scan.found.is_empty()).flat_map(|scan| scan.cuts.clone());
    cuts.chain(overlaps(scans)).collect()
}

pub fn log(notices: &[Problem], logged: &[Problem]) {
    for notice in notices.iter().filter(|notice| !logged.contains(notice)) {
        tracing::warn!(reason = notice.reason.as_str(), "{notice}");
    }
}

/// A slip in a path would otherwise change nothing, and say nothing.
pub fn about_unused(scans: &[Scan]) -> Vec<Problem> {
    if scans.iter().any(|scan| scan.failure().is_some()) {
        return Vec::new();
    }
    let all = || scans.iter().flat_map(|scan| scan.found.iter().map(Found::location));
    let overrides = scans.iter().take(1).flat_map(|scan| scan.query.overrides());
    let overrides = overrides.filter(|it| !all().any(|found| it.checkpoint.covers(found)));
    let overrides =
        overrides.map(|it| format!("{} covers no checkpoint: {}", it.layer.table, it.checkpoint));
    let exclusions = scans.iter().flat_map(|scan| scan.query.unused_exclusions());
    let exclusions =
        exclusions.map(|(table, text)| format!("{table}.exclude matches no folder: {text}"));
    let unused = BTreeSet::from_iter(overrides.chain(exclusions));
    let notice = |what| Problem::configuration(what, "Check its spelling, or remove it");
    unused.into_iter().map(notice).collect()
}

/// A table inherits nothing from a glob that covers its checkpoint. An override does.
fn overlaps(scans: &[Scan]) -> Vec<Problem> {
    let mut first_finder = HashMap::<_, (usize, &Found)>::new();
    let mut notices = BTreeMap::new();
    // Checkpoints from the command line are the user's choice for one run.
    let configured =
        (0..scans.len()).filter(|&at| scans.len() > 1 && scans[at].query.stands_in_for.is_empty());
    for (index, found) in configured.flat_map(|at| scans[at].found.iter().map(move |it| (at, it))) {
        let first = *first_finder.entry(found.location()).or_insert((index, found));
        let mut pair = [first, (index, found)].map(|(index, found)| (&*scans[index].query, found));
        pair.sort_by_key(|(query, found)| (found.is_named, query.checkpoint.specificity()));
        let [(wide, by_wide), (narrow, by_narrow)] = pair;
        let (by_wide, is_named, by_narrow) =
            (&by_wide.assignment, by_narrow.is_named, &by_narrow.assignment);
        // Two queries that pick different sources or topics are meant to be two.
        let is_split = by_wide.rules.selection() != by_narrow.rules.selection() && !is_named;
        if !wide.checkpoint.is_glob() || by_wide.key() == by_narrow.key() || is_split {
            continue;
        }
        let [wide_group, narrow_group] =
            [by_wide, by_narrow].map(|it| format!("{} on {}", it.group(), it.identity.cluster));
        let (location, glob, table) = (found.location(), &wide.name, &narrow.name);
        notices.entry((first.0, index)).or_insert_with(|| {
            let what = match is_named {
                true => format!("the query {table} inherits nothing from the glob {glob}, so {location} feeds group {narrow_group} and not {wide_group}"),
                false => format!("the globs {glob} and {table} both match {location}, so it is synced twice, to group {wide_group} and to {narrow_group}"),
            };
            Problem::configuration(what, as_override(narrow))
        });
    }
    notices.into_values().collect()
}

fn as_override(query: &Query) -> String {
    let (name, checkpoint) = (json!(query.name), json!(query.checkpoint.to_string()));
    let keys = query.keys_as_text();
    let comma = if keys.is_empty() { "" } else { ", " };
    format!(
        "To change only its own keys, replace that table with this line under [overrides]: {name} = {{ checkpoint = {checkpoint}{comma}{keys} }}"
    )
}
