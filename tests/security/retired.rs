//! Groups that no job needs any more, under the documented ACLs.

use std::fs;

use crate::acls::{denials, restricted};
use crate::job::{Job, complaints};
use crate::properties;
use crate::support::checkpoint::Checkpoint;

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
        crate::support::daemon::run(&Vec::from_iter(forget.chain(as_admin))).expect_code(0);
        daemon.wait_for_log(&["recovered", "leftover_group"]);
    });
    println!("{:#?}", denials(&job.group.name));
}

#[test]
fn the_search_for_groups_without_a_checkpoint_is_denied_nothing() {
    let job = Job::new("PLAIN", &properties::plain("audited"));
    // Someone else's group, whose name the template below could have given.
    job.kafka.group(&format!("other-{}", job.group.name)).commit(&job.offsets_of(0));
    let [kept, deleted] = ["kept", "deleted"].map(|name| {
        let checkpoint = Checkpoint::at(job.path(&format!("jobs/{}-{name}", job.group.name)));
        checkpoint.finish(0, &job.offsets_of(0));
        checkpoint
    });
    let config = job.path("sync.toml");
    let glob = job.path("jobs/*");
    fs::write(&config, format!("[queries.all]\ncheckpoint = '{glob}'\ngroup = '{{name}}'"))
        .unwrap();
    job.run_on_cluster(&["run", "--once", "--config", &config]).expect_code(0);
    deleted.delete();
    job.run_on_cluster(&["run", "--once", "--config", &config]).expect_code(0);
    let groups = job.run_on_cluster(&["groups", "--config", &config]).expect_code(0).stdout;
    assert!(groups.contains(&format!("{}-deleted ", job.group.name)), "{groups}");
    drop(kept);
    assert_eq!(denials("User:audited "), [""; 0]);
}
