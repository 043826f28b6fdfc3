//! Why a job is stalled, as far as its checkpoint tells.

use serde::Serialize;

use super::progress::Progress;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnosis {
    /// `in_batch` or `not_running`.
    pub cause: &'static str,
    pub message: String,
    pub next: String,
}

impl Diagnosis {
    pub fn of(progress: &Progress) -> Self {
        let spell = |time: std::time::SystemTime| {
            humantime::format_rfc3339_seconds(time.max(std::time::UNIX_EPOCH))
        };
        if let Some(batch) = progress.planned {
            return Self {
                cause: "in_batch",
                message: format!("batch {} was planned at {} and has not finished", batch.id, spell(batch.planned_at)),
                next: "The job is stuck in that batch, or died in it. Look for the error in the driver's log, \
                       since a record that it cannot process fails the same batch at every restart".into(),
            };
        }
        let since = progress.quiet_since().map(|time| format!(" since {}", spell(time)));
        Self {
            cause: "not_running",
            message: format!(
                "records wait, and the job has planned no batch{}",
                since.unwrap_or_default()
            ),
            next: "Check whether the job is running, and start it. If it runs on a schedule, set \
                   stall_after to more than the time between its runs"
                .into(),
        }
    }
}
