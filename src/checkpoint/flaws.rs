//! What keeps Spark from starting on a checkpoint, though its offsets can be read.

use std::time::{Duration, SystemTime};

use crate::clock;
use crate::problem::{Problem, Reason};
use crate::store::Location;

/// On a mount that shows partial files, Spark may still be writing a newer one.
const WRITING_TIME: Duration = Duration::from_secs(30);

/// For the newest file of `offsets/` or `commits/`. A host that stops hard leaves it so.
pub fn damaged(file: &Location, written_at: SystemTime, how: &str) -> Option<Problem> {
    (written_at + WRITING_TIME <= clock::wall()).then(|| Problem::new(
        Reason::CheckpointDamaged,
        format!("{file} {how}, and Spark cannot start until it is moved aside"),
        "Move that file out of the checkpoint, with its hidden .crc file if there is one, and start the job. Spark then runs that batch again",
    ))
}

pub fn no_metadata(file: &Location) -> Problem {
    Problem::new(
        Reason::MetadataMissing,
        format!(
            "{file} is missing, so Spark 4.2 and later will refuse to restart the job, and an older Spark will take a new query id"
        ),
        r#"Restore the file, or write {"id":"ID"} to it with the query id from the driver's log"#,
    )
}
