//! Keeps `take_over` to the start: each group gets one permit in the life of the process.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::group::TakeOverPermit;
use crate::task::Assignment;

/// Time enough for a replica to join and get its share. A group that comes to it any later has been
/// in another replica's hands, and what is in it may be a real consumer's.
const TIME_TO_GET_SHARE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Permits(HashMap<(String, Vec<String>), Grant>);

struct Grant {
    permit: TakeOverPermit,
    at: Instant,
    is_mine: bool,
}

impl Permits {
    /// `all` includes the groups of other replicas.
    pub fn review<'a>(
        &mut self,
        all: impl Iterator<Item = &'a Assignment>,
        is_mine: impl Fn(&str) -> bool,
        now: Instant,
    ) {
        let mut wanted = HashMap::<_, bool>::new();
        for assignment in all.filter(|it| it.rules.take_over || !self.0.is_empty()) {
            *wanted.entry(key(assignment)).or_default() |= assignment.rules.take_over;
        }
        for (key, is_wanted) in wanted {
            if !is_wanted {
                // Turning it off and on again is the user's way to ask anew.
                self.0.remove(&key).into_iter().for_each(|grant| grant.permit.revoke());
                continue;
            }
            let is_mine = is_mine(&key.0);
            let new = || Grant { permit: TakeOverPermit::granted(), at: now, is_mine };
            let grant = self.0.entry(key).or_insert_with(new);
            if !grant.is_mine && now >= grant.at + TIME_TO_GET_SHARE {
                grant.permit.revoke();
            }
            grant.is_mine = is_mine;
        }
    }

    pub fn of(&self, assignment: &Assignment) -> TakeOverPermit {
        let grant = assignment.rules.take_over.then(|| self.0.get(&key(assignment))).flatten();
        grant.map(|grant| grant.permit.clone()).unwrap_or_default()
    }
}

fn key(assignment: &Assignment) -> (String, Vec<String>) {
    (assignment.group().into(), assignment.rules.clusters.clone())
}
