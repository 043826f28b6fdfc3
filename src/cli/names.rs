//! Lets the name of a query, a job or a group stand where a checkpoint's path would.

use std::path::Path;

use crate::checkpoint::Reader;
use crate::config::{Config, Flags, Query, join_topics};
use crate::offsets::by_topic;
use crate::problem::{Problem, Reason};
use crate::report::Report;
use crate::store::{self, Location, Match, Store, Stores};
use crate::text::few;

/// The queries that were asked for by name. Without any, all are meant.
#[derive(Default)]
pub struct Names(Vec<String>);

impl Names {
    pub fn load_config(flags: &Flags) -> Result<(Config, Self), Problem> {
        Ok(match config_for_names(flags)? {
            Some(config) => (config, Self(flags.checkpoints.clone())),
            None => (Config::load(flags)?, Self::default()),
        })
    }

    /// Takes the other queries out of the report. Returns why a name is not in it.
    pub fn keep_in(&self, report: &mut Report) -> Option<Problem> {
        let is_absent =
            |name: &&String| !report.queries.iter().any(|it| it.identity().is_called(name));
        let unknown = self.0.iter().find(is_absent).map(|name| {
            let of_globs = report.queries.iter().filter(|it| it.identity().group.is_none());
            let mut problems = of_globs.filter_map(|query| query.problem.as_ref());
            let known = report.queries.iter().map(|it| it.identity().name.clone()).collect();
            explain_unknown(name, known, problems.find(|it| it.reason.is_about_checkpoint()))
        });
        report.queries.retain(|it| {
            self.0.is_empty() || self.0.iter().any(|name| it.identity().is_called(name))
        });
        unknown
    }
}

/// The one checkpoint that an argument stands for, found without Kafka. Of a job's releases, it is
/// the one with the latest batch.
pub async fn locate(argument: &str, flags: &Flags, stores: &Stores) -> Result<Location, Problem> {
    let flags = Flags { checkpoints: vec![argument.into()], ..flags.clone() };
    let Some(config) = config_for_names(&flags)? else { return Location::parse(argument) };
    let (mut known, mut failure, mut called) = (Vec::new(), None, Vec::new());
    for query in &config.queries {
        let store = stores.open(query.checkpoint.root());
        let mut matches = vec![Match::exactly(query.checkpoint.root().clone())];
        if query.checkpoint.is_glob() {
            let found = store::discover(&store, &query.checkpoint, &**query, &|_, _| None).await;
            failure = failure.or(found.failures.into_iter().next().map(|(_, problem)| problem));
            matches = found.matches;
        }
        for found in matches {
            let [name, job, group] = names_of(query, &found, &store).await;
            if [&name, &job, &group].into_iter().flatten().any(|it| it == argument) {
                let read = Reader::new(store.clone(), found.location.clone()).read().await;
                let last_active = read.ok().and_then(|checkpoint| checkpoint.last_active());
                called.push((last_active, found.location, (&query.name, job)));
            }
            known.extend(name);
        }
    }
    let Some((_, newest, job)) = called.iter().max() else {
        return Err(explain_unknown(argument, known, failure.as_ref()));
    };
    if called.iter().any(|other| other.1 != *newest && other.2 != *job) {
        let paths = few(called.iter().map(|(_, location, _)| location));
        let what = format!("{argument} stands for several jobs");
        return Err(Problem::configuration(what, format!("Give one of their paths: {paths}")));
    }
    Ok(newest.clone())
}

/// The arguments are names if none of them can be a path, and the configuration has queries.
fn config_for_names(flags: &Flags) -> Result<Option<Config>, Problem> {
    let is_name = |argument: &String| {
        let is_checkpoint_here = Path::new(argument).join("offsets").exists();
        !argument.contains(['/', '*', '?', '[', '{']) && !is_checkpoint_here
    };
    let names = &flags.checkpoints;
    if names.is_empty() || !names.iter().all(is_name) {
        return Ok(None);
    }
    let mut config = Config::load_any(&Flags { checkpoints: Vec::new(), ..flags.clone() }, false)?;
    if config.queries.is_empty() {
        return Ok(None);
    }
    // A glob's matches get their names only from a scan, so such a name needs every query.
    let is_table = |name: &String| {
        config.queries.iter().any(|query| query.name == *name && !query.checkpoint.is_glob())
    };
    if names.iter().all(is_table) {
        config.queries.retain(|query| names.contains(&query.name));
    }
    Ok(Some(config))
}

/// The query's, the job's and the group's. The checkpoint is read only if one needs its topics.
async fn names_of(query: &Query, found: &Match, store: &Store) -> [Option<String>; 3] {
    let rules = query.rules_for(&found.location);
    let mut names = query.names_for(found, &rules);
    if (names.is_unnamed || rules.group.needs_topics())
        && let Ok(checkpoint) = Reader::new(store.clone(), found.location.clone()).read().await
    {
        let offsets = rules.selection().merge(checkpoint.position());
        names.topics = join_topics(&by_topic(&offsets).into_keys().collect());
    }
    let group = rules.group.render_group(&names);
    [Some(names.name.clone()), names.job(), group]
}

fn explain_unknown(name: &str, mut known: Vec<String>, failed_scan: Option<&Problem>) -> Problem {
    if let Some(problem) = failed_scan {
        let what = format!("no query named {name} was found, perhaps because {}", problem.what);
        return Problem::new(problem.reason, what, &problem.next);
    }
    known.sort_by_cached_key(|it| (!it.contains(name), strsim::damerau_levenshtein(it, name)));
    Problem::new(
        Reason::CheckpointMissing,
        format!("no query, job or group of the configuration is named {name}"),
        format!("Write ./{name} for a folder, or choose one of: {}", few(known)),
    )
}
