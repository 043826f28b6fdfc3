use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{Daemon, run};
use crate::support::offsets;

fn healthy() -> Checkpoint {
    let checkpoint = Checkpoint::new("orders");
    checkpoint.finish(0, &offsets("orders", &[1]));
    checkpoint
}

/// The message must give the place, the cause and, on a line of its own, the next step.
#[track_caller]
fn assert_refused(location: &str, place: &str, cause: &str, next: &str) {
    let outcome = run(&["inspect", location]).expect_code(1);
    let (what, advice) = outcome.stderr.split_once('\n').unwrap();
    assert!(
        what.contains(place) && what.contains(cause) && advice.contains(next),
        "{}",
        outcome.stderr
    );
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_damaged_file_is_named_with_its_cause() {
    let oversized = [&b"v1\n{}\n{\"t\":{\"0\":1}}"[..], &vec![b'\n'; 16 << 20]].concat();
    for (file, content, cause, next) in [
        ("offsets/0", &b""[..], "is empty", "restore"),
        ("offsets/0", b"v1\n{}\n{\"t\":{\"0\":1", "cut short", "restore"),
        ("offsets/0", b"v1\n{}\n\xff", "not UTF-8", "restore"),
        ("offsets/0", b"v7\n{}\n1", "version 7 is unknown", "upgrade"),
        ("offsets/0", b"v1\n{}\n{\"t\":{\"0\":-1}}", "negative", "restore"),
        ("offsets/0", b"v1\n{}\n{\"t\":{\"0\":99999999999999999999}}", "too large", "restore"),
        ("offsets/0", b"v1\n{}\n{\"t\":{\"0\":1,\"0\":2}}", "listed twice", "restore"),
        ("offsets/0", &oversized, "16 MiB", "restore"),
        ("metadata", b"{\"id\":\"ab", "cut short", "restore"),
    ] {
        let checkpoint = healthy();
        checkpoint.write(file, content);
        assert_refused(
            checkpoint.location(),
            &format!("{}/{file}", checkpoint.location()),
            cause,
            next,
        );
    }
}

#[test]
fn a_commit_whose_offsets_file_is_gone_does_not_fall_back_to_an_older_batch() {
    let checkpoint = healthy();
    checkpoint.commit(1);
    assert_refused(
        checkpoint.location(),
        "orders/offsets/1",
        "is missing",
        "commits/1 must go too",
    );
}

#[test]
fn a_path_near_a_checkpoint_is_told_which_way_to_go() {
    let checkpoint = healthy();
    let (location, parent) =
        (checkpoint.location(), checkpoint.path().parent().unwrap().to_str().unwrap());
    assert_refused(
        &format!("{location}/offsets/"),
        location,
        "offsets/ folder",
        "checkpointLocation",
    );
    assert_refused(parent, parent, "holds some", &format!("'{parent}/*'"));
    assert_refused(&format!("{parent}/odrers"), "odrers", "no checkpoint", "try hdfs://");
    assert_refused(&format!("{location}/offsets/0"), "offsets/0", "file", "checkpoint");
}

#[test]
fn a_dstream_checkpoint_is_recognised() {
    let checkpoint = Checkpoint::absent("old");
    checkpoint.write("checkpoint-1505718000000", b"\xac\xed\0\x05");
    assert_refused(checkpoint.location(), checkpoint.location(), "DStream", "commitAsync");
}

#[test]
fn an_unreadable_folder_does_not_look_like_a_query_without_batches() {
    const NOBODY: u32 = 65534;
    let checkpoint = healthy();
    let (parent, commits) =
        (checkpoint.path().parent().unwrap(), checkpoint.path().join("commits"));
    // Root reads everything, so it runs a copy of the program as another user.
    let program = parent.join("program");
    assert!(
        Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_spark-offset-sync"))
            .arg(&program)
            .status()
            .unwrap()
            .success()
    );
    let mut command = Command::new(&program);
    if fs::metadata(&program).unwrap().uid() == 0 {
        command.uid(NOBODY);
    }
    fs::set_permissions(parent, fs::Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(&commits, fs::Permissions::from_mode(0o000)).unwrap();
    let outcome =
        Daemon::spawn(command.env_clear().args(["inspect", checkpoint.location()])).wait();
    fs::set_permissions(&commits, fs::Permissions::from_mode(0o755)).unwrap();
    let message = outcome.expect_code(1).stderr;
    assert!(
        message.contains("orders/commits") && message.contains("permission denied"),
        "{message}"
    );
}
