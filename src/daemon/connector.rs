//! The daemon's one way to the world outside. A simulation gives it another.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{Config, Replicas};
use crate::group::Destination;
use crate::kafka::{Cluster, Membership, Seat};
use crate::problem::Problem;
use crate::store::Stores;

/// None of these waits for the network.
pub trait Connector: Send + Sync {
    fn stores(&self, config: &Config) -> Result<Stores, Problem>;

    fn destination(&self, config: &Config, cluster: &str) -> Result<Destination, Problem>;

    /// The other members see `name`.
    fn join(&self, replicas: &Replicas, name: &str) -> Result<Box<dyn Seat>, Problem>;
}

#[derive(Default)]
pub struct RealConnector {
    /// Clients that the caller has opened already, by their cluster's name.
    pub opened: BTreeMap<String, Arc<Cluster>>,
}

impl Connector for RealConnector {
    fn stores(&self, config: &Config) -> Result<Stores, Problem> {
        Stores::new(&config.stores)
    }

    fn destination(&self, config: &Config, name: &str) -> Result<Destination, Problem> {
        let settings = &config.clusters[name];
        let open =
            || Cluster::new(&settings.client, &config.idle_group(name), settings.connections);
        let cluster = self.opened.get(name).cloned().map_or_else(|| open().map(Arc::new), Ok)?;
        Ok(Destination::new(name, settings, cluster.clone(), cluster))
    }

    fn join(&self, it: &Replicas, name: &str) -> Result<Box<dyn Seat>, Problem> {
        Ok(Box::new(Membership::join(&it.client, &it.group, &it.topic, name)?))
    }
}
