//! The clients that tasks share. A reload replaces only those whose settings changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracing::info;

use super::connector::Connector;
use crate::config::Config;
use crate::group::Destination;
use crate::problem::Problem;
use crate::store::Stores;
use crate::task::Assignment;

pub struct Services {
    pub config: Config,
    pub stores: Arc<Stores>,
    pub destinations: BTreeMap<String, Arc<Destination>>,
}

impl Services {
    pub fn new(
        config: Config,
        connector: &dyn Connector,
        before: Option<&Self>,
    ) -> Result<Arc<Self>, Problem> {
        let stores = match before.filter(|before| before.config.stores == config.stores) {
            Some(before) => before.stores.clone(),
            None => Arc::new(connector.stores(&config)?),
        };
        let mut destinations = BTreeMap::new();
        for (name, settings) in &config.clusters {
            let unchanged = before.filter(|it| it.config.clusters.get(name) == Some(settings));
            let destination = match unchanged {
                Some(before) => before.destinations[name].clone(),
                None => {
                    settings.client.notes().iter().for_each(|note| info!(cluster = name, "{note}"));
                    Arc::new(connector.destination(&config, name)?)
                }
            };
            destinations.insert(name.clone(), destination);
        }
        Ok(Arc::new(Self { config, stores, destinations }))
    }

    /// A task whose cluster is not known asks none, so any will do for it.
    pub fn destination_of(&self, assignment: &Assignment) -> &Arc<Destination> {
        let known = self.destinations.get(&assignment.identity.cluster);
        known.unwrap_or_else(|| &self.destinations[&assignment.rules.clusters[0]])
    }
}
