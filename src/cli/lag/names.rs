//! Lets a query's name stand where a checkpoint's path would.

use std::path::Path;

use crate::config::{Config, Flags};
use crate::problem::{Problem, Reason};
use crate::report::{QueryStatus, Report};
use crate::text::few;

/// The queries that were asked for by name. Without any, all are meant.
#[derive(Default)]
pub struct Names(Vec<String>);

impl Names {
    /// The arguments are names if none of them can be a path, and the configuration has queries.
    pub fn load_config(flags: &Flags) -> Result<(Config, Self), Problem> {
        if !flags.checkpoints.is_empty()
            && flags.checkpoints.iter().all(|it| is_name(it))
            && let Some(config) =
                Config::load_if_any(&Flags { checkpoints: Vec::new(), ..flags.clone() })?
            && !config.queries.is_empty()
        {
            let names = Self(flags.checkpoints.clone());
            return Ok((names.narrow(config), names));
        }
        Ok((Config::load(flags)?, Self::default()))
    }

    /// Takes the other queries out of the report. Returns why a name is not in it.
    pub fn keep_in(&self, report: &mut Report) -> Option<Problem> {
        let is_absent = |name: &&String| !report.queries.iter().any(|it| name_of(it) == *name);
        let unknown = self.0.iter().find(is_absent).map(|name| explain_unknown(name, report));
        report.queries.retain(|query| self.0.is_empty() || self.0.contains(name_of(query)));
        unknown
    }

    /// A glob's matches get their names only from a scan, so such a name needs every query.
    fn narrow(&self, mut config: Config) -> Config {
        let is_table = |name: &String| {
            config.queries.iter().any(|query| query.name == *name && !query.checkpoint.is_glob())
        };
        if self.0.iter().all(is_table) {
            config.queries.retain(|query| self.0.contains(&query.name));
        }
        config
    }
}

fn is_name(argument: &str) -> bool {
    let is_checkpoint_here = Path::new(argument).join("offsets").exists();
    !argument.contains(['/', '*', '?', '[', '{']) && !is_checkpoint_here
}

fn name_of(query: &QueryStatus) -> &String {
    &query.facts.published.identity.name
}

fn explain_unknown(name: &str, report: &Report) -> Problem {
    let of_globs = report.queries.iter().filter(|it| it.facts.published.identity.group.is_none());
    let mut problems = of_globs.filter_map(|query| query.problem.as_ref());
    if let Some(problem) = problems.find(|problem| problem.reason.is_about_checkpoint()) {
        let what = format!("no query named {name} was found, perhaps because {}", problem.what);
        return Problem::new(problem.reason, what, &problem.next);
    }
    let mut known: Vec<_> = report.queries.iter().map(name_of).collect();
    known.sort_by_cached_key(|it| (!it.contains(name), strsim::damerau_levenshtein(it, name)));
    Problem::new(
        Reason::CheckpointMissing,
        format!("no query of the configuration is named {name}"),
        format!("Write ./{name} for a folder, or choose one of: {}", few(known)),
    )
}
