//! One task's work: this query to this group.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use tracing::{Span, error_span};

use crate::checkpoint::Reader;
use crate::config::{Names, Rules};
use crate::group::Stored;
use crate::problem::Problem;
use crate::store::{Location, Pattern, Stores};
use crate::text::printable;

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub identity: Arc<Identity>,
    pub origin: Origin,
    pub rules: Arc<Rules>,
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

/// What the reader of a checkpoint tells the scan that found it.
#[derive(Debug, Default)]
pub struct Presence {
    is_unreadable: AtomicBool,
    is_synced: AtomicBool,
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
            job: names.job.as_deref().map(Into::into),
            labels: labels.collect(),
            max_lag: rules.max_lag,
            evidence: None,
        };
        Arc::new(Self { identity: Arc::new(identity), origin, rules })
    }

    pub fn placed_on(&self, cluster: &str, evidence: &str) -> Arc<Self> {
        let (cluster, evidence) = (cluster.into(), Some(evidence.into()));
        let identity = Arc::new(Identity { cluster, evidence, ..(*self.identity).clone() });
        Arc::new(Self { identity, ..self.clone() })
    }

    pub fn group(&self) -> &str {
        self.identity.group.as_deref().unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        (self.identity.cluster.clone(), self.group().into())
    }

    /// How it is shown while it does not feed its group.
    pub fn identity_without_group(&self) -> Identity {
        Identity { group: None, ..(*self.identity).clone() }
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

    /// `None` for a query that only its listener tells of.
    pub fn reader(&self, stores: &Stores) -> Result<Option<Reader>, Problem> {
        let Origin::Checkpoint { location, found_by, .. } = &self.origin else { return Ok(None) };
        Ok(Some(Reader::new(stores.open(found_by.root())?, location.clone())))
    }

    /// What its mark says beside the judge's memory.
    pub fn stored(&self) -> Stored {
        Stored::default()
    }

    pub fn is_retired(&self, last_active: Option<SystemTime>, now: SystemTime) -> bool {
        let by_glob =
            matches!(&self.origin, Origin::Checkpoint { found_by, .. } if found_by.is_glob());
        by_glob && last_active.is_some_and(|last| last + self.rules.retire_after() < now)
    }
}

impl Identity {
    /// At the level of errors, so that no log level hides which query a line is about. A span takes
    /// half a kilobyte, so a task has one only while it works.
    pub fn span(&self) -> Span {
        let group = self.group.as_deref().map(|group| tracing::field::display(printable(group)));
        error_span!("sync", query = %printable(&self.name), group, cluster = %printable(&self.cluster))
    }
}

impl Presence {
    /// Only then does a scan have to look whether it is still a checkpoint.
    pub fn is_unreadable(&self) -> bool {
        self.is_unreadable.load(Ordering::Relaxed)
    }

    pub fn set_unreadable(&self, is_unreadable: bool) {
        self.is_unreadable.store(is_unreadable, Ordering::Relaxed);
    }

    /// Whether a task follows it and it is not retired, so that its deletion would be an incident.
    pub fn is_synced(&self) -> bool {
        self.is_synced.load(Ordering::Relaxed)
    }

    pub fn set_synced(&self, is_synced: bool) {
        self.is_synced.store(is_synced, Ordering::Relaxed);
    }
}

/// It is a channel, and no setting: what it says changes no assignment.
impl PartialEq for Presence {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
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
