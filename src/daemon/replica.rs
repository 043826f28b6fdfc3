//! Narrows what is desired to this replica's share.

use tracing::info;

use super::desired::{Desired, Unassigned};
use crate::config::Replicas;
use crate::kafka::{Membership, Share};
use crate::problem::Problem;

/// Without `[replicas]`, its share is everything.
#[derive(Default)]
pub struct Replica(Option<(Replicas, Result<Membership, Problem>)>);

impl Replica {
    pub fn configure(&mut self, settings: Option<&Replicas>) {
        if self.0.as_ref().map(|(current, _)| current) != settings {
            self.0 = settings.map(|settings| {
                (
                    settings.clone(),
                    Membership::join(&settings.client, &settings.group, &settings.topic),
                )
            });
        }
    }

    pub fn share_of(&self, all: &Desired) -> Desired {
        let mut mine = all.clone();
        let Some((settings, membership)) = &self.0 else { return mine };
        let share = match membership {
            Ok(membership) => membership.share(),
            Err(problem) => Share { problem: Some(problem.clone()), ..Share::default() },
        };
        mine.tasks.retain(|(_, group), _| share.has(group));
        if let Some(problem) = share.problem {
            let replicas = Unassigned {
                name: settings.group.clone(),
                cluster: settings.cluster.clone(),
                checkpoint: String::new(),
            };
            mine.unassigned.insert(replicas, problem);
        }
        mine
    }

    pub async fn changed(&mut self) {
        let Some((_, Ok(membership))) = &mut self.0 else { return std::future::pending().await };
        membership.changed().await;
        if let Share { partitions, of, problem: None } = membership.share() {
            info!(?partitions, of, "this replica's share changed");
        }
    }

    pub async fn leave(self) {
        if let Some((_, Ok(membership))) = self.0 {
            membership.leave().await;
        }
    }
}
