//! The group in which replicas meet. As in Kafka, a share is taken from one before another gets it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::kafka::Seat;
use crate::kafka::Share;
use crate::problem::Problem;

const PARTITIONS: usize = 4;
/// One heartbeat.
const REBALANCE: Duration = Duration::from_millis(500);
const SESSION: Duration = Duration::from_secs(8);

#[derive(Clone, Default)]
pub struct Coordinator(pub Arc<Mutex<Members>>);

#[derive(Default)]
pub struct Members {
    seats: BTreeMap<usize, watch::Sender<Share>>,
    names: BTreeMap<usize, String>,
    /// Nobody has a share.
    pub is_down: bool,
    generation: usize,
    pub joins_to_refuse: usize,
}

impl Coordinator {
    pub fn join(&self, daemon: usize, name: &str) -> Result<Box<dyn Seat>, Problem> {
        let (seat, share) = watch::channel(Share::default());
        {
            let mut members = self.0.lock();
            if let Some(left) = members.joins_to_refuse.checked_sub(1) {
                members.joins_to_refuse = left;
                return Err(Problem::configuration("cannot create a client", "Wait"));
            }
            members.seats.insert(daemon, seat);
            members.names.insert(daemon, name.into());
        }
        self.rebalance(REBALANCE);
        Ok(Box::new(FakeSeat { coordinator: self.clone(), daemon, share, has_left: false }))
    }

    /// Each rebalance moves every partition that it can.
    pub fn rebalance(&self, after: Duration) {
        let generation = {
            let mut members = self.0.lock();
            members.generation += 1;
            members.deal(false);
            members.generation
        };
        let members = self.0.clone();
        tokio::spawn(async move {
            sleep(after).await;
            let members = members.lock();
            if members.generation == generation {
                members.deal(true);
            }
        });
    }

    fn remove(&self, daemon: usize, after: Duration) {
        self.0.lock().seats.remove(&daemon);
        self.rebalance(after);
    }
}

impl Members {
    fn deal(&self, may_add: bool) {
        for (place, (daemon, seat)) in self.seats.iter().enumerate() {
            let others =
                self.seats.keys().filter(|it| *it != daemon).map(|it| self.names[it].clone());
            let own =
                (0..PARTITIONS).filter(|it| (it + self.generation) % self.seats.len() == place);
            seat.send_modify(|share| {
                let own =
                    own.map(|it| it as i32).filter(|it| may_add || share.partitions.contains(it));
                *share = Share {
                    partitions: own.filter(|_| !self.is_down).collect(),
                    of: PARTITIONS,
                    others: others.collect(),
                    problem: None,
                };
            });
        }
    }
}

struct FakeSeat {
    coordinator: Coordinator,
    daemon: usize,
    share: watch::Receiver<Share>,
    has_left: bool,
}

#[async_trait]
impl Seat for FakeSeat {
    fn share(&self) -> Share {
        self.share.borrow().clone()
    }

    async fn changed(&mut self) {
        self.share.changed().await.unwrap();
    }

    async fn leave(mut self: Box<Self>) {
        self.has_left = true;
    }
}

impl Drop for FakeSeat {
    fn drop(&mut self) {
        self.coordinator.remove(self.daemon, if self.has_left { REBALANCE } else { SESSION });
    }
}
