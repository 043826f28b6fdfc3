//! The clients that tasks share. A reload replaces only those whose settings changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracing::info;

use crate::config::Config;
use crate::kafka::Cluster;
use crate::problem::Problem;
use crate::store::Stores;
use crate::task::Destination;

pub struct Services {
    pub config: Config,
    pub stores: Arc<Stores>,
    pub(super) destinations: BTreeMap<String, Arc<Destination>>,
}

impl Services {
    pub fn new(config: Config, before: Option<&Self>) -> Result<Self, Problem> {
        let stores = match before.filter(|before| before.config.stores == config.stores) {
            Some(before) => before.stores.clone(),
            None => Arc::new(Stores::new(&config.stores)?),
        };
        let mut destinations = BTreeMap::new();
        for (name, settings) in &config.clusters {
            let destination = match before
                .filter(|before| before.config.clusters.get(name) == Some(settings))
            {
                Some(before) => before.destinations[name].clone(),
                None => {
                    settings.client.notes().iter().for_each(|note| info!(cluster = name, "{note}"));
                    let cluster = Cluster::new(
                        &settings.client,
                        &config.idle_group(name),
                        settings.connections,
                    )?;
                    let topics = cluster.topics();
                    Arc::new(Destination::new(settings, Arc::new(cluster), topics))
                }
            };
            destinations.insert(name.clone(), destination);
        }
        Ok(Self { config, stores, destinations })
    }
}
