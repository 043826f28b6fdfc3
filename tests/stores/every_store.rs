//! One set of cases, run on every kind of store.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use crate::rig::{Job, Kind, Place, Requests, Run, account_sas, http, minio};
use crate::support::daemon::Daemon;
use crate::support::proxy::Mode;
use crate::support::wait::eventually;
use crate::support::{stack, unique};

macro_rules! cases {
    (every: $every:tt, remote: $remote:tt) => {
        cases!(local, Local, $every, []);
        cases!(s3, S3, $every, $remote);
        cases!(gcs, Gcs, $every, $remote);
        cases!(azure, Azure, $every, $remote);
        cases!(hdfs, Hdfs, $every, $remote);
        cases!(databricks, Databricks, $every, $remote);
    };
    ($module:ident, $kind:ident, [$($every:ident,)*], [$($remote:ident,)*]) => {
        mod $module {
            use super::{Kind, place};
            $(#[test] fn $every() { super::$every(place(Kind::$kind)) })*
            $(#[test] fn $remote() { super::$remote(place(Kind::$kind)) })*
        }
    };
}

cases! {
    every: [
        batch_100_follows_batch_99_and_an_unfinished_one_does_not,
        the_newest_of_over_a_thousand_commits_is_found,
        markers_and_temporary_files_are_not_batches,
        odd_names_and_spellings_are_read_as_written,
        read_only_access_is_enough_and_nothing_changes,
        a_job_that_purges_all_the_time_is_never_rewound,
        denied_access_says_so_once_and_rewinds_nothing,
        a_missing_bucket_or_folder_says_so,
        a_job_that_appears_under_a_glob_is_synced,
    ],
    remote: [
        a_purge_between_the_listing_and_the_read_is_no_error,
        an_outage_says_so_and_rewinds_nothing,
        a_frozen_store_times_out_and_is_followed_again,
        a_frozen_store_delays_neither_another_query_nor_sigterm,
        discovery_never_asks_about_state,
    ]
}

/// A Databricks workspace gets short pages, short-lived tokens, and a first request that is throttled.
fn place(kind: Kind) -> Place {
    let mut place = Place::new(kind);
    if kind == Kind::Databricks {
        // These jobs finish and purge their batches far faster than the default rate could follow.
        place.address += "\nrequests_per_second = 100";
        let mut workspace = place.files_api().workspace();
        workspace.largest_page = 20;
        workspace.token_lifetime = Duration::from_secs(5);
        workspace.throttles = vec![1];
    }
    place
}

fn follow(place: &Place, job: &Job) -> Daemon {
    let daemon = Run::new(&[&place.table(), &job.query()]).start();
    job.wait_for(0);
    daemon
}

/// The batches of the daemon's commits, in order.
fn commits(daemon: &Daemon) -> Vec<u64> {
    let lines = daemon.lines_with(&["committed", "batch="]);
    let batch =
        |line: &String| line.split_once("batch=")?.1.split_whitespace().next()?.parse().ok();
    lines.iter().map(|line| batch(line).expect(line)).collect()
}

#[track_caller]
fn assert_never_rewound(daemon: &Daemon) {
    let commits = commits(daemon);
    assert!(!commits.is_empty() && commits.is_sorted(), "{commits:?}");
}

fn batch_100_follows_batch_99_and_an_unfinished_one_does_not(place: Place) {
    let job = Job::new(&place);
    let run = Run::new(&[&place.table(), &job.query()]);
    job.finish(9);
    job.plan(100);
    run.syncs(&job, 99);

    let _daemon = run.start();
    job.advance_to(100);
    job.advance_to(101);
}

fn the_newest_of_over_a_thousand_commits_is_found(place: Place) {
    let job = Job::new(&place);
    // Listings come in pages of 1,000 in the order of text, so 1000 to 1998 all precede 1999.
    place
        .put_all((990..1999).map(|batch| (format!("{}/commits/{batch}", job.path), String::new())));
    Run::new(&[&place.table(), &job.query()]).syncs(&job, 1999);
}

fn markers_and_temporary_files_are_not_batches(place: Place) {
    let job = Job::new(&place);
    job.plan(2);
    for litter in [
        "commits_$folder$",
        "commits/.2.0b1c.tmp",
        "commits/.2.crc",
        "commits/__tmp_path_dir/2",
        "commits/3/x",
    ] {
        job.put(litter, "");
    }
    for folder in ["", "/commits", "/offsets", "/commits/3"] {
        match place.kind {
            Kind::S3 | Kind::Gcs => {
                drop(minio(&["mb", &format!("minio/{}/{}{folder}/", place.name, job.path)]))
            }
            Kind::Azure => place.put(&format!("{}{folder}", job.path), ""),
            // Their folders are real.
            Kind::Local | Kind::Hdfs | Kind::Databricks => {}
        }
    }
    let glob =
        format!("[queries.all]\ncheckpoint = '{}/*'\ngroup = '{}'", place.url, job.group.name);
    Run::new(&[&place.table(), &glob]).syncs(&job, 1);
}

fn odd_names_and_spellings_are_read_as_written(place: Place) {
    let name = "day=1/größe 50%20+#&@,~日本";
    let job = Job::at(&place, name, &unique("odd"));
    let other_spelling = match place.kind {
        Kind::Local => place.url.replace("file:", ""),
        Kind::S3 => place.url.replace("s3a:", "s3n:"),
        Kind::Azure => place.url.replace("abfss:", "wasbs:").replace(".dfs.", ".blob."),
        Kind::Databricks => place.url.replace("dbfs:", ""),
        Kind::Gcs | Kind::Hdfs => place.url.clone(),
    };
    let urls = [job.url(), format!("{other_spelling}//{name}/"), format!("{}/day=*/*", place.url)];
    for (batch, url) in (1..).zip(urls) {
        Run::new(&[&place.table(), &job.query_at(&url)]).syncs(&job, batch);
    }
}

/// Remote places are always read with credentials that cannot write.
fn read_only_access_is_enough_and_nothing_changes(place: Place) {
    let job = Job::new(&place);
    let before = place.files();
    if place.kind == Kind::Local {
        chmod(&place, "a-w");
    }
    let outcome = Run::new(&[&place.table(), &job.query()]).once();
    if place.kind == Kind::Local {
        chmod(&place, "u+w");
    }
    outcome.expect_code(0);
    assert_eq!((job.committed(), place.files()), (Some(0), before));
}

fn chmod(place: &Place, mode: &str) {
    assert!(
        Command::new("chmod").args(["-R", mode]).arg(place.folder()).status().unwrap().success()
    );
}

fn a_job_that_purges_all_the_time_is_never_rewound(place: Place) {
    let job = Job::new(&place);
    let daemon = follow(&place, &job);
    let mut batch = 0;
    eventually("commits during the purges", || {
        batch += 1;
        job.finish(batch);
        job.purge(batch - 1);
        (commits(&daemon).len() > 4).then_some(())
    });
    job.wait_for(batch);
    assert_never_rewound(&daemon);
}

fn a_purge_between_the_listing_and_the_read_is_no_error(place: Place) {
    let job = Arc::new(Job::new(&place));
    let mut racing = Some(Arc::clone(&job));
    Requests::answer(place.proxy(), move |request| {
        if let Some(job) = racing.take_if(|_| request.contains("offsets/0")) {
            let spark = move || {
                job.finish(1);
                job.purge(0);
            };
            std::thread::spawn(spark).join().unwrap();
        }
        None
    });
    Run::new(&[&place.table(), &job.query()]).once().expect_code(0);
    assert_eq!(job.committed(), Some(1));
}

fn denied_access_says_so_once_and_rewinds_nothing(place: Place) {
    let (job, clock) = (Job::new(&place), Job::new(&Place::new(Kind::Local)));
    let run = Run::new(&[&place.table(), &job.query(), &clock.query()]);
    let mut daemon = run.start();
    job.advance_to(1);

    let bucket = format!("minio/{}", place.name);
    let allow = |is_allowed: bool, daemon: &mut Daemon| {
        let pick = |yes, no| if is_allowed { yes } else { no };
        match place.kind {
            Kind::Local => {
                let mode = Permissions::from_mode(if is_allowed { 0o755 } else { 0 });
                std::fs::set_permissions(place.folder().join(&job.path), mode).unwrap();
            }
            Kind::S3 => drop(minio(&[
                "admin",
                "policy",
                pick("attach", "detach"),
                "minio",
                &place.name,
                "--user",
                &place.name,
            ])),
            Kind::Gcs => drop(minio(&["anonymous", "set", pick("download", "none"), &bucket])),
            Kind::Hdfs => place.hdfs_chmod(&job.path, if is_allowed { 0o755 } else { 0o700 }),
            Kind::Databricks => place.files_api().workspace().is_granted = is_allowed,
            Kind::Azure => {
                let login = format!("sas_token = '{}'", account_sas(pick("rl", "r"), "2999-01-01"));
                run.configure(&[&place.table_with(&login), &job.query(), &clock.query()]);
                daemon.signal("HUP");
            }
        }
    };
    let advice = match place.kind {
        Kind::Local | Kind::Hdfs => "read access",
        Kind::S3 => "s3:ListBucket",
        Kind::Gcs => "storage.objects.list",
        Kind::Azure => "Storage Blob Data Reader",
        Kind::Databricks => "READ VOLUME",
    };
    allow(false, &mut daemon);
    let line = daemon.wait_for_log(&["store_denied", &job.path, advice]);
    assert!(!daemon.log().contains("sig="), "{line}");

    (1..3).for_each(|batch| clock.advance_to(batch));
    assert_eq!(job.committed(), Some(1));
    let mut complaints = daemon.lines_with(&["store_denied"]);
    complaints.retain(|line| !line.contains("DEBUG"));
    assert_eq!(complaints.len(), 1, "{complaints:#?}");

    allow(true, &mut daemon);
    job.advance_to(2);
}

fn a_missing_bucket_or_folder_says_so(place: Place) {
    let job = Job::new(&place);
    Run::new(&[&place.table(), &job.query()]).syncs(&job, 1);
    let words = match place.kind {
        Kind::Local | Kind::Hdfs => "not mounted",
        Kind::S3 | Kind::Gcs => "the bucket does not exist",
        Kind::Azure => "the container does not exist",
        Kind::Databricks => "the volume does not exist",
    };
    // MinIO tells only those who may know that a bucket is missing.
    let typo = unique("typo");
    let table = place.table().replace(&place.name, &typo);
    match place.kind {
        Kind::S3 => drop(stack::call(&["minio_add_reader", &typo, &typo])),
        // The GCS client cannot be one of them, so this is Google's documented answer.
        Kind::Gcs => drop(Requests::answer(place.proxy(), |_| {
            http("404 Not Found", "<Error><Code>NoSuchBucket</Code></Error>")
        })),
        _ => {}
    }
    for url in [job.url(), format!("{}/*", place.url)] {
        Run::new(&[&table, &job.query_at(&url.replace(&place.name, &typo))])
            .fails(&job, &[words, &typo]);
    }
}

fn a_job_that_appears_under_a_glob_is_synced(place: Place) {
    let team = unique("team");
    let job = |name| {
        Job::at(&place, &format!("{team}/{name}/checkpoint"), &format!("spark-{team}.{name}"))
    };
    let first = job("orders");
    let glob = format!("[queries.all]\ncheckpoint = '{}/*/*/checkpoint'", place.url);
    let _daemon = Run::new(&[&place.table(), &glob]).start();
    first.wait_for(0);
    job("refunds").wait_for(0);
    first.advance_to(1);
}

fn an_outage_says_so_and_rewinds_nothing(place: Place) {
    let job = Job::new(&place);
    let mut daemon = follow(&place, &job);
    job.advance_to(1);
    place.proxy().set(Mode::Reset);
    daemon.wait_for_log(&["store_unavailable", "cannot be reached"]);
    assert_eq!(job.committed(), Some(1));

    place.proxy().set(Mode::Pass);
    job.advance_to(2);
    daemon.wait_for_log(&["recovered"]);
    assert_never_rewound(&daemon);
}

fn a_frozen_store_times_out_and_is_followed_again(place: Place) {
    let job = Job::new(&place);
    let mut daemon = Run::new(&[&(place.table() + "timeout = '3s'"), &job.query()]).start();
    job.wait_for(0);
    place.proxy().set(Mode::Swallow);
    eventually("a swallowed request", || (place.proxy().spoiled() > 0).then_some(()));
    daemon.wait_for_log(&["store_unavailable", "no answer within 3s"]);
    place.proxy().set(Mode::Pass);
    job.advance_to(1);
}

/// The time-out is longer than the test waits, so nothing here can be waiting for the store.
fn a_frozen_store_delays_neither_another_query_nor_sigterm(place: Place) {
    let (frozen, other) = (Job::new(&place), Job::new(&Place::new(Kind::Local)));
    let daemon =
        Run::new(&[&(place.table() + "timeout = '1h'"), &frozen.query(), &other.query()]).start();
    frozen.wait_for(0);
    place.proxy().set(Mode::Hang);
    eventually("a held request", || (place.proxy().spoiled() > 0).then_some(()));
    other.advance_to(1);
    daemon.stop("TERM").expect_code(0);
}

fn discovery_never_asks_about_state(place: Place) {
    let team = unique("team");
    let job = Job::at(&place, &format!("{team}/orders"), &format!("spark-{team}.orders"));
    job.put("state/0/0/1.delta", "rows");
    place.put("half-deleted/state/0/0/1.delta", "rows");
    place.put("half-deleted/commits/0", "v1");
    // This could be the folder of a job that is named `state`, until it has been listed.
    place.put("nothing-else/state/0/0/1.delta", "rows");
    let requests = Requests::record(place.proxy());
    let glob = format!("[queries.all]\ncheckpoint = '{}/**'", place.url);
    let _daemon = Run::new(&[&place.table(), &glob]).start();
    job.wait_for(0);
    requests.wait_for(2, "nothing-else/state");

    for folder in ["orders/state", "half-deleted/state", "state/0"] {
        assert_eq!(requests.count(folder), 0, "{folder}");
    }
    // Without a delimiter, listing a parent would list all of state/ too.
    let is_listing =
        |request: &&String| request.contains("list-type=") || request.contains("comp=list");
    assert!(
        requests.all().iter().filter(is_listing).all(|request| request.contains("delimiter=/"))
    );
    assert!(requests.count("/commits") > 0);
}
