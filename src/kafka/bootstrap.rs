//! Opens a cluster's clients, and notices when its bootstrap servers begin to lead to another one.
//!
//! A client uses them only to find the brokers, and then stays with those for as long as they are up.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::client::{Client, Purpose};
use super::security::ClientSettings;
use crate::problem::{Problem, Reason};

/// Each check costs a connection and a login.
const CHECK_EVERY: Duration = Duration::from_secs(120);

pub struct Bootstrap {
    pub settings: ClientSettings,
    idle_group: String,
    /// Of the cluster that the bootstrap servers last led to.
    cluster_id: Mutex<String>,
}

impl Bootstrap {
    /// `idle_group` is any group that the ACLs let us describe.
    pub fn new(settings: &ClientSettings, idle_group: &str) -> Arc<Self> {
        let (settings, idle_group) = (settings.clone(), idle_group.into());
        Arc::new(Self { settings, idle_group, cluster_id: Mutex::default() })
    }

    pub fn client(&self, purpose: Purpose) -> Result<Client, Problem> {
        Client::new(&self.settings, purpose, &self.idle_group)
    }

    /// Fails if a later client was led to another cluster than this one. To follow it would be a
    /// guess, since a job also stays on the old cluster until it is restarted.
    pub fn check(&self, client: &Client) -> Result<(), Problem> {
        let mut newest = self.cluster_id.lock();
        let Some((own, is_new)) = client.cluster_id() else { return Ok(()) };
        if is_new {
            newest.clone_from(&own);
        }
        if own == *newest {
            return Ok(());
        }
        Err(Problem::new(
            Reason::ClusterChanged,
            format!(
                "{} now leads to the cluster with id {newest}, and no longer to {own}",
                self.settings.bootstrap_server()
            ),
            "If the jobs have moved too, restart the daemon. If not, set bootstrap_server to brokers of the cluster that they read",
        ))
    }

    /// Never returns.
    pub async fn keep_checking(self: Arc<Self>) {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            if let Ok(client) = self.client(Purpose::Prompt) {
                client.wait_for_cluster_id().await;
                let _ = self.check(&client);
            }
        }
    }
}
