//! One query's whole state as a listener sends it, and the order of such snapshots.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::checkpoint::{Batch, Source, SourceOffset};

const LONGEST_NAME: usize = 500;
const LONGEST_ERROR: usize = 500;
/// A run from the far future would outrank every real one for good.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub query_id: String,
    pub name: Option<String>,
    run_id: String,
    run_started_at: SystemTime,
    sequence: u64,
    pub state: RunState,
    /// The newest finished batch, which may be an earlier run's.
    pub finished: Option<Batch>,
    /// That of this run's newest batch.
    pub spark_rates: Option<SparkRates>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunState {
    Running,
    Stopped,
    /// With the first line of the error.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SparkRates {
    /// In records a second.
    pub input_rate: Option<f64>,
    pub processing_rate: Option<f64>,
    pub batch_duration: Option<Duration>,
}

/// Unknown fields are ignored, so that a newer listener can talk to an older daemon.
#[derive(Deserialize)]
struct Message {
    version: u32,
    id: String,
    run_id: String,
    run_started_at: u64,
    sequence: u64,
    name: Option<String>,
    state: SentRunState,
    error: Option<String>,
    progress: Option<Progress>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SentRunState {
    Running,
    Stopped,
    Failed,
}

#[derive(Deserialize)]
struct Progress {
    batch: u64,
    started_at: u64,
    duration_ms: Option<u32>,
    input_records_per_second: Option<f64>,
    processing_records_per_second: Option<f64>,
    sources: Vec<SourceProgress>,
}

#[derive(Deserialize)]
struct SourceProgress {
    description: String,
    end_offset: Option<String>,
}

impl Snapshot {
    /// The error is the cause, for the sender.
    pub fn parse(body: &[u8], now: SystemTime) -> Result<Self, String> {
        let message: Message = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        if message.version != 1 {
            return Err(format!(
                "version {} is unknown: upgrade spark-offset-sync",
                message.version
            ));
        }
        let name = message.name.filter(|name| !name.is_empty());
        for (field, text) in
            [("id", Some(&message.id)), ("run_id", Some(&message.run_id)), ("name", name.as_ref())]
        {
            if text.is_some_and(|text| !(1..=LONGEST_NAME).contains(&text.len())) {
                return Err(format!("{field} must have 1 to {LONGEST_NAME} bytes"));
            }
        }
        let state = match message.state {
            SentRunState::Running => RunState::Running,
            SentRunState::Stopped => RunState::Stopped,
            SentRunState::Failed => {
                let line = message.error.as_deref().and_then(|error| error.trim().lines().next());
                RunState::Failed(
                    line.unwrap_or("no error was given").chars().take(LONGEST_ERROR).collect(),
                )
            }
        };
        let (finished, spark_rates) =
            message.progress.map(|progress| progress.check(now)).transpose()?.unzip();
        Ok(Self {
            query_id: message.id,
            name,
            run_id: message.run_id,
            run_started_at: time("run_started_at", message.run_started_at, now)?,
            sequence: message.sequence,
            state,
            finished,
            spark_rates,
        })
    }

    /// Whether this is of a run that a later one has followed.
    pub fn is_from_run_before(&self, other: &Self) -> bool {
        self.run_id != other.run_id
            && (self.run_started_at, &self.run_id) < (other.run_started_at, &other.run_id)
    }

    /// Orders by run, then by batch: only a new run can move offsets back.
    pub fn updated_with(&self, next: Self) -> Self {
        if next.is_from_run_before(self) {
            return self.clone();
        }
        let batch_of_run = |snapshot: &Self| {
            snapshot.spark_rates.and(snapshot.finished.as_ref()).map(|batch| batch.id)
        };
        if next.run_id != self.run_id {
            return Self { finished: next.finished.or_else(|| self.finished.clone()), ..next };
        }
        let further = if batch_of_run(&next) > batch_of_run(self) { &next } else { self };
        let later = if next.sequence > self.sequence { &next } else { self };
        Self {
            finished: further.finished.clone(),
            spark_rates: further.spark_rates,
            ..later.clone()
        }
    }
}

impl Progress {
    fn check(self, now: SystemTime) -> Result<(Batch, SparkRates), String> {
        if i64::try_from(self.batch).is_err() {
            return Err("progress.batch is too large".into());
        }
        let planned_at = time("progress.started_at", self.started_at, now)?;
        let batch_duration = self.duration_ms.map(|millis| Duration::from_millis(millis.into()));
        let mut sources = Vec::new();
        for (index, source) in self.sources.iter().enumerate() {
            let offset = source
                .offset()
                .map_err(|why| format!("progress.sources[{index}].end_offset: {why}"))?;
            let source = Source { name: index.to_string(), offset };
            source.add_to(&mut sources).map_err(|limit| format!("progress.sources: {limit}"))?;
        }
        let finished_at = Some(planned_at + batch_duration.unwrap_or_default());
        let batch = Batch {
            id: self.batch,
            planned_at,
            written_at: planned_at,
            finished_at,
            watermark: None,
            is_continuous: false,
            sources,
        };
        let rate = |rate: Option<f64>| rate.filter(|rate| *rate >= 0.0);
        let input_rate = rate(self.input_records_per_second);
        let processing_rate = rate(self.processing_records_per_second);
        Ok((batch, SparkRates { input_rate, processing_rate, batch_duration }))
    }
}

impl SourceProgress {
    /// Unlike a checkpoint, the description does say whether a source is Kafka.
    fn offset(&self) -> Result<SourceOffset, String> {
        match &self.end_offset {
            _ if !self.description.starts_with("Kafka") => Ok(SourceOffset::Other),
            None => Ok(SourceOffset::None),
            Some(text) => match SourceOffset::parse(text).map_err(|damage| damage.to_string())? {
                SourceOffset::Other => Err(r#"expected the form {"topic":{"0":123}}"#.into()),
                offset => Ok(offset),
            },
        }
    }
}

fn time(field: &str, millis: u64, now: SystemTime) -> Result<SystemTime, String> {
    let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis));
    time.filter(|time| *time < now + CLOCK_TOLERANCE)
        .ok_or_else(|| format!("{field} is over a day in the future"))
}

#[cfg(test)]
pub mod tests;
