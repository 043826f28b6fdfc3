//! Stores and brokers that answer, but too slowly for so many queries. All settings are defaults.

use std::time::Duration;

use super::job::Job;
use super::world::{World, pass, simulate, verdict};
use crate::problem::Reason::ReadingOverdue;
use crate::report::QueryState::{Failing, Stalled};

const TEXT: &str = "[queries.all]\ncheckpoint = 's3://lake/jobs/*'\n";
const DEAD: &str = "jobs/dead";
const ALIVE: &str = "jobs/alive";
const BATCH_SECONDS: u64 = 30;

/// Jobs that have all read `topic` for ten batches.
async fn fleet(world: &World, topic: &str, paths: impl Iterator<Item = String>) -> Vec<Job> {
    world.kafka.grow(topic, 1);
    let mut jobs = Vec::from_iter(paths.map(|path| world.job(&path)));
    for _ in 0..10 {
        work(world, topic, &mut jobs).await;
    }
    jobs
}

/// A record arrives each second, and then every job reads them all.
async fn work(world: &World, topic: &str, jobs: &mut [Job]) {
    for _ in 0..BATCH_SECONDS {
        world.kafka.produce(topic, &[1]);
        pass(1).await;
    }
    jobs.iter_mut().for_each(|job| job.finish(&world.kafka.ends(&[topic])));
}

fn numbered(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|job| format!("jobs/{job}"))
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn a_slow_store_makes_readings_overdue_and_no_healthy_job_late() {
    // With 1,000 jobs and 32 requests at once, one that takes 5 s waits 150 s for its turn.
    for latency in [40, 150, 400] {
        simulate(3, async |mut world| {
            let mut dying = fleet(&world, "unread", [DEAD.into()].into_iter()).await;
            let mut jobs = fleet(&world, "t", [ALIVE.into()].into_iter()).await;
            let daemon = world.start(TEXT);
            for _ in 0..150 {
                work(&world, "t", &mut jobs).await;
                world.run_batch(&mut dying[0], &["unread"]);
            }

            world.store.0.lock().latency = Duration::from_secs(latency);
            world.kafka.produce("unread", &[7]);
            let mut was_stalled = false;
            for seconds in (1..=240).map(|batch| batch * BATCH_SECONDS) {
                work(&world, "t", &mut jobs).await;
                let (alive, is_stalled) =
                    (daemon.verdict(ALIVE), daemon.verdict(DEAD).0 == Stalled);
                let when = format!("after {seconds} s with a latency of {latency} s");
                assert!(
                    seconds < 120 || alive == (Failing, None, vec![ReadingOverdue]),
                    "{alive:?} {when}"
                );
                assert!(is_stalled || !was_stalled && seconds < 360 + 15 * latency, "{when}");
                was_stalled = is_stalled;
            }

            world.store.0.lock().latency = Duration::ZERO;
            for _ in 0..=latency / BATCH_SECONDS + 1 {
                work(&world, "t", &mut jobs).await;
            }
            assert_eq!(daemon.verdict(ALIVE).2, []);
            assert_eq!(daemon.verdict(DEAD), (Stalled, Some(7), vec![]));
            // The gaps between late readings have not been taken for the job's pauses.
            world.kafka.produce("t", &[900]);
            pass(320).await;
            assert_eq!(daemon.verdict(ALIVE), (Stalled, Some(900), vec![]), "{latency}");
        });
    }
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn a_reading_that_took_minutes_shows_no_stall_that_began_meanwhile() {
    let text = format!("[queries.alive]\ncheckpoint = 's3://lake/{ALIVE}'");
    for (latency, rounds_a_batch) in [(150, 1), (150, 8), (70, 8)] {
        simulate(3, async |mut world| {
            let mut jobs = fleet(&world, "t", [ALIVE.into()].into_iter()).await;
            let mut daemon = world.start(&text);
            for round in 0..700 {
                if round == 300 {
                    world.store.0.lock().latency = Duration::from_secs(latency);
                } else if round == 500 {
                    daemon.stop().await;
                    daemon = world.start(&text);
                }
                let is_due = round % rounds_a_batch == 0;
                work(&world, "t", &mut jobs[..usize::from(is_due)]).await;
                assert_ne!(daemon.verdict(ALIVE).0, Stalled, "{latency} s, in round {round}");
            }
            assert_eq!(daemon.verdict(ALIVE), (Failing, None, vec![ReadingOverdue]));
        });
    }
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn the_repeats_of_a_mass_outage_hold_up_no_verdict_and_no_new_batch() {
    simulate(3, async |mut world| {
        fleet(&world, "unread", numbered(300)).await;
        let mut alive = fleet(&world, "t", [ALIVE.into()].into_iter()).await;
        world.kafka.0.lock().commit_delay = Duration::from_millis(100);
        let daemon = world.start(TEXT);
        work(&world, "t", &mut alive).await;
        world.kafka.produce("unread", &[7]);
        for batch in 0..30 {
            work(&world, "t", &mut alive).await;
            pass(7).await;
            if batch >= 20 {
                assert_eq!(world.kafka.held("spark-alive"), world.kafka.ends(&["t"]), "{batch}");
            }
        }
        let is_judged = |it: &&_| verdict(it) == (Stalled, Some(7), vec![]);
        assert_eq!(daemon.report().queries.iter().filter(is_judged).count(), 300);
        let repeats = |job| world.kafka.commits(&format!("spark-{job}")).len();
        assert!((0..300).all(|job| repeats(job) >= 5), "every group gets its turns");
    });
}
