//! `inspect --history`: the batches that Spark has kept, and what they say of the job.

use serde_json::{Value, json};

use crate::checkpoint::{Checkpoint, Reader, Selection};
use crate::cli::output::{self, UNKNOWN, or, span};
use crate::job::{Batch, PastBatch, Pauses};
use crate::problem::Problem;
use crate::report::RecentBatches;

pub struct History {
    batches: Vec<Batch>,
    are_timed: bool,
    /// When the job runs, in words, if its pauses have a pattern.
    schedule: Option<String>,
}

impl History {
    /// Up to the checkpoint's finished batch. With a `source`, only its records count.
    pub async fn read(
        reader: &Reader,
        checkpoint: &Checkpoint,
        source: Option<String>,
    ) -> Result<Self, Problem> {
        let newest = checkpoint.finished.as_ref();
        let kept =
            reader.history(newest.map(|it| it.id), |all| all.iter().map(|it| it.id).collect());
        let selection = Selection { sources: Vec::from_iter(source), ..Selection::default() };
        let past = PastBatch::all(kept.await?, &selection);
        Ok(Self {
            batches: Batch::all(&past),
            are_timed: !newest.is_some_and(|batch| batch.is_continuous),
            schedule: Pauses::of(&past, checkpoint.created_at).habit(None),
        })
    }

    pub fn to_json(&self) -> Value {
        let mut json = json!(self.recent().load());
        json["schedule"] = json!(self.schedule);
        json["batches"] = json!(Vec::from_iter(self.recent().statuses()));
        json
    }

    /// Labels with their values.
    pub fn summary(&self) -> [(&'static str, String); 3] {
        let load = self.recent().load();
        let busy = load.busy_share.map(|share| {
            let rate =
                load.busy_records_per_second.map(|it| format!(", at {it:.1} records a second"));
            format!("{:.0}% of the time{}", 100.0 * share, rate.unwrap_or_default())
        });
        let pauses = self.recent().statuses().filter_map(|it| Some((it.pause_seconds?, it.id)));
        let longest = pauses.max_by(|a, b| a.0.total_cmp(&b.0));
        let longest = longest.map(|(pause, id)| format!("{}, before batch {id}", span(pause)));
        [
            ("schedule", or("none shows in these batches", self.schedule.as_ref())),
            ("busy", or("unknown", busy)),
            ("longest pause", or("unknown", longest)),
        ]
    }

    pub fn table(&self) -> String {
        let length = |it: f64| if it < 60.0 { format!("{it:.1}s") } else { span(it) };
        let rows = self.recent().statuses().map(|batch| {
            vec![
                batch.id.to_string(),
                batch.started_at.to_string(),
                or(UNKNOWN, batch.duration_seconds.map(length)),
                or(UNKNOWN, batch.records),
                or(UNKNOWN, batch.pause_seconds.map(length)),
            ]
        });
        let headings = ["BATCH", "STARTED", "DURATION", "RECORDS", "PAUSE"].map(String::from);
        output::table(&Vec::from_iter([headings.into()].into_iter().chain(rows)), &[0, 2, 3, 4])
    }

    fn recent(&self) -> RecentBatches<'_> {
        RecentBatches { all: &self.batches, are_timed: self.are_timed }
    }
}
