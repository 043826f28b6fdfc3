//! Incidents as they unfold, with default settings. The daemon, `lag` and a restarted daemon agree.

use std::time::Duration;

use super::job::Job;
use super::world::{Running, World, pass, query, simulate};
use crate::clock::{seconds, wall};
use crate::offsets::{Partition, of};
use crate::problem::Reason::*;
use crate::report::QueryState::*;

const TEXT: &str = "[queries.all]\ncheckpoint = 's3://lake/jobs/*'\n";
const JOB: &str = "jobs/job";
const GROUP: &str = "spark-job";

/// A job on three partitions that has had a batch every minute for five hours, and its daemon.
fn story(story: impl AsyncFnOnce(World, Job, Running)) {
    simulate(2, async |mut world| {
        world.kafka.grow("t", 3);
        let mut job = world.job(JOB);
        work(&world, &mut job, 300).await;
        let daemon = world.start(TEXT);
        work(&world, &mut job, 2).await;
        story(world, job, daemon).await;
    });
}

async fn work(world: &World, job: &mut Job, minutes: u64) {
    for _ in 0..minutes {
        pass(50).await;
        world.run_batch(job, &["t"]);
        pass(10).await;
    }
}

async fn die(world: &World, daemon: &Running) {
    world.kafka.produce("t", &[10, 10, 10]);
    pass(290).await;
    assert_eq!(daemon.verdict(JOB).0, Running);
    pass(30).await;
    assert_eq!(daemon.verdict(JOB), (Stalled, Some(30), vec![]));
}

fn cause(daemon: &Running) -> (&'static str, bool) {
    daemon.query(JOB).diagnosis.map(|it| (it.cause, it.tentative)).unwrap()
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn each_outage_is_reported_as_soon_as_the_first() {
    story(async |mut world, mut job, mut daemon| {
        for _ in 0..3 {
            die(&world, &daemon).await;
            daemon = world.expect(daemon, TEXT, JOB, (Stalled, Some(30), vec![])).await;
            assert_eq!(cause(&daemon), ("not_running", false));
            drop(daemon);
            pass(3 * 3600).await;
            daemon = world.start(TEXT);
            work(&world, &mut job, 250).await;
        }
    });
}

#[test]
fn a_daily_job_runs_until_it_is_two_hours_late() {
    simulate(2, async |mut world| {
        world.kafka.grow("t", 1);
        let mut job = world.job(JOB);
        // Each run is so long that the checkpoint holds no pause, and only the mark can tell.
        for _ in 0..5 {
            let daemon = world.start(TEXT);
            pass(60).await;
            for _ in 0..120 {
                world.run_batch(&mut job, &["t"]);
                pass(1).await;
            }
            world.kafka.produce("t", &[5]);
            pass(120).await;
            drop(daemon);
            pass(86_400 - 300).await;
        }
        let (due, daemon) = (seconds(wall()) + 60.0, world.start(TEXT));
        pass(7000).await;
        let daemon = world.expect(daemon, TEXT, JOB, (Running, Some(5), vec![])).await;
        assert!(
            (daemon.query(JOB).facts.published.verdict.next_run_due_at.unwrap() - due).abs() < 60.0
        );
        pass(400).await;
        world.expect(daemon, TEXT, JOB, (Stalled, Some(5), vec![])).await;
    });
}

#[test]
fn a_job_that_finishes_empty_batches_for_ever_is_not_reading() {
    story(async |mut world, mut job, daemon| {
        let stuck = world.kafka.ends(&["t"]);
        for _ in 0..70 {
            world.kafka.produce("t", &[1, 1, 1]);
            job.plan(&stuck);
            pass(5).await;
            job.commit(&stuck);
        }
        job.plan(&stuck);
        pass(11).await;
        let daemon = world.expect(daemon, TEXT, JOB, (Stalled, Some(210), vec![])).await;
        assert_eq!(cause(&daemon), ("not_reading", false));
    });
}

#[test]
fn a_run_that_has_ended_after_a_few_empty_batches_is_not_running() {
    story(async |mut world, mut job, daemon| {
        let end_of_run = world.kafka.ends(&["t"]);
        world.kafka.produce("t", &[100, 100, 100]);
        for _ in 0..4 {
            pass(10).await;
            job.finish(&end_of_run);
        }
        pass(280).await;
        let daemon = world.expect(daemon, TEXT, JOB, (Stalled, Some(300), vec![])).await;
        assert_eq!(cause(&daemon), ("not_running", false));
    });
}

#[test]
fn trouble_with_the_monitoring_never_ends_a_stall() {
    story(async |mut world, job, daemon| {
        die(&world, &daemon).await;
        pass(10).await;
        world.kafka.0.lock().is_down = true;
        pass(100).await;
        assert_eq!(daemon.verdict(JOB), (Stalled, None, vec![KafkaUnavailable]));
        world.kafka.0.lock().is_down = false;
        world.store.0.lock().unavailable.push(JOB.into());
        pass(100).await;
        assert_eq!(daemon.verdict(JOB), (Stalled, None, vec![StoreUnavailable]));
        world.store.0.lock().unavailable.clear();
        world.kafka.commit_as_consumer(GROUP, job.batches.last().unwrap());
        pass(100).await;
        assert_eq!(daemon.verdict(JOB), (Stalled, Some(30), vec![GroupConflict]));
        let daemon = world.start(TEXT);
        pass(5).await;
        assert_eq!(daemon.verdict(JOB), (Stalled, Some(30), vec![GroupConflict]));
    });
}

#[test]
fn failed_reads_between_good_ones_do_not_restart_the_wait() {
    story(async |world, _, daemon| {
        world.kafka.produce("t", &[10, 10, 10]);
        for second in 0..720 {
            world.store.0.lock().unavailable =
                Vec::from_iter((second % 100 >= 75).then(|| JOB.into()));
            pass(1).await;
            assert!(second < 320 || daemon.verdict(JOB).0 == Stalled, "{second}");
        }
    });
}

#[test]
fn a_job_that_wipes_its_checkpoint_and_crashes_in_batch_0_is_stalled() {
    for starts_at_latest in [false, true] {
        story(async |mut world, mut job, daemon| {
            for minute in 0..9 {
                world.kafka.produce("t", &[10, 10, 10]);
                pass(10).await;
                job.delete();
                job = world.job(JOB);
                let start = of(&[("t", 0, 0), ("t", 1, 0), ("t", 2, 0)]);
                job.start_at(&if starts_at_latest { world.kafka.ends(&["t"]) } else { start });
                job.plan(&world.kafka.ends(&["t"]));
                pass(50).await;
                assert!(minute < 6 || daemon.verdict(JOB).0 == Stalled, "{minute}");
            }
            let lag = query(world.lag(TEXT).await, JOB);
            assert_eq!((lag.state, cause(&daemon)), (Stalled, ("in_batch", false)));
        });
    }
}

#[test]
fn a_transaction_that_hangs_on_one_partition_of_three_is_reported() {
    story(async |mut world, mut job, daemon| {
        let held_at = world.kafka.ends(&["t"])[&Partition::new("t", 1)];
        world.kafka.edit("t", 1, |log| log.open_transaction = Some(held_at));
        for _ in 0..50 {
            world.kafka.produce("t", &[1, 1, 1]);
            let mut ends = world.kafka.ends(&["t"]);
            ends.insert(Partition::new("t", 1), held_at);
            job.finish(&ends);
            pass(10).await;
            assert_ne!(daemon.verdict(JOB).0, Stalled);
        }
        world.expect(daemon, TEXT, JOB, (Running, Some(50), vec![OpenTransaction])).await;
    });
}

#[test]
fn a_long_run_may_pass_over_a_partition_that_was_empty_when_it_began() {
    story(async |world, mut job, daemon| {
        let mut position = world.kafka.ends(&["t"]);
        world.kafka.produce("t", &[1000, 0, 0]);
        for minute in 0..30 {
            *position.values_mut().next().unwrap() += 30;
            job.plan(&position);
            pass(60).await;
            world.kafka.produce("t", &[0, 1, 0]);
            job.commit(&position);
            assert_eq!(daemon.verdict(JOB).0, Running, "{minute}");
        }
    });
}

#[test]
fn one_frozen_broker_costs_only_its_own_partitions_and_no_stall() {
    story(async |mut world, _, daemon| {
        world.kafka.grow("u", 1);
        let mut other = world.job("jobs/other");
        die(&world, &daemon).await;
        world.kafka.0.lock().frozen.insert(2);
        for second in 0..400 {
            if second % 20 == 0 {
                world.run_batch(&mut other, &["u"]);
            }
            pass(1).await;
            assert!(second < 70 || daemon.verdict("jobs/other").2.is_empty(), "{second}");
            assert_eq!(daemon.verdict(JOB).0, Stalled);
        }
        assert_eq!(daemon.verdict(JOB), (Stalled, Some(20), vec![PartitionsUnknown]));
        drop(daemon);
        let daemon = world.start(TEXT);
        pass(70).await;
        assert_eq!(daemon.verdict(JOB), (Stalled, Some(20), vec![PartitionsUnknown]));
    });
}

#[test]
fn the_last_batch_that_asynchronous_tracking_never_writes_is_no_stall() {
    story(async |mut world, mut job, daemon| {
        for _ in 0..4 {
            job.batches.extend([Default::default(), Default::default()]);
            world.run_batch(&mut job, &["t"]);
            pass(3).await;
        }
        world.kafka.produce("t", &[1]);
        pass(1200).await;
        let daemon = world.expect(daemon, TEXT, JOB, (CaughtUp, Some(1), vec![])).await;
        world.kafka.produce("t", &[50]);
        pass(320).await;
        world.expect(daemon, TEXT, JOB, (Stalled, Some(51), vec![])).await;
    });
}

#[test]
fn a_topic_that_the_job_has_dropped_starts_no_wait_though_the_other_is_quiet() {
    story(async |mut world, mut job, daemon| {
        world.kafka.grow("old", 1);
        world.run_batch(&mut job, &["old", "t"]);
        pass(70).await;
        job.finish(&world.kafka.ends(&["t"]));
        world.kafka.produce("old", &[500]);
        pass(1200).await;
        assert_eq!(world.kafka.held(GROUP), world.kafka.ends(&["t"]));
        world.expect(daemon, TEXT, JOB, (CaughtUp, Some(0), vec![])).await;
    });
}

#[test]
fn backfilled_records_count_in_a_partition_that_the_daemon_saw_appear() {
    story(async |mut world, _, daemon| {
        world.kafka.grow("t", 4);
        world.kafka.edit("t", 3, |log| log.timestamps.extend([1; 40]));
        pass(360).await;
        world.expect(daemon, TEXT, JOB, (Stalled, Some(40), vec![PartitionsAdded])).await;
    });
}

#[test]
fn a_replay_of_old_events_is_near_a_loss_only_once_it_has_stalled() {
    story(async |world, mut job, daemon| {
        let _listening = daemon.listen();
        world.kafka.0.lock().retention = Some(Duration::from_hours(7 * 24));
        let six_days_ago = || ((seconds(wall()) - 6.0 * 86_400.0) * 1000.0) as i64;
        (0..3).for_each(|it| world.kafka.edit("t", it, |log| log.timestamps.fill(six_days_ago())));
        for _ in 0..30 {
            let ends = world.kafka.ends(&["t"]);
            world.kafka.edit("t", 0, |log| log.timestamps.extend([six_days_ago(); 100]));
            job.finish(&ends);
            pass(10).await;
            assert_eq!(daemon.verdict(JOB).2, []);
        }
        pass(320).await;
        assert_eq!(daemon.verdict(JOB), (Stalled, Some(100), vec![LossNear]));
    });
}

#[test]
fn a_job_without_a_kafka_source_is_judged_by_its_planned_batch_if_stall_after_is_set() {
    simulate(2, async |mut world| {
        let mut files = world.job(JOB);
        files.plan_line(r#"{"logOffset":3}"#);
        files.commit(&Default::default());
        files.plan_line(r#"{"logOffset":4}"#);
        let text = format!("{TEXT}stall_after = '10m'");
        let (daemon, unjudged) = (world.start(&text), world.start(TEXT));
        pass(590).await;
        assert_eq!(daemon.verdict(JOB).0, NoKafkaSource);
        pass(20).await;
        world.expect(daemon, &text, JOB, (Stalled, None, vec![])).await;
        assert_eq!(unjudged.verdict(JOB).0, NoKafkaSource);
    });
}
