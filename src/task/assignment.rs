//! One task's work: this query to this group.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use crate::checkpoint::Reader;
use crate::config::{Query, Rules};
use crate::problem::Problem;
use crate::store::{Location, Stores};
use crate::text::printable;

#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub name: String,
    pub group: String,
    pub origin: Origin,
    pub rules: Arc<Rules>,
}

/// Where the query's position comes from.
#[derive(Debug, PartialEq)]
pub enum Origin {
    Checkpoint { location: Location, query: Arc<Query> },
    Listener { query_id: String },
}

/// A cluster's name and a group's.
pub type Key = (String, String);

impl Assignment {
    pub fn new(name: String, origin: Origin, rules: &Arc<Rules>) -> Arc<Self> {
        Arc::new(Self { group: rules.group.render(&name), name, origin, rules: rules.clone() })
    }

    pub fn key(&self) -> Key {
        (self.rules.cluster.clone(), self.group.clone())
    }

    pub fn location(&self) -> Option<&Location> {
        match &self.origin {
            Origin::Checkpoint { location, .. } => Some(location),
            Origin::Listener { .. } => None,
        }
    }

    /// `None` for a query that only its listener tells of.
    pub fn reader(&self, stores: &Stores) -> Result<Option<Reader>, Problem> {
        let Origin::Checkpoint { location, query } = &self.origin else { return Ok(None) };
        Ok(Some(Reader::new(stores.open(query.checkpoint.root())?, location.clone())))
    }

    pub fn is_retired(&self, last_active: SystemTime, now: SystemTime) -> bool {
        let Origin::Checkpoint { query, .. } = &self.origin else { return false };
        query.retire_after.is_some_and(|limit| last_active + limit < now)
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
