//! Runs a daemon and Burrow beside a job, and keeps the score.

use fastrand::Rng;

use super::burrow::{Burrow, SAMPLE_INTERVAL, Status};
use super::daemon::{Daemon, Rule, Woken};
use super::job::Job;
use super::{Ends, HOUR, MINUTE, Millis, SECOND};

const POLL_INTERVAL: Millis = 5 * SECOND;
/// Burrow's default, and the value in its sample configuration.
const WINDOWS: [usize; 2] = [10, 15];

/// What one Burrow showed over a stretch of time, leaving out the daemon's downtime.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub watched: Millis,
    pub error: Millis,
    /// The time watched until the status became an error for good.
    pub until_lasting_error: Millis,
    pub until_first_stall: Option<Millis>,
    /// The time in any other status after the first STALL.
    pub relapsed: Millis,
    /// In force after the daemon's first look.
    pub stall_after: Option<Millis>,
}

impl Score {
    fn add(&mut self, status: Status, length: Millis) {
        if status == Status::Stall {
            self.until_first_stall.get_or_insert(self.watched);
        } else if self.until_first_stall.is_some() {
            self.relapsed += length;
        }
        self.watched += length;
        if status.is_error() {
            self.error += length;
        } else {
            self.until_lasting_error = self.watched;
        }
    }
}

pub struct World<'a> {
    job: &'a Job,
    daemon: Daemon<'a>,
    inotify: bool,
    rng: Rng,
    burrows: [Burrow; 2],
    scores: [Score; 2],
    scored_until: Millis,
    next_sample: Millis,
    next_wake: Millis,
    next_crash: Millis,
    is_down: bool,
    newest: usize,
    committed: Ends,
    /// Looks come only when there is news, which spares most of them in a long run.
    is_by_events: bool,
    death: Option<Death>,
    /// Since when the job has been stalled, and whether that was counted as a page.
    firm_stall: Option<(Millis, bool)>,
    /// When each firm stall began that lasted for long enough to page.
    pub pages: Vec<Millis>,
    pub tentative_stalls: usize,
    was_tentative: bool,
    /// In the life of one process.
    pub most_lookups: usize,
}

#[derive(Clone, Copy)]
pub enum Death {
    Before(usize),
    InBatch(usize),
}

impl<'a> World<'a> {
    /// The daemon is installed at `at`, on an empty group. Burrow has long been running.
    pub fn install(job: &'a Job, rule: Rule, inotify: bool, at: Millis, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            job,
            daemon: Daemon::new(job, rule),
            inotify,
            burrows: WINDOWS.map(Burrow::new),
            scores: Default::default(),
            scored_until: at,
            next_sample: at - rng.i64(3 * MINUTE..4 * MINUTE),
            next_wake: at,
            next_crash: at + rng.i64(0..6 * HOUR),
            is_down: true,
            newest: job.batches.partition_point(|batch| batch.finished <= at) - 1,
            committed: [0; 4],
            is_by_events: false,
            death: None,
            firm_stall: None,
            pages: Vec::new(),
            tentative_stalls: 0,
            was_tentative: false,
            most_lookups: 0,
            rng,
        }
    }

    pub fn by_events(self) -> Self {
        Self { is_by_events: true, ..self }
    }

    /// When a daemon that takes over now would call the job stalled, if it died so.
    pub fn stalls_after(&self, death: Death) -> Millis {
        let mut world =
            Self::install(self.job, Rule::EachBatch, true, self.scored_until, 0).by_events();
        (world.daemon, world.death, world.next_crash) =
            (self.daemon.successor(), Some(death), Millis::MAX);
        while world.daemon.verdict.diagnosis.is_none() {
            world.wake();
        }
        world.scored_until
    }

    /// Returns the scores since the last call.
    pub fn run_until(&mut self, end: Millis) -> [Score; 2] {
        while self.next_wake < end {
            if self.next_wake < self.next_crash {
                self.wake();
            } else {
                self.crash();
            }
        }
        self.pass_time(end);
        std::mem::take(&mut self.scores)
    }

    /// A `kill -9`. Most restarts are quick; one in five takes up to half an hour.
    fn crash(&mut self) {
        self.pass_time(self.next_crash);
        self.is_down = true;
        let longest = if self.rng.u8(..5) == 0 { 30 * MINUTE } else { MINUTE };
        self.next_wake += self.rng.i64(SECOND..longest);
        self.next_crash = self.next_wake + self.rng.i64(MINUTE..6 * HOUR);
    }

    fn wake(&mut self) {
        let woke = self.next_wake;
        let (last_planned, last_finished) = match self.death {
            Some(Death::Before(id)) => (id - 1, id - 1),
            Some(Death::InBatch(id)) => (id, id - 1),
            None => (usize::MAX, usize::MAX),
        };
        let batches = &self.job.batches;
        while self.newest < last_finished
            && batches.get(self.newest + 1).is_some_and(|next| next.finished <= woke)
        {
            self.newest += 1;
        }
        // Without inotify the store is a remote one, and slower to read.
        let now = woke + self.rng.i64(1..if self.inotify { 10 } else { 400 });
        let acked = now + self.rng.i64(2..50);
        if self.is_down {
            self.daemon.restart();
            self.daemon.lookups = 0;
        }
        let is_planned = self.newest < last_planned
            && batches.get(self.newest + 1).is_some_and(|next| next.planned <= now);
        let Woken { committed, sleep } = self.daemon.wake(now, (self.newest, is_planned), acked);
        self.count_stalls(now);
        let Some(offsets) = committed else { return self.sleep(now, sleep) };
        self.check(offsets);
        self.pass_time(acked);
        self.burrows.iter_mut().for_each(|burrow| burrow.commit(acked, offsets));
        self.sleep(acked, sleep);
    }

    fn count_stalls(&mut self, now: Millis) {
        let tentative = self.daemon.verdict.diagnosis.as_ref().map(|it| it.tentative);
        let was_tentative = std::mem::replace(&mut self.was_tentative, tentative == Some(true));
        self.tentative_stalls += usize::from(self.was_tentative && !was_tentative);
        self.firm_stall =
            (tentative == Some(false)).then(|| self.firm_stall.unwrap_or((now, false)));
        if let Some((since, has_paged @ false)) = &mut self.firm_stall
            && now >= *since + 2 * MINUTE
        {
            *has_paged = true;
            self.pages.push(*since);
        }
        self.most_lookups = self.most_lookups.max(self.daemon.lookups);
    }

    fn sleep(&mut self, now: Millis, wait: Millis) {
        if self.is_down || self.death.is_some() {
            self.pass_time(now);
            self.is_down = false;
        }
        for score in &mut self.scores {
            score.stall_after =
                score.stall_after.or(Some((self.daemon.verdict.allowed_wait * 1000.0) as Millis));
        }
        let (newest, next) =
            (&self.job.batches[self.newest], self.job.batches.get(self.newest + 1));
        let news =
            || [self.job.behind_from(newest)].into_iter().chain(next.map(|next| next.planned));
        let until_news = || {
            news()
                .filter(|time| *time + POLL_INTERVAL > now)
                .map(|time| time + POLL_INTERVAL - now)
                .min()
        };
        let poll = if self.is_by_events {
            until_news().unwrap_or(MINUTE).min(MINUTE)
        } else {
            POLL_INTERVAL
        };
        self.next_wake = now + wait.min(poll);
        if let Some(next) = next.filter(|_| self.inotify && self.death.is_none()) {
            self.next_wake = next.finished.clamp(now, self.next_wake);
        }
    }

    fn check(&mut self, offsets: Ends) {
        let finished = &self.job.batches[..=self.newest];
        if offsets != finished[self.newest].offsets {
            for (p, offset) in offsets.into_iter().enumerate() {
                assert!(finished.iter().rev().any(|batch| batch.offsets[p] == offset));
                assert!(offset >= self.committed[p], "a rewind");
            }
        }
        self.committed = offsets;
    }

    fn pass_time(&mut self, until: Millis) {
        while self.next_sample <= until {
            self.score(self.next_sample);
            let ends = self.job.ends_at(self.next_sample);
            self.burrows.iter_mut().for_each(|burrow| burrow.sample(ends));
            self.next_sample += SAMPLE_INTERVAL;
        }
        self.score(until);
    }

    /// Between two changes to Burrow's data the status can only get worse, so the status at the
    /// end counts for the whole stretch, and no alarm is too brief to be seen.
    fn score(&mut self, until: Millis) {
        if until <= self.scored_until {
            return;
        }
        if !self.is_down {
            for (burrow, score) in self.burrows.iter().zip(&mut self.scores) {
                score.add(burrow.status(until), until - self.scored_until);
            }
        }
        self.scored_until = until;
    }
}
