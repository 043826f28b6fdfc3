//! The short and the JSON form of `check`.

use serde_json::{Value, json};

use crate::jobs::Fleet;
use crate::support::daemon;

fn check(fleet: &Fleet, flags: &[&str]) -> String {
    daemon::run(&[&["check"], &fleet.arguments()[..], flags].concat()).expect_code(1).stdout
}

#[test]
fn only_problems_leaves_the_failure_and_the_warning_under_their_checkpoints() {
    let fleet = Fleet::new();
    let (whole, short) = (check(&fleet, &[]), check(&fleet, &["--only-problems"]));
    let lines: Vec<_> = short.lines().collect();
    assert_eq!(lines.len(), 9, "{short}");
    assert!(
        lines[0].contains("/damaged -> ") && lines[1].starts_with("FAIL  checkpoint"),
        "{short}"
    );
    assert!(lines[4].contains("/dead -> ") && lines[5].starts_with("warn  job"), "{short}");
    assert_eq!(lines[8], "1 failure, 1 warning in 4 checkpoints.");
    assert!(lines[..8].iter().all(|line| whole.contains(line)), "{whole}");
    assert!(whole.ends_with("\n\n1 failure, 1 warning.\n"), "{whole}");
}

#[test]
fn the_json_has_each_step_of_the_table() {
    let fleet = Fleet::new();
    let json = |flags: &[&str]| -> Value {
        serde_json::from_str(&check(&fleet, &[&["--format", "json"], flags].concat())).unwrap()
    };
    let (table, whole) = (check(&fleet, &[]), json(&[]));
    let of_queries = whole["queries"].as_array().unwrap().iter().map(|query| &query["steps"]);
    let steps = [&whole["configuration"]].into_iter().chain(of_queries);
    let messages =
        steps.flat_map(|it| it.as_array().unwrap()).map(|it| it["message"].as_str().unwrap());
    let is_step =
        |line: &&str| ["ok ", "note", "skip", "warn", "FAIL"].iter().any(|it| line.starts_with(it));
    let printed = table.lines().filter(is_step).map(|line| &line[21..]);
    assert_eq!(Vec::from_iter(messages), Vec::from_iter(printed));

    let short = json(&["--only-problems"]);
    assert_eq!((&short["failures"], &short["warnings"]), (&json!(1), &json!(1)));
    let problems = short["queries"].as_array().unwrap().iter().map(|query| {
        let [step] = &query["steps"].as_array().unwrap()[..] else { panic!("{query}") };
        json!([query["name"], step["step"], step["verdict"], step["reason"]])
    });
    let expected = json!([
        ["damaged", "checkpoint", "failed", "checkpoint_invalid"],
        ["dead", "job", "warning", null],
    ]);
    assert_eq!(Value::from_iter(problems), expected);
}
