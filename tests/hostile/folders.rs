//! Odd things among a glob's checkpoints.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, UNIX_EPOCH};

use crate::rig::Rig;

#[test]
fn absurd_modification_times_stop_nothing() {
    let mut rig = Rig::new();
    let ages = Duration::from_secs(1 << 62);
    let mut jobs = Vec::new();
    for (name, time) in [("future", UNIX_EPOCH + ages), ("past", UNIX_EPOCH - ages)] {
        let (stray, job) = (rig.jobs().join(name), rig.job());
        fs::write(&stray, "").unwrap();
        job.finish(0, &rig.at(7));
        let own = ["metadata", "offsets/0", "commits/0"].map(|file| job.path().join(file));
        for file in own.iter().chain([&stray]) {
            File::open(file).unwrap().set_modified(time).unwrap();
            assert_eq!(fs::metadata(file).unwrap().modified().unwrap(), time);
        }
        jobs.push(job);
    }
    let site = rig.start();
    rig.kafka.group(&jobs[0].group()).wait_for(&rig.at(7));
    // By its files' times, this one may count as retired.
    site.wait_for("the job from the past", |query| query["group"] == *jobs[1].group());
    rig.finish(site, "absurd times");
}

#[test]
fn loops_of_links_under_a_glob_are_no_failure_and_find_no_job_twice() {
    let mut rig = Rig::new();
    rig.glob = "**";
    for (link, target) in
        [("itself", "itself"), ("a", "b"), ("b", "a"), ("here", "."), ("up", "..")]
    {
        symlink(target, rig.jobs().join(link)).unwrap();
    }
    let site = rig.start();
    site.wait_for_states(&["running"]);
    assert_eq!(site.daemon.lines_with(&["WARN"]), [""; 0]);
    rig.finish(site, "loops of links");
}
