use serde_json::json;

use super::*;
use crate::checkpoint::Selection;
use crate::offsets::of;

fn message(id: &str, run: u64, sequence: u64, batch: Option<u64>) -> serde_json::Value {
    let progress = batch.map(|batch| {
        let sources = json!([
            {"description": "KafkaV2[Subscribe[t]]", "end_offset": json!({"t": {"0": batch * 10}}).to_string()},
            {"description": "EventHubsSource", "end_offset": r#"{"hub":{"0":1}}"#},
        ]);
        json!({"batch": batch, "started_at": 5, "duration_ms": 20, "sources": sources})
    });
    json!({
        "version": 1, "id": id, "run_id": format!("run-{run}"), "run_started_at": run,
        "sequence": sequence, "state": "running", "progress": progress, "later_field": 1,
    })
}

fn parse(message: &serde_json::Value) -> Result<Snapshot, String> {
    Snapshot::parse(message.to_string().as_bytes(), SystemTime::now())
}

pub fn snapshot(id: &str, run: u64, sequence: u64, batch: Option<u64>) -> Snapshot {
    parse(&message(id, run, sequence, batch)).unwrap()
}

#[test]
fn only_sources_described_as_kafka_count() {
    let batch = snapshot("q", 1, 1, Some(3)).finished.unwrap();
    assert_eq!(Selection::default().merge(&batch.sources), of(&[("t", 0, 30)]));
}

#[test]
fn a_bad_snapshot_is_refused_with_its_cause() {
    for (pointer, value, cause) in [
        ("/version", json!(2), "version 2 is unknown"),
        ("/id", json!(""), "id must have"),
        ("/run_started_at", json!(u64::MAX), "run_started_at is over a day in the future"),
        ("/progress/batch", json!(-1), "expected u64"),
        (
            "/progress/sources/0/end_offset",
            json!(r#"{"t":{"0":-2}}"#),
            "sources[0].end_offset: partition t-0 has offset -2",
        ),
        ("/progress/sources/0/end_offset", json!("None"), "expected the form"),
        (
            "/progress/sources",
            json!(vec![json!({"description": "Rate"}); 1001]),
            "progress.sources: it is over the limit of 1000 sources",
        ),
    ] {
        let mut message = message("q", 1, 1, Some(3));
        *message.pointer_mut(pointer).unwrap() = value;
        let refusal = parse(&message).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_new_run_keeps_the_old_offsets_until_it_has_its_own_which_may_be_lower() {
    let started = snapshot("q", 1, 9, Some(8)).updated_with(snapshot("q", 2, 0, None));
    assert_eq!(
        (started.finished.as_ref().map(|batch| batch.id), started.spark_rates),
        (Some(8), None)
    );
    assert_eq!(started.updated_with(snapshot("q", 2, 1, Some(3))), snapshot("q", 2, 1, Some(3)));
}

#[test]
fn any_order_of_arrival_ends_in_the_newest_snapshot() {
    for seed in 0..200 {
        let run = |run| {
            (0..4).map(move |step| {
                snapshot("q", run, step, step.checked_sub(1).map(|batch| batch + 10 / run))
            })
        };
        let mut arrivals: Vec<_> = run(1).chain(run(2)).chain(run(2)).collect();
        fastrand::Rng::with_seed(seed).shuffle(&mut arrivals);
        let last = arrivals.into_iter().reduce(|held, next| held.updated_with(next));
        assert_eq!(last, Some(snapshot("q", 2, 3, Some(7))), "seed {seed}");
    }
}
