//! One cluster, as its tasks share it.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::budget::Budget;
use crate::config::ClusterSettings;
use crate::kafka::{Groups, Logs, Sampler, Topics};
use crate::panics::spawn_vital;

pub struct Destination {
    pub name: String,
    pub bootstrap_server: String,
    pub groups: Arc<dyn Groups>,
    /// It follows no topic. Each task starts from a copy.
    pub logs: Logs,
    pub budget: Budget,
    /// One permit for each group that may have a member.
    pub member_places: Arc<Semaphore>,
    _sampling: AbortOnDropHandle<()>,
}

impl Destination {
    pub fn new(
        name: &str,
        settings: &ClusterSettings,
        groups: Arc<dyn Groups>,
        topics: Arc<dyn Topics>,
    ) -> Self {
        let sampler = Sampler::new(topics);
        Self {
            name: name.into(),
            bootstrap_server: settings.client.bootstrap_server().into(),
            groups,
            logs: Logs::new(sampler.clone(), settings.searches_by_time),
            budget: Budget::new(settings.max_commits_per_second, Instant::now()),
            member_places: Arc::new(Semaphore::new(settings.max_members.into())),
            _sampling: spawn_vital(sampler.run()),
        }
    }
}
