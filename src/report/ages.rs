//! Finds out how old the waiting records are.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::search::{Point, Search, Step};
use super::time::Millis;
use crate::kafka::{Logs, Question};
use crate::offsets::{Offsets, Partition};

/// A lookup by time can touch a broker's disk, so a cluster gets at most 2,000 a second.
const TIME_PER_LOOKUP: Duration = Duration::from_micros(500);
/// Far more than a search takes, unless the log changes under it.
const MOST_ROUNDS: usize = 40;

/// What was found for one query.
#[derive(Debug)]
pub struct Ages {
    pub taken_at: Millis,
    /// Sorted.
    findings: Vec<(Partition, Finding)>,
}

#[derive(Clone, Copy, Debug)]
struct Finding {
    /// The generation of the topic that this is true of.
    generation: u32,
    oldest: Oldest,
}

/// The oldest unfinished record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Oldest {
    #[default]
    Unknown,
    /// Its offset and timestamp.
    Dated(Point),
    /// At that time, the log ended before this offset.
    NotYetWritten(Point),
}

impl Ages {
    #[cfg(test)]
    pub fn of(taken_at: Millis, found: Vec<(Partition, Oldest)>) -> Self {
        let finding = |(partition, oldest)| (partition, Finding { generation: 0, oldest });
        Self { taken_at, findings: found.into_iter().map(finding).collect() }
    }

    /// `generation` is the topic's present one.
    pub fn oldest(&self, partition: &Partition, generation: u32) -> Oldest {
        let index = self.findings.binary_search_by(|(known, _)| known.cmp(partition));
        let finding = index.ok().map(|index| self.findings[index].1);
        finding.filter(|it| it.generation == generation).map(|it| it.oldest).unwrap_or_default()
    }
}

/// A query whose ages are to be measured.
pub struct Subject {
    pub id: u64,
    /// For each partition, the offset from which records wait.
    pub offsets: Offsets,
    pub logs: Logs,
    pub before: Option<Arc<Ages>>,
}

/// The subjects are all on one cluster. Their partitions share requests.
pub async fn measure(subjects: &[Subject]) -> Vec<Ages> {
    let Some(Subject { logs: cluster, .. }) = subjects.first() else { return Vec::new() };
    let now = Millis::now();
    let mut all: Vec<_> = subjects.iter().map(|subject| carry_over(subject, now)).collect();
    let mut searches = Vec::new();
    for (subject, ages) in subjects.iter().zip(&mut all) {
        let offsets = subject.offsets.values();
        for ((partition, finding), &finished) in ages.findings.iter_mut().zip(offsets) {
            let target = finished.max(subject.logs.start(partition).unwrap_or(0));
            let known = match std::mem::take(&mut finding.oldest) {
                Oldest::Dated(point) => Some(point),
                _ => None,
            };
            let Some(end) = subject.logs.end(partition) else { continue };
            if end.offset <= target {
                let time = Millis(now.0 - end.asked_at.elapsed().as_millis() as i64);
                finding.oldest = Oldest::NotYetWritten(Point { offset: target, time });
            } else if let Some(known) = known.filter(|known| known.offset == target) {
                finding.oldest = Oldest::Dated(known);
            } else if cluster.may_search_by_time() {
                let search = Search::new(target, end.offset, known, now);
                searches.push(Open { partition, target, search, oldest: &mut finding.oldest });
            }
        }
    }
    run_searches(cluster, searches).await;
    all
}

fn carry_over(Subject { offsets, logs, before, .. }: &Subject, now: Millis) -> Ages {
    let findings = offsets.keys().map(|partition| {
        let generation = logs.generation(&partition.topic);
        let oldest = before.as_ref().map(|before| before.oldest(partition, generation));
        (partition.clone(), Finding { generation, oldest: oldest.unwrap_or_default() })
    });
    Ages { taken_at: now, findings: findings.collect() }
}

struct Open<'a> {
    partition: &'a Partition,
    target: i64,
    search: Search,
    oldest: &'a mut Oldest,
}

impl Open<'_> {
    fn question(&self) -> Option<(Partition, Question)> {
        let Step::Ask(time) = self.search.step() else { return None };
        Some((self.partition.clone(), Question::From(time.0)))
    }
}

async fn run_searches(cluster: &Logs, mut searches: Vec<Open<'_>>) {
    for _ in 0..MOST_ROUNDS {
        let questions: BTreeSet<_> = searches.iter().filter_map(Open::question).collect();
        let rested = Instant::now() + TIME_PER_LOOKUP * questions.len() as u32;
        let answers = cluster.look_up(questions).await;
        searches.retain_mut(|open| {
            match open.question().map(|question| answers.get(&question)) {
                Some(Some(&answer)) => open.search.hear(answer),
                Some(None) => return false,
                None => {}
            }
            if let Step::Found(time) = open.search.step() {
                *open.oldest = Oldest::Dated(Point { offset: open.target, time });
            }
            open.question().is_some()
        });
        sleep_until(rested).await;
        if searches.is_empty() {
            return;
        }
    }
}
