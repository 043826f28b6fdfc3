//! `inspect --history`.

use std::fs::File;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::inspect::{FIXTURES, inspect};
use crate::support::checkpoint::Checkpoint;

/// A Monday, at 02:00 UTC.
const FIRST_RUN: f64 = 1_700_445_600.0;
const DAY: f64 = 86_400.0;

/// A job that ran on five nights and then died. Each run has a batch of 90.25 s and one of 2.5 s.
/// `dated` gives the time of a file that was written at a time.
fn nightly(dated: impl Fn(f64) -> f64) -> Checkpoint {
    let checkpoint = Checkpoint::new("orders");
    for id in 0..10_u32 {
        let (after, took) = if id % 2 == 0 { (0.0, 90.25) } else { (91.0, 2.5) };
        let start = FIRST_RUN + f64::from(id / 2) * DAY + after;
        let (stamp, end) = (start * 1000.0, 1000 * (id / 2) + 990 + 10 * (id % 2));
        let text = format!("v1\n{{\"batchTimestampMs\":{stamp}}}\n{{\"orders\":{{\"0\":{end}}}}}");
        checkpoint.write(&format!("offsets/{id}"), text);
        checkpoint.commit(id.into());
        for (log, time) in [("offsets", start + 0.125), ("commits", start + took)] {
            let file = File::open(checkpoint.path().join(format!("{log}/{id}"))).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs_f64(dated(time))).unwrap();
        }
    }
    checkpoint
}

fn history(location: &str, flags: &[&str]) -> Value {
    let printed = inspect(location, &[&["--history", "--format", "json"], flags].concat());
    serde_json::from_str::<Value>(&printed).unwrap()["history"].take()
}

fn column(history: &Value, field: &str) -> Vec<Value> {
    history["batches"].as_array().unwrap().iter().map(|batch| batch[field].clone()).collect()
}

#[test]
fn the_table_has_each_batch_of_a_dead_job_and_its_schedule() {
    let printed = inspect(nightly(|time| time).location(), &["--history"]);
    let lines = Vec::from_iter(printed.lines().skip(4));
    let expected = [
        "schedule       it usually starts at 02:00 UTC every day",
        "busy           0.1% of the time, at 10.7 records a second",
        "longest pause  23h58m, before batch 8",
        "",
        "BATCH  STARTED                   DURATION  RECORDS   PAUSE",
        "    0  2023-11-20T02:00:00.000Z     1m30s        ?       ?",
        "    1  2023-11-20T02:01:31.000Z      2.5s       10    0.8s",
        "    2  2023-11-21T02:00:00.000Z     1m30s      990  23h58m",
    ];
    assert_eq!((&lines[..8], lines.len()), (&expected[..], 15), "{printed}");
}

#[test]
fn the_json_has_the_same_and_ends_at_a_chosen_batch() {
    let history = history(nightly(|time| time).location(), &["--batch", "3"]);
    let last = json!({
        "id": 3, "started_at": "2023-11-21T02:01:31.000Z", "duration_seconds": 2.5, "records": 10,
        "pause_seconds": 0.75,
    });
    assert_eq!((column(&history, "id").len(), &history["batches"][3]), (4, &last));
}

#[test]
fn coarse_or_copied_file_times_leave_a_figure_unknown_rather_than_wrong() {
    let coarse = history(nightly(f64::floor).location(), &[]);
    assert_eq!(column(&coarse, "duration_seconds")[..2], [json!(90.0), Value::Null]);

    let copied = history(nightly(|time| FIRST_RUN + 30.0 * DAY + time / 1e6).location(), &[]);
    for field in ["duration_seconds", "pause_seconds"] {
        assert_eq!(column(&copied, field), vec![Value::Null; 10], "{field}");
    }
    assert_eq!(copied["busy_share"], Value::Null);
    // Spark's own timestamps and offsets survive a copy.
    for history in [coarse, copied] {
        assert_eq!(history["schedule"], "it usually starts at 02:00 UTC every day");
        assert_eq!(column(&history, "records")[1..3], [10, 990]);
    }
}

/// Git keeps no file times, so each of these is a copy.
#[test]
fn no_checkpoint_that_spark_wrote_gets_a_duration_from_a_copy() {
    for case in std::fs::read_dir(format!("{FIXTURES}/checkpoints")).unwrap() {
        let path = case.unwrap().path();
        let history = history(path.to_str().unwrap(), &[]);
        assert!(
            column(&history, "duration_seconds").iter().all(Value::is_null),
            "{path:?}: {history}"
        );
    }
}
