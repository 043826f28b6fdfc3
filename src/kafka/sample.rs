//! What is known of one topic's logs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::api::{Answers, Asked, Layout, Question};
use crate::problem::Problem;

/// A little under six rounds, so that jitter does not add a round.
pub const DESCRIBE_EVERY: Duration = Duration::from_secs(29);

#[derive(Default)]
pub struct Sample {
    /// For each leader. One that is still being asked keeps its earlier attempt.
    attempts: Vec<Attempt>,
    pub described_at: Option<Instant>,
    /// Someone waits for a round that begins at this time or later.
    pub wanted_since: Option<Instant>,
    /// It has no partition if the cluster lacks the topic.
    pub layout: Option<Layout>,
    pub layout_good_until: Option<Instant>,
    /// The highest partition that a job has named.
    highest_named: Option<i32>,
    /// Counts how often the topic was seen to be recreated or truncated.
    pub generation: u32,
    pub has_changed: bool,
    pub ends: BTreeMap<i32, LogEnd>,
    pub starts: BTreeMap<i32, LogStart>,
    pub is_retention_wanted: bool,
    pub retention: Option<Duration>,
    pub retention_good_until: Option<Instant>,
    /// Why the topic could not be described the last time.
    pub problem: Option<Arc<Problem>>,
}

struct Attempt {
    leader: i32,
    at: Instant,
    problem: Option<Arc<Problem>>,
}

#[derive(Clone, Copy, Debug)]
pub struct LogEnd {
    pub offset: i64,
    /// The log was at least this long from then on.
    pub asked_at: Instant,
    /// When the log was first seen to end here.
    pub since: Instant,
    /// Where it ended before that, and when it was last seen to.
    pub before: Option<(i64, Instant)>,
}

/// Where a log starts, and how fast retention moves that.
#[derive(Clone, Copy, Debug)]
pub struct LogStart {
    pub offset: i64,
    pub asked_at: Instant,
    /// The offset and time of the two newest moves before the last.
    earlier_moves: [Option<(i64, Instant)>; 2],
    moved_at: Option<Instant>,
}

impl LogStart {
    /// Records deleted a second. Kafka deletes whole segments, so one move alone shows no pace.
    pub fn speed(&self) -> Option<f64> {
        let (from, since) = self.earlier_moves.into_iter().flatten().last()?;
        Some((self.offset - from) as f64 / since.elapsed().as_secs_f64().max(1.0))
    }

    fn hear(&mut self, offset: i64, now: Instant) {
        if offset > self.offset {
            let last_move = self.moved_at.replace(now).map(|at| (self.offset, at));
            self.earlier_moves = [last_move, self.earlier_moves[0]];
        }
        (self.offset, self.asked_at) = (offset, now);
    }
}

impl Sample {
    pub fn leaders(&self) -> impl Iterator<Item = (i32, i32)> {
        let all = self.layout.iter().flat_map(|layout| &layout.leaders);
        all.filter_map(|(index, leader)| Some((*index, (*leader)?)))
    }

    pub fn last_asked(&self, leader: i32) -> Option<Instant> {
        Some(self.attempts.iter().find(|it| it.leader == leader)?.at)
    }

    pub fn problem_of(&self, index: i32) -> Option<&Problem> {
        let leader = self.layout.as_ref().and_then(|layout| *layout.leaders.get(&index)?);
        let attempt = self.attempts.iter().find(|it| Some(it.leader) == leader);
        attempt.and_then(|it| it.problem.as_deref()).or(self.problem.as_deref())
    }

    /// Every broker that can tell of the topic has been tried since then.
    pub fn tried_at(&self) -> Option<Instant> {
        let is_settled = self.layout_good_until.is_some();
        let of_leaders = self.leaders().map(|(_, leader)| self.last_asked(leader));
        of_leaders.chain((!is_settled).then_some(self.described_at)).min().flatten()
    }

    /// A job names this partition, and may have found it before we did. Only a later description
    /// shows it to be missing. Returns whether one is now awaited.
    pub fn expect(&mut self, index: i32) -> bool {
        let is_absent = self.layout.as_ref().is_some_and(|it| !it.leaders.contains_key(&index));
        let is_news = is_absent && Some(index) > self.highest_named;
        self.highest_named = self.highest_named.max(Some(index));
        self.layout_good_until.take_if(|_| is_absent);
        self.described_at.take_if(|_| is_news).is_some()
    }

    pub fn learn_layout(&mut self, layout: Layout, now: Instant) {
        if self.layout.as_ref().is_some_and(|before| before.id != layout.id) {
            self.begin_generation();
        }
        let leaders = &layout.leaders;
        let is_settled = !leaders.is_empty() && leaders.values().all(Option::is_some);
        self.layout_good_until = is_settled.then_some(now + DESCRIBE_EVERY);
        self.has_changed |= self.layout.as_ref().is_none_or(|it| it.leaders.len() != leaders.len());
        // A broker that has gained a partition is asked again at once.
        let before = self.layout.take().unwrap_or_default().leaders;
        for (_, gainer) in leaders.iter().filter(|(index, now)| before.get(index) != Some(now)) {
            self.attempts.retain(|attempt| Some(attempt.leader) != *gainer);
        }
        self.ends.retain(|index, _| leaders.contains_key(index));
        self.starts.retain(|index, _| leaders.contains_key(index));
        self.layout = Some(layout);
        self.problem = None;
    }

    pub fn hear(&mut self, leader: i32, questions: &[Asked], answers: &Answers, asked_at: Instant) {
        self.attempts.retain(|attempt| attempt.leader != leader);
        self.attempts.push(Attempt { leader, at: asked_at, problem: answers.problem.clone() });
        let offset = |asked| Some(answers.found.get(asked)?.offset).filter(|offset| *offset >= 0);
        let has_shrunk = questions.iter().filter(|asked| asked.1 == Question::End).any(|asked| {
            let known = self.ends.get(&asked.0.index);
            offset(asked).zip(known).is_some_and(|(offset, known)| offset < known.offset)
        });
        if has_shrunk {
            self.begin_generation();
            self.layout_good_until = None;
        }
        for asked @ (partition, question) in questions {
            match (offset(asked), question) {
                (Some(offset), Question::Start) => {
                    let first =
                        LogStart { offset, asked_at, earlier_moves: [None; 2], moved_at: None };
                    self.starts.entry(partition.index).or_insert(first).hear(offset, asked_at);
                }
                (Some(offset), _) => {
                    let known = self.ends.get(&partition.index);
                    let before = known.map(|it| (it.offset, it.asked_at));
                    let new = LogEnd { offset, asked_at, since: asked_at, before };
                    let same = known.filter(|it| it.offset == offset);
                    self.has_changed |= same.is_none();
                    self.ends.insert(partition.index, LogEnd { asked_at, ..*same.unwrap_or(&new) });
                }
                (None, _) => self.layout_good_until = None,
            }
        }
    }

    /// Forgets what was true of the log that had this name before.
    fn begin_generation(&mut self) {
        self.generation += 1;
        self.starts.clear();
        (self.retention, self.retention_good_until) = (None, None);
    }
}
