//! A task as the daemon runs it: the real pacer, or one of the two simple rules in its place.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::job::{Job, RETAINED};
use super::{Ends, MINUTE, Millis, SECOND};
use crate::offsets::{self, Offsets};
use crate::pacing::{Commit, Decision, HISTORY_DEPTH, Mark, Pacer, PastBatch, Position, QueryTag};

const LOG_END_INTERVAL: Millis = 5 * SECOND;
const STORE_CLOCK_AHEAD: Millis = 7 * MINUTE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Paced { stall_after: Option<Duration> },
    EachBatch,
    Heartbeat,
}

pub enum Step {
    Committed(Ends),
    Sleep(Millis),
}

pub struct Daemon<'a> {
    job: &'a Job,
    rule: Rule,
    pacer: Option<Pacer>,
    position: Position,
    /// What Kafka holds, which is all that outlives a restart.
    group: Option<Commit>,
    /// The batch and time of a simple rule's last commit, which it may keep through a restart.
    last: Option<(usize, Millis)>,
}

impl<'a> Daemon<'a> {
    pub fn new(job: &'a Job, rule: Rule) -> Self {
        let query = QueryTag::of(Some("simulated"));
        let position = Position { query, batch: None, offsets: named([0; 4]) };
        Self { job, rule, pacer: None, position, group: None, last: None }
    }

    pub fn start(&mut self, now: Millis, newest: usize) {
        let Rule::Paced { stall_after } = self.rule else { return };
        let history: Vec<_> = ((newest + 1).saturating_sub(RETAINED)..=newest)
            .map(|id| {
                let batch = self.job.batches[id];
                PastBatch {
                    id: id as u64,
                    planned_at: Some(clock(batch.planned + STORE_CLOCK_AHEAD)),
                    finished_at: clock(batch.finished + STORE_CLOCK_AHEAD),
                    offsets: (newest - id < HISTORY_DEPTH).then(|| named(batch.offsets)),
                }
            })
            .collect();
        let mark = self.group.as_ref().map(|held| Mark::decode(&held.mark.to_string()).unwrap());
        let found = mark.as_ref().zip(self.group.as_ref().map(|held| &held.offsets));
        self.pacer = Some(Pacer::start(clock(now), stall_after, found, &history, found.is_none()));
    }

    /// Decides at `now`, having read that `newest` is finished. A commit arrives at `acked`.
    pub fn wake(&mut self, now: Millis, newest: usize, acked: Millis) -> Step {
        let offsets = self.job.batches[newest].offsets;
        let Some(pacer) = &mut self.pacer else {
            let due = match self.last {
                Some((batch, at)) if batch == newest && self.rule == Rule::Heartbeat => at + MINUTE,
                Some((batch, _)) if batch == newest => now + MINUTE,
                _ => now,
            };
            if now < due {
                return Step::Sleep(due - now);
            }
            self.last = Some((newest, now));
            return Step::Committed(offsets);
        };

        if self.position.batch != Some(newest as u64) {
            self.position.batch = Some(newest as u64);
            self.position.offsets.values_mut().zip(offsets).for_each(|(old, new)| *old = new);
        }
        let ends = self.job.ends_at(now - now % LOG_END_INTERVAL);
        // The ends only grow, so any that is greater makes the array so.
        match pacer.decide(clock(now), &self.position, Some(ends > offsets)) {
            Decision::Wait(wait) => Step::Sleep(wait.as_millis() as Millis + 1),
            Decision::Commit(commit) => {
                pacer.committed(clock(acked), &commit);
                let mut sent = commit.offsets.values().copied();
                let sent = std::array::from_fn(|_| sent.next().unwrap());
                self.group = Some(commit);
                Step::Committed(sent)
            }
        }
    }

    pub fn stall_after(&self, now: Millis) -> Option<Millis> {
        Some(self.pacer.as_ref()?.stall_after(clock(now)).as_millis() as Millis)
    }
}

fn clock(at: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(1_800_000_000_000 + at as u64)
}

fn named([a, b, c, d]: Ends) -> Offsets {
    offsets::of(&[("t", 0, a), ("t", 1, b), ("t", 2, c), ("t", 3, d)])
}
