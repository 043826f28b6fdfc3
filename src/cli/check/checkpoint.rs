//! The steps on Spark's side: the store and the checkpoint.

use std::time::SystemTime;

use super::list::{CHECKPOINT, CONFIGURATION, Line, STORE, count};
use crate::checkpoint::Checkpoint;
use crate::offsets::Offsets;
use crate::problem::{Problem, Reason};
use crate::store::Stores;
use crate::task::Assignment;

const STORE_WORKS: &str = "answers, and allows listing and reading";

pub struct Reading {
    pub lines: Vec<Line>,
    /// What `run` would commit. Empty if the checkpoint could not be read.
    pub offsets: Offsets,
    pub is_retired: bool,
}

pub async fn read(assignment: &Assignment, stores: &Stores) -> Reading {
    let read = async { assignment.reader(stores)?.expect("scans find checkpoints").read().await };
    let checkpoint = match read.await {
        Ok(checkpoint) => checkpoint,
        Err(problem) => {
            return Reading {
                lines: failure(problem),
                offsets: Offsets::default(),
                is_retired: false,
            };
        }
    };
    let offsets = assignment.rules.selection.merge(checkpoint.position());
    let is_retired =
        checkpoint.last_active().is_some_and(|last| assignment.is_retired(last, SystemTime::now()));
    let found = if is_retired {
        CHECKPOINT.note("has had no batch for longer than retire_after, so it is not synced")
    } else {
        describe(&checkpoint, &offsets)
    };
    Reading { lines: vec![STORE.ok(STORE_WORKS), found], offsets, is_retired }
}

/// Puts a problem under the step that it belongs to.
pub fn failure(problem: Problem) -> Vec<Line> {
    match problem.reason {
        Reason::Configuration => vec![CONFIGURATION.failed(problem)],
        Reason::CheckpointMissing | Reason::CheckpointInvalid => {
            vec![STORE.ok("answers"), CHECKPOINT.failed(problem)]
        }
        _ => vec![STORE.failed(problem), CHECKPOINT.skipped("needs the store")],
    }
}

fn describe(checkpoint: &Checkpoint, offsets: &Offsets) -> Line {
    let partitions = count(offsets.len(), "Kafka partition");
    let nothing =
        |what, next| CHECKPOINT.warning(Problem::new(Reason::CheckpointInvalid, what, next));
    match checkpoint.finished_id() {
        Some(batch) if !offsets.is_empty() => {
            CHECKPOINT.ok(format!("batch {batch} is finished, with {partitions}"))
        }
        None if !offsets.is_empty() => {
            CHECKPOINT.ok(format!("no batch is finished yet; the job starts on {partitions}"))
        }
        _ if checkpoint.position().iter().any(|source| source.offset.kafka().is_some()) => nothing(
            "the source and topic filters leave no partition to commit",
            "Compare them with what `inspect` shows",
        ),
        Some(_) => nothing(
            "holds no Kafka offsets to commit",
            "Check that the job reads from Kafka; `inspect` shows its sources",
        ),
        None => nothing(
            "holds no Kafka offsets yet",
            "Check again once the job has started its first batch",
        ),
    }
}
