//! Finds out how old the waiting records are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::search::{Clues, Point, Search, Step};
use super::time::Millis;
use crate::kafka::{Answer, Logs, Question};
use crate::offsets::{Offsets, Partition};

/// A lookup by time can touch a broker's disk, so a cluster gets at most 2,000 a second.
const TIME_PER_LOOKUP: Duration = Duration::from_micros(500);
/// Far more than a search takes, unless the log changes under it.
const MOST_ROUNDS: usize = 60;
/// Searches among old records take turns, so that they hold up no healthy job's figures. A pass
/// starts this many at once, and starts no more after this long.
const OLD_SEARCHES_AT_ONCE: usize = 40;
const TIME_FOR_OLD_SEARCHES: Duration = Duration::from_secs(2);
/// How long a search rests when another would most likely find the same.
const REST_SECONDS: f64 = 30.0;

/// What was found for one query.
#[derive(Debug)]
pub struct Ages {
    pub taken_at: Millis,
    /// Sorted.
    findings: Vec<(Partition, Finding)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Finding {
    /// The generation of the topic that this is true of.
    generation: u32,
    oldest: Oldest,
    /// The last record that was dated. It outlasts `oldest`, as a clue for the next search.
    record: Option<Point>,
    /// When a search last came to an end.
    searched_at: Millis,
    /// That search found that the timestamps say nothing.
    is_undatable: bool,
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
        let finding = |(partition, oldest)| (partition, Finding { oldest, ..Finding::default() });
        Self { taken_at, findings: found.into_iter().map(finding).collect() }
    }

    /// `generation` is the topic's present one.
    pub fn oldest(&self, partition: &Partition, generation: u32) -> Oldest {
        self.finding(partition, generation).map(|finding| finding.oldest).unwrap_or_default()
    }

    fn finding(&self, partition: &Partition, generation: u32) -> Option<Finding> {
        let index = self.findings.binary_search_by(|(known, _)| known.cmp(partition)).ok()?;
        Some(self.findings[index].1).filter(|finding| finding.generation == generation)
    }
}

impl Finding {
    /// For a partition where records wait from `target` to `end`. Keeps of `oldest` what can stand
    /// in for the target, and gives the clues for a search if one is due.
    fn review(&mut self, target: i64, end: i64, now: Millis) -> Option<Clues> {
        let rested = now.seconds_since(self.searched_at);
        let mut clues = Clues { record: self.record, ..Clues::default() };
        match std::mem::take(&mut self.oldest) {
            Oldest::Dated(record) if record.offset == target => {
                self.oldest = Oldest::Dated(record);
                return None;
            }
            // It overstates the age by about the time since its search, which must stay a small part.
            Oldest::Dated(record)
                if record.offset < target && rested < now.seconds_since(record.time) / 10.0 =>
            {
                self.oldest = Oldest::Dated(record);
                // A search is only right to a hundredth of the age.
                let has_barely_moved = target - record.offset < (end - record.offset) / 100;
                if has_barely_moved && rested < REST_SECONDS {
                    return None;
                }
            }
            Oldest::NotYetWritten(end) if end.offset <= target => clues.start_near = Some(end.time),
            _ if self.is_undatable && rested < REST_SECONDS => return None,
            // The last dated record may be days old, so the search starts at the present.
            Oldest::Unknown => clues.start_near = Some(now),
            _ => {}
        }
        Some(clues)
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

/// Whether a later pass will follow, to which slow searches can be left.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Only,
    OneOfMany,
}

/// The subjects are all on one cluster. Their partitions share requests.
pub async fn measure(subjects: &[Subject], pass: Pass) -> Vec<Ages> {
    let Some(Subject { logs: cluster, .. }) = subjects.first() else { return Vec::new() };
    let now = Millis::now();
    let mut all: Vec<_> = subjects.iter().map(|subject| carry_over(subject, now)).collect();
    let mut searches = Vec::new();
    for (subject, ages) in subjects.iter().zip(&mut all) {
        let offsets = subject.offsets.values();
        for ((partition, finding), &finished) in ages.findings.iter_mut().zip(offsets) {
            let start = subject.logs.start(partition);
            let target = finished.max(start.unwrap_or(0));
            match subject.logs.end(partition) {
                Some(end) if end.offset <= target => {
                    let time = Millis::ago(end.asked_at.elapsed());
                    finding.oldest = Oldest::NotYetWritten(Point { offset: target, time });
                }
                Some(end) if subject.logs.may_search_by_time() => {
                    let Some(clues) = finding.review(target, end.offset, now) else { continue };
                    let clues = Clues { is_first: start == Some(target), ..clues };
                    let search = Search::new(target, end.offset, clues, now);
                    searches.push(Open { partition, target, search, finding });
                }
                _ => finding.oldest = Oldest::Unknown,
            }
        }
    }
    run_in_turns(cluster, searches, pass, now).await;
    all
}

fn carry_over(Subject { offsets, logs, before, .. }: &Subject, now: Millis) -> Ages {
    let findings = offsets.keys().map(|partition| {
        let generation = logs.generation(&partition.topic);
        let known = before.as_ref().and_then(|before| before.finding(partition, generation));
        (partition.clone(), known.unwrap_or(Finding { generation, ..Finding::default() }))
    });
    Ages { taken_at: now, findings: findings.collect() }
}

/// A search that has a question left.
struct Open<'a> {
    partition: &'a Partition,
    target: i64,
    search: Search,
    finding: &'a mut Finding,
}

/// For each partition, the answers of one measurement by the time that was asked about.
type Heard = BTreeMap<Partition, BTreeMap<Millis, Answer>>;

/// Which records a question may be about.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Recent,
    Any,
}

impl Open<'_> {
    fn question(&self, reach: Reach) -> Option<(Partition, Question)> {
        let Step::Ask(time) = self.search.step() else { return None };
        let question = Question::From(time.0);
        (reach == Reach::Any || !question.is_old()).then(|| (self.partition.clone(), question))
    }

    /// Whether the search has ended. If so, its result is noted.
    fn conclude(&mut self, now: Millis) -> bool {
        let record = match self.search.step() {
            Step::Ask(_) => return false,
            Step::Found(time) => Some(Point { offset: self.target, time }),
            Step::Unknowable => None,
        };
        *self.finding = Finding {
            generation: self.finding.generation,
            oldest: record.map_or(Oldest::Unknown, Oldest::Dated),
            record,
            searched_at: now,
            is_undatable: record.is_none(),
        };
        true
    }
}

/// First all searches among recent records, then the others, from the one that has waited longest.
async fn run_in_turns(cluster: &Logs, mut searches: Vec<Open<'_>>, pass: Pass, now: Millis) {
    let mut heard = Heard::new();
    run(cluster, &mut searches, Reach::Recent, now, &mut heard).await;
    searches.sort_by_key(|open| Reverse(open.finding.searched_at));
    let deadline = Instant::now() + TIME_FOR_OLD_SEARCHES;
    while !searches.is_empty() && (pass == Pass::Only || Instant::now() < deadline) {
        let mut turn = searches.split_off(searches.len().saturating_sub(OLD_SEARCHES_AT_ONCE));
        run(cluster, &mut turn, Reach::Any, now, &mut heard).await;
    }
}

/// Leaves the searches whose next question is out of reach. One that gets no answer is given up.
async fn run(
    cluster: &Logs,
    searches: &mut Vec<Open<'_>>,
    reach: Reach,
    now: Millis,
    heard: &mut Heard,
) {
    for _ in 0..MOST_ROUNDS * if reach == Reach::Any { searches.len() } else { 1 } {
        searches.retain_mut(|open| {
            heard.get(open.partition).into_iter().for_each(|heard| open.search.learn_from(heard));
            !open.conclude(now)
        });
        // Of several searches on a partition, one asks. Its answer often serves the others too.
        let mut partitions = BTreeSet::new();
        let questions: BTreeSet<_> = searches
            .iter()
            .filter_map(|open| open.question(reach))
            .filter(|it| reach == Reach::Recent || partitions.insert(it.0.clone()))
            .collect();
        if questions.is_empty() {
            return;
        }
        let rested = Instant::now() + TIME_PER_LOOKUP * questions.len() as u32;
        let answers = cluster.look_up(questions.clone()).await;
        searches.retain_mut(|open| {
            let Some(question) = open.question(reach).filter(|it| questions.contains(it)) else {
                return true;
            };
            answers.get(&question).map(|&answer| open.search.hear(answer)).is_some()
        });
        for ((partition, question), answer) in answers {
            if let Question::From(time) = question {
                heard.entry(partition).or_default().insert(Millis(time), answer);
            }
        }
        sleep_until(rested).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Millis = Millis(1_800_000_000_000);

    fn ago(seconds: i64) -> Millis {
        Millis(NOW.0 - seconds * 1000)
    }

    /// For a job that stood at offset 0 of 3,600 records when that record was found to be an hour
    /// old. Gives whether a search is due, and whether that finding is shown meanwhile.
    fn review(target: i64, searched_seconds_ago: i64) -> (bool, bool) {
        let record = Point { offset: 0, time: ago(3600) };
        let (oldest, searched_at) = (Oldest::Dated(record), ago(searched_seconds_ago));
        let mut finding = Finding { oldest, searched_at, ..Finding::default() };
        (finding.review(target, 3600, NOW).is_some(), finding.oldest == oldest)
    }

    #[test]
    fn a_job_that_has_not_moved_or_barely_is_not_searched_for_again() {
        assert_eq!(review(0, 3000), (false, true));
        assert_eq!(review(20, 20), (false, true));
        assert_eq!(review(20, 40), (true, true));
        assert_eq!(review(1000, 5), (true, true));
    }

    #[test]
    fn an_age_that_no_search_renews_is_withdrawn() {
        assert_eq!(review(400, 400), (true, false));
    }

    #[test]
    fn what_was_known_before_a_partition_caught_up_guides_the_next_search() {
        let record = Some(Point { offset: 3, time: ago(9000) });
        let oldest = Oldest::NotYetWritten(Point { offset: 8, time: ago(4) });
        let clues = Finding { oldest, record, ..Finding::default() }.review(8, 9, NOW).unwrap();
        assert_eq!((clues.record, clues.start_near), (record, Some(ago(4))));
    }
}
