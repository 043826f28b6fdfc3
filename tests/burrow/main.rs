//! What real Burrow makes of the daemon's groups.

mod burrow;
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

    fn daemon(&self) -> Daemon {
        let arguments =
            ["run", self.checkpoint.location(), "--bootstrap-server", &self.kafka.bootstrap];
        Daemon::spawn(
            daemon::command(&arguments).env("SPARK_OFFSET_SYNC__DEFAULTS__STALL_AFTER", "70s"),
        )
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
    let mut job = Job::start();
    let daemon = job.daemon();
    job.run_until("a full window", |verdict| verdict.has_full_window() && verdict.is("OK"));
    job.run_without_alarm(4);

    // A slow batch, long enough that one commit a batch raises a false alarm.
    eventually("the unpaced group to read STOP", || {
        job.expect("OK");
        Verdict::of(&job.unpaced.name).is("STOP").then_some(())
    });
    daemon.stop("KILL");
    let daemon = job.daemon();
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

    checkpoint.finish(1, &offsets(&kept, &[6]));
    let advice = daemon.wait_for_log(&["DELETE /v3/", &dropped]);
    eventually("Kafka to forget the topic", || {
        kafka.group(&group).offsets(&offsets(&dropped, &[5])).is_empty().then_some(())
    });
    // Burrow reads a group's commits in order, so once it has this one it has seen the deletion.
    checkpoint.finish(2, &offsets(&kept, &[7]));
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
    checkpoint.finish(3, &offsets(&kept, &[8]));
    eventually("the group without the topic", || {
        let verdict = Verdict::of(&group);
        (verdict.offset(&kept).is_some() && verdict.offset(&dropped).is_none()).then_some(())
    });
}
