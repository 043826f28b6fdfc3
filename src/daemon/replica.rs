//! This replica's share of the groups, and what it knows of its peers.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tracing::info;

use super::plan::Owner;
use crate::config::Replicas;
use crate::kafka::{Seat, Share};
use crate::problem::{Problem, Reason};
use crate::task::Identity;
use crate::text::few;

const JOIN_AGAIN_AFTER: Duration = Duration::from_secs(10);
/// A replica that has had no share for this long takes it that nobody has.
const TIME_TO_JOIN: Duration = Duration::from_secs(15);

pub struct Replica {
    settings: Replicas,
    seat: Result<Box<dyn Seat>, Problem>,
    joined_at: Instant,
    pub share: Share,
    /// While it has no share: since when, and the one that it had.
    lost: Option<(Instant, Share)>,
}

impl Replica {
    /// `listening` is the address of this daemon's page.
    pub fn update(
        before: Option<Self>,
        settings: &Replicas,
        listening: Option<SocketAddr>,
        join: impl FnOnce(&str) -> Result<Box<dyn Seat>, Problem>,
    ) -> Self {
        let (now, mut had, mut lost) = (Instant::now(), Share::default(), None);
        let kept = before.and_then(|it| {
            (had, lost) = (it.share, it.lost);
            let is_current = it.seat.is_ok() || now < it.joined_at + JOIN_AGAIN_AFTER;
            (is_current && it.settings == *settings).then_some((it.seat, it.joined_at))
        });
        let (seat, joined_at) = kept.unwrap_or_else(|| {
            let address = settings.advertise.or_else(|| reachable_at(listening?));
            let address = address.map(|it| it.to_string()).unwrap_or_default();
            // Kafka shows each member's client id to the others. The number tells twins apart.
            (join(&format!("{}@{address}@{:x}", settings.fingerprint, fastrand::u32(..))), now)
        });
        let share = match &seat {
            Ok(seat) => seat.share(),
            Err(problem) => Share { problem: Some(problem.clone()), ..Share::default() },
        };
        if share.problem.is_none() && (&share.partitions, share.of) != (&had.partitions, had.of) {
            info!(partitions = ?share.partitions, of = share.of, "this replica's share changed");
        }
        let lost = lost.or(Some((now, had))).filter(|_| share.partitions.is_empty());
        Self { settings: settings.clone(), seat, joined_at, share, lost }
    }

    pub fn owners(&self) -> impl Fn(&str) -> Owner {
        let is_alone = self.why_alone().is_some();
        let lately = self.lost.as_ref().filter(|(at, _)| at.elapsed() < TIME_TO_JOIN);
        move |group| match lately {
            _ if self.share.has(group) => Owner::Us,
            _ if is_alone => Owner::Unknown,
            Some((_, had)) if had.has(group) => Owner::Unknown,
            _ => Owner::Peer,
        }
    }

    /// The address of each peer whose queries this replica does not show itself, if it has one.
    pub fn peers(&self) -> Vec<Option<SocketAddr>> {
        let peers = self.share.others.iter().filter(|_| self.why_alone().is_none());
        peers.map(|name| name.split('@').nth(1)?.parse().ok()).collect()
    }

    pub fn trouble(&self) -> Option<(Identity, Problem)> {
        let Replicas { group, cluster, .. } = &self.settings;
        let identity =
            Identity { name: group.clone(), cluster: cluster.clone(), ..Identity::default() };
        Some((identity, self.why_alone().or(self.share.problem.clone())?))
    }

    /// Why this replica cannot count on the others to judge the rest of its jobs.
    fn why_alone(&self) -> Option<Problem> {
        let (Replicas { group, fingerprint, .. }, Share { others, of, problem, .. }) =
            (&self.settings, &self.share);
        let strangers =
            few(others.iter().filter(|name| name.split('@').next() != Some(fingerprint)));
        if !strangers.is_empty() {
            return Some(Problem::configuration(
                format!(
                    "group {group} has members whose queries differ from this replica's, so it judges every job, but commits only for its share: {strangers}"
                ),
                "This passes with a rollout or a reload. Otherwise give all replicas the same queries, and each deployment a replicas.group of its own",
            ));
        }
        let is_spare = others.len() >= (*of).max(1);
        self.lost.as_ref().filter(|(at, _)| at.elapsed() >= TIME_TO_JOIN && !is_spare)?;
        let problem = problem.clone().unwrap_or_else(|| {
            let next = "Check that the group has a coordinator: kafka-consumer-groups.sh --describe --state";
            Problem::new(Reason::KafkaUnavailable, format!("group {group} gives it no share"), next)
        });
        Some(problem.within("this replica judges every job, but commits nothing"))
    }

    /// Also ends when it is time to join again, or to stop waiting for a share.
    pub async fn changed(&mut self) {
        let given_up_at = self.lost.as_ref().map(|(at, _)| *at + TIME_TO_JOIN);
        match (&mut self.seat, given_up_at.filter(|at| *at > Instant::now())) {
            (Err(_), _) => sleep_until(self.joined_at + JOIN_AGAIN_AFTER).await,
            (Ok(seat), Some(at)) => _ = tokio::time::timeout_at(at, seat.changed()).await,
            (Ok(seat), None) => seat.changed().await,
        }
    }

    pub async fn leave(self) {
        if let Ok(seat) = self.seat {
            seat.leave().await;
        }
    }
}

/// For a daemon that listens on every interface, the address of the one with the default route.
/// Connecting a UDP socket only asks the kernel, and sends nothing.
fn reachable_at(listening: SocketAddr) -> Option<SocketAddr> {
    let own = |(any, far): (&str, &str)| {
        let socket = UdpSocket::bind(any).ok()?;
        socket.connect(far).ok()?;
        Some(SocketAddr::new(socket.local_addr().ok()?.ip(), listening.port()))
    };
    match listening.ip().is_unspecified() {
        true => {
            [("0.0.0.0:0", "192.0.2.1:9"), ("[::]:0", "[2001:db8::1]:9")].into_iter().find_map(own)
        }
        false => Some(listening),
    }
}
