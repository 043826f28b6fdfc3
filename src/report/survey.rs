//! Asks a cluster what tasks do not need to know: where logs start, and how old waiting records are.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::search::{Point, Search, Step};
use super::time::Millis;
use crate::kafka::{Logs, Question};
use crate::offsets::Partition;
use crate::task::Progress;

const STARTS_EVERY: Duration = Duration::from_secs(15);
/// A lookup by time can touch a broker's disk, so a cluster gets at most 2,000 a second.
const TIME_PER_LOOKUP: Duration = Duration::from_micros(500);
/// Far more than a search takes, unless the log changes under it.
const MOST_ROUNDS: usize = 40;

/// What was found for one query.
#[derive(Debug)]
pub struct Survey {
    pub taken_at: Millis,
    starts_asked_at: Instant,
    /// Sorted.
    findings: Vec<(Partition, Finding)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Finding {
    pub earliest: Option<i64>,
    pub retention_seconds: Option<f64>,
    pub oldest: Oldest,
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

impl Survey {
    #[cfg(test)]
    pub fn of(taken_at: Millis, findings: Vec<(Partition, Finding)>) -> Self {
        Self { taken_at, starts_asked_at: Instant::now(), findings }
    }

    pub fn finding(&self, partition: &Partition) -> Finding {
        let index = self.findings.binary_search_by(|(known, _)| known.cmp(partition));
        index.map(|index| self.findings[index].1).unwrap_or_default()
    }
}

/// A query to survey.
pub struct Subject {
    pub id: u64,
    pub progress: Arc<Progress>,
    pub logs: Logs,
    pub before: Option<Arc<Survey>>,
}

/// The subjects are all on one cluster. Their partitions share requests.
pub async fn take(subjects: &[Subject]) -> Vec<Survey> {
    let Some(Subject { logs: cluster, .. }) = subjects.first() else { return Vec::new() };
    let now = Millis::now();
    let mut surveys: Vec<_> = subjects.iter().map(|subject| carry_over(subject, now)).collect();
    find_starts(cluster, &mut surveys).await;
    cluster.learn_retention(subjects.iter().map(|subject| &subject.logs).collect()).await;

    let mut searches = Vec::new();
    for (subject, survey) in subjects.iter().zip(&mut surveys) {
        let offsets = subject.progress.position.offsets.values();
        for ((partition, finding), &finished) in survey.findings.iter_mut().zip(offsets) {
            finding.retention_seconds =
                subject.logs.retention(partition).map(|kept| kept.as_secs_f64());
            let target = finished.max(finding.earliest.unwrap_or(0));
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
            } else {
                let search = Search::new(target, end.offset, known, now);
                searches.push(Open { partition, target, search, oldest: &mut finding.oldest });
            }
        }
    }
    run_searches(cluster, searches).await;
    surveys
}

fn carry_over(Subject { progress, before, .. }: &Subject, now: Millis) -> Survey {
    let starts_asked_at = before.as_ref().map(|before| before.starts_asked_at);
    let fresh_starts = starts_asked_at.filter(|asked_at| asked_at.elapsed() < STARTS_EVERY);
    let findings = progress.position.offsets.keys().map(|partition| {
        let known = before.as_ref().map(|before| before.finding(partition)).unwrap_or_default();
        (partition.clone(), Finding { earliest: fresh_starts.and(known.earliest), ..known })
    });
    Survey {
        taken_at: now,
        starts_asked_at: fresh_starts.unwrap_or_else(Instant::now),
        findings: findings.collect(),
    }
}

async fn find_starts(cluster: &Logs, surveys: &mut [Survey]) {
    let findings = surveys.iter_mut().flat_map(|survey| &mut survey.findings);
    let missing: Vec<_> = findings.filter(|(_, finding)| finding.earliest.is_none()).collect();
    let questions = missing.iter().map(|(partition, _)| (partition.clone(), Question::Start));
    let answers = cluster.look_up(questions.collect()).await;
    for (partition, finding) in missing {
        let answer = answers.get(&(partition.clone(), Question::Start));
        finding.earliest = answer.map(|answer| answer.offset).filter(|offset| *offset >= 0);
    }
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
