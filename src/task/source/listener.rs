//! A query that only its listener tells of.

use std::sync::Arc;

use tokio::time::Instant;

use super::Reading;
use super::reports::Reports;
use crate::checkpoint::{Checkpoint, Selection};
use crate::clock;
use crate::job::Progress;
use crate::listener::RunState;

pub fn read(reports: &mut Reports, selection: &Selection) -> Option<Reading> {
    let snapshot = reports.newest()?;
    let (query_id, finished) = (Some(snapshot.query_id.as_str().into()), snapshot.finished.clone());
    let checkpoint = Checkpoint { query_id, finished, ..Checkpoint::default() };
    Some(Reading {
        progress: Arc::new(Progress {
            is_reported: true,
            ..Progress::new(&checkpoint, selection, clock::wall())
        }),
        began_at: Instant::now(),
        at: Instant::now(),
        may_be_outdated: snapshot.state != RunState::Running,
        job_failure: reports.job_failure(Some(snapshot), checkpoint.finished_id()),
    })
}
