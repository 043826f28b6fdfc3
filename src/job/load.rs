//! How close the job is to its limit, from its recent batches.

use serde::Serialize;

use super::batches::Batch;
use super::quantile;

const WINDOW: usize = 20;
/// The pace is taken over this time, or over the batches below if they are slower.
const PACE_SECONDS: f64 = 600.0;
/// How many of the newest batches show what holds the job back.
const EVIDENCE: usize = 5;
/// A job whose batches come faster than this keeps up, however their sizes drift.
const SHORTEST_STRAINED_BATCH: f64 = 5.0;

/// What cannot be told is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Load {
    /// The share of the time in which a batch was under way.
    pub busy_share: Option<f64>,
    /// While a batch is under way.
    pub busy_records_per_second: Option<f64>,
}

/// The job's usual batch since it last stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace {
    pub records: f64,
    /// From one batch to the next.
    pub seconds: f64,
    /// By how many records the backlog has grown while the daemon watched, and in how many seconds.
    /// Lag is a sawtooth, so only the ends of batches are compared.
    pub growth: Option<(f64, f64)>,
}

/// What keeps a job that is behind from catching up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bottleneck {
    MaxOffsetsPerTrigger,
    Skew,
    Executors,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// Seconds from one batch to the next.
fn spacing(batches: &[Batch]) -> Option<f64> {
    let [first, .., last] = batches else { return None };
    Some((last.planned_at - first.planned_at) / (last.id - first.id) as f64).filter(|it| *it > 0.0)
}

fn newest(batches: &[Batch], count: usize) -> &[Batch] {
    &batches[batches.len().saturating_sub(count)..]
}

/// A job is most often behind just after an outage, which says nothing of its pace.
fn since_last_stop(batches: &[Batch]) -> &[Batch] {
    let usual = quantile(batches.windows(2).filter_map(spacing), 0.5).unwrap_or_default();
    let is_stop = |pair: &[Batch]| {
        let is_slow = spacing(pair) > Some(4.0 * usual);
        is_slow && pair[1].planned_at - pair[0].finished_at() > 4.0 * usual + 10.0
    };
    &batches[batches.windows(2).rposition(is_stop).map_or(0, |at| at + 1)..]
}

impl Load {
    pub fn of(batches: &[Batch]) -> Self {
        // Leaving out just the short ones, whose times are too coarse, would make the job look busier.
        let known = batches.iter().rev().take_while(|batch| batch.duration().is_some()).count();
        let timed = newest(batches, known.min(WINDOW));
        let seconds = mean(timed.iter().rev().skip(1).filter_map(Batch::duration));
        let both = timed.iter().filter_map(|it| Some((f64::from(it.records?), it.duration()?)));
        let (records, busy) =
            both.fold((0.0, 0.0), |sum, (records, busy)| (sum.0 + records, sum.1 + busy));
        Self {
            busy_share: seconds.zip(spacing(timed)).map(|(busy, all)| (busy / all).min(1.0)),
            busy_records_per_second: (busy > 0.0).then(|| records / busy),
        }
    }
}

impl Pace {
    pub fn of(batches: &[Batch]) -> Option<Self> {
        let since = batches.last()?.planned_at - PACE_SECONDS;
        let recent = batches.iter().filter(|batch| batch.planned_at >= since).count();
        let batches = newest(since_last_stop(batches), recent.max(EVIDENCE));
        let sizes = Vec::from_iter(batches.iter().skip(1).rev().map_while(|it| it.records));
        let mut ends =
            batches.iter().filter_map(|it| Some((f64::from(it.backlog?), it.finished_at())));
        let growth = ends.next().zip(ends.next_back());
        Some(Self {
            seconds: spacing(newest(batches, sizes.len() + 1))?,
            records: mean(sizes.into_iter().map(f64::from))?,
            growth: growth.map(|(first, last)| (last.0 - first.0, last.1 - first.1)),
        })
    }

    pub fn records_per_second(self) -> f64 {
        self.records / self.seconds
    }
}

impl Bottleneck {
    /// `lags` has each partition's.
    pub fn of(batches: &[Batch], lags: &[i64], now: f64) -> Option<Self> {
        let batches = newest(since_last_stop(batches), EVIDENCE);
        let sizes = Vec::from_iter(batches.iter().filter_map(|it| it.records).map(f64::from));
        let [first, _, .., last] = sizes[..] else { return None };
        let lag: f64 = lags.iter().map(|lag| *lag as f64).sum();
        let is_busy = Load::of(batches).busy_share >= Some(0.85);
        // Spark rounds each partition's part of the limit.
        let is_even =
            sizes.iter().all(|size| (size - last).abs() <= last / 50.0 + lags.len() as f64);
        // Steady producers give even batches too, but then only what has come since the last one waits.
        let (seconds, since) = (spacing(batches)?, now - batches.last()?.planned_at);
        let is_capped = is_even && last > 0.0 && lag > last * (2.0 + since / seconds);
        let is_growing = sizes.is_sorted() && last > 1.2 * first;
        let is_strained =
            is_busy && (is_capped || is_growing && seconds >= SHORTEST_STRAINED_BATCH);
        let worst = lags.iter().copied().max().unwrap_or_default() as f64;
        let is_skewed = worst > lag / 2.0 && worst * (lags.len() - 1) as f64 > 4.0 * (lag - worst);
        match is_strained {
            true if is_skewed => Some(Self::Skew),
            true => Some(Self::Executors),
            false => is_capped.then_some(Self::MaxOffsetsPerTrigger),
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::MaxOffsetsPerTrigger => "max_offsets_per_trigger",
            Self::Skew => "skew",
            Self::Executors => "executors",
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::MaxOffsetsPerTrigger => {
                "Its batches are all of one size while more records wait, so raise maxOffsetsPerTrigger"
            }
            Self::Skew => {
                "One partition holds most of the lag, so look for a hot key, or set minPartitions to split that partition's work"
            }
            Self::Executors => {
                "It is always busy, so give it more executors. If maxOffsetsPerTrigger keeps its batches short, raise that first"
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Bottleneck::*;
    use super::*;
    use crate::checkpoint::Timing;
    use crate::clock::time_of;
    use crate::job::PastBatch;
    use crate::offsets::of;

    /// Each step has a batch's duration, its records, and the time from its start to the next one's.
    /// The store keeps times to this many seconds. Also gives when the next batch would start.
    fn run(steps: &[(f64, i64, f64)], grain: f64) -> (Vec<Batch>, f64) {
        let (mut start, mut offset) = (1_800_000_000.25, 0);
        let dated = |time: f64| time_of((time / grain).floor() * grain);
        let history = (0..).zip(steps).map(|(id, &(seconds, records, spacing))| {
            let (planned_at, committed_at) = (time_of(start), Some(dated(start + seconds)));
            let timing = Timing { id, planned_at, written_at: dated(start), committed_at };
            (start, offset) = (start + spacing, offset + records);
            PastBatch { timing, offsets: Some(of(&[("orders", 0, offset)])) }
        });
        (Batch::all(&Vec::from_iter(history)), start)
    }

    const FINE: f64 = 1.0 / 1024.0;

    #[test]
    fn two_jobs_of_one_rate_differ_in_how_busy_they_are() {
        for (seconds, share, rate) in [(9.25, 0.925, 20.0 / 9.25), (1.0, 0.1, 20.0)] {
            let (batches, _) = run(&[(seconds, 20, 10.0); 30], FINE);
            let load = Load { busy_share: Some(share), busy_records_per_second: Some(rate) };
            assert_eq!(Load::of(&batches), load);
            assert_eq!(Pace::of(&batches).map(Pace::records_per_second), Some(2.0));
        }
    }

    #[test]
    fn whole_seconds_tell_a_long_batch_and_leave_a_short_one_unknown() {
        let load = |seconds| Load::of(&run(&[(seconds, 20, 10.0); 30], 1.0).0);
        assert_eq!(load(8.0).busy_share, Some(0.8));
        assert_eq!(load(1.4), Load::default());
    }

    #[test]
    fn the_pace_leaves_out_an_outage_and_what_came_before_it() {
        let steps = [&[(1.0, 20, 10.0); 12][..], &[(1.0, 20, 1140.0)], &[(3.0, 500, 10.0); 3]];
        let (batches, now) = run(&steps.concat(), FINE);
        assert_eq!(Pace::of(&batches), Some(Pace { records: 500.0, seconds: 10.0, growth: None }));
        assert_eq!(Bottleneck::of(&batches, &[9000], now), Some(MaxOffsetsPerTrigger));
    }

    #[test]
    fn the_backlog_is_compared_between_the_recent_batches_that_were_watched() {
        let (mut batches, _) = run(&[(2.0, 100, 60.0); 30], FINE);
        batches[29].backlog = Some(900);
        assert_eq!(Pace::of(&batches).unwrap().growth, None);
        (batches[3].backlog, batches[24].backlog) = (Some(0), Some(1000));
        assert_eq!(Pace::of(&batches).unwrap().growth, Some((-100.0, 300.0)));
    }

    #[test]
    fn the_advice_follows_the_evidence() {
        let busy = |sizes: [i64; 6], per_record: f64| {
            sizes.map(|size| (size as f64 * per_record, size, size as f64 * per_record + 0.01))
        };
        let (growing, drifting) = ([100, 110, 121, 133, 146, 161], [100, 90, 130, 95, 120, 125]);
        for (name, steps, lags, expected) in [
            ("even, with idle time", [(2.0, 100, 10.0); 6], [900, 900], Some(MaxOffsetsPerTrigger)),
            ("steady producers", [(2.0, 100, 10.0); 6], [60, 60], None),
            ("even, and always busy", busy([100; 6], 0.1), [900, 900], Some(Executors)),
            ("growing", busy(growing, 0.1), [170, 170], Some(Executors)),
            ("growing on one partition", busy(growing, 0.1), [330, 10], Some(Skew)),
            ("the default trigger", busy(drifting, 0.1), [100, 10], None),
            ("growing, but quick", busy(growing, 0.002), [170, 170], None),
        ] {
            let (batches, now) = run(&steps, FINE);
            assert_eq!(Bottleneck::of(&batches, &lags, now), expected, "{name}");
        }
        let (batches, now) = run(&[(2.0, 100, 10.0); 6], FINE);
        assert_eq!(Bottleneck::of(&batches, &[700], now + 60.0), None, "it has just died");
    }
}
