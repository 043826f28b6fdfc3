//! What the daemon does with the checkpoints that it finds, and with a new configuration.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::rig::{Job, Kind, Place, Run};
use crate::support::{daemon, stack, unique};

/// Jobs under one local folder, whose groups start with the folder's name.
struct Root(Place);

impl Root {
    fn new() -> Self {
        Self(Place::new(Kind::Local))
    }

    fn job(&self, path: &str) -> Job {
        Job::at(&self.0, path, &format!("{}-{}", self.0.name, path.replace('/', ".")))
    }

    fn query(&self, glob: &str, keys: &str) -> String {
        let Place { url, name, .. } = &self.0;
        format!("[queries.all]\ncheckpoint = '{url}/{glob}'\ngroup = '{name}-{{name}}'\n{keys}\n")
    }

    fn age(&self, job: &Job, days: u64) {
        let then = SystemTime::now() - Duration::from_hours(24 * days);
        for file in self
            .0
            .files()
            .iter()
            .filter(|file| file.location.prefix_matches(&job.path.as_str().into()))
        {
            // Spark's own timestamp is what counts.
            let path = self.0.folder().join(file.location.as_ref());
            let text = std::fs::read_to_string(&path).unwrap();
            if let Some((before, after)) = text.split_once("\"batchTimestampMs\":") {
                let millis = then.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis();
                let after = after.trim_start_matches(|c: char| c.is_ascii_digit());
                std::fs::write(&path, format!("{before}\"batchTimestampMs\":{millis}{after}"))
                    .unwrap();
            }
            File::open(path).unwrap().set_modified(then).unwrap();
        }
    }
}

#[test]
fn exclusions_and_the_depth_of_two_stars_leave_jobs_out() {
    let root = Root::new();
    let jobs =
        ["a", "b/c", "b/d/too-deep", "b/tmp-1", "old/e", ".snapshot/a"].map(|path| root.job(path));
    let keys = "max_depth = 2\nexclude = ['tmp-*', 'old/**']";
    Run::new(&[&root.query("**", keys)]).once().expect_code(0);
    assert_eq!(jobs.each_ref().map(Job::committed), [Some(0), Some(0), None, None, None, None]);

    Run::new(&[&root.query("**", "max_depth = 3")]).once().expect_code(0);
    assert_eq!(
        jobs.each_ref().map(Job::committed),
        [Some(0), Some(0), Some(0), Some(0), Some(0), None]
    );
}

#[test]
fn a_glob_that_is_empty_at_start_is_synced_when_its_first_job_comes() {
    let root = Root::new();
    let mut daemon = Run::new(&[&root.query("*", "")]).start();
    daemon.wait_for_log(&["is empty or absent"]);
    root.job("first").wait_for(0);
}

#[test]
fn an_abandoned_match_is_retired_until_it_moves_again() {
    let root = Root::new();
    let (abandoned, resting) = (root.job("abandoned"), root.job("resting"));
    root.age(&abandoned, 8);
    root.age(&resting, 6);
    let mut daemon = Run::new(&[&root.query("*", "")]).start();
    daemon.wait_for_log(&["retired", "abandoned"]);
    resting.wait_for(0);
    resting.advance_to(1);
    assert_eq!(abandoned.committed(), None);
    abandoned.advance_to(1);
}

#[test]
fn a_checkpoint_that_is_named_outright_is_never_retired() {
    let root = Root::new();
    let job = root.job("old");
    root.age(&job, 30);
    Run::new(&[&job.query()]).once().expect_code(0);
    assert_eq!(job.committed(), Some(0));
}

#[test]
fn the_most_recently_active_release_keeps_the_group() {
    let (root, group) = (Root::new(), unique("orders"));
    let release = |name| Job::at(&root.0, name, &group);
    let query = format!("[queries.orders]\ncheckpoint = '{}/v*'\ngroup = '{group}'\n", root.0.url);
    let (v10, v9) = (release("v10"), release("v9"));
    v10.finish(50);
    root.age(&v10, 3);
    v9.finish(5);
    Run::new(&[&query]).once().expect_code(0);
    assert_eq!(v9.committed(), Some(5));

    // The holder has to be silent for a minute before another release may take the group.
    let v11 = release("v11");
    v11.finish(7);
    root.age(&v9, 2);
    root.age(&v11, 1);
    let mut daemon = Run::new(&[&(query + "newest_wins = true")]).start();
    v11.wait_for(7);
    v9.finish(6);
    daemon.wait_for_log(&["WARN", "/v9"]);
    assert_eq!(v11.committed(), Some(7));
}

#[test]
fn a_deleted_match_stops_and_its_neighbour_goes_on() {
    let root = Root::new();
    let (deleted, kept) = (root.job("deleted"), root.job("kept"));
    let _daemon = Run::new(&[&root.query("*", "")]).start();
    deleted.advance_to(1);
    std::fs::rename(root.0.folder().join("deleted"), root.0.folder().join(".trash")).unwrap();
    root.job("later").wait_for(0);
    kept.advance_to(1);
    assert_eq!(deleted.committed(), Some(1));
}

#[test]
fn a_match_that_was_deleted_from_a_bucket_is_missing_after_a_restart_until_it_is_forgotten() {
    let root = Root(Place::new(Kind::S3));
    let (deleted, kept) = (root.job("deleted"), root.job("kept"));
    let run = Run::new(&[&root.query("*", ""), &root.0.table()]);
    let missing = ["checkpoint_missing", &format!("forget -- {}", deleted.group.name)];
    let mut daemon = run.start();
    deleted.wait_for(0);
    daemon.while_frozen(|| {
        deleted.purge(0);
        root.0.delete("deleted/metadata");
    });
    daemon.wait_for_log(&missing);
    daemon.stop("KILL");
    run.start().wait_for_log(&missing);
    run.fails(&deleted, &missing);

    let bootstrap = stack::var("KAFKA_BOOTSTRAP");
    daemon::run(&["forget", &deleted.group.name, "--bootstrap-server", &bootstrap]).expect_code(0);
    run.syncs(&kept, 1);
}

#[test]
fn sighup_applies_a_good_file_and_keeps_the_old_one_over_a_bad_file() {
    let (root, bucket) = (Root::new(), Place::new(Kind::S3));
    let (kept, dropped, added) = (root.job("kept"), root.job("dropped"), Job::new(&bucket));
    let run = Run::new(&[&kept.query(), &dropped.query()]);
    let mut daemon = run.start();
    dropped.wait_for(0);

    run.configure(&[&kept.query(), &added.query(), &bucket.table()]);
    daemon.signal("HUP");
    daemon.wait_for_log(&["configuration reloaded"]);
    added.wait_for(0);
    dropped.finish(1);

    run.configure(&[&dropped.query(), &bucket.table_with("regoin = 'eu-west-1'")]);
    daemon.signal("HUP");
    daemon.wait_for_log(&["configuration not reloaded", "regoin", "region"]);
    kept.advance_to(1);
    added.advance_to(1);
    assert_eq!(dropped.committed(), Some(0));
}

#[test]
fn a_wrong_table_or_location_exits_78_and_names_the_key() {
    let job = Root::new().job("job");
    for (table, words) in [
        ("[stores.x]\nurl = 's3://lake'\ntimeout = 'soon'", "stores.x.timeout"),
        ("[stores.x]\nurl = 'gs://lake'\naccount_key = 'SEVTSA=='", "stores.x.account_key"),
        ("[stores.x]\nurl = 'gs://lake'\nbearer_token = { env = 'UNSET' }", "UNSET is not set"),
        ("[queries.x]\ncheckpoint = 'dbfs:/mnt/lake/job'", "dbutils.fs.mounts()"),
        ("[queries.x]\ncheckpoint = 's3a://id:SEVTSA@lake/job'", "queries.x.checkpoint"),
    ] {
        let log = Run::new(&[&job.query(), table]).once().expect_code(78).stderr;
        assert!(
            log.contains(words) && log.contains("config.toml") && !log.contains("SEVTSA"),
            "{log}"
        );
    }
}
