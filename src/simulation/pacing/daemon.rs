//! The real task's machine, or one of the two simple rules in its place.
//!
//! Days of one-second batches are too many for a runtime and a store, so each step is answered
//! here at once.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use super::job::{Job, RETAINED};
use super::{Ends, MINUTE, Millis, SECOND};
use crate::checkpoint::{Batch, Checkpoint, Selection, Source, SourceOffset};
use crate::clock::Now;
use crate::config::{Flags, Names, load_with};
use crate::kafka::{Answer, Asked, Committed, LogEnd, Question, Refused};
use crate::offsets::{Offsets, Partition};
use crate::pacing::{Commit, PastBatch};
use crate::task::{
    Assignment, LogView, Machine, Mode, Origin, Outcome, Progress, Reading, Status, Step, Timing,
};

const LOG_END_INTERVAL: Millis = 5 * SECOND;
const STORE_CLOCK_AHEAD: Millis = 7 * MINUTE;
const EPOCH: Millis = 1_800_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Paced { stall_after: Option<Duration> },
    EachBatch,
    Heartbeat,
}

/// What came of one look.
pub struct Woken {
    pub committed: Option<Ends>,
    /// From the commit's acknowledgement, if there was one.
    pub sleep: Millis,
}

pub struct Daemon<'a> {
    job: &'a Job,
    rule: Rule,
    machine: Option<Machine>,
    /// What simulated time is counted from.
    origin: Instant,
    topic: Arc<str>,
    /// The newest finished batch, whether the next is planned, and the reading of that.
    reading: Option<((usize, bool), Arc<Progress>)>,
    /// What Kafka holds, which is all that outlives a restart.
    group: Option<Commit>,
    /// The batch and time of a simple rule's last commit, which it may keep through a restart.
    last: Option<(usize, Millis)>,
}

struct Sample {
    ends: Ends,
    asked_at: Instant,
}

impl<'a> Daemon<'a> {
    pub fn new(job: &'a Job, rule: Rule) -> Self {
        Self {
            job,
            rule,
            machine: None,
            origin: Instant::now(),
            topic: "t".into(),
            reading: None,
            group: None,
            last: None,
        }
    }

    pub fn start(&mut self) {
        let Rule::Paced { stall_after } = self.rule else { return };
        let (checkpoints, bootstrap_server) = (vec!["/job".into()], Some("127.0.0.1:1".into()));
        let config = load_with(
            &Flags { checkpoints, bootstrap_server, stall_after, ..Flags::default() },
            "",
            &[],
        );
        let (origin, rules) = (
            Origin::Listener { query_id: "simulated".into() },
            config.unwrap().queries[0].rules.clone(),
        );
        self.machine =
            Some(Machine::new(Assignment::new(&Names::plain("job"), origin, rules), Mode::Commit));
    }

    /// Decides at `now`, having read that `newest` is finished. A commit arrives at `acked`.
    pub fn wake(&mut self, mut now: Millis, newest: usize, acked: Millis) -> Woken {
        let Some(mut machine) = self.machine.take() else {
            return self.follow_simple_rule(now, newest);
        };
        let sampled_at = now - now % LOG_END_INTERVAL;
        let sample =
            Sample { ends: self.job.ends_at(sampled_at), asked_at: self.at(sampled_at).instant };
        let mut committed = None;
        machine.begin_round(Timing::Paced);
        let until = loop {
            let outcome = match machine.next_step(self.at(now)) {
                Step::Rest(until) => break until,
                Step::Read(_) => Outcome::Read(Some(Reading {
                    progress: self.read(now, newest),
                    job_failure: None,
                    may_be_outdated: false,
                })),
                Step::Follow(_) => Outcome::Followed,
                Step::ReadHistory(depth) => Outcome::History(self.history(newest, depth)),
                Step::LookUp(asked) => {
                    let answers = asked
                        .iter()
                        .map(|asked| (asked.clone(), self.answer(now, asked)))
                        .collect();
                    Outcome::Answers(asked, answers)
                }
                Step::Spend(_) => Outcome::Spent,
                Step::Audit => {
                    let held = self.group.iter().flat_map(|Commit { offsets, mark }| {
                        let metadata = Arc::<str>::from(mark.to_string());
                        offsets.iter().map(move |(it, &offset)| {
                            (it.clone(), Committed { offset, metadata: metadata.clone() })
                        })
                    });
                    Outcome::Audited { held: held.collect(), group_count: 1 }
                }
                Step::Commit(commit) => {
                    machine.guard().will_send(&commit.mark);
                    let mut sent = commit.offsets.values().copied();
                    (committed, now) = (Some(std::array::from_fn(|_| sent.next().unwrap())), acked);
                    Outcome::Committed(self.group.insert(commit).clone(), Ok(Refused::default()))
                }
                step @ (Step::Pretend(_) | Step::Delete(_)) => unreachable!("{step:?}"),
            };
            machine.hear(self.at(now), outcome, &sample).unwrap();
        };
        machine.end_round(true);
        self.machine = Some(machine);
        Woken {
            committed,
            sleep: until.map_or(Millis::MAX, |until| {
                (until - self.at(now).instant).as_millis() as Millis + 1
            }),
        }
    }

    pub fn stall_after(&mut self) -> Option<Millis> {
        let mut status = Status::default();
        self.machine.as_mut()?.publish(&mut status);
        Some(status.pace?.stall_after.as_millis() as Millis)
    }

    fn follow_simple_rule(&mut self, now: Millis, newest: usize) -> Woken {
        let due = match self.last {
            Some((batch, at)) if batch == newest && self.rule == Rule::Heartbeat => at + MINUTE,
            Some((batch, _)) if batch == newest => now + MINUTE,
            _ => now,
        };
        if now < due {
            return Woken { committed: None, sleep: due - now };
        }
        self.last = Some((newest, now));
        Woken { committed: Some(self.job.batches[newest].offsets), sleep: MINUTE }
    }

    fn read(&mut self, now: Millis, newest: usize) -> Arc<Progress> {
        let is_planned = self.job.batches.get(newest + 1).is_some_and(|next| next.planned <= now);
        if self.reading.as_ref().is_none_or(|(known, _)| *known != (newest, is_planned)) {
            let batch = |id: usize| {
                let it = self.job.batches[id];
                let sources = vec![Source {
                    name: String::new(),
                    offset: SourceOffset::Kafka(self.named(it.offsets)),
                }];
                Batch {
                    id: id as u64,
                    planned_at: clock(it.planned),
                    finished_at: Some(clock(it.finished + STORE_CLOCK_AHEAD)),
                    sources,
                }
            };
            let checkpoint = Checkpoint {
                finished: Some(batch(newest)),
                planned: is_planned.then(|| batch(newest + 1)),
                ..Checkpoint::default()
            };
            self.reading = Some((
                (newest, is_planned),
                Arc::new(Progress::new(&checkpoint, &Selection::default(), clock(now))),
            ));
        }
        self.reading.as_ref().unwrap().1.clone()
    }

    fn history(&self, newest: usize, depth: usize) -> Vec<PastBatch> {
        let batches = ((newest + 1).saturating_sub(RETAINED)..=newest).map(|id| {
            let batch = self.job.batches[id];
            PastBatch {
                id: id as u64,
                planned_at: clock(batch.planned + STORE_CLOCK_AHEAD),
                finished_at: clock(batch.finished + STORE_CLOCK_AHEAD),
                offsets: (newest - id < depth).then(|| self.named(batch.offsets)),
            }
        });
        batches.collect()
    }

    fn answer(&self, now: Millis, (partition, question): &Asked) -> Answer {
        let end_at = |time: Millis| self.job.ends_at(time.clamp(0, now))[partition.index as usize];
        let offset = match *question {
            Question::From(time) => {
                Some(end_at(time - EPOCH - SECOND)).filter(|it| *it < end_at(now)).unwrap_or(-1)
            }
            _ => end_at(now),
        };
        Answer { offset, timestamp: -1 }
    }

    fn named(&self, ends: Ends) -> Offsets {
        (0..)
            .zip(ends)
            .map(|(index, offset)| (Partition::new(self.topic.clone(), index), offset))
            .collect()
    }

    fn at(&self, time: Millis) -> Now {
        Now {
            instant: self.origin + Duration::from_millis(time as u64),
            wall: clock(time),
            steady: clock(time),
        }
    }
}

impl LogView for Sample {
    fn end(&self, partition: &Partition) -> Option<LogEnd> {
        Some(LogEnd {
            offset: self.ends[partition.index as usize],
            asked_at: self.asked_at,
            since: self.asked_at,
        })
    }

    fn start(&self, _: &Partition) -> Option<i64> {
        Some(0)
    }

    fn partition_count(&self, _: &str) -> Option<i32> {
        Some(self.ends.len() as i32)
    }
}

fn clock(at: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis((EPOCH + at) as u64)
}
