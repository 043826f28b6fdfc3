//! Groups that no job needs any more, under the documented ACLs.

use std::fs;

use crate::acls::{denials, restricted};
use crate::job::{Job, complaints};
use crate::properties;
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon;

/// Syncs the job, and then declares it retired.
fn retired(group_prefix: &str) -> Job {
    let mut job = restricted(group_prefix, "topic");
    job.assert_commits();
    job.environment.push(("SPARK_OFFSET_SYNC__DEFAULTS__RETIRED", "true".into()));
    job
}

#[test]
fn with_delete_a_retired_jobs_group_goes() {
    let job = retired("spark-deletable");
    job.while_running(|daemon| {
        daemon.wait_for_log(&["deleted the group of a retired job"]);
        assert_eq!(complaints(&daemon.log()), [""; 0]);
    });
    assert!(!job.kafka.list_groups().contains(&job.group.name));
    assert_eq!(denials(&job.group.name), [""; 0]);
}

#[test]
fn without_delete_a_retired_jobs_group_is_a_warning_that_gives_the_command() {
    let job = retired("spark-job");
    let command = format!("forget --cluster default -- {}", job.group.name);
    job.while_running(|daemon| {
        daemon.wait_for_log(&["WARN", "leftover_group", "do not allow Delete", &command]);
        assert_eq!(job.committed(), job.offsets_of(0));
        for view in ["check", "lag"] {
            let outcome = job.run(&[view]).expect_code(0);
            assert!((outcome.stdout + &outcome.stderr).contains(&command), "{view}");
        }
        // The plain listener's user may do everything.
        let as_admin = command.split(' ').skip(1);
        let forget = ["forget", "--bootstrap-server", &job.kafka.bootstrap].into_iter();
        daemon::run(&Vec::from_iter(forget.chain(as_admin))).expect_code(0);
        daemon.wait_for_log(&["recovered", "leftover_group"]);
    });
}

#[test]
fn the_search_for_groups_without_a_checkpoint_is_denied_nothing() {
    let job = Job::new("PLAIN", &properties::plain("audited"));
    let (name, config, glob) = (&job.group.name, job.path("sync.toml"), job.path("jobs/*"));
    // Someone else's group, which the daemon's user may not see.
    job.kafka.group(&format!("other-{name}")).commit(&job.offsets_of(0));
    let [_kept, deleted] = ["kept", "deleted"].map(|folder| {
        let checkpoint = Checkpoint::at(job.path(&format!("jobs/{folder}")));
        checkpoint.finish(0, &job.offsets_of(0));
        checkpoint
    });
    fs::write(
        &config,
        format!("queries.all = {{ checkpoint = '{glob}', group = '{name}-{{name}}' }}"),
    )
    .unwrap();
    let run = |command: &[&str]| job.run_on_cluster(&[command, &["--config", &config]].concat());
    run(&["run", "--once"]).expect_code(0);
    deleted.delete();
    run(&["run", "--once"]).expect_code(0);
    let groups = run(&["groups"]).expect_code(0).stdout;
    assert!(groups.contains(&format!("{name}-deleted ")) && !groups.contains("other-"), "{groups}");

    // Every client is refused `__consumer_offsets`, and `groups` also reads other tests' groups.
    let mut refused = denials("User:audited ");
    refused.retain(|line| !line.contains("Topic:") || line.contains(&job.topic));
    assert_eq!(refused, [""; 0]);
}
