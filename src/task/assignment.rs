//! One task's work: this query to this group.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use tracing::{Span, error_span};

use super::role::{Duty, Role};
use super::trace::Presence;
use crate::config::{Names, Rules};
use crate::group::{GlobTag, Stored};
use crate::problem::{Problem, Reason};
use crate::store::{Location, Pattern};
use crate::text::{printable, quoted};

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub identity: Arc<Identity>,
    pub origin: Origin,
    pub rules: Arc<Rules>,
    pub role: Arc<Role>,
}

/// What every view calls a query by.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Identity {
    pub name: String,
    /// While evidence has not settled it, the candidates with commas between them.
    pub cluster: String,
    /// `None` for whatever feeds no group, such as a glob with a problem or an old release.
    pub group: Option<String>,
    /// A location or a glob.
    pub checkpoint: String,
    /// What `{job}` stands for. `None` while it depends on topics that are not known.
    pub job: Option<Box<str>>,
    /// The user's, in order of name.
    pub labels: Box<[(String, String)]>,
    pub max_lag: Option<Duration>,
    /// Why this is taken for the job's cluster, if the configuration does not say so.
    pub evidence: Option<Box<str>>,
}

/// Where the query's position comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Checkpoint { location: Location, found_by: Arc<Pattern>, presence: Arc<Presence> },
    Listener { query_id: String },
}

/// A cluster's name and a group's.
pub type Key = (String, String);

impl Assignment {
    /// It has no group yet if its template needs topics that are not known.
    pub fn new(names: &Names, origin: Origin, rules: Arc<Rules>) -> Arc<Self> {
        let labels = rules.labels.iter().filter_map(|(label, template)| {
            Some((label.clone(), template.render(names).filter(|value| !value.is_empty())?))
        });
        let identity = Identity {
            name: names.name.clone(),
            cluster: rules.clusters.join(","),
            group: rules.group.render_group(names),
            checkpoint: origin.to_string(),
            job: names.job().map(Into::into),
            labels: labels.collect(),
            max_lag: rules.max_lag,
            evidence: None,
        };
        static USUAL: LazyLock<Arc<Role>> = LazyLock::new(Arc::default);
        Arc::new(Self { identity: Arc::new(identity), origin, rules, role: USUAL.clone() })
    }

    /// Most keep the role that they begin with, and then nothing is copied.
    pub fn with_role(mut self: Arc<Self>, role: Role) -> Arc<Self> {
        if role != *self.role {
            Arc::make_mut(&mut self).role = Arc::new(role);
        }
        self
    }

    pub fn group(&self) -> &str {
        self.identity.group.as_deref().unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        (self.identity.cluster.clone(), self.group().into())
    }

    /// It shows its group only while it stands for it.
    pub fn shown_identity(&self) -> Arc<Identity> {
        match self.role.duty {
            Duty::Feed | Duty::Shadow => self.identity.clone(),
            _ => Arc::new(Identity { group: None, ..(*self.identity).clone() }),
        }
    }

    pub fn location(&self) -> Option<&Location> {
        match &self.origin {
            Origin::Checkpoint { location, .. } => Some(location),
            Origin::Listener { .. } => None,
        }
    }

    pub fn presence(&self) -> Option<&Arc<Presence>> {
        match &self.origin {
            Origin::Checkpoint { presence, .. } => Some(presence),
            Origin::Listener { .. } => None,
        }
    }

    pub fn found_by(&self) -> Option<&Pattern> {
        match &self.origin {
            Origin::Checkpoint { found_by, .. } => Some(found_by),
            Origin::Listener { .. } => None,
        }
    }

    /// What its mark says beside the judge's memory.
    pub fn stored(&self) -> Stored {
        let glob = self.found_by().map(|it| GlobTag::of(&it.to_string())).unwrap_or_default();
        Stored { glob, is_fork: self.role.is_fork, ..Stored::default() }
    }

    /// Whether a glob found it, and it has had no batch for `retire_after`.
    pub fn is_long_silent(&self, last_active: Option<SystemTime>, now: SystemTime) -> bool {
        self.is_from_glob()
            && last_active.is_some_and(|last| last + self.rules.retire_after() < now)
    }

    pub fn is_from_glob(&self) -> bool {
        self.found_by().is_some_and(Pattern::is_glob)
    }

    /// For a checkpoint, called `what`, that has left this group behind.
    pub fn missing(&self, what: &str) -> Problem {
        let glob = self.found_by().map(Pattern::to_string).unwrap_or_default();
        Problem::new(
            Reason::CheckpointMissing,
            format!("{what} is no longer among the matches of {glob}"),
            format!(
                "Restore it before the job starts, or Spark may skip every record that waits. If the job is gone for good, run: spark-offset-sync forget -- {}",
                quoted(self.group())
            ),
        )
    }
}

impl Identity {
    pub fn is_called(&self, name: &str) -> bool {
        [Some(&*self.name), self.job.as_deref(), self.group.as_deref()].contains(&Some(name))
    }

    /// At the level of errors, so that no log level hides which query a line is about. A span takes
    /// half a kilobyte, so a task has one only while it works.
    pub fn span(&self) -> Span {
        let group = self.group.as_deref().map(|group| tracing::field::display(printable(group)));
        error_span!("sync", query = %printable(&self.name), group, cluster = %printable(&self.cluster))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checkpoint { location, .. } => location.fmt(f),
            Self::Listener { query_id } => write!(f, "listener:{}", printable(query_id)),
        }
    }
}
