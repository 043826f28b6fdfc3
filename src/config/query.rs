//! One `[queries.NAME]` table or command-line checkpoint, and the overrides that apply within it.

use std::sync::Arc;

use super::file::File;
use super::flags::Flags;
use super::names::{Names, job_from_path, name_from_path};
use super::rules::{Layer, Rules, keys_as_text};
use crate::problem::Problem;
use crate::store::{self, Bounds, Exclusions, Location, Match, Pattern};

const MAX_DEPTH: u8 = 4;
const NAMING_KEYS: [&str; 5] = ["group", "cluster", "exclude", "max_depth", "newest_wins"];

/// One checkpoint, or a glob over many.
#[derive(Debug)]
pub struct Query {
    /// The table's name, or one from the path. A glob's matches have names of their own.
    pub name: String,
    pub checkpoint: Arc<Pattern>,
    /// The rules of a checkpoint that no override covers.
    pub rules: Arc<Rules>,
    /// For a checkpoint on the command line: the file's queries, whose settings it gets wherever
    /// they cover it.
    pub stands_in_for: Vec<Arc<Query>>,
    /// What `{job}` is where no wildcard gives it.
    job: String,
    own: Layer,
    shared: Arc<SharedLayers>,
}

/// The layers above and below every query's own.
#[derive(Debug)]
pub struct SharedLayers {
    flags: Layer,
    /// The most specific comes first.
    pub overrides: Vec<Override>,
    defaults: Layer,
}

#[derive(Debug)]
pub struct Override {
    pub checkpoint: Pattern,
    pub layer: Layer,
}

impl SharedLayers {
    pub fn new(flags: &Flags, file: &File) -> Result<Arc<Self>, Problem> {
        if file.defaults.contains_key("checkpoint") {
            let problem =
                Problem::configuration("is not a default", "Move it to a [queries.NAME] table");
            return Err(file.locate(problem, "defaults.checkpoint"));
        }
        let mut overrides = Vec::new();
        for (name, table) in &file.overrides {
            let layer = Layer::of_table(table, &format!("overrides.{name}"), file)?;
            overrides.push(Override { checkpoint: layer.checkpoint(file)?, layer });
        }
        overrides.sort_by_key(|it| std::cmp::Reverse(it.checkpoint.specificity()));
        let (mut defaults, all) = (file.defaults.clone(), file.clusters.keys().cloned());
        defaults.entry("cluster".into()).or_insert_with(|| Vec::from_iter(all).into());
        let defaults = Layer::of_table(&defaults, "defaults", file)?;
        Ok(Arc::new(Self { flags: Layer::of_flags(flags)?, overrides, defaults }))
    }

    /// For a query that has no table and no checkpoint.
    pub fn rules(&self) -> Rules {
        Rules::from_layers(&[&self.flags, &self.defaults])
    }
}

impl Query {
    /// The file's queries or, in their place, the checkpoints on the command line.
    pub fn all(
        flags: &Flags,
        file: &File,
        shared: &Arc<SharedLayers>,
    ) -> Result<Vec<Arc<Self>>, Problem> {
        let mut configured = Vec::new();
        for (name, table) in &file.queries {
            let own = Layer::of_table(table, &format!("queries.{name}"), file)?;
            let query = Self::new(Some(name), own.checkpoint(file)?, own, shared)?;
            query.refuse_missing_wildcards().map_err(|it| file.locate(it, &query.own.table))?;
            configured.push(Arc::new(query));
        }
        if flags.checkpoints.is_empty() {
            return unless_sharing_groups(configured);
        }
        let mut chosen = Vec::<Arc<Self>>::new();
        for checkpoint in &flags.checkpoints {
            let pattern = Pattern::parse(checkpoint)?;
            let is_it = |query: &Arc<Self>| *query.checkpoint == pattern;
            match (chosen.iter().any(is_it), configured.iter().any(is_it)) {
                (true, _) => {}
                (_, true) => chosen.extend(configured.iter().filter(|it| is_it(it)).cloned()),
                _ => chosen.push(Arc::new(Self::on_command_line(pattern, &configured, shared)?)),
            }
        }
        name_twins_apart(&mut chosen);
        unless_sharing_groups(chosen)
    }

    pub fn rules_for(&self, location: &Location) -> Arc<Rules> {
        let overridden = |_| Arc::new(Rules::from_layers(&self.layers_for(location)));
        self.covering(location).next().map_or_else(|| self.rules.clone(), overridden)
    }

    /// The table's own keys, as TOML.
    pub fn keys_as_text(&self) -> String {
        keys_as_text(&[&self.own])
    }

    /// Whatever decides which checkpoints it finds, and which groups they get.
    pub fn naming_as_text(&self) -> String {
        let SharedLayers { flags, overrides, defaults } = &*self.shared;
        let own = [flags, &self.own, defaults].map(|layer| (&*self.checkpoint, layer));
        let mut text = format!("{} {}\n", self.name, self.checkpoint);
        for (place, layer) in overrides.iter().map(|it| (&it.checkpoint, &it.layer)).chain(own) {
            let keys = NAMING_KEYS.into_iter().filter_map(|key| layer.keys.get_key_value(key));
            text.extend(keys.map(|(key, value)| format!("{place} {key} {value}\n")));
        }
        text
    }

    /// Without the topics.
    pub fn names_for(&self, found: &Match, rules: &Rules) -> Names {
        if self.checkpoint.is_glob() {
            return Names::of_match(found, &self.name, rules.newest_wins);
        }
        Names { stem: self.job.clone(), ..Names::plain(&self.name) }
    }

    /// What this query's placeholders stood for, if it may have named the group.
    pub fn stem_of<'a>(&self, group: &'a str) -> Option<&'a str> {
        let overridden = self.overrides().iter().filter(|it| it.layer.keys.contains_key("group"));
        let mut templates = overridden.map(|it| &it.layer.rules.group).chain([&self.rules.group]);
        templates.find_map(|template| template.stem_of(group))
    }

    /// Where the checkpoint probably lay that fed this group. `None` if a scan would not look there.
    pub fn guess_match(&self, group: &str) -> Option<Match> {
        let found =
            self.match_path(&self.checkpoint.filled_with(self.stem_of(group)?.split('.')))?;
        let rules = self.rules_for(&found.location);
        let own_group = rules.group.render_group(&self.names_for(&found, &rules));
        (self.checkpoint.is_glob() || own_group.as_deref() == Some(group)).then_some(found)
    }

    /// The match that a scan would make of a checkpoint at this location.
    pub fn match_path(&self, location: &Location) -> Option<Match> {
        store::match_path(&self.checkpoint, self, location)
    }

    /// Every cluster that one of this query's checkpoints may be given.
    pub fn clusters(&self) -> Vec<&String> {
        let root = self.checkpoint.root();
        let overrides =
            self.shared.overrides.iter().filter(|it| it.checkpoint.root().overlaps(root));
        let overridden = overrides.flat_map(|it| &it.layer.rules.clusters);
        let inherited = self.stands_in_for.iter().flat_map(|query| query.clusters());
        self.rules.clusters.iter().chain(overridden).chain(inherited).collect()
    }

    /// Each entry of an `exclude` that has matched no folder in any scan so far, with its table.
    pub fn unused_exclusions(&self) -> impl Iterator<Item = (&str, &str)> {
        let layers = self.overrides().iter().map(|it| &it.layer);
        layers.chain([&self.own, &self.shared.defaults]).flat_map(|layer| {
            layer.rules.exclude.iter().flat_map(Exclusions::unused).map(|it| (&*layer.table, it))
        })
    }

    pub fn overrides(&self) -> &[Override] {
        &self.shared.overrides
    }

    fn new(
        name: Option<&str>,
        checkpoint: Pattern,
        own: Layer,
        shared: &Arc<SharedLayers>,
    ) -> Result<Self, Problem> {
        let rules = Rules::from_layers(&[&shared.flags, &own, &shared.defaults]);
        let job = name.map(Into::into).or_else(|| job_from_path(checkpoint.root(), 0));
        let name = match name.map(Into::into).or_else(|| name_from_path(checkpoint.root(), 0)) {
            Some(name) => name,
            None if !rules.group.needs_name() => {
                rules.group.render(&Names::plain("")).unwrap_or_else(|| checkpoint.to_string())
            }
            None if checkpoint.is_glob() && !rules.newest_wins => checkpoint.to_string(),
            None => {
                let what = format!("the path {checkpoint} leaves no name for the group");
                return Err(Problem::configuration(what, "Name the group with --group"));
            }
        };
        Ok(Self {
            job: job.unwrap_or_else(|| name.clone()),
            name,
            checkpoint: Arc::new(checkpoint),
            rules: Arc::new(rules),
            stands_in_for: Vec::new(),
            own,
            shared: shared.clone(),
        })
    }

    fn on_command_line(
        checkpoint: Pattern,
        configured: &[Arc<Self>],
        shared: &Arc<SharedLayers>,
    ) -> Result<Self, Problem> {
        let (root, is_glob) = (checkpoint.root(), checkpoint.is_glob());
        let may_cover = |query: &&Arc<Self>| match is_glob {
            true => query.checkpoint.root().overlaps(root),
            false => query.match_path(root).is_some(),
        };
        let stands_in_for: Vec<_> = configured.iter().filter(may_cover).cloned().collect();
        // A path that a glob covers needs no name and no cluster of its own.
        let query = match stands_in_for.first().filter(|_| !is_glob) {
            Some(glob) => Self::new(Some(&glob.name), checkpoint, glob.own.clone(), shared)?,
            None => Self::new(None, checkpoint, Layer::default(), shared)?,
        };
        if stands_in_for.is_empty() {
            query.refuse_missing_wildcards()?;
        }
        Ok(Self { stands_in_for, ..query })
    }

    fn refuse_missing_wildcards(&self) -> Result<(), Problem> {
        let has = self.checkpoint.wildcard_count();
        let overrides = self.overrides().iter().filter(|it| {
            self.match_path(it.checkpoint.root()).is_some()
                || self.checkpoint.is_glob()
                    && self.checkpoint.root().contains(it.checkpoint.root())
        });
        let needs =
            overrides.map(|it| it.layer.wildcards_needed()).chain([self.own.wildcards_needed()]);
        // A label in the defaults may well be meant for the globs alone.
        let needs = needs.fold(self.rules.group.wildcards_needed(), usize::max);
        if needs <= has {
            return Ok(());
        }
        Err(Problem::configuration(
            format!("{{{needs}}} stands for a wildcard that {} does not have", self.checkpoint),
            "Count the glob's wildcards from 1, or use {job}",
        ))
    }

    /// The clusters and the group of a checkpoint that is named outright.
    fn fixed_group(&self) -> Option<(Vec<String>, String)> {
        if self.checkpoint.is_glob() || !self.stands_in_for.is_empty() {
            return None;
        }
        let found = Match::exactly(self.checkpoint.root().clone());
        let rules = self.rules_for(&found.location);
        Some((rules.clusters.clone(), rules.group.render_group(&self.names_for(&found, &rules))?))
    }

    fn layers_for(&self, location: &Location) -> Vec<&Layer> {
        let SharedLayers { flags, defaults, .. } = &*self.shared;
        let overrides = self.covering(location).map(|it| &it.layer);
        [flags].into_iter().chain(overrides).chain([&self.own, defaults]).collect()
    }

    fn covering(&self, location: &Location) -> impl Iterator<Item = &Override> {
        self.shared.overrides.iter().filter(|it| it.checkpoint.covers(location))
    }
}

impl Bounds for Query {
    fn max_depth(&self, folder: &Location) -> usize {
        let depth = self.layers_for(folder).iter().find_map(|layer| layer.rules.max_depth);
        depth.unwrap_or(MAX_DEPTH).into()
    }

    fn excludes(&self, folder: &Location) -> bool {
        let overrides = self.covering(folder).map(|it| (&it.layer, it.checkpoint.root()));
        let inherited =
            [&self.own, &self.shared.defaults].map(|layer| (layer, self.checkpoint.root()));
        let mut layers = overrides.chain(inherited);
        layers.find_map(|(layer, root)| Some(layer.rules.exclude.as_ref()?.excludes(root, folder)))
            == Some(true)
    }
}

/// Paths on the command line that would share a group get the names of their parent folders too.
fn name_twins_apart(queries: &mut [Arc<Query>]) {
    for parents in 1..=MAX_DEPTH.into() {
        let groups = Vec::from_iter(queries.iter().map(|query| query.fixed_group()));
        for (query, group) in queries.iter_mut().zip(&groups) {
            let is_twin = group.is_some() && groups.iter().filter(|it| *it == group).count() > 1;
            // One that the file names is shared with it, and keeps its name.
            if let Some(query) = Arc::get_mut(query).filter(|_| is_twin) {
                let root = query.checkpoint.root();
                query.name = name_from_path(root, parents).unwrap_or_default();
                query.job = job_from_path(root, parents).unwrap_or_default();
            }
        }
    }
}

/// A glob's matches are not known yet, so they are checked as they are found.
fn unless_sharing_groups(queries: Vec<Arc<Query>>) -> Result<Vec<Arc<Query>>, Problem> {
    let mut owners = std::collections::HashMap::new();
    for query in &queries {
        let Some((clusters, group)) = query.fixed_group() else { continue };
        if let Some(first) = owners.insert((clusters, group.clone()), &query.checkpoint) {
            return Err(Problem::configuration(
                format!("{first} and {} would share the group {group}", query.checkpoint),
                "Give each a [queries.NAME] table with a name or `group` of its own",
            ));
        }
    }
    Ok(queries)
}
