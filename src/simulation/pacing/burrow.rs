//! A model of how Burrow judges one group, with its default settings.
//!
//! WARN raises no alarm, so it counts as OK. REWIND is left out, since the run fails if an offset
//! ever goes down.

use std::collections::VecDeque;

use super::{Ends, Millis, SECOND};

/// Burrow's `offset-refresh`.
pub const SAMPLE_INTERVAL: Millis = 10 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Ok,
    Stop,
    Stall,
}

impl Status {
    pub fn is_error(self) -> bool {
        matches!(self, Self::Stop | Self::Stall)
    }
}

struct Stored {
    at: Millis,
    offsets: Ends,
    /// The newest sample when the commit arrived, which fixes its lag.
    ends: Ends,
}

pub struct Burrow {
    intervals: usize,
    commits: VecDeque<Stored>,
    samples: VecDeque<Ends>,
}

impl Burrow {
    pub fn new(intervals: usize) -> Self {
        Self { intervals, commits: VecDeque::new(), samples: VecDeque::new() }
    }

    pub fn sample(&mut self, ends: Ends) {
        if self.samples.len() == self.intervals {
            self.samples.pop_front();
        }
        self.samples.push_back(ends);
    }

    pub fn commit(&mut self, at: Millis, offsets: Ends) {
        if self.commits.len() == self.intervals {
            self.commits.pop_front();
        }
        self.commits.push_back(Stored { at, offsets, ends: *self.samples.back().unwrap() });
    }

    /// The worst status of any partition.
    pub fn status(&self, now: Millis) -> Status {
        let (Some(first), Some(last)) = (self.commits.front(), self.commits.back()) else {
            return Status::Ok;
        };
        // Burrow reads its clock in whole seconds.
        let silent = now / SECOND * SECOND - last.at > last.at - first.at;
        let (oldest_ends, ends) = (self.samples.front().unwrap(), self.samples.back().unwrap());
        let mut worst = Status::Ok;
        for (p, &offset) in last.offsets.iter().enumerate() {
            if ends[p] <= offset {
                continue;
            }
            let lagged = |commit: &Stored| commit.ends[p] > commit.offsets[p];
            worst = worst.max(if silent && oldest_ends[p] > offset {
                Status::Stop
            } else if first.offsets[p] == offset && self.commits.iter().all(lagged) {
                Status::Stall
            } else {
                Status::Ok
            });
        }
        worst
    }
}

#[test]
fn the_model_gives_each_of_burrows_verdicts() {
    // Each row: (offset, log end) for commits 10 s apart, the silence after them, the verdict.
    let cases: [(&[_], _, _); 7] = [
        (&[(1, 5), (2, 5), (9, 9)], 999, Status::Ok),
        (&[(1, 5), (2, 5), (3, 5)], 20, Status::Ok),
        (&[(1, 5), (2, 5), (3, 5)], 21, Status::Stop),
        (&[(3, 3), (3, 4), (3, 5)], 21, Status::Ok),
        (&[(3, 4), (3, 4), (3, 5)], 1, Status::Stall),
        (&[(1, 4), (2, 6), (3, 8)], 1, Status::Ok),
        (&[(1, 4)], 1, Status::Stop),
    ];
    for (commits, silence, expected) in cases {
        let mut burrow = Burrow::new(10);
        let mut now = 0;
        for &(offset, end) in commits {
            now += 10 * SECOND;
            burrow.sample([0, 0, end, 0]);
            burrow.commit(now, [0, 0, offset, 0]);
        }
        assert_eq!(burrow.status(now + silence * SECOND), expected, "{commits:?}, {silence} s");
    }
}
