//! What the daemon says while it runs.

use std::fs::File;
use std::io::Write;
use std::os::unix::net::UnixStream;

use serde_json::Value;

use crate::job::Job;
use crate::support::daemon::{self, Daemon};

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

#[test]
fn a_bad_configuration_exits_with_78_though_the_message_cannot_be_written() {
    let command = |name| daemon::command(&[name, "--config", "/nonexistent.toml"]);
    let full_disk = File::options().write(true).open("/dev/full").unwrap();
    for name in ["run", "lag", "check"] {
        Daemon::spawn_into(&mut command(name), &full_disk).wait().expect_code(78);
    }

    // As journald's socket is when it has stopped reading.
    let (_unread, mut full) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(b".").is_ok() {}
    full.set_nonblocking(false).unwrap();
    Daemon::spawn_into(&mut command("run"), full).wait().expect_code(78);
}
