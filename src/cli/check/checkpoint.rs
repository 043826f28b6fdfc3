//! The steps on Spark's side: the store, the checkpoint and the job's health.

use super::list::{CHECKPOINT, CLUSTER, CONFIGURATION, JOB, Line, STORE};
use crate::job::NoOffsets;
use crate::problem::{Problem, Reason};
use crate::report::{QueryState, QueryStatus};
use crate::task::{Standing, Status};
use crate::text::count;

const STORE_WORKS: &str = "answers, and allows listing and reading";

pub fn lines(status: &Status) -> Vec<Line> {
    let found = match (&status.problem, &status.standing) {
        (Some(problem), _) => return failure((**problem).clone()),
        (_, Standing::Retired) => {
            CHECKPOINT.note("has had no batch for longer than retire_after, so it is not synced")
        }
        (_, Standing::Declared) => CHECKPOINT.note("is declared retired, so it is not synced"),
        (_, Standing::Superseded(by)) => {
            CHECKPOINT.note(format!("is superseded by {by}, so it is not synced"))
        }
        (_, Standing::NoKafkaSource) => CHECKPOINT.note(NoOffsets::NoKafkaSource.explanation()),
        (_, Standing::Current) => describe(status),
    };
    vec![STORE.ok(STORE_WORKS), found]
}

/// What `lag` would say of the job. None of it keeps `run` from working.
pub fn health(query: &QueryStatus) -> Vec<Line> {
    // The step for topics tells of the others.
    let is_about_job =
        |it: &&Problem| !matches!(it.reason, Reason::TopicMissing | Reason::PartitionsUnknown);
    let verdict = match (&query.diagnosis, query.state, query.figures.lag_records) {
        (Some(it), _, Some(lag)) => {
            let what = format!("is stalled ({}), with a lag of {lag}: {}", it.cause, it.message);
            Some(JOB.warning_in_words(&what, &it.next))
        }
        (_, QueryState::Running | QueryState::CaughtUp, Some(lag)) => {
            Some(JOB.ok(format!("is {}, with a lag of {lag}", query.state.as_str())))
        }
        _ => None,
    };
    let warnings = query.warnings.iter().filter(is_about_job);
    verdict
        .into_iter()
        .chain(warnings.map(|it| JOB.warning(it.clone().within(it.reason.as_str()))))
        .collect()
}

/// Puts a problem under the step that it belongs to.
fn failure(problem: Problem) -> Vec<Line> {
    match problem.reason {
        Reason::Configuration => vec![CONFIGURATION.failed(problem)],
        Reason::CheckpointMissing | Reason::CheckpointInvalid | Reason::Internal => {
            vec![STORE.ok("answers"), CHECKPOINT.failed(problem)]
        }
        reason if reason.is_about_checkpoint() => {
            vec![STORE.failed(problem), CHECKPOINT.skipped("needs the store")]
        }
        _ => vec![STORE.ok(STORE_WORKS), CLUSTER.failed(problem)],
    }
}

fn describe(status: &Status) -> Line {
    let Some(progress) = &status.progress else {
        return CHECKPOINT.note("has no group yet. It gets one when its job finishes a batch, and any older release has stopped");
    };
    let partitions = count(status.verdict.counted.len(), "Kafka partition");
    match (progress.no_offsets, progress.position.batch) {
        (Some(why @ NoOffsets::FilteredOut), _) => {
            CHECKPOINT.warning_in_words(why.explanation(), "Compare them with what `inspect` shows")
        }
        (Some(why), _) => CHECKPOINT.warning_in_words(
            why.explanation(),
            "Check again once the job has started its first batch",
        ),
        (None, Some(batch)) => {
            CHECKPOINT.ok(format!("batch {batch} is finished, with {partitions}"))
        }
        (None, None) => {
            CHECKPOINT.ok(format!("no batch is finished yet; the job starts on {partitions}"))
        }
    }
}
