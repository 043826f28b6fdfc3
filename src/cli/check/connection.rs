//! The steps that all of a cluster's queries share: reaching a broker and logging in.

use std::collections::BTreeSet;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep};

use super::list::{BROKER, LOGIN, Line};
use crate::kafka::security::ClientSettings;
use crate::kafka::{Cluster, Groups};
use crate::problem::{Problem, Reason};

/// Outlasts the deadline of a token endpoint or KDC, so that a silent one gets the blame.
const PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_millis(100);

pub struct Connection {
    pub cluster: Arc<Cluster>,
    pub is_usable: bool,
    pub lines: [Line; 2],
    group_names: OnceCell<BTreeSet<String>>,
}

impl Connection {
    pub async fn open(settings: &ClientSettings, idle_group: &str) -> Result<Self, Problem> {
        let cluster = Cluster::new(settings, idle_group, NonZeroU8::MIN)?;
        let deadline = Instant::now() + PATIENCE;
        let mut reached = cluster.reach().await;
        while reached.is_err()
            && cluster.context().diagnosis().is_none()
            && Instant::now() < deadline
        {
            sleep(PAUSE).await;
            reached = cluster.reach().await;
        }

        let answers = BROKER.ok(format!("{} answers", settings.bootstrap_server()));
        let lines = match reached.clone() {
            Ok(()) => {
                let user =
                    cluster.context().access().principal().map(|name| format!(", as {name}"));
                [answers, LOGIN.ok(settings.security() + &user.unwrap_or_default())]
            }
            Err(problem) if problem.reason != Reason::KafkaLogin => {
                [BROKER.failed(problem), LOGIN.skipped("needs a broker")]
            }
            Err(problem) if cluster.context().was_turned_down() => [answers, LOGIN.failed(problem)],
            Err(problem) => [BROKER.skipped("needs credentials to try"), LOGIN.failed(problem)],
        };
        let (cluster, group_names) = (Arc::new(cluster), OnceCell::new());
        Ok(Self { cluster, is_usable: reached.is_ok(), lines, group_names })
    }

    /// The brokers are asked only once, however many queries there are.
    pub async fn has_group(&self, name: &str) -> bool {
        let list = async || self.cluster.names().await.unwrap_or_default();
        self.group_names.get_or_init(list).await.contains(name)
    }
}
