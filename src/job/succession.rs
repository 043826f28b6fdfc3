//! Which checkpoints are copies or old releases of others.
//!
//! Of two checkpoints, the *successor* is the one with the later batch, whether or not it is still
//! alive. Batches are ordered by Spark's own timestamps, which a copy does not change.

use super::batches::Batch;
use super::progress::Progress;
use super::{DAY, HOUR, MINUTE, quantile};
use crate::clock::seconds;

/// How long a new release may run beside the old one, if nothing else shows that it is one.
const SHORT_OVERLAP: f64 = 10.0 * MINUTE;
/// A file that Spark itself wrote is dated within this of its batch's timestamp.
const CLOCK_SLACK: f64 = 5.0;

/// What is known of one checkpoint.
pub struct Life<'a> {
    pub place: &'a str,
    pub kin: Option<&'a Kin>,
    pub progress: &'a Progress,
    pub batches: &'a [Batch],
    pub usual_pause: f64,
    /// When it was last read. A store that is down says nothing about a job's silence.
    pub read_at: f64,
    pub would_stall: bool,
    pub feeds: Feeds,
    /// The user named it outright, so nothing succeeds it.
    pub is_named: bool,
    pub is_gone: bool,
    pub was_unmarked: bool,
}

/// What a checkpoint's path says of its job.
#[derive(Clone, Debug, PartialEq)]
pub struct Kin {
    /// A hash that is the same for all that may be releases of one job.
    pub job: u64,
    /// The folder is named like a backup, or by a UUID, so another job could lie there too.
    pub is_loose: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Feeds {
    NoGroup,
    /// Its group has not been read yet.
    Unknown,
    /// One that another checkpoint is waiting for.
    SharedGroup,
    OwnGroup,
}

/// What has been seen of a checkpoint over time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Career {
    challenge: Option<Challenge>,
    /// Since when it has run beside a successor, and answered each of its challenges.
    beside_since: Option<f64>,
    returned_at: f64,
    /// It is a job of its own, though it looks like a release or a copy. The mark stores this.
    pub is_fork: bool,
    /// When it last had a group, as far as we saw.
    pub fed_until: f64,
}

/// A successor has had a batch since this checkpoint's last.
#[derive(Clone, Copy, Debug)]
struct Challenge {
    /// That last batch.
    after: f64,
    /// The successor's first batch after it. Counting from here, two live releases do not swap
    /// after a lull.
    since: f64,
    is_lost: bool,
}

impl Career {
    pub fn is_challenged(&self) -> bool {
        self.challenge.is_some()
    }

    pub fn has_answered(&self) -> bool {
        self.beside_since.is_some()
    }
}

impl Life<'_> {
    pub fn last(&self) -> f64 {
        self.progress.last_active.map_or(0.0, seconds).min(self.read_at)
    }

    /// A copy changes the time of `metadata`, and Spark purges old batches, so this may be too late.
    pub fn began(&self) -> f64 {
        let times =
            [self.progress.created_at.map(seconds), self.batches.first().map(|it| it.planned_at)];
        times.into_iter().flatten().fold(self.last(), f64::min)
    }

    pub fn newest_batch(&self) -> Option<u64> {
        self.progress.planned.as_ref().map(|batch| batch.id).or(self.progress.position.batch)
    }

    /// A gap that came three times is a schedule, so this is the third longest, or else the median.
    fn usual_gap(&self) -> Option<f64> {
        let gaps = self.batches.windows(2).map(|pair| pair[1].planned_at - pair[0].planned_at);
        let share = (1.0 - 2.0 / (gaps.len() as f64 - 1.0).max(1.0)).max(0.5);
        Some(quantile(gaps, share + 1e-9)?.max(self.usual_pause))
    }

    pub fn has_id_of(&self, other: &Self) -> bool {
        let query = self.progress.position.query;
        query == other.progress.position.query && query != Default::default()
    }

    /// Whether Spark has run on both since one was copied from the other. A backup that is
    /// refreshed every night advances too, but never has a batch that its original lacks.
    fn has_parted_from(&self, later: &Self) -> bool {
        // Within one checkpoint, a batch never comes after one with a higher number.
        let first_own_batch = |own: &Self, other: &Self| {
            let is_own = |batch: &&Batch| {
                let higher = other.batches.iter().find(|it| it.id >= batch.id);
                higher.is_some_and(|it| it.planned_at + MINUTE < batch.planned_at)
            };
            own.batches.iter().find(is_own).map_or(f64::MAX, |batch| batch.planned_at)
        };
        let parted_at = first_own_batch(self, later).min(first_own_batch(later, self));
        let created = [self, later].map(|it| it.progress.created_at.map_or(0.0, seconds));
        let has_run_since_copy = (created[0] - created[1]).abs() > CLOCK_SLACK
            && self.progress.finished.is_some_and(|batch| {
                let planned_at = seconds(batch.planned_at);
                planned_at > created[0].max(created[1]) + CLOCK_SLACK
                    && (seconds(batch.written_at) - planned_at).abs() <= CLOCK_SLACK
            });
        has_run_since_copy || self.last() >= parted_at
    }

    /// Whether the two are releases of one job. `is_fork` is what either's career says.
    pub fn is_release_of(&self, other: &Self, is_fork: bool) -> bool {
        let [old, new] = if self.began() <= other.began() { [self, other] } else { [other, self] };
        let is_kin = self.kin.zip(other.kin).is_some_and(|(own, other)| own.job == other.job);
        if !is_kin || is_fork && old.last().min(new.last()) - new.began() > DAY {
            return false;
        }
        let [own, others] = [self, other].map(|it| it.progress.named_offsets());
        let shares_topic = own.keys().any(|it| others.keys().any(|other| other.topic == it.topic));
        let is_versioned = [self, other].iter().all(|it| it.kin.is_some_and(|kin| !kin.is_loose));
        // Two unnamed queries that start together are two jobs, however soon one of them dies.
        let overlap = SHORT_OVERLAP.min((new.began() - old.began()) / 2.0);
        is_versioned && shares_topic || old.last() <= new.began() + overlap
    }
}

/// For each checkpoint, the successor that has retired it. `lives` begin with the latest batch.
pub fn successors(lives: &[Life], careers: &mut [Career]) -> Vec<Option<usize>> {
    let forks = Vec::from_iter(careers.iter().map(|career| career.is_fork));
    let all = lives.iter().zip(careers).enumerate().map(|(index, (life, career))| {
        let (mut is_copy, mut has_parted) = (false, false);
        let successor = (0..lives.len()).filter(|at| *at != index).find(|&at| {
            let later = &lives[at];
            let is_fork = forks[at] || career.is_fork;
            let is_same_place = later.place == life.place;
            let has_taken_over =
                later.newest_batch() > life.newest_batch() || later.feeds == Feeds::OwnGroup;
            let has_moved = is_same_place || life.has_id_of(later) && !is_fork && has_taken_over;
            // Only a group is left of it, and its job goes on under another or on another cluster.
            if life.is_gone && !later.is_gone && has_moved {
                return true;
            }
            // After a restart, an old release may get a group before the deleted one's is found.
            let was_outlived = life.was_unmarked && life.last() + HOUR < later.last();
            let may_succeed = later.newest_batch().is_some()
                && (!later.is_gone || life.feeds == Feeds::NoGroup || was_outlived)
                && !(life.is_gone && life.has_id_of(later));
            if at > index || life.is_named || is_same_place || !may_succeed {
                return false;
            }
            if life.is_release_of(later, is_fork) {
                return true;
            }
            is_copy = life.has_id_of(later) && !career.is_fork && !life.has_parted_from(later);
            has_parted |= life.has_id_of(later);
            is_copy
        });
        career.is_fork |= has_parted && successor.is_none();
        career.follow(life, successor.map(|at| &lives[at]), is_copy).then_some(successor?)
    });
    all.collect()
}

impl Career {
    /// Returns whether the checkpoint has retired.
    fn follow(&mut self, life: &Life, successor: Option<&Life>, is_copy: bool) -> bool {
        let last = life.last();
        match self.challenge.take_if(|challenge| challenge.after != last) {
            Some(lost) if lost.is_lost => (self.returned_at, self.beside_since) = (last, None),
            Some(answered) => _ = self.beside_since.get_or_insert(answered.after),
            None => {}
        }
        let Some(successor) = successor else {
            self.challenge = None;
            return false;
        };
        // One with a single batch has no usual gap, and the same job's is the best guess.
        let gap = life.usual_gap().or(successor.usual_gap()).unwrap_or_default();
        // An hour of what we saw ourselves, since a rollback leaves old dates in both checkpoints.
        let began = life.began().max(successor.began()).max(self.returned_at);
        if self.beside_since.is_some_and(|since| last - since >= HOUR)
            && last - began > DAY.max(2.0 * gap)
        {
            (self.is_fork, self.challenge) = (true, None);
            return false;
        }
        let challenge = self.challenge.get_or_insert_with(|| {
            let times = successor.batches.iter().map(|batch| batch.planned_at);
            let since = times.chain([successor.began()]).filter(|time| *time > last);
            // A quick job's kept batches span only seconds. Without a group, nothing is at stake.
            let is_long_past = life.feeds == Feeds::NoGroup
                && successor.batches.first().is_some_and(|first| first.planned_at > last);
            let since = since.fold(if is_long_past { last } else { successor.last() }, f64::min);
            Challenge { after: last, since, is_lost: false }
        });
        // Where both stand at the same offsets, its silence may be that of the topic.
        let is_level = life.progress.position.offsets == successor.progress.position.offsets;
        if is_level
            && !life.would_stall
            && (self.beside_since.is_some() || life.feeds == Feeds::OwnGroup)
        {
            challenge.since = life.read_at;
        }
        // Nobody waits for a group of its own, and retiring deletes what the mark remembers.
        let may_feed = matches!(life.feeds, Feeds::OwnGroup | Feeds::Unknown);
        let patience = (2.0 * gap).max(if may_feed { HOUR } else { MINUTE });
        challenge.is_lost |= life.is_gone
            || life.would_stall && life.read_at >= challenge.since + MINUTE
            || life.read_at >= challenge.since + patience
            || life.feeds == Feeds::NoGroup && (is_copy || last <= successor.began());
        challenge.is_lost
    }
}
