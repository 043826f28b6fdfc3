//! Says what is at a location that holds no checkpoint.

use object_store::path::Path;

use super::files::Files;
use super::format;
use crate::problem::{Problem, Reason};

/// How many folders are tried to tell a parent of checkpoints.
const FOLDERS_TRIED: usize = 10;

/// The folders that mark a table, with its format.
const TABLE_FOLDERS: [(&str, &str); 2] = [(".hoodie", "Hudi"), ("_delta_log", "Delta")];

const ABSENT: &str = "it is not created yet, deleted or not mounted";
const NO_METADATA: &str = "the folder exists, but has neither a metadata file nor a batch";

pub async fn explain(files: &Files) -> Problem {
    diagnose(files).await.unwrap_or_else(|problem| problem)
}

async fn diagnose(files: &Files) -> Result<Problem, Problem> {
    let location = &files.location;
    let wrong = |what: &str, next: &str| {
        Problem::new(Reason::CheckpointInvalid, format!("{location} {what}"), next)
    };
    let last_name = location.names().pop().unwrap_or_default();
    let inside =
        "Give the job's checkpointLocation: the folder that holds metadata, offsets/ and commits/";
    let as_file = files.written_at(&[]).await;
    // A disk or HDFS refuses to read a folder as a file. A bucket has no empty folders.
    let is_folder =
        as_file.as_ref().is_err_and(|problem| problem.reason == Reason::CheckpointInvalid);
    let is_file = as_file.is_ok_and(|file| file.is_some());
    if is_file && (last_name == "metadata" || format::batch_id(&last_name).is_some()) {
        return Ok(wrong("is a file, not a checkpoint", inside));
    }
    // A job's state/ folder is never listed, since it can be huge.
    if last_name == "state" {
        return Ok(missing(files, if is_folder { NO_METADATA } else { ABSENT }));
    }

    let listing = files.list(&[]).await?;
    let folders: Vec<_> = listing.common_prefixes.iter().filter_map(Path::filename).collect();
    let mut names = listing.objects.iter().filter_map(|file| file.location.filename());
    if ["offsets", "commits"].contains(&&*last_name)
        && names.clone().any(|name| format::batch_id(name).is_some())
    {
        return Ok(wrong(&format!("is a checkpoint's {last_name}/ folder"), inside));
    }
    let is_dstream_file =
        |name: &str| name.strip_prefix("checkpoint-").is_some_and(format::is_digits);
    if folders.contains(&"receivedBlockMetadata") || names.any(is_dstream_file) {
        return Ok(wrong(
            "is a DStream checkpoint, which holds serialized Java objects",
            "Only Structured Streaming can be read. A DStream job can commit its own offsets with commitAsync",
        ));
    }
    if folders.contains(&"_spark_metadata") {
        return Ok(wrong("is a job's output, not its checkpoint", inside));
    }
    for folder in folders.iter().take(FOLDERS_TRIED) {
        if files.written_at(&[folder, "metadata"]).await.is_ok_and(|file| file.is_some()) {
            return Ok(wrong(
                "is not a checkpoint, but holds some",
                &format!("Give one, such as {}, or all as '{location}/*'", files.at(&[folder])),
            ));
        }
    }
    if let Some((_, format)) = TABLE_FOLDERS.iter().find(|(folder, _)| folders.contains(folder)) {
        return Ok(wrong(&format!("exists, but is a {format} table and no checkpoint"), inside));
    }
    let state = if !folders.is_empty() || !listing.objects.is_empty() {
        NO_METADATA
    } else if is_file {
        "a file has that name, where a checkpoint is a folder"
    } else if is_folder {
        "the folder exists, but is empty"
    } else {
        ABSENT
    };
    Ok(missing(files, state))
}

/// `state` says what is there instead. The job may still come, so this is no lasting fault.
fn missing(files: &Files, state: &str) -> Problem {
    let location = &files.location;
    let next = match location.likely_meaning() {
        Some(meaning) => format!(
            "If the job has started, check the path and that its volume is mounted. {meaning}"
        ),
        None => "If the job has started, compare this with its checkpointLocation".into(),
    };
    Problem::new(Reason::CheckpointMissing, format!("no checkpoint at {location}: {state}"), next)
}
