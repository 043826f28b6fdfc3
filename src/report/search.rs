//! Finds the timestamp at an offset without fetching a record.
//!
//! Kafka answers only the reverse question: which is the first record from time T on? That record
//! lies at or before our offset exactly as long as T does not exceed the newest timestamp up to
//! there, so the answers narrow a bracket around it. Where timestamps are out of order, or
//! compaction has removed the record, that newest timestamp stands in for the record's own.
//!
//! The search works back from the present. A question about time T reads the segment that holds
//! T, so a job that is up to date never makes a broker read an old one.

use std::collections::BTreeMap;

use super::time::Millis;
use crate::kafka::Answer;

/// How far a producer's clock may run ahead of ours before its timestamps say nothing.
const CLOCK_SLACK_MS: i64 = 5_000;
/// The search ends when the bracket is this narrow, or a hundredth of the age.
const PRECISION_MS: i64 = 1_000;
/// Where a search starts if nothing is known. A job that is up to date stands later than this.
const FIRST_AGE_MS: i64 = 15_000;

/// A record that an earlier answer or search found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub offset: i64,
    pub time: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Ask(Millis),
    Found(Millis),
    /// The records have no timestamps, or ones from the future.
    Unknowable,
}

/// What is known before a search. All of it only saves lookups.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clues {
    /// The last record that was dated on this partition.
    pub record: Option<Point>,
    /// A likelier time than that of the record, such as the last at which nothing waited.
    pub start_near: Option<Millis>,
    /// The log starts at the target.
    pub is_first: bool,
}

#[derive(Debug)]
pub struct Search {
    target: i64,
    end: i64,
    now: Millis,
    /// The answer is no earlier than this.
    low: Option<Point>,
    /// The same, but maybe much older. It becomes `low` only if the search gets that far back.
    floor: Option<Point>,
    /// The answer is earlier than this.
    high: Point,
    should_halve: bool,
    /// Each step back multiplies the age by at least this.
    least_factor: f64,
    step: Step,
}

impl Search {
    /// `target` lies before `end`.
    pub fn new(target: i64, end: i64, clues: Clues, now: Millis) -> Self {
        let floor = clues.record.filter(|record| record.offset < target && record.time <= now);
        let mut search = Self {
            target,
            end,
            now,
            low: floor.filter(|_| clues.start_near.is_none()),
            floor,
            high: Point { offset: end, time: Millis(now.0 + CLOCK_SLACK_MS) },
            should_halve: false,
            least_factor: 1.5,
            step: Step::Unknowable,
        };
        search.step = match (search.low, clues.start_near) {
            _ if clues.is_first => Step::Ask(Millis(0)),
            (Some(low), _) => search.narrow(low),
            (None, Some(time)) => search.go_back_to(time.0.min(now.0) - CLOCK_SLACK_MS),
            (None, None) => search.go_back_to(now.0 - FIRST_AGE_MS),
        };
        search
    }

    pub fn step(&self) -> Step {
        self.step
    }

    /// Takes in what other searches on this partition have heard, by the time that they asked about.
    pub fn learn_from(&mut self, heard: &BTreeMap<Millis, Answer>) {
        let target = self.target;
        let is_before = |(_, answer): &(&Millis, &Answer)| (0..=target).contains(&answer.offset);
        let nearest = [heard.iter().rfind(is_before), heard.iter().find(|it| !is_before(it))];
        for (&asked, &answer) in nearest.into_iter().flatten() {
            let is_news = self.low.is_none_or(|low| low.time < asked) && asked < self.high.time;
            if is_news && matches!(self.step, Step::Ask(_)) {
                self.step = Step::Ask(asked);
                self.hear(answer);
            }
        }
    }

    pub fn hear(&mut self, Answer { offset, timestamp }: Answer) {
        let Step::Ask(asked) = self.step else { return };
        let (time, spread_before) = (Millis(timestamp), self.spread());
        let is_record = offset >= 0 && time >= asked;
        // The log's first record is the oldest unfinished one, if the target is gone.
        let is_hit = offset == self.target || (asked.0 == 0 && offset > self.target);
        if is_record && (is_hit || offset < self.target) {
            if time.0 >= self.now.0 + CLOCK_SLACK_MS {
                self.step = Step::Unknowable;
                return;
            }
            if is_hit {
                self.step = Step::Found(time);
                return;
            }
            self.low = Some(Point { offset, time });
        } else if asked.0 == 0 {
            self.step = Step::Unknowable;
            return;
        } else {
            let offset = if is_record { offset } else { self.high.offset };
            self.high = Point { offset, time: asked };
        }
        // Interpolation is quick on an even log; halving bounds the work on any other.
        self.should_halve = !self.should_halve && self.spread() > spread_before / 2.0;
        self.step = match self.low {
            Some(low) => self.narrow(low),
            None => self.go_further_back(),
        };
    }

    /// Aims at where the target lies if records came as fast before `high` as they have since.
    fn go_further_back(&mut self) -> Step {
        let (needed, seen) = (self.end - self.target, self.end - self.high.offset);
        let factor = if seen > 0 {
            (1.05 * needed as f64 / seen as f64).clamp(self.least_factor, 16.0)
        } else {
            8.0
        };
        // A small step that falls short is followed by a larger one, which bounds their number.
        if factor <= 2.0 * self.least_factor {
            self.least_factor = (2.0 * self.least_factor).min(16.0);
        }
        let age = (self.now.0 - self.high.time.0) as f64 * factor;
        self.go_back_to(self.now.0 - age as i64)
    }

    fn go_back_to(&mut self, time: i64) -> Step {
        self.low = self.floor.filter(|floor| floor.time.0 >= time);
        self.low.map_or(Step::Ask(Millis(time.max(0))), |low| self.narrow(low))
    }

    fn narrow(&self, low: Point) -> Step {
        let (from, to) = (low.time.0, self.high.time.0);
        let precision = PRECISION_MS.max((self.now.0 - to) / 100);
        if to - from <= precision {
            // Not the middle: the next search starts from this, and errors would add up.
            return Step::Found(low.time);
        }
        let guess = if self.should_halve {
            let age = (self.age(low.time) * self.age(self.high.time)).sqrt();
            self.now.0 + self.age(self.now) as i64 - age as i64
        } else {
            let share = ((self.target - low.offset) as f64 - 0.5)
                / (self.high.offset - low.offset).max(1) as f64;
            from + (share * (to.min(self.now.0) - from) as f64) as i64
        };
        // A guess next to one end is moved inwards, so that it can close the bracket.
        let room = precision.min((to - from) / 2);
        Step::Ask(Millis(guess.clamp(from + room, to - room)))
    }

    /// Shifted, so that its logarithm grows evenly with the number of steps of our precision.
    fn age(&self, time: Millis) -> f64 {
        (self.now.0 - time.0 + 100 * PRECISION_MS) as f64
    }

    fn spread(&self) -> f64 {
        self.low.map_or(f64::INFINITY, |low| (self.age(low.time) / self.age(self.high.time)).ln())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const NOW: i64 = 1_800_000_000_000;

    /// Searches a log of offsets and timestamps, as a broker would answer. Also gives the times
    /// that it was asked about.
    fn trace(log: &[(i64, i64)], target: i64, clues: Clues) -> (Option<i64>, Vec<i64>) {
        let mut search = Search::new(target, log.last().unwrap().0 + 1, clues, Millis(NOW));
        let mut asked = Vec::new();
        while asked.len() < 100 {
            match search.step() {
                Step::Found(time) => return (Some(time.0), asked),
                Step::Unknowable => return (None, asked),
                Step::Ask(from) => {
                    asked.push(from.0);
                    let found = log.iter().find(|record| record.1 >= from.0);
                    let (offset, timestamp) = found.copied().unwrap_or((-1, -1));
                    search.hear(Answer { offset, timestamp });
                }
            }
        }
        panic!("the search does not end");
    }

    /// Counts the lookups.
    fn search(log: &[(i64, i64)], target: i64, record: Option<Point>) -> (Option<i64>, usize) {
        let (found, asked) = trace(log, target, Clues { record, ..Clues::default() });
        (found, asked.len())
    }

    fn even_log() -> Vec<(i64, i64)> {
        (0..100_000).map(|n| (n, NOW - 10_000_000 + n * 100)).collect()
    }

    fn point(offset: i64, time: i64) -> Option<Point> {
        Some(Point { offset, time: Millis(time) })
    }

    #[test]
    fn an_even_log_takes_six_lookups_at_most_and_two_from_the_last_answer() {
        let log = even_log();
        for target in [1, 500, 64_000, 99_900, 99_999] {
            assert!(search(&log, target, None).1 <= 6, "{target}");
            let (offset, time) = log[(target as usize).saturating_sub(50)];
            assert!(search(&log, target, point(offset, time)).1 <= 2, "{target}");
        }
    }

    #[test]
    fn no_question_is_about_a_time_much_before_the_target() {
        let log = even_log();
        for target in [50_000, 90_000, 99_000, 99_990] {
            let oldest = trace(&log, target, Clues::default()).1.into_iter().min().unwrap();
            let age = NOW - log[target as usize].1;
            assert!(NOW - oldest <= FIRST_AGE_MS.max(age * 3 / 2), "{target}");
        }
    }

    #[test]
    fn the_first_record_after_a_lull_takes_one_recent_lookup() {
        let log = [(0, NOW - 900_000_000), (1, NOW - 800_000_000), (2, NOW - 2000)];
        let record = point(0, log[0].1);
        let clues = Clues { record, start_near: Some(Millis(NOW - 4000)), is_first: false };
        assert_eq!(trace(&log, 2, clues), (Some(NOW - 2000), vec![NOW - 9000]));
    }

    #[test]
    fn the_first_record_of_a_log_stands_in_for_a_target_that_is_gone() {
        let log = [(7, NOW - 900_000), (8, NOW - 2000)];
        assert_eq!(search(&log, 3, None).0, Some(NOW - 900_000));
        let clues = Clues { is_first: true, ..Clues::default() };
        assert_eq!(trace(&log, 3, clues), (Some(NOW - 900_000), vec![0]));
    }

    #[test]
    fn a_job_that_works_through_one_burst_keeps_its_exact_timestamp() {
        let burst = NOW - 3_600_000;
        let log: Vec<_> = (0..1000).map(|n| (n, burst)).chain([(1000, NOW)]).collect();
        let mut known = None;
        for target in (1..1000).step_by(7) {
            known = point(target, search(&log, target, known).0.unwrap());
        }
        assert_eq!(known.unwrap().time, Millis(burst));
    }

    #[test]
    fn records_without_timestamps_or_from_the_future_have_no_age() {
        assert_eq!(search(&[(0, -1), (1, -1)], 1, None).0, None);
        assert_eq!(search(&[(0, NOW - 9000), (1, NOW + 60_000)], 1, None).0, None);
        assert_eq!(search(&[(0, i64::MAX), (1, NOW - 9000)], 1, None).0, None);
        assert_eq!(search(&[(0, NOW - 9000), (1, NOW + 800)], 1, None).0, Some(NOW + 800));
    }

    /// With gaps in the offsets, bursts, long pauses and steps back in time.
    fn any_log() -> impl Strategy<Value = Vec<(i64, i64)>> {
        let gap = prop_oneof![9 => Just(1), 1 => 2..1_000_000_i64];
        let pause = prop_oneof![Just(0), 0..50_i64, -5000..5000_i64, 0..1_000_000_000_i64];
        prop::collection::vec((gap, pause), 2..300).prop_map(|steps| {
            let mut at = (0, 0);
            let log = steps.into_iter().map(|(gap, pause)| {
                at = (at.0 + gap, at.1 + pause);
                at
            });
            let log: Vec<_> = log.collect();
            let newest = log.iter().map(|record| record.1).max().unwrap();
            log.into_iter().map(|(offset, time)| (offset, NOW - newest + time)).collect()
        })
    }

    proptest! {
        #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_log_gives_its_newest_timestamp_up_to_the_target_in_few_lookups(
            log in any_log(), place: prop::sample::Index, earlier: prop::sample::Index, is_warm: bool,
            start_age in prop::option::of(0..10_000_000_i64),
        ) {
            let index = place.index(log.len());
            let before = log[earlier.index(index + 1)].0;
            let known = point(before, search(&log, before, None).0.unwrap()).filter(|_| is_warm);
            let start_near = start_age.map(|ago| Millis(NOW - ago));
            let (found, asked) = trace(&log, log[index].0, Clues { record: known, start_near, is_first: false });
            let lookups = asked.len();
            let truth = log[..=index].iter().map(|record| record.1).max().unwrap();
            let error = truth - found.unwrap();
            prop_assert!((0..=PRECISION_MS.max((NOW - truth) / 100)).contains(&error), "{error} ms off");
            prop_assert!(lookups <= 35, "{lookups} lookups");
        }
    }
}
