//! A broken job never reads healthy, and a healthy job never reads broken.

use std::time::Duration;

use super::job::Job;
use super::world::{Running, Verdict, World, pass, query, simulate, verdict};
use crate::clock;
use crate::offsets::{Offsets, of};
use crate::problem::Reason::*;
use crate::report::QueryState::*;

const LEARNING: &str = "[queries.all]\ncheckpoint = 's3://lake/jobs/*'\n";
const TEXT: &str = "[queries.all]\ncheckpoint = 's3://lake/jobs/*'\nstall_after = '5m'\n";
const JOB: &str = "jobs/job";
const GROUP: &str = "spark-job";

fn at(by_partition: &[i64]) -> Offsets {
    (0..)
        .zip(by_partition)
        .map(|(index, &offset)| (crate::offsets::Partition::new("t", index), offset))
        .collect()
}

/// A job that has read the 10 records on each of two partitions, and a daemon that has seen it.
fn story(story: impl AsyncFnOnce(World, Job, Running)) {
    simulate(2, async |mut world| {
        world.kafka.grow("t", 2);
        world.kafka.produce("t", &[10, 10]);
        let mut job = world.job(JOB);
        pass(1).await;
        job.finish(&at(&[10, 10]));
        let daemon = world.start(TEXT);
        pass(100).await;
        story(world, job, daemon).await;
    });
}

/// The daemon says this, `lag` says it, and so does the daemon after a restart.
async fn expect(world: &mut World, daemon: Running, expected: Verdict) -> Running {
    world.expect(daemon, TEXT, JOB, expected).await
}

#[test]
fn a_job_that_hangs_in_the_first_batch_of_a_new_topic_is_stalled() {
    story(async |mut world, job, daemon| {
        world.kafka.grow("new", 1);
        world.kafka.produce("new", &[500]);
        job.plan(&world.kafka.ends(&["t", "new"]));
        pass(70).await;
        let daemon = expect(&mut world, daemon, (Running, Some(500), vec![])).await;
        assert_eq!(world.kafka.held(GROUP), at(&[10, 10]));
        pass(300).await;
        let daemon = expect(&mut world, daemon, (Stalled, Some(500), vec![])).await;
        assert_eq!(daemon.query(JOB).diagnosis.unwrap().cause, "in_batch");

        world.kafka.edit("new", 0, |log| log.start = 200);
        pass(60).await;
        assert_eq!(world.kafka.held(GROUP), of(&[("new", 0, 0), ("t", 0, 10), ("t", 1, 10)]));
        assert_eq!(daemon.verdict(JOB), (Stalled, Some(500), vec![RecordsLost]));
    });
}

#[test]
fn partitions_added_to_a_stopped_job_count_until_a_batch_passes_them_over() {
    story(async |mut world, mut job, daemon| {
        world.kafka.grow("t", 4);
        world.kafka.produce("t", &[0, 0, 1000, 0]);
        pass(40).await;
        let daemon = expect(&mut world, daemon, (Running, Some(1000), vec![PartitionsAdded])).await;
        assert_eq!(world.kafka.held(GROUP), at(&[10, 10]));
        pass(310).await;
        let daemon = expect(&mut world, daemon, (Stalled, Some(1000), vec![PartitionsAdded])).await;
        assert_eq!(world.kafka.held(GROUP), at(&[10, 10, 0]));
        let without = world.lag(&format!("{TEXT}count_added_partitions = false")).await;
        assert_eq!(verdict(&query(without, JOB)), (CaughtUp, Some(0), vec![]));

        // The job uses `assign`.
        world.kafka.produce("t", &[1]);
        job.finish(&at(&[11, 10]));
        pass(20).await;
        assert_eq!(world.kafka.held(GROUP), at(&[11, 10]));
        expect(&mut world, daemon, (CaughtUp, Some(0), vec![])).await;
    });
}

#[test]
fn a_partition_is_dropped_only_after_two_batches_and_a_minute_without_it() {
    for short in [at(&[10]), Offsets::default()] {
        story(async |mut world, mut job, daemon| {
            world.kafka.produce("t", &[0, 5]);
            job.finish(&short);
            pass(200).await;
            let daemon = expect(&mut world, daemon, (Running, Some(5), vec![])).await;
            job.finish(&at(&[10, 12]));
            for _ in 0..8 {
                pass(5).await;
                job.finish(&short);
            }
            pass(6).await;
            assert_eq!(world.kafka.held(GROUP), at(&[10, 12]));
            let _daemon = expect(&mut world, daemon, (Running, Some(3), vec![])).await;
            pass(30).await;
            assert_eq!(world.kafka.held(GROUP), short);
        });
    }
}

#[test]
fn a_job_that_loses_records_is_stalled_and_the_counter_keeps_them() {
    story(async |mut world, mut job, daemon| {
        pass(300).await;
        world.kafka.produce("t", &[100, 0]);
        world.kafka.edit("t", 0, |log| log.start = 40);
        pass(25).await;
        let daemon = expect(&mut world, daemon, (Stalled, Some(100), vec![RecordsLost])).await;
        assert!(
            daemon.query(JOB).warnings[0]
                .what
                .ends_with("30 records (topic t partition 0 offsets 10 to 39)")
        );
        world.kafka.edit("t", 0, |log| log.start = 50);
        daemon.reload(&TEXT.replace("5m", "4m")).await;
        pass(25).await;
        job.finish(&at(&[110, 10]));
        pass(15).await;
        assert_eq!(daemon.verdict(JOB), (CaughtUp, Some(0), vec![]));
        assert_eq!(daemon.query(JOB).facts.published.verdict.totals.lost_records, 40);
    });
}

#[test]
fn a_job_that_died_before_the_daemon_came_fills_burrows_window_at_once() {
    story(async |mut world, mut job, daemon| {
        drop(daemon);
        (0..3).for_each(|_| world.run_batch(&mut job, &["t"]));
        world.kafka.0.lock().groups.clear();
        world.kafka.produce("t", &[0, 1]);
        pass(7200).await;
        let (before, daemon) = (world.kafka.commits(GROUP).len(), world.start(LEARNING));
        pass(40).await;
        assert_eq!(daemon.query(JOB).diagnosis.unwrap().cause, "not_running");
        assert_eq!(world.kafka.commits(GROUP)[before..][..10], vec![at(&[13, 13]); 10]);
    });
}

#[test]
fn a_dead_jobs_checkpoint_that_replaces_another_is_stalled_at_once() {
    story(async |mut world, mut job, daemon| {
        let mut dead = world.job("elsewhere");
        dead.finish(&at(&[5, 5]));
        let died_at = crate::clock::wall();
        pass(7200).await;
        world.run_batch(&mut job, &["t"]);
        pass(10).await;
        drop(daemon);
        job.delete();
        dead.copy_to(JOB).date("commits", 0, died_at);
        let daemon = world.start(TEXT);
        pass(10).await;
        assert_eq!(daemon.query(JOB).diagnosis.unwrap().cause, "not_running");
    });
}

#[test]
fn records_that_arrive_with_old_timestamps_get_their_time() {
    story(async |world, _, daemon| {
        pass(7200).await;
        world.kafka.edit("t", 0, |log| log.timestamps.push(1));
        pass(280).await;
        assert_eq!(daemon.verdict(JOB).0, Running);
        pass(40).await;
        assert_eq!(daemon.verdict(JOB).0, Stalled);
    });
}

#[test]
fn an_open_transaction_is_a_warning_and_its_end_gives_the_job_time() {
    story(async |mut world, _, daemon| {
        world.kafka.edit("t", 0, |log| log.open_transaction = Some(10));
        world.kafka.produce("t", &[50, 0]);
        for _ in 0..400 {
            pass(1).await;
            assert_ne!(daemon.verdict(JOB).0, Stalled);
        }
        let daemon = expect(&mut world, daemon, (Running, Some(50), vec![OpenTransaction])).await;
        world.kafka.edit("t", 0, |log| log.open_transaction = None);
        pass(280).await;
        assert_eq!(daemon.verdict(JOB), (Running, Some(50), vec![]));
        pass(40).await;
        assert_eq!(daemon.verdict(JOB).0, Stalled);
    });
}

#[test]
fn a_trailing_marker_is_no_stall_while_batches_go_on_but_a_record_after_it_waits() {
    story(async |mut world, mut job, daemon| {
        world.kafka.produce_in_transaction("t", 0, 5);
        for batch in 0..80 {
            if batch == 40 {
                world.kafka.edit("t", 0, |log| log.start = 16);
            }
            pass(10).await;
            job.finish(&world.kafka.past_last_records("t"));
        }
        pass(6).await;
        let daemon = expect(&mut world, daemon, (CaughtUp, Some(1), vec![])).await;
        assert_eq!(daemon.query(JOB).figures.lost_records, Some(0));
        world.kafka.edit("t", 0, |log| log.start = 0);
        world.kafka.produce("t", &[1, 0]);
        pass(320).await;
        assert_eq!(daemon.verdict(JOB), (Stalled, Some(2), vec![]));
    });
}

#[test]
fn records_that_a_closing_batch_leaves_are_no_markers() {
    story(async |mut world, mut job, daemon| {
        world.kafka.produce("t", &[12, 0]);
        pass(20).await;
        job.finish(&at(&[10, 10]));
        pass(20).await;
        let daemon = expect(&mut world, daemon, (Running, Some(12), vec![])).await;
        world.kafka.edit("t", 0, |log| log.start = 22);
        pass(310).await;
        expect(&mut world, daemon, (Stalled, Some(12), vec![RecordsLost])).await;
    });
}

#[test]
fn a_busy_job_does_not_flip_to_caught_up() {
    story(async |world, mut job, daemon| {
        for second in 0..120 {
            let ends = world.kafka.ends(&["t"]);
            world.kafka.produce("t", &[5, 5]);
            job.finish(&ends);
            pass(1).await;
            assert!(second < 10 || daemon.verdict(JOB).0 == Running, "{second}");
        }
    });
}

#[test]
fn a_job_without_a_kafka_source_has_a_state_of_its_own() {
    story(async |world, _, daemon| {
        let mut files = world.job("jobs/files");
        files.plan_line(r#"{"logOffset":3}"#);
        files.commit(&Offsets::default());
        pass(70).await;
        assert_eq!(daemon.verdict("jobs/files"), (NoKafkaSource, None, vec![]));
    });
}

#[test]
fn the_beat_is_learned_from_sparks_timestamps_whatever_the_files_times() {
    simulate(3, async |mut world| {
        world.kafka.grow("t", 1);
        let mut hourly = world.job("jobs/dated");
        for _ in 0..4 {
            world.kafka.produce("t", &[1]);
            pass(3600).await;
            world.run_batch(&mut hourly, &["t"]);
        }
        let due = clock::seconds(clock::wall()) + 3600.0;
        hourly.copy_to("jobs/copied");
        // A new id, or it would retire as a copy.
        world.job("jobs/copied");
        for log in ["offsets", "commits"] {
            hourly.date(log, 3, clock::wall() + Duration::from_hours(24 * 365));
        }
        for query in world.lag(LEARNING).await.queries {
            assert_eq!(query.facts.published.verdict.next_run_due_at, Some(due));
        }
    });
}

#[test]
fn figures_follow_a_new_retention_and_a_recreated_topic() {
    story(async |world, job, daemon| {
        let _listening = daemon.listen();
        world.kafka.0.lock().retention = Some(Duration::from_secs(10_000));
        world.kafka.produce("t", &[90, 0]);
        pass(1000).await;
        world.kafka.0.lock().retention = Some(Duration::from_secs(5000));
        pass(40).await;
        assert_eq!(
            daemon.query(JOB).figures.retention_margin_seconds.map(f64::round),
            Some(3960.0)
        );

        world.kafka.edit("t", 0, |log| log.timestamps.clear());
        world.kafka.produce("t", &[20, 0]);
        job.plan(&at(&[20, 10]));
        pass(15).await;
        assert_eq!(daemon.query(JOB).figures.lag_seconds.map(f64::round), Some(15.0));
    });
}

#[test]
fn a_commit_file_that_shows_before_its_offsets_file_is_no_failure() {
    story(async |world, mut job, daemon| {
        world.kafka.produce("t", &[1, 0]);
        let mut early = job.clone();
        early.commit(&at(&[11, 10]));
        pass(50).await;
        assert_eq!(daemon.query(JOB).facts.published.failures, [].into());
        job.finish(&at(&[11, 10]));
        pass(10).await;
        assert_eq!(world.kafka.held(GROUP), at(&[11, 10]));
    });
}
