//! Finds the timestamp at an offset without fetching a record.
//!
//! Kafka answers only the reverse question: which is the first record from time T on? That record
//! lies at or before our offset exactly as long as T does not exceed the newest timestamp up to
//! there, so the answers narrow a bracket around it. Where timestamps are out of order, or
//! compaction has removed the record, that newest timestamp stands in for the record's own.

use super::time::Millis;
use crate::kafka::Answer;

/// How far a producer's clock may run ahead of ours before its timestamps say nothing.
const CLOCK_SLACK_MS: i64 = 5_000;
/// The search ends when the bracket is this narrow, or a hundredth of the age.
const PRECISION_MS: i64 = 1_000;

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

#[derive(Debug)]
pub struct Search {
    target: i64,
    now: Millis,
    /// The answer is no earlier than this.
    low: Option<Point>,
    /// The answer is earlier than this.
    high: Point,
    should_halve: bool,
    step: Step,
}

impl Search {
    /// `target` lies before `end`. `known` is the last answer on this partition.
    pub fn new(target: i64, end: i64, known: Option<Point>, now: Millis) -> Self {
        let mut search = Self {
            target,
            now,
            low: known.filter(|known| known.offset < target && known.time <= now),
            high: Point { offset: end, time: Millis(now.0 + CLOCK_SLACK_MS) },
            should_halve: false,
            step: Step::Unknowable,
        };
        search.step = search.plan();
        search
    }

    pub fn step(&self) -> Step {
        self.step
    }

    pub fn hear(&mut self, Answer { offset, timestamp }: Answer) {
        let Step::Ask(asked) = self.step else { return };
        let (time, spread_before) = (Millis(timestamp), self.spread());
        let is_record = offset >= 0 && time >= asked;
        // The log's first record is the oldest unfinished one, if the target is gone.
        let is_hit = offset == self.target || (self.low.is_none() && offset > self.target);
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
        } else if self.low.is_none() {
            self.step = Step::Unknowable;
            return;
        } else {
            let offset = if is_record { offset } else { self.high.offset };
            self.high = Point { offset, time: asked };
        }
        // Interpolation is quick on an even log; halving bounds the work on any other.
        self.should_halve = !self.should_halve && self.spread() > spread_before / 2.0;
        self.step = self.plan();
    }

    fn plan(&self) -> Step {
        let Some(low) = self.low else { return Step::Ask(Millis(0)) };
        let (from, to) = (low.time.0, self.high.time.0);
        let precision = PRECISION_MS.max((self.now.0 - to) / 100);
        if to - from <= precision {
            return Step::Found(Millis(from + (to - from).max(0) / 2));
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
