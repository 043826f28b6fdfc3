//! A job moves to a new release while records keep coming. Every setting is the default.

use std::thread::sleep;
use std::time::Duration;

use tempfile::TempDir;

use crate::burrow::{self, Verdict};
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::Daemon;
use crate::support::kafka::Kafka;
use crate::support::wait::{eventually, patiently};
use crate::support::{offsets, unique};

/// It always has records waiting, so that no commit without lag can excuse it.
struct Job {
    kafka: Kafka,
    topic: String,
    name: String,
    folder: TempDir,
    release: Checkpoint,
    batch: u64,
    finished: i64,
    end: i64,
}

impl Job {
    /// Returns once Burrow has a full window of `group`, in which `{}` stands for the job's name.
    fn start(flags: &[&str], group: &str) -> (Self, Daemon, String) {
        let (kafka, folder, name) = (Kafka::from_env(), TempDir::new().unwrap(), unique("job"));
        let (topic, group) = (kafka.new_topic(1), group.replace("{}", &name));
        burrow::wait_for_topic(&topic, 1);
        let release = Checkpoint::at(folder.path().join(&name).join("v1"));
        let mut job = Self { kafka, topic, name, folder, release, batch: 0, finished: 0, end: 0 };
        job.run_batch();
        let glob = format!("{}/*/*", job.folder.path().display());
        let run = ["run", &glob, "--bootstrap-server", &job.kafka.bootstrap];
        let daemon = Daemon::start(&[&run, flags].concat());
        job.run_until("a full window", || {
            let verdict = Verdict::of(&group);
            verdict.has_full_window() && verdict.is("OK")
        });
        (job, daemon, group)
    }

    fn run_batch(&mut self) {
        self.finished = self.end;
        self.release.plan(self.batch, &offsets(&self.topic, &[self.finished]));
        // A lag that never falls reads WARN, so the load varies, as a real one does.
        let arriving = [50, 10, 30][self.batch as usize % 3];
        self.kafka.produce(&self.topic, &[arriving]);
        sleep(Duration::from_secs(2));
        self.release.commit(self.batch);
        (self.batch, self.end) = (self.batch + 1, self.end + arriving);
    }

    fn run_until(&mut self, what: &str, mut is_reached: impl FnMut() -> bool) {
        patiently(what, || {
            self.run_batch();
            is_reached().then_some(())
        });
    }

    fn release_v2(&mut self) {
        self.release = Checkpoint::at(self.folder.path().join(&self.name).join("v2"));
        self.release.start_at(&offsets(&self.topic, &[self.finished]));
        self.batch = 0;
    }
}

#[track_caller]
fn assert_ok(group: &str) -> Verdict {
    let verdict = Verdict::of(group);
    assert!(verdict.is("OK"), "{verdict:?}");
    verdict
}

#[test]
fn the_jobs_group_stays_ok_through_a_release() {
    let (mut job, daemon, group) = Job::start(&["--group", "spark-{job}"], "spark-{}");
    job.release_v2();
    let (topic, mut offsets_of_v2) = (job.topic.clone(), vec![Some(job.finished)]);
    job.run_until("a window of the new release's commits", || {
        offsets_of_v2.push(assert_ok(&group).offset(&topic));
        offsets_of_v2.dedup();
        offsets_of_v2.len() > 12
    });
    assert_eq!(daemon.lines_with(&["retired: it is superseded by", "/v2"]).len(), 1);
}

#[test]
fn an_old_releases_group_stays_ok_until_it_is_deleted_and_never_comes_back() {
    let (mut job, daemon, old) = Job::start(&[], "spark-{}.v1");
    job.release_v2();
    job.run_until("the old group's deletion", || {
        assert_ok(&old);
        !daemon.lines_with(&["deleted the group of a retired job"]).is_empty()
    });
    let new = old.replace(".v1", ".v2");
    assert_ok(&new);
    let groups = job.kafka.list_groups();
    assert!(groups.contains(&new) && !groups.contains(&old), "{groups:?}");

    // This Burrow is older than 1.4.0, so it takes no notice of a deletion.
    assert!(Verdict::of(&old).offset(&job.topic).is_some());
    let path = format!("/v3/kafka/{}/consumer/{old}", burrow::CLUSTER);
    assert_eq!(burrow::request("DELETE", &path).0, 200);
    eventually("Burrow to forget it", || {
        Verdict::of(&old).offset(&job.topic).is_none().then_some(())
    });
    for _ in 0..10 {
        job.run_batch();
        assert_ok(&new);
    }
    assert_eq!(Verdict::of(&old).offset(&job.topic), None);
}
