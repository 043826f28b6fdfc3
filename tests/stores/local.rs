//! What only a disk or a mount can do. A named pipe stands in for a hung mount.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use inotify::{Inotify, WatchMask};

use crate::rig::{Job, Kind, Place, Run};
use crate::support::checkpoint::metadata_file;
use crate::support::unique;
use crate::support::wait::{PATIENCE, eventually};

/// Turns a job's `metadata` into a pipe, and returns its path.
fn block_reads(place: &Place, job: &Job) -> PathBuf {
    let metadata = place.folder().join(&job.path).join("metadata");
    let pipe = metadata.with_file_name(".pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    fs::rename(pipe, &metadata).unwrap();
    metadata
}

/// Returns once the daemon has opened the pipe. Its read hangs until the result is dropped.
fn wait_for_reader(pipe: &Path) -> File {
    let (opened, pipe) = (mpsc::channel(), pipe.to_owned());
    std::thread::spawn(move || opened.0.send(File::options().write(true).open(pipe).unwrap()));
    opened.1.recv_timeout(PATIENCE).expect("the daemon reads the pipe")
}

fn glob(place: &Place) -> String {
    format!("[queries.all]\ncheckpoint = '{}/*'", place.url)
}

#[test]
fn a_blocked_read_delays_neither_a_query_under_the_same_glob_nor_sigterm() {
    let place = Place::new(Kind::Local);
    let (blocked, other) = (Job::new(&place), Job::new(&place));
    let pipe = block_reads(&place, &blocked);
    let daemon = Run::new(&[&place.table_with("timeout = '1h'"), &glob(&place)]).start();
    let _hung = wait_for_reader(&pipe);
    other.advance_to(1);
    Job::new(&place).wait_for(0);
    daemon.stop("TERM").expect_code(0);
}

#[test]
fn more_blocked_reads_than_the_limit_leave_room_for_a_neighbour_and_recover() {
    let place = Place::new(Kind::Local);
    let blocked = [(); 3].map(|()| Job::new(&place));
    for job in &blocked {
        block_reads(&place, job);
    }
    let mut daemon =
        Run::new(&[&place.table_with("timeout = '1s'\nconcurrency = 2"), &glob(&place)]).start();
    for job in &blocked {
        daemon.wait_for_log(&[&job.path, "/metadata: no answer within 1s"]);
    }
    Job::new(&place).wait_for(0);

    // As after a remount, the old reads never return.
    blocked[0].put("metadata", &metadata_file());
    blocked[0].wait_for(0);
}

#[test]
fn a_purge_between_the_listing_and_the_read_is_no_error() {
    let place = Place::new(Kind::Local);
    let job = Job::new(&place);
    // The daemon reads `metadata` after it has listed the logs.
    let pipe = block_reads(&place, &job);
    let run = Run::new(&[&job.query()]);
    std::thread::scope(|scope| {
        let outcome = scope.spawn(|| run.once());
        let (mut pipe, metadata) = (wait_for_reader(&pipe), metadata_file());
        job.finish(1);
        job.purge(0);
        job.put("metadata", &metadata);
        pipe.write_all(metadata.as_bytes()).unwrap();
        drop(pipe);
        outcome.join().unwrap().expect_code(0);
    });
    assert_eq!(job.committed(), Some(1));
}

#[test]
fn a_lost_mount_says_so_and_rewinds_nothing() {
    let (place, other_place) = (Place::new(Kind::Local), Place::new(Kind::Local));
    let (found, named) = (Job::new(&place), Job::new(&other_place));
    let mut daemon = Run::new(&[&glob(&place), &named.query()]).start();
    for (place, job) in [(&place, &found), (&other_place, &named)] {
        job.advance_to(1);
        let (mount, away) = (place.folder(), place.folder().with_extension("away"));
        fs::rename(&mount, &away).unwrap();
        fs::create_dir(&mount).unwrap();
        daemon.wait_for_log(&[&job.path, "not mounted"]);
        assert_eq!(job.committed(), Some(1));

        fs::rename(away, mount).unwrap();
        job.advance_to(2);
    }
}

#[test]
fn a_new_batch_is_seen_without_waiting_for_the_poll() {
    let job = Job::new(&Place::new(Kind::Local));
    let _daemon = Run::new(&[&(job.query() + "poll_interval = '1h'")]).start();
    job.wait_for(0);
    job.advance_to(1);
}

#[test]
fn running_out_of_inotify_watches_or_instances_leaves_the_poll() {
    let job = Job::new(&Place::new(Kind::Local));
    for (batch, limit) in [(1, "max_inotify_watches"), (3, "max_inotify_instances")] {
        // The limit is that of a new user namespace, so the machine's stays as it is.
        let lower = format!(r#"echo 0 >/proc/sys/user/{limit} && exec "$@""#);
        let run = Run::new(&[&job.query()]).under(&[
            "unshare",
            "--map-root-user",
            "sh",
            "-c",
            &lower,
            "sh",
        ]);
        let mut daemon = run.start();
        daemon.wait_for_log(&["cannot watch", "fs.inotify"]);
        job.advance_to(batch);
        job.advance_to(batch + 1);
        assert_eq!(daemon.lines_with(&["cannot watch"]).len(), 1);
    }
}

#[test]
fn discovery_never_opens_state() {
    let place = Place::new(Kind::Local);
    let job = Job::new(&place);
    job.put("state/0/0/1.delta", "rows");
    let last = unique("last");
    place.put(&format!("{last}/file"), "");

    let mut inotify = Inotify::init().unwrap();
    // A watch on a folder also reports when one of its children is opened.
    for folder in [place.folder(), place.folder().join(&job.path)] {
        inotify.watches().add(folder, WatchMask::OPEN).unwrap();
    }
    let _daemon = Run::new(&[&glob(&place).replace("/*", "/**")]).start();
    job.wait_for(0);

    let mut opened = Vec::new();
    let count =
        |opened: &[PathBuf], name: &str| opened.iter().filter(|path| path.ends_with(name)).count();
    eventually("several scans", || {
        let mut buffer = [0; 4096];
        let events = inotify.read_events(&mut buffer).into_iter().flatten();
        opened.extend(events.filter_map(|event| event.name.map(PathBuf::from)));
        (count(&opened, &last) > 4 && count(&opened, "commits") > 0).then_some(())
    });
    assert_eq!(count(&opened, "state"), 0);
}
