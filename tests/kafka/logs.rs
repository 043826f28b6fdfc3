//! What the daemon says while it runs.

use serde_json::Value;

use crate::job::Job;

#[test]
fn it_is_quiet_while_all_is_well() {
    let (job, mut daemon) = Job::in_sync();
    daemon.wait_for_log(&["syncing", &job.group.name]);
    let at_first = daemon.log();
    job.keep_busy(1..5);

    assert_eq!(daemon.log(), at_first);
    assert!(at_first.lines().all(|line| line.contains("INFO")), "{at_first}");
    assert!(!at_first.contains('\x1b'), "colours in a file: {at_first:?}");
    assert_eq!(daemon.stop("TERM").expect_code(0).stdout, "");
}

#[test]
fn every_line_of_a_json_log_is_an_object_with_the_facts_as_fields() {
    let job = Job::new();
    job.checkpoint.delete();
    let mut daemon = job.start(&["--log-format", "json", "--log-level", "debug"]);
    daemon.wait_for_log(&["checkpoint_missing"]);
    job.checkpoint.create();
    job.finish(0, &[10, 20]);
    daemon.wait_for_log(&["committed"]);

    let log = daemon.stop("TERM").expect_code(0).stderr;
    let lines: Vec<Value> =
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["level"].is_string()));
    let line_with = |field: &str, value: &str| {
        let line = lines.iter().find(|line| line[field] == value);
        line.unwrap_or_else(|| panic!("no line has {field}={value}:\n{log}"))
    };
    assert_eq!(line_with("reason", "checkpoint_missing")["span"]["group"], *job.group.name);
    let commit = line_with("message", "committed");
    assert_eq!(commit["span"]["group"], *job.group.name);
    assert_eq!(commit["batch"], 0);
}
