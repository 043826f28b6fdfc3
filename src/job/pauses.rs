//! When the job's next run is due, as its past pauses tell.
//!
//! A pause is a time in which records waited and no batch was planned. A gap on an idle topic is
//! none. The job's beat is the steady interval at which its runs start, if it has one.

use super::{DAY, HOUR, LEAST_PATIENCE, MINUTE, WEEK, quantile};
use crate::clock::length_of;
use crate::text::{clock_time, rough};

/// Under the least patience, so that a trigger of just five minutes is learned as a beat.
pub(super) const SHORTEST: f64 = 4.0 * MINUTE;
/// Spark waits for `minOffsetsPerTrigger` for up to 15 minutes.
pub(super) const MIN_OFFSETS_PATIENCE: f64 = 16.0 * MINUTE;
/// A job that has run this long without a pause is always on, until it has made three.
const LONG_RUN: f64 = 4.0 * HOUR;
const PAUSES_TO_FORGET_LONG_RUN: u8 = 3;
const WEEKEND: f64 = 3.0 * DAY;

/// How many of the latest pauses give the beat.
pub(super) const RECENT: usize = 12;
/// The mark holds this many of the latest pauses, and as many of the longest.
pub(super) const REMEMBERED: usize = 4;
/// It takes two weekends to know one.
pub(super) const LONGEST_KEPT_FOR: f64 = 15.0 * DAY;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pause {
    pub began: f64,
    pub ended: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pauses {
    /// Oldest first.
    pub known: Vec<Pause>,
    /// How long the job is known to have gone without a pause, up to its last batch.
    pub run: f64,
    /// How many pauses have come since its last long run, up to three.
    pub since_long_run: u8,
}

/// What is expected of a job for which records wait.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Due {
    /// When its next run should start. A job that is always on has none.
    pub run_at: Option<f64>,
    pub stalls_at: f64,
    /// Until then the stall is tentative.
    pub firm_at: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Rhythm {
    Beat { every: f64, last: f64 },
    Irregular { longest: f64 },
    AlwaysOn,
}

impl Default for Pauses {
    fn default() -> Self {
        Self { known: Vec::new(), run: 0.0, since_long_run: PAUSES_TO_FORGET_LONG_RUN }
    }
}

impl Pause {
    pub fn length(&self) -> f64 {
        self.ended - self.began
    }
}

impl Due {
    pub fn at(deadline: f64, run_at: Option<f64>) -> Self {
        Self { run_at, stalls_at: deadline, firm_at: deadline }
    }
}

/// An eighth of a beat or a pause: at least five minutes, two hours for a day, and a twelfth beyond.
pub(super) fn grace(length: f64) -> f64 {
    (length / 8.0).max(LEAST_PATIENCE).min((length / 12.0).max(2.0 * HOUR))
}

/// How far two pauses may differ and still agree. The most is just over a change of the clocks.
fn slack(length: f64) -> f64 {
    (length / 8.0).min(75.0 * MINUTE)
}

fn is_on_beat(gap: f64, beat: f64) -> bool {
    let clock_change = if beat > 20.0 * HOUR { 65.0 * MINUTE } else { MINUTE };
    let tolerance = (slack(2.0 * beat) / 4.0).max(clock_change);
    gap > beat / 2.0 && (gap - (gap / beat).round() * beat).abs() <= tolerance
}

impl Pauses {
    /// The job was `quiet_since` its last batch, and records had `waited_since`, when it began the
    /// work that has now finished.
    pub(super) fn note(&mut self, quiet_since: f64, waited_since: f64, start: f64, finish: f64) {
        let began = waited_since.max(quiet_since);
        // On a sparse topic the first record may come just before a run, which is a run all the same.
        let is_run = start - quiet_since >= SHORTEST
            && matches!(self.rhythm(), Rhythm::Beat { every, last } if is_on_beat(start - last, every));
        if start - began < SHORTEST && !is_run {
            self.run += (finish - quiet_since).max(0.0);
            return;
        }
        self.insert(Pause { began: began.min(start - SHORTEST), ended: start });
        let before = if self.run >= LONG_RUN { 0 } else { self.since_long_run };
        self.since_long_run = (before + 1).min(PAUSES_TO_FORGET_LONG_RUN);
        self.run = (finish - start).max(0.0);
    }

    pub(super) fn ending_at(&self, time: f64) -> Option<Pause> {
        self.known.iter().copied().find(|known| (known.ended - time).abs() < SHORTEST / 2.0)
    }

    pub(super) fn insert(&mut self, pause: Pause) {
        let same = self.ending_at(pause.ended);
        self.known.retain(|known| Some(*known) != same);
        self.known.insert(self.known.partition_point(|known| known.ended < pause.ended), pause);
        *self = self.with_latest(RECENT);
    }

    /// Just this many of the latest, and the longest of those that the mark would otherwise lose.
    pub(super) fn with_latest(&self, count: usize) -> Self {
        let from = |count| self.known.len().saturating_sub(count);
        let newest = self.known.last().map_or(0.0, |pause| pause.ended);
        let mut longest = self.known[..from(REMEMBERED)].to_vec();
        longest.retain(|pause| pause.began > newest - LONGEST_KEPT_FOR);
        // Of those that are about as long, the newest stay, so that a job's nights never all expire.
        longest.sort_by_key(|it| (-(8.0 * it.length().ln()) as i64, -it.ended as i64));
        longest.truncate(REMEMBERED);
        let all = self.known.iter().enumerate();
        let kept = all.filter(|(at, it)| *at >= from(count) || longest.contains(it));
        Self { known: kept.map(|(_, pause)| *pause).collect(), ..*self }
    }

    pub(super) fn rhythm(&self) -> Rhythm {
        let recent = &self.known[self.known.len().saturating_sub(RECENT)..];
        let lengths = || recent.iter().map(Pause::length);
        let is_periodic = self.run < LONG_RUN && self.since_long_run == PAUSES_TO_FORGET_LONG_RUN;
        let Some(usual) = quantile(lengths(), 0.5).filter(|_| is_periodic) else {
            return Rhythm::AlwaysOn;
        };
        beat_of(&Vec::from_iter(recent.iter().map(|pause| pause.ended))).unwrap_or_else(|| {
            // A pause that is far longer than the others was an outage, or a weekend.
            let longest = lengths().filter(|length| *length <= 4.0 * usual).fold(0.0, f64::max);
            if self.run < 2.0 * usual { Rhythm::Irregular { longest } } else { Rhythm::AlwaysOn }
        })
    }

    /// For records that have waited `since`. `unexplained` is the part of the job's age that its
    /// batches do not account for, if that is most of it.
    pub(super) fn due(&self, rhythm: Rhythm, since: f64, unexplained: f64) -> Due {
        let mut due = match rhythm {
            Rhythm::Beat { every, last } => {
                let beats = ((since - last + slack(every) / 2.0).max(0.0) / every).floor() + 1.0;
                Due::at(last + beats * every + grace(every), Some(last + beats * every))
            }
            Rhythm::Irregular { longest } => Due::at(since + 2.0 * longest, None),
            Rhythm::AlwaysOn => Due::at(since + LEAST_PATIENCE, None),
        };
        self.allow_for_sleep(rhythm, due.run_at.unwrap_or(since), &mut due);
        // Once traffic has faded under `minOffsetsPerTrigger`, every batch follows such a wait.
        let is_off_beat =
            |pause: &Pause| !matches!(rhythm, Rhythm::Beat { last, .. } if last == pause.ended);
        let may_wait = |pause: &Pause| pause.length() <= MIN_OFFSETS_PATIENCE && is_off_beat(pause);
        if self.known.last().is_some_and(may_wait) && self.run < SHORTEST {
            due.stalls_at = due.stalls_at.max(since + MIN_OFFSETS_PATIENCE);
        }
        // The job may be in its first pause, or its pauses may all lie before the kept batches.
        let unseen = if self.run < HOUR { WEEKEND } else { unexplained.min(WEEKEND) };
        if self.known.is_empty() && self.run < DAY && unseen > 0.0 {
            due.firm_at = due.firm_at.max(since + unseen + grace(unseen));
        }
        due
    }

    /// Puts `due` off if the job slept through this `time` on earlier days or weeks.
    pub(super) fn allow_for_sleep(&self, rhythm: Rhythm, time: f64, due: &mut Due) {
        let beat = if let Rhythm::Beat { every, .. } = rhythm { every } else { 0.0 };
        for period in [DAY, WEEK] {
            let mut sleeps = self.known.iter().rev().filter_map(|pause| {
                let shift = ((time - pause.ended + MINUTE) / period).ceil() * period;
                let early = if beat < 2.0 * HOUR { slack(pause.length()) } else { 0.0 };
                let fits = 1.5 * beat < pause.length() && pause.length() < period;
                let is_match = fits && shift > 0.0 && pause.began - early <= time - shift;
                is_match.then_some((pause.ended + shift, pause.length(), shift))
            });
            let Some((mut end, mut length, shift)) = sleeps.next() else { continue };
            let earlier = sleeps.find(|earlier| earlier.2 > shift);
            // They must agree, so that outages teach nothing and weekends do.
            let is_confirmed = earlier
                .is_some_and(|earlier| (earlier.0 - end).abs() <= slack(length))
                || period == WEEK && rhythm != Rhythm::AlwaysOn;
            if let Some(earlier) = earlier.filter(|earlier| is_confirmed && earlier.0 < end) {
                (end, length, _) = earlier;
            }
            let deadline = end + grace(length);
            if is_confirmed && deadline > due.stalls_at {
                (due.run_at, due.stalls_at) = (Some(end), deadline);
            }
            // A job that has since run through this time has shown that it was an outage.
            if is_confirmed || shift <= period.max(WEEKEND + DAY) && self.run < period {
                due.firm_at = due.firm_at.max(deadline);
            }
        }
    }

    /// When the job runs, in words, if there is a pattern. `run_at` is its next run.
    pub fn habit(&self, run_at: Option<f64>) -> Option<String> {
        let has_weekend = self.known.iter().any(|pause| {
            clock_time(pause.ended, "%a") == "Mon"
                && (2.0 * DAY..4.0 * DAY).contains(&pause.length())
        });
        let days = if has_weekend { " on weekdays" } else { "" };
        let at = |time, format| clock_time(time + 30.0, format);
        Some(match (self.rhythm(), run_at) {
            (Rhythm::Beat { every, last }, _) if (every - WEEK).abs() < 2.0 * HOUR => {
                format!("it usually starts at {}", at(last, "%H:%M UTC on %As"))
            }
            (Rhythm::Beat { every, last }, _) if (every - DAY).abs() < 2.0 * HOUR => {
                let days = if has_weekend { days } else { " every day" };
                format!("it usually starts at {} UTC{days}", at(last, "%H:%M"))
            }
            (Rhythm::Beat { every, .. }, _) => {
                format!("it usually starts every {}{days}", rough(length_of(every + 30.0)))
            }
            (_, Some(time)) => format!("it usually starts at {} UTC{days}", at(time, "%H:%M")),
            (Rhythm::Irregular { longest }, None) => {
                format!("it usually pauses for up to {}", rough(length_of(longest)))
            }
            (Rhythm::AlwaysOn, None) => return None,
        })
    }
}

/// Empty runs leave holes among the starts, and manual reruns fall between them. A start after a
/// long pause sets the beat anew, since the clocks may have changed.
fn beat_of(starts: &[f64]) -> Option<Rhythm> {
    let mut gaps = Vec::from_iter(starts.windows(2).map(|pair| pair[1] - pair[0]));
    gaps.sort_by(f64::total_cmp);
    gaps.iter().find_map(|&gap| {
        let alike = gaps.iter().copied().filter(|other| (gap..=gap + slack(gap)).contains(other));
        let every = quantile(alike.clone(), 0.5)
            .filter(|_| alike.count() >= gaps.len().div_ceil(4).max(2))?;
        let keeps_beat = |&at: &usize| {
            let mut earlier = starts[at.saturating_sub(2)..at].iter();
            starts[at] - starts[at - 1] > 4.5 * every
                || earlier.any(|it| is_on_beat(starts[at] - it, every))
        };
        let kept = Vec::from_iter((1..starts.len()).filter(keeps_beat));
        let last = starts[*kept.last().filter(|_| 4 * kept.len() >= 3 * gaps.len())?];
        Some(Rhythm::Beat { every, last })
    })
}
