//! How close the job is to its limit, from its recent batches.

use serde::Serialize;

use super::batches::Batch;

const WINDOW: usize = 20;

/// What cannot be told is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// The share of the time in which a batch was under way.
    pub busy_share: Option<f64>,
    /// Records a second while a batch is under way.
    pub busy_rate: Option<f64>,
    /// Records a second, with the idle time between batches.
    pub finished_rate: Option<f64>,
    /// Seconds from one batch to the next.
    pub spacing: Option<f64>,
}

/// What keeps a job that is behind from catching up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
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

impl Load {
    pub fn of(batches: &[Batch]) -> Self {
        let batches = &batches[batches.len().saturating_sub(WINDOW)..];
        // Leaving out just the short ones, whose times are too coarse, would make the job look busier.
        let known = batches.iter().rev().take_while(|batch| batch.duration().is_some()).count();
        let timed = &batches[batches.len() - known..];
        let seconds = mean(timed.iter().rev().skip(1).filter_map(Batch::duration));
        let both = timed.iter().filter_map(|it| Some((f64::from(it.records?), it.duration()?)));
        let (records, busy) =
            both.fold((0.0, 0.0), |sum, (records, busy)| (sum.0 + records, sum.1 + busy));
        let counted = batches.iter().rev().take_while(|batch| batch.records.is_some()).count();
        let size =
            mean(batches.iter().rev().take(counted).filter_map(|it| it.records).map(f64::from));
        let spacing_of_counted = spacing(&batches[batches.len().saturating_sub(counted + 1)..]);
        Self {
            busy_share: seconds.zip(spacing(timed)).map(|(busy, all)| (busy / all).min(1.0)),
            busy_rate: (busy > 0.0).then(|| records / busy),
            finished_rate: size.zip(spacing_of_counted).map(|(size, spacing)| size / spacing),
            spacing: spacing_of_counted,
        }
    }
}

impl Bottleneck {
    /// `lags` has each partition's.
    pub fn of(batches: &[Batch], lags: &[i64]) -> Option<Self> {
        let batches = &batches[batches.len().saturating_sub(5)..];
        let sizes = Vec::from_iter(batches.iter().filter_map(|it| it.records).map(f64::from));
        let [first, _, .., last] = sizes[..] else { return None };
        let lag: f64 = lags.iter().map(|lag| *lag as f64).sum();
        let is_busy = Load::of(batches).busy_share.map(|share| share >= 0.85);
        // Spark rounds each partition's part of the limit.
        let is_even =
            sizes.iter().all(|size| (size - last).abs() <= last / 50.0 + lags.len() as f64);
        let is_capped = is_even && lag > 2.0 * last && last > 0.0;
        let is_growing = last > 1.2 * first && is_busy == Some(true);
        let worst = lags.iter().copied().max().unwrap_or_default() as f64;
        let is_skewed = worst > lag / 2.0 && worst * (lags.len() - 1) as f64 > 4.0 * (lag - worst);
        match is_busy {
            Some(false) | None if is_capped => Some(Self::MaxOffsetsPerTrigger),
            _ if !is_capped && !is_growing => None,
            _ if is_skewed => Some(Self::Skew),
            _ => Some(Self::Executors),
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::MaxOffsetsPerTrigger => {
                "Its batches are all of one size, and it does not work all the time, so raise maxOffsetsPerTrigger"
            }
            Self::Skew => {
                "One partition holds most of the lag, so look for a hot key, or set minPartitions to split that partition's work"
            }
            Self::Executors => {
                "It is always busy and still cannot keep up, so give it more executors"
            }
        }
    }
}
