//! The clients that tasks share. A reload replaces only those whose settings changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracing::info;

use crate::config::Config;
use crate::kafka::Cluster;
use crate::problem::Problem;
use crate::store::Stores;

pub struct Services {
    pub config: Config,
    pub stores: Arc<Stores>,
    clusters: BTreeMap<String, Arc<Cluster>>,
}

impl Services {
    pub fn new(config: Config, before: Option<&Self>) -> Result<Self, Problem> {
        let stores = match before.filter(|before| before.config.stores == config.stores) {
            Some(before) => before.stores.clone(),
            None => Arc::new(Stores::new(&config.stores)?),
        };
        let mut clusters = BTreeMap::new();
        for (name, settings) in &config.clusters {
            let unchanged =
                before.filter(|before| before.config.clusters.get(name) == Some(settings));
            let cluster = match unchanged.and_then(|before| before.cluster(name)) {
                Some(cluster) => cluster.clone(),
                None => {
                    settings.notes().iter().for_each(|note| info!(cluster = name, "{note}"));
                    Arc::new(Cluster::new(settings, &config.idle_group(name))?)
                }
            };
            clusters.insert(name.clone(), cluster);
        }
        Ok(Self { config, stores, clusters })
    }

    pub fn cluster(&self, name: &str) -> Option<&Arc<Cluster>> {
        self.clusters.get(name)
    }
}
