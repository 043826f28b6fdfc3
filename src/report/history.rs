//! A query's recent lag, small enough to keep for thousands of queries.

use serde::Serialize;

const POINTS: usize = 60;
pub const SAMPLE_SECONDS: u16 = 5;
/// So the chart starts fine, and grows to 80 minutes.
const MOST_SAMPLES_PER_POINT: u16 = 16;

/// Each point is the highest lag of its step, oldest first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct History {
    step_seconds: u16,
    /// NaN, which JSON spells as null, is unknown.
    lag_records: Vec<f32>,
    #[serde(skip)]
    seconds_in_last: u16,
}

impl Default for History {
    fn default() -> Self {
        let seconds = SAMPLE_SECONDS;
        Self { step_seconds: seconds, lag_records: Vec::new(), seconds_in_last: seconds }
    }
}

impl History {
    /// To be called every `SAMPLE_SECONDS`.
    pub fn push(&mut self, lag_records: Option<i64>) {
        let lag = lag_records.map_or(f32::NAN, |lag| lag as f32);
        if self.seconds_in_last < self.step_seconds
            && let Some(last) = self.lag_records.last_mut()
        {
            *last = last.max(lag);
            self.seconds_in_last += SAMPLE_SECONDS;
            return;
        }
        if self.lag_records.len() == POINTS {
            self.make_room();
        }
        self.lag_records.push(lag);
        self.seconds_in_last = SAMPLE_SECONDS;
    }

    fn make_room(&mut self) {
        if self.step_seconds == SAMPLE_SECONDS * MOST_SAMPLES_PER_POINT {
            self.lag_records.remove(0);
            return;
        }
        self.step_seconds *= 2;
        for index in 0..POINTS / 2 {
            self.lag_records[index] =
                self.lag_records[2 * index].max(self.lag_records[2 * index + 1]);
        }
        self.lag_records.truncate(POINTS / 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(lags: impl IntoIterator<Item = Option<i64>>) -> History {
        let mut history = History::default();
        lags.into_iter().for_each(|lag| history.push(lag));
        history
    }

    #[test]
    fn an_unknown_lag_is_null_not_0() {
        let json = serde_json::to_string(&after([Some(3), None, Some(0)])).unwrap();
        assert_eq!(json, r#"{"step_seconds":5,"lag_records":[3.0,null,0.0]}"#);
    }

    #[test]
    fn a_full_history_grows_coarser_and_keeps_its_peaks() {
        let history = after((0..900).map(|sample| Some(if sample == 33 { 99 } else { 1 })));
        assert_eq!((history.step_seconds, history.lag_records.len()), (80, 57));
        assert_eq!(history.lag_records[1..4], [1.0, 99.0, 1.0]);
    }

    #[test]
    fn a_day_takes_no_more_room_than_80_minutes() {
        let history = after((0..17_280).map(Some));
        assert_eq!((history.step_seconds, history.lag_records.len()), (80, POINTS));
        assert_eq!(history.lag_records.last(), Some(&17_279.0));
    }
}
