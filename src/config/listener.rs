//! The `[listener]` self.

use std::sync::Arc;
use std::time::Duration;

use super::file::{File, ListenerTable};
use super::flags::Flags;
use super::query::SharedLayers;
use super::rules::Rules;
use crate::problem::Problem;
use crate::secret::Secret;

const MAX_QUERIES: usize = 1000;
const SHORTEST_TOKEN: usize = 16;

/// What is taken from Spark's listener.
#[derive(Clone, Debug)]
pub struct Listener {
    pub token: Secret,
    pub max_queries: usize,
    /// How to commit a query whose checkpoint is not watched, if that is allowed.
    pub unwatched: Option<Arc<Rules>>,
    /// A query that has not reported for this long is forgotten.
    pub retire_after: Duration,
}

impl ListenerTable {
    pub fn resolve(
        &self,
        flags: &Flags,
        file: &File,
        shared: &SharedLayers,
    ) -> Result<Listener, Problem> {
        let refuse = |key, what, next| file.locate(Problem::configuration(what, next), key);
        if file.replicas.is_some() {
            let what =
                "cannot be combined with [replicas], since an event reaches only one of them";
            return Err(refuse("listener", what, "Remove one of the two tables"));
        }
        if flags.listen.is_none() && file.listen.is_none() {
            let what = "its events need an address to arrive at";
            return Err(refuse("listener", what, "Set `listen` as well"));
        }
        let is_usable = |token: &Secret| {
            token.expose().len() >= SHORTEST_TOKEN
                && token.expose().bytes().all(|byte| byte.is_ascii_graphic())
        };
        let token = self.token.clone().filter(is_usable).ok_or_else(|| {
            let what = "the token must be at least 16 ASCII characters, without spaces";
            refuse("listener.token", what, "Make one with: openssl rand -hex 24")
        })?;
        if self.commit_unwatched {
            file.default_cluster()
                .map_err(|problem| file.locate(problem, "listener.commit_unwatched"))?;
        }
        Ok(Listener {
            token,
            max_queries: self.max_queries.map_or(MAX_QUERIES, |limit| limit.get() as usize),
            unwatched: self.commit_unwatched.then(|| Arc::new(shared.rules())),
            retire_after: shared.rules().retire_after(),
        })
    }
}
