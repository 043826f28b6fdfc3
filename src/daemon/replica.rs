//! This replica's share of the groups.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep_until};
use tracing::info;

use crate::config::Replicas;
use crate::kafka::{Membership, Share};
use crate::problem::Problem;
use crate::task::Identity;

const JOIN_AGAIN_AFTER: Duration = Duration::from_secs(10);

/// A place among the replicas.
#[async_trait]
pub trait Seat: Send + Sync {
    fn share(&self) -> Share;

    async fn changed(&mut self);

    async fn leave(self: Box<Self>);
}

#[async_trait]
impl Seat for Membership {
    fn share(&self) -> Share {
        self.share()
    }

    async fn changed(&mut self) {
        self.changed().await;
    }

    async fn leave(self: Box<Self>) {
        Membership::leave(*self).await;
    }
}

/// Without `[replicas]`, its share is everything.
#[derive(Default)]
pub struct Replica(Option<Joined>);

struct Joined {
    settings: Replicas,
    seat: Result<Box<dyn Seat>, Problem>,
    at: Instant,
}

impl Replica {
    pub fn configure(
        &mut self,
        settings: Option<&Replicas>,
        join: impl FnOnce(&Replicas) -> Result<Box<dyn Seat>, Problem>,
    ) {
        let is_current = |it: &&Joined| it.seat.is_ok() || it.at.elapsed() < JOIN_AGAIN_AFTER;
        if self.0.as_ref().filter(is_current).map(|it| &it.settings) != settings
            || settings.is_none()
        {
            self.0 = settings.map(|settings| Joined {
                settings: settings.clone(),
                seat: join(settings),
                at: Instant::now(),
            });
        }
    }

    /// `None` is everything.
    pub fn share(&self) -> Option<Share> {
        Some(match &self.0.as_ref()?.seat {
            Ok(seat) => seat.share(),
            Err(problem) => Share { problem: Some(problem.clone()), ..Share::default() },
        })
    }

    /// Why the replica may be getting no work.
    pub fn trouble(&self) -> Option<(Identity, Problem)> {
        let Replicas { group, cluster, .. } = &self.0.as_ref()?.settings;
        let identity =
            Identity { name: group.clone(), cluster: cluster.clone(), ..Identity::default() };
        Some((identity, self.share()?.problem?))
    }

    /// Also ends when it is time to try a failed join again.
    pub async fn changed(&mut self) {
        match &mut self.0 {
            None => std::future::pending().await,
            Some(Joined { seat: Err(_), at, .. }) => sleep_until(*at + JOIN_AGAIN_AFTER).await,
            Some(Joined { seat: Ok(seat), .. }) => {
                seat.changed().await;
                if let Share { partitions, of, problem: None } = seat.share() {
                    info!(?partitions, of, "this replica's share changed");
                }
            }
        }
    }

    pub async fn leave(self) {
        if let Some(Joined { seat: Ok(seat), .. }) = self.0 {
            seat.leave().await;
        }
    }
}
