use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::NO_BROKER;
use crate::support::checkpoint::{Checkpoint, from_json, offsets_file};
use crate::support::daemon::run;
use crate::support::offsets;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

pub fn inspect(location: &str, flags: &[&str]) -> String {
    run(&[&["inspect", location], flags].concat()).expect_code(0).stdout
}

fn two_sources() -> Checkpoint {
    let checkpoint = Checkpoint::new("orders");
    for batch in 0..3 {
        let sources = [&offsets("orders", &[10 * batch, 1]), &offsets("orders", &[batch])];
        checkpoint
            .write(&format!("offsets/{batch}"), offsets_file(&sources) + "\n{\"logOffset\":3}");
    }
    checkpoint.commit(0);
    checkpoint.commit(1);
    checkpoint
}

#[test]
fn every_checkpoint_that_spark_wrote_gives_what_spark_reported() {
    let expected: Value =
        serde_json::from_str(&fs::read_to_string(format!("{FIXTURES}/expected.json")).unwrap())
            .unwrap();
    let cases = expected.as_object().unwrap();
    assert_eq!(cases.len(), fs::read_dir(format!("{FIXTURES}/checkpoints")).unwrap().count());
    for (case, expected) in cases {
        let read = inspect(&format!("{FIXTURES}/checkpoints/{case}"), &["--format", "json"]);
        let read: Value = serde_json::from_str(&read).unwrap();
        let position =
            if expected["position"].is_null() { &json!({}) } else { &expected["position"] };
        assert_eq!(&read["offsets"], position, "{case}");
        assert_eq!(read["last_batch"]["id"], expected["finished_batch"], "{case}");
    }
}

#[test]
fn the_table_shows_finished_and_planned_offsets_for_each_source() {
    let table = inspect(two_sources().location(), &[]);
    let (heading, rows) = table.split_once("\n\n").unwrap();
    assert!(
        heading.contains("last batch     1, planned 20")
            && heading.contains("planned batch  2, planned 20"),
        "{heading}"
    );
    assert_eq!(
        rows.lines().collect::<Vec<_>>(),
        [
            "SOURCE  TOPIC        PARTITION  FINISHED  PLANNED",
            "0       orders               0        10       20",
            "0       orders               1         1        1",
            "1       orders               0         1        2",
            "2       (not Kafka)",
        ]
    );
}

#[test]
fn starting_offsets_are_those_of_the_chosen_source_and_batch() {
    let checkpoint = two_sources();
    let line = |flags: &[&str]| {
        inspect(checkpoint.location(), &[&["--format", "starting-offsets"], flags].concat())
    };
    assert_eq!(line(&["--batch", "0"]), "{\"orders\":{\"0\":0,\"1\":1}}\n", "there they agree");
    assert_eq!(line(&["--source", "0"]), "{\"orders\":{\"0\":10,\"1\":1}}\n");
    assert_eq!(line(&["--source", "1", "--batch", "0"]), "{\"orders\":{\"0\":0}}\n");
}

#[test]
fn starting_offsets_that_would_mislead_are_refused() {
    let checkpoint = two_sources();
    for (flags, cause) in [
        (["--batch", "2"], "batch 2 is not finished"),
        (["--batch", "1"], "stand at 1 and at 10 on orders-0"),
        (["--batch", "1"], "Choose one with --source: 0, 1"),
        (["--batch", "9"], "Its batches run from 0 to 2"),
        (["--source", "2"], "there are no Kafka offsets"),
        (["--source", "x"], "Choose one of: 0, 1, 2"),
    ] {
        let command = ["inspect", checkpoint.location(), "--format", "starting-offsets"];
        let outcome = run(&[&command[..], &flags].concat()).expect_code(1);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains(cause), "{outcome:?}");
    }
}

#[test]
fn a_copy_that_passed_through_windows_reads_the_same() {
    let checkpoint = two_sources();
    let offsets_and_id = || {
        let read: Value =
            serde_json::from_str(&inspect(checkpoint.location(), &["--format", "json"])).unwrap();
        [&read["query_id"], &read["last_batch"], &read["planned_batch"]].map(Value::clone)
    };
    let original = offsets_and_id();
    for file in ["metadata", "offsets/0", "offsets/1", "offsets/2"] {
        let text = fs::read_to_string(checkpoint.path().join(file)).unwrap();
        checkpoint.write(file, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")));
    }
    assert_eq!(offsets_and_id(), original);
}

#[test]
fn without_a_cluster_starting_offsets_say_what_was_not_checked_and_what_was_merged() {
    let checkpoint = two_sources();
    let command = ["inspect", checkpoint.location(), "--format", "starting-offsets"];
    for (flags, is_merged) in [(["--batch", "0"], true), (["--source", "0"], false)] {
        let notes = run(&[&command[..], &flags].concat()).expect_code(0).stderr;
        assert!(notes.contains("gained partitions") && notes.contains("has deleted"), "{notes}");
        assert_eq!(notes.contains("merges 2 Kafka sources"), is_merged, "{notes}");
    }
}

#[test]
fn starting_offsets_have_the_partitions_that_only_the_planned_or_an_earlier_batch_names() {
    let line = |checkpoint: &Checkpoint| {
        from_json(&inspect(checkpoint.location(), &["--format", "starting-offsets"]))
    };
    let checkpoint = Checkpoint::new("orders");
    checkpoint.start_at(&offsets("orders", &[4]));
    checkpoint.plan(0, &offsets("orders", &[5, 6]));
    assert_eq!(line(&checkpoint), offsets("orders", &[4, -2]));

    checkpoint.commit(0);
    checkpoint.finish(1, &offsets("orders", &[7]));
    assert_eq!(line(&checkpoint), offsets("orders", &[7, 6]));

    let with_refunds = |orders: &[i64], refunds| {
        offsets("orders", orders).into_iter().chain(offsets("refunds", &[refunds])).collect()
    };
    checkpoint.plan(2, &with_refunds(&[8, 8, 8], 8));
    assert_eq!(line(&checkpoint), with_refunds(&[7, 6, -2], -2));
}

#[test]
fn a_file_that_keeps_spark_from_starting_is_named() {
    let checkpoint = Checkpoint::new("orders");
    checkpoint.finish_ago(0, &offsets("orders", &[1]), Duration::from_secs(600));
    let commit = fs::File::create(checkpoint.path().join("commits/0")).unwrap();
    commit.set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    let said = run(&["inspect", checkpoint.location()]).expect_code(0).stderr;
    assert!(said.contains("orders/commits/0 is empty, and Spark cannot start"), "{said}");
}

#[test]
fn the_name_of_a_query_a_job_or_a_group_stands_for_its_checkpoint_without_kafka() {
    const UNNAMED: &str = "lake/5f3a9c1e-7d52-4b0e-9a41-0c6f1e2d3b4a";
    let folder = TempDir::new().unwrap();
    let root = folder.path().to_str().unwrap();
    let paths = ["plain", "lake/scorer/v10", "lake/scorer/v9", UNNAMED, "lake/twin", "sea/twin"];
    for (minutes, path) in (1..).zip(paths) {
        let ago = Duration::from_mins(minutes);
        Checkpoint::at(folder.path().join(path)).finish_ago(0, &offsets("clicks", &[1]), ago);
    }
    let config = format!("{root}/sync.toml");
    let text = format!(
        "clusters.main.bootstrap_server = '{NO_BROKER}'\n\
         queries.orders.checkpoint = '{root}/plain'\n\
         queries.lake = {{ checkpoint = '{root}/lake/**', group = 'spark-{{job}}' }}\n\
         queries.sea = {{ checkpoint = '{root}/sea/*', group = 'sea-{{job}}' }}"
    );
    fs::write(&config, text).unwrap();
    for (name, path) in [
        ("orders", "plain"),
        ("spark-orders", "plain"),
        ("scorer.v9", "lake/scorer/v9"),
        ("scorer", "lake/scorer/v10"),
        ("spark-scorer", "lake/scorer/v10"),
        ("spark-clicks", UNNAMED),
        ("sea-twin", "sea/twin"),
    ] {
        let read = inspect(name, &["--config", &config, "--format", "json"]);
        assert_eq!(
            serde_json::from_str::<Value>(&read).unwrap()["checkpoint"],
            format!("{root}/{path}")
        );
    }
    for (name, code, message) in [("twin", 78, "/sea/twin"), ("ordres", 1, "one of: orders, ")] {
        let outcome = run(&["inspect", name, "--config", &config]).expect_code(code);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains(message), "{outcome:?}");
    }
}
