//! Decides when a leader's silence is worth a warning.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

/// A cluster replaces a dead leader sooner than this, which is routine.
const GRACE: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct LeaderOutages {
    by_leader: HashMap<i32, Outage>,
    /// When the cluster last said who leads what.
    described_at: Option<Instant>,
}

struct Outage {
    since: Instant,
    is_reported: bool,
}

#[derive(Debug, PartialEq)]
pub enum News {
    None,
    Began,
    Lasts,
    Ended,
}

impl LeaderOutages {
    /// While the whole cluster is silent, each query says so, and no leader is singled out.
    pub fn observe_cluster(&mut self, has_answered: bool, now: Instant) {
        if has_answered {
            self.described_at = Some(now);
        } else {
            self.by_leader.retain(|_, outage| outage.is_reported);
        }
    }

    pub fn observe(&mut self, leader: i32, has_answered: bool, now: Instant) -> News {
        if has_answered {
            let was_reported = self.by_leader.remove(&leader).is_some_and(|it| it.is_reported);
            return if was_reported { News::Ended } else { News::None };
        }
        let outage =
            self.by_leader.entry(leader).or_insert(Outage { since: now, is_reported: false });
        if outage.is_reported {
            return News::Lasts;
        }
        outage.is_reported = self.described_at >= Some(outage.since + GRACE);
        if outage.is_reported { News::Began } else { News::None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rounds of five seconds, each with whether the cluster and the leader answer.
    fn news(rounds: &[(bool, bool)]) -> Vec<News> {
        let (mut outages, mut now) = (LeaderOutages::default(), Instant::now());
        let news = rounds.iter().map(|&(cluster, leader)| {
            now += Duration::from_secs(5);
            outages.observe_cluster(cluster, now);
            outages.observe(2, leader, now)
        });
        news.filter(|news| *news != News::None).collect()
    }

    #[test]
    fn a_lasting_outage_begins_and_ends_once() {
        let rounds = [&[(true, false); 5][..], &[(true, true); 2]].concat();
        assert_eq!(news(&rounds), [News::Began, News::Lasts, News::Ended]);
    }

    #[test]
    fn a_short_outage_or_one_of_the_whole_cluster_is_no_news() {
        assert_eq!(news(&[(true, false), (true, false), (true, true)]), []);
        assert_eq!(news(&[&[(false, false); 9][..], &[(true, false), (true, true)]].concat()), []);
    }
}
