//! The real judge, cadence and mark, or one of two simple rules in their place.
//!
//! Weeks of quick batches are too many for a runtime and a store, so the job is read directly.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use super::job::{Job, RETAINED};
use super::{DAY, Ends, MINUTE, Millis, SECOND};
use crate::checkpoint::{Batch, Checkpoint, Selection, Source, SourceOffset};
use crate::clock::{Now, seconds};
use crate::config::{Flags, Rules, load_with};
use crate::group::{Cadence, Decision, Mark, Pace, Seed, Stored};
use crate::job::{Judge, LogView, PastBatch, Probe, Progress, Snapshot, Verdict, batches_to_read};
use crate::kafka::{Answer, Asked, Committed, GroupOffsets, LogEnd, Question};
use crate::offsets::{Offsets, Partition};
use crate::problem::Problem;

const LOG_END_INTERVAL: Millis = 5 * SECOND;
const STORE_CLOCK_AHEAD: Millis = 7 * MINUTE;
const RETENTION: Millis = 7 * DAY;
/// A Monday, at midnight.
const EPOCH: Millis = 1_799_625_600_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// With these keys.
    Paced(&'static str),
    /// The same with the default keys, on brokers that answer no lookup by time.
    WithoutLookups,
    EachBatch,
    Heartbeat,
}

/// What came of one look.
pub struct Woken {
    pub committed: Option<Ends>,
    /// From the commit's acknowledgement, if there was one.
    pub sleep: Millis,
}

/// What a `kill -9` takes with it.
#[derive(Default)]
struct Process {
    judge: Judge,
    probe: Probe,
    cadence: Option<Cadence>,
}

pub struct Daemon<'a> {
    job: &'a Job,
    rule: Rule,
    rules: Arc<Rules>,
    process: Process,
    pub verdict: Verdict,
    /// How many lookups by time it has made.
    pub lookups: usize,
    /// What simulated time is counted from.
    origin: Instant,
    topic: Arc<str>,
    /// The newest finished batch, whether the next is planned, and the reading of that.
    reading: Option<((usize, bool), Arc<Progress>)>,
    /// What Kafka holds, which is all that outlives a restart.
    group: Option<(Offsets, Mark)>,
    /// The batch and time of a simple rule's last commit, which it may keep through a restart.
    last: Option<(usize, Millis)>,
}

struct Sample {
    ends: Ends,
    asked_at: Instant,
}

impl<'a> Daemon<'a> {
    pub fn new(job: &'a Job, rule: Rule) -> Self {
        let keys = if let Rule::Paced(keys) = rule { keys } else { "" };
        let flags = Flags { bootstrap_server: Some("127.0.0.1:1".into()), ..Flags::default() };
        let config = load_with(&flags, &format!("[queries.job]\ncheckpoint = '/job'\n{keys}"), &[]);
        Self::with(job, rule, config.unwrap().queries[0].rules.clone())
    }

    /// Another daemon on the same group.
    pub fn successor(&self) -> Self {
        Self { group: self.group.clone(), ..Self::with(self.job, self.rule, self.rules.clone()) }
    }

    fn with(job: &'a Job, rule: Rule, rules: Arc<Rules>) -> Self {
        let (process, verdict, origin, topic) =
            (Process::default(), Verdict::default(), Instant::now(), "t".into());
        Self {
            job,
            rule,
            rules,
            process,
            verdict,
            lookups: 0,
            origin,
            topic,
            reading: None,
            group: None,
            last: None,
        }
    }

    pub fn restart(&mut self) {
        self.process = Process::default();
    }

    /// Decides at `now`, having read that `newest` is finished. A commit arrives at `acked`.
    pub fn wake(
        &mut self,
        now: Millis,
        (newest, is_planned): (usize, bool),
        acked: Millis,
    ) -> Woken {
        if matches!(self.rule, Rule::EachBatch | Rule::Heartbeat) {
            return self.follow_simple_rule(now, newest);
        }
        let (progress, at) = (self.read(now, newest, is_planned), self.at(now));
        let (mut process, wall) = (std::mem::take(&mut self.process), seconds(at.wall));
        let Process { judge, probe, cadence } = &mut process;
        if let Some((offsets, mark)) = self.group.as_ref().filter(|_| cadence.is_none()) {
            let metadata = Arc::<str>::from(mark.to_string());
            let commit = |offset| Committed { offset, metadata: metadata.clone() };
            let held: GroupOffsets =
                offsets.iter().map(|(it, offset)| (it.clone(), commit(*offset))).collect();
            let mark = Mark::decode(&metadata).unwrap();
            *cadence = Some(Cadence::resume(at.steady, wall, &mark, &mark.recall(&held).position));
            judge.recall(mark.recall(&held), &progress, wall);
        }
        if judge.wants_history(&progress, wall) {
            let history = self.history(newest);
            judge.learn(&history, &progress, at.instant);
            cadence.get_or_insert_with(|| Cadence::new(at.steady, Seed::from_history(&history)));
        }
        let sampled_at = now - now % LOG_END_INTERVAL;
        let logs =
            Sample { ends: self.job.ends_at(sampled_at), asked_at: self.at(sampled_at).instant };
        let rules = self.rules.clone();
        let snapshot = Snapshot {
            now: at,
            progress: &progress,
            read_from: at.instant,
            read_at: at.instant,
            logs: &logs,
            rules: &rules,
        };
        loop {
            self.verdict = judge.judge(&snapshot, probe);
            let asked = std::mem::take(&mut probe.open);
            if asked.is_empty() {
                break;
            }
            let answers = asked
                .iter()
                .filter_map(|it| Some((it.clone(), self.answer(now, newest, it)?)))
                .collect();
            probe.hear(wall, asked, &answers);
        }

        let (cadence, pace) = (cadence.as_mut().unwrap(), Pace::new(&self.verdict, false, wall));
        let (mut decision, mut committed) =
            (cadence.decide(at.steady, &self.verdict.position, pace), None);
        if let Decision::Commit(position) = decision {
            let stored = Stored {
                at: wall,
                window: cadence.window_after_commit(at.steady),
                memory: judge.memory(),
                ..Stored::default()
            };
            self.group = Some((
                position.offsets.clone(),
                Mark { stored: Some(stored), ..Mark::bare(&position) },
            ));
            let mut sent = position.offsets.values().copied();
            committed = Some(std::array::from_fn(|_| sent.next().unwrap()));
            cadence.committed(clock(acked), &position, pace);
            decision = cadence.decide(clock(acked), &self.verdict.position, pace);
        }
        self.process = process;
        let wait = if let Decision::Wait(wait) = decision { wait.as_millis() as Millis } else { 0 };
        let until_stall = self
            .verdict
            .stalls_at
            .map(|time| ((time - wall) * 1000.0) as Millis)
            .filter(|it| *it > 0);
        Woken { committed, sleep: wait.min(until_stall.unwrap_or(wait)) + 1 }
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

    fn batch(&self, id: usize) -> Batch {
        let it = self.job.batches[id];
        Batch {
            id: id as u64,
            planned_at: clock(it.planned),
            written_at: clock(it.planned + STORE_CLOCK_AHEAD),
            finished_at: Some(clock(it.finished + STORE_CLOCK_AHEAD) + Duration::from_micros(1)),
            watermark: None,
            is_continuous: false,
            sources: vec![Source {
                name: String::new(),
                offset: SourceOffset::Kafka(self.named(it.offsets)),
            }],
        }
    }

    fn read(&mut self, now: Millis, newest: usize, is_planned: bool) -> Arc<Progress> {
        if self.reading.as_ref().is_none_or(|(known, _)| *known != (newest, is_planned)) {
            let checkpoint = Checkpoint {
                created_at: Some(clock(self.job.batches[0].planned + STORE_CLOCK_AHEAD)),
                finished: Some(self.batch(newest)),
                planned: is_planned
                    .then(|| Batch { finished_at: None, ..self.batch(newest + 1) }.into()),
                ..Checkpoint::default()
            };
            let progress = Progress::new(&checkpoint, &Selection::default(), clock(now));
            self.reading = Some(((newest, is_planned), Arc::new(progress)));
        }
        self.reading.as_ref().unwrap().1.clone()
    }

    fn history(&self, newest: usize) -> Vec<PastBatch> {
        let timings = Vec::from_iter(
            ((newest + 1).saturating_sub(RETAINED)..=newest).map(|id| self.batch(id).timing()),
        );
        let chosen = batches_to_read(&timings);
        let offsets =
            |id| chosen.contains(&id).then(|| self.named(self.job.batches[id as usize].offsets));
        timings.iter().map(|&timing| PastBatch { timing, offsets: offsets(timing.id) }).collect()
    }

    fn answer(
        &mut self,
        now: Millis,
        newest: usize,
        (partition, question): &Asked,
    ) -> Option<Answer> {
        let index = partition.index as usize;
        let end_at = |time: Millis| self.job.ends_at(time.clamp(0, now))[index];
        let Question::From(time) = *question else {
            return Some(Answer { offset: end_at(now), timestamp: -1 });
        };
        self.lookups += 1;
        let start = end_at(now - RETENTION).min(self.job.batches[newest].offsets[index]);
        let offset = end_at(time - EPOCH - 1).max(start);
        let found = || Answer { offset, timestamp: EPOCH + self.job.arrival(index, offset) };
        let answer =
            if offset < end_at(now) { found() } else { Answer { offset: -1, timestamp: -1 } };
        (self.rule != Rule::WithoutLookups).then_some(answer)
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
            before: None,
        })
    }

    fn why_no_end(&self, _: &Partition) -> Option<Problem> {
        None
    }

    fn start(&self, _: &Partition) -> Option<i64> {
        Some(0)
    }

    fn partition_count(&self, _: &str) -> Option<i32> {
        Some(self.ends.len() as i32)
    }

    fn topic_id(&self, _: &str) -> Option<u128> {
        None
    }
}

fn clock(at: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis((EPOCH + at) as u64)
}
