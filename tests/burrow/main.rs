//! What real Burrow makes of the daemon's groups.

mod burrow;
mod releases;
#[path = "../support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use burrow::Verdict;
use serde_json::json;
use support::checkpoint::Checkpoint;
use support::daemon::{self, Daemon};
use support::kafka::{Group, Kafka};
use support::site::Site;
use support::wait::eventually;
use support::{http, offsets, report, unique};

const BATCH_DURATION: Duration = Duration::from_secs(2);

/// A job that always has records waiting, so that no commit without lag can excuse it.
struct Job {
    kafka: Kafka,
    topic: String,
    checkpoint: Checkpoint,
    /// Gets one commit a batch, as from a listener in the driver.
    unpaced: Group,
    batch: u64,
    ends: [i64; 2],
}

impl Job {
    fn start() -> Self {
        let kafka = Kafka::from_env();
        let topic = kafka.new_topic(2);
        burrow::wait_for_topic(&topic, 2);
        let checkpoint = Checkpoint::new(&unique("job"));
        let unpaced = kafka.group(&unique("unpaced"));
        let mut job = Self { kafka, topic, checkpoint, unpaced, batch: 0, ends: [0; 2] };
        job.run_batch(|| ());
        job
    }

    fn daemon(&self, member: bool) -> Daemon {
        let arguments =
            ["run", self.checkpoint.location(), "--bootstrap-server", &self.kafka.bootstrap];
        let mut command = daemon::command(&arguments);
        command.env("SPARK_OFFSET_SYNC__DEFAULTS__STALL_AFTER", "70s");
        Daemon::spawn(command.env("SPARK_OFFSET_SYNC_MEMBER", member.to_string()))
    }

    fn verdict(&self) -> Verdict {
        Verdict::of(&self.checkpoint.group())
    }

    #[track_caller]
    fn expect(&self, status: &str) -> Verdict {
        let verdict = self.verdict();
        assert!(verdict.is(status) && verdict.lag() > 0, "expected {status} with lag: {verdict:?}");
        verdict
    }

    /// Checks the status again and again, until Burrow has seen another commit.
    fn expect_until_next_commit(&self, status: &str) {
        let before = self.expect(status).last_commit_time();
        eventually("a repeat", || (self.expect(status).last_commit_time() != before).then_some(()));
    }

    fn run_batch(&mut self, meanwhile: impl Fn()) {
        let started = Instant::now();
        let read = offsets(&self.topic, &self.ends);
        self.checkpoint.plan(self.batch, &read);
        // A lag that never falls reads WARN, so the load varies, as a real one does.
        let arriving = [[50, 5], [10, 1], [30, 3]][self.batch as usize % 3];
        self.kafka.produce(&self.topic, &arriving);
        self.ends = [self.ends[0] + arriving[0], self.ends[1] + arriving[1]];
        eventually("the batch to end", || {
            meanwhile();
            (started.elapsed() >= BATCH_DURATION).then_some(())
        });
        self.checkpoint.commit(self.batch);
        self.unpaced.commit(&read);
        self.batch += 1;
    }

    fn run_until(&mut self, what: &str, reached: impl Fn(&Verdict) -> bool) {
        eventually(what, || {
            self.run_batch(|| ());
            reached(&self.verdict()).then_some(())
        });
    }

    fn run_without_alarm(&mut self, batches: usize) {
        let group = self.checkpoint.group();
        for _ in 0..batches {
            self.run_batch(|| {
                let verdict = Verdict::of(&group);
                assert!(verdict.is("OK"), "{verdict:?}");
            });
        }
    }
}

#[test]
fn burrow_reads_ok_through_a_slow_batch_stall_for_a_dead_job_and_stop_for_a_dead_daemon() {
    // Both ways to commit must give the same verdicts. They mostly wait, so they run at once.
    std::thread::scope(|scope| {
        for (name, member) in [("without a member", false), ("with a member", true)] {
            let thread = std::thread::Builder::new().name(name.into());
            thread.spawn_scoped(scope, move || follow_a_job_through_its_life(member)).unwrap();
        }
    });
}

fn follow_a_job_through_its_life(member: bool) {
    let mut job = Job::start();
    let daemon = job.daemon(member);
    job.run_until("a full window", |verdict| verdict.has_full_window() && verdict.is("OK"));
    job.run_without_alarm(4);

    // A slow batch, long enough that one commit a batch raises a false alarm.
    eventually("the unpaced group to read STOP", || {
        job.expect("OK");
        Verdict::of(&job.unpaced.name).is("STOP").then_some(())
    });
    daemon.stop("KILL");
    let daemon = job.daemon(member);
    job.expect_until_next_commit("OK");
    job.run_without_alarm(3);

    // The job dies.
    eventually("STALL", || {
        let verdict = job.verdict();
        assert!(!verdict.is("STOP"), "{verdict:?}");
        verdict.is("STALL").then_some(())
    });
    for _ in 0..3 {
        job.expect_until_next_commit("STALL");
    }

    job.run_until("OK after the job resumes", |verdict| verdict.is("OK"));
    job.run_without_alarm(10);
    assert_eq!(daemon.lines_with(&["joined the group"]).len(), usize::from(member));

    daemon.stop("KILL");
    job.run_until("STOP after the daemon dies", |verdict| verdict.is("STOP"));
}

#[test]
fn a_failure_that_the_listener_reports_reads_stall_long_before_stall_after() {
    const TOKEN: &str = "a-token-for-tests";
    let mut job = Job::start();
    let mut command = daemon::command(&["run", job.checkpoint.location()]);
    command.args(["--bootstrap-server", &job.kafka.bootstrap, "--listen", "127.0.0.1:0"]);
    command.env("SPARK_OFFSET_SYNC__DEFAULTS__STALL_AFTER", "10m");
    let site = Site::of(Daemon::spawn(command.env("SPARK_OFFSET_SYNC__LISTENER__TOKEN", TOKEN)));
    job.run_until("a full window", |verdict| verdict.has_full_window() && verdict.is("OK"));

    let query = site.wait_for("the last batch", |it| it["committed_batch_id"] == job.batch - 1);
    let failure = json!({
        "version": 1, "id": query["query_id"], "run_id": "run", "run_started_at": 1, "sequence": 1,
        "state": "failed", "error": "out of memory",
    });
    let failed_at = Instant::now();
    assert_eq!(http::post_with_token(&site.url("/api/v1/events"), TOKEN, &failure).code, 204);
    eventually("STALL", || job.verdict().is("STALL").then_some(()));
    report(&format!("STALL came {:.0?} after the failure", failed_at.elapsed()));
    job.expect_until_next_commit("STALL");
}

#[test]
fn records_on_a_new_topic_or_an_added_partition_read_stall_once_the_job_is_stalled() {
    let kafka = Kafka::from_env();
    let [old, new, grown] = [(); 3].map(|()| kafka.new_topic(1));
    let [hung, stopped] = [&old, &grown].map(|topic| {
        kafka.produce(topic, &[10]);
        let checkpoint = Checkpoint::new(&unique("job"));
        checkpoint.finish(0, &offsets(topic, &[10]));
        checkpoint
    });
    let flags = ["--bootstrap-server", &kafka.bootstrap, "--stall-after", "40s"];
    let daemon =
        Daemon::start(&[&["run", hung.location(), stopped.location()], &flags[..]].concat());
    kafka.grow_topic(&grown, 2);
    for (topic, partitions) in [(&old, 1), (&new, 1), (&grown, 2)] {
        burrow::wait_for_topic(topic, partitions);
    }
    kafka.produce(&new, &[1000]);
    hung.plan(1, &offsets(&old, &[10]).into_iter().chain(offsets(&new, &[1000])).collect());
    kafka.produce(&grown, &[0, 1000]);

    for group in [hung.group(), stopped.group()] {
        let verdict =
            eventually("STALL", || Some(Verdict::of(&group)).filter(|it| it.has("STALL")));
        assert_eq!(verdict.lag(), 1000);
        assert_eq!(daemon.lines_with(&[&group, "the job is stalled"]).len(), 1);
    }
}

#[test]
fn a_job_that_died_hours_before_the_daemon_came_reads_stall_at_once() {
    let kafka = Kafka::from_env();
    let (topic, checkpoint) = (kafka.new_topic(1), Checkpoint::new(&unique("job")));
    kafka.produce(&topic, &[100]);
    burrow::wait_for_topic(&topic, 1);
    for batch in 0..5 {
        checkpoint.finish_ago(
            batch,
            &offsets(&topic, &[10 * batch as i64]),
            Duration::from_secs(7200 - batch),
        );
    }
    let planned = std::fs::read_to_string(checkpoint.path().join("offsets/4")).unwrap();
    checkpoint.write("offsets/5", planned.replace(":40}", ":50}"));
    let _daemon =
        Daemon::start(&["run", checkpoint.location(), "--bootstrap-server", &kafka.bootstrap]);
    // Waiting ends after three minutes, and a learned `stall_after` would be ten.
    eventually("STALL", || {
        let verdict = Verdict::of(&checkpoint.group());
        assert!(!verdict.is("OK") || verdict.lag() == 0, "{verdict:?}");
        verdict.is("STALL").then_some(())
    });
}

#[test]
fn the_logged_call_clears_a_dropped_topic_from_burrow() {
    let kafka = Kafka::from_env();
    let [kept, dropped] = [(); 2].map(|()| kafka.new_topic(1));
    for topic in [&kept, &dropped] {
        kafka.produce(topic, &[10]);
        burrow::wait_for_topic(topic, 1);
    }
    let checkpoint = Checkpoint::new(&unique("job"));
    let group = checkpoint.group();
    checkpoint
        .finish(0, &offsets(&kept, &[5]).into_iter().chain(offsets(&dropped, &[5])).collect());
    let mut daemon =
        Daemon::start(&["run", checkpoint.location(), "--bootstrap-server", &kafka.bootstrap]);
    eventually("both topics", || Verdict::of(&group).offset(&dropped));

    checkpoint.finish_ago(1, &offsets(&kept, &[6]), Duration::from_secs(61));
    checkpoint.finish(2, &offsets(&kept, &[6]));
    let advice = daemon.wait_for_log(&["DELETE /v3/", &dropped]);
    eventually("Kafka to forget the topic", || {
        kafka.group(&group).offsets(&offsets(&dropped, &[5])).is_empty().then_some(())
    });
    // Burrow reads a group's commits in order, so once it has this one it has seen the deletion.
    checkpoint.finish(3, &offsets(&kept, &[7]));
    let verdict = eventually("the next commit", || {
        Some(Verdict::of(&group)).filter(|verdict| verdict.offset(&kept) == Some(7))
    });
    assert_eq!(verdict.offset(&dropped), Some(5));

    // The advice gives the call for one topic first, and then the one for a Burrow that lacks it.
    let mut paths = advice.split("DELETE ").skip(1).map(|rest| {
        let path = rest.split([' ', ';', ',', ')', '"']).next().unwrap();
        path.replace("CLUSTER", burrow::CLUSTER)
    });
    assert!(paths.any(|path| burrow::request("DELETE", &path).0 == 200), "{advice}");
    checkpoint.finish(4, &offsets(&kept, &[8]));
    eventually("the group without the topic", || {
        let verdict = Verdict::of(&group);
        (verdict.offset(&kept).is_some() && verdict.offset(&dropped).is_none()).then_some(())
    });
}
