//! How many requests the store gets, and that saving them hides nothing.

use std::time::Duration;

use super::world::{World, pass, simulate};
use crate::offsets::of;

const ONE: &str = "[queries.job]\ncheckpoint = 's3://lake/jobs/job'\n";

/// Reads and listings in this many seconds.
async fn requests_in(world: &World, seconds: u64) -> (usize, usize) {
    world.store.take_requests();
    pass(seconds).await;
    world.store.take_requests()
}

#[test]
fn an_idle_query_is_read_about_once_a_minute_and_at_once_when_records_arrive() {
    simulate(5, async |mut world| {
        world.kafka.grow("t", 1);
        let mut job = world.job("jobs/job");
        world.run_batch(&mut job, &["t"]);
        let daemon = world.start(ONE);
        pass(600).await;
        let (reads, lists) = requests_in(&world, 3600).await;
        assert!(reads <= 80 && lists <= 12, "{reads} reads, {lists} listings");
        for idle in [1000, 1013, 1031] {
            pass(idle).await;
            world.kafka.produce("t", &[1]);
            pass(idle % 7).await;
            job.finish(&world.kafka.ends(&["t"]));
            pass(15).await;
            assert_eq!(world.kafka.held("spark-job"), world.kafka.ends(&["t"]));
        }

        daemon.reload(&format!("{ONE}poll_interval = '5s'")).await;
        assert!(requests_in(&world, 3600).await.0 >= 700, "an interval that the user sets is kept");
    });
}

#[test]
fn a_rewind_in_doubt_is_not_read_in_a_loop_when_records_arrive() {
    simulate(5, async |mut world| {
        world.kafka.grow("t", 1);
        world.store.0.lock().latency = Duration::from_millis(1);
        let mut job = world.job("jobs/job");
        (0..3).for_each(|_| world.run_batch(&mut job, &["t"]));
        // A log that is purged this fast is listed at every look, so the next look finds the rewind.
        world.store.delete("jobs/job/commits/0");
        let _daemon = world.start(ONE);
        pass(70).await;
        job.rewind();
        world.kafka.produce("t", &[1]);
        let (_, lists) = requests_in(&world, 20).await;
        assert!(lists < 30, "{lists} listings");
        assert_eq!(world.kafka.held("spark-job"), job.batches[1]);
    });
}

#[test]
fn a_quick_jobs_newest_batch_is_found_by_a_few_reads_at_every_poll() {
    simulate(8, async |mut world| {
        world.kafka.grow("t", 1);
        let mut job = world.job("jobs/job");
        world.run_batch(&mut job, &["t"]);
        let daemon = world.start(ONE);
        for second in 0..1500 {
            if second == 300 {
                world.store.take_requests();
            }
            world.run_batch(&mut job, &["t"]);
            pass(1).await;
            let committed = daemon.query("jobs/job").facts.published.committed_batch_id;
            assert!(second < 30 || committed.unwrap() + 10 >= second, "{second}");
        }
        let (reads, lists) = world.store.take_requests();
        assert!(reads <= 240 * 5 && lists <= 8, "{reads} reads and {lists} listings in 240 polls");

        // A burst that outruns the purge, and a sudden end.
        (0..300).for_each(|_| world.run_batch(&mut job, &["t"]));
        job.plan(&world.kafka.ends(&["t"]));
        pass(7).await;
        let facts = daemon.query("jobs/job").facts;
        assert_eq!((facts.last_batch().unwrap().0, facts.planned_batch().unwrap().0), (1800, 1801));
    });
}

#[test]
fn queries_on_one_topic_share_their_lookups_by_time() {
    simulate(9, async |mut world| {
        world.kafka.grow("t", 1);
        for _ in 0..7200 {
            world.kafka.produce("t", &[1]);
            pass(1).await;
        }
        (0..100)
            .for_each(|job| world.job(&format!("jobs/{job}")).finish(&of(&[("t", 0, 3000 + job)])));
        for query in world.lag("[queries.all]\ncheckpoint = 's3://lake/jobs/*'").await.queries {
            let (lag, age) =
                (query.figures.lag_records.unwrap() as f64, query.figures.lag_seconds.unwrap());
            assert!((lag..lag * 1.011).contains(&age), "{age} s for {lag} records");
        }
        let lookups = world.kafka.0.lock().lookups_by_time;
        assert!(lookups < 50, "{lookups}");
    });
}

#[test]
fn a_glob_without_a_match_backs_off_to_its_interval() {
    simulate(6, async |mut world| {
        world.store.write("jobs/readme", "");
        let _daemon =
            world.start("[queries.all]\ncheckpoint = 's3://lake/jobs/*'\nrescan_interval = '1h'");
        assert!(requests_in(&world, 60).await.1 >= 4);
        pass(7200).await;
        assert_eq!(requests_in(&world, 36_000).await, (0, 10));
    });
}

#[test]
fn replicas_list_only_the_globs_folder_beyond_what_one_daemon_asks() {
    let lists = |replicas: usize| {
        let mut lists = 0;
        simulate(7, async |mut world| {
            world.kafka.grow("t", 1);
            (0..12).for_each(|job| world.job(&format!("jobs/{job}")).finish(&of(&[("t", 0, 0)])));
            let text =
                "[queries.all]\ncheckpoint = 's3://lake/jobs/*'\n[replicas]\ntopic = 'replicas'";
            let _replicas: Vec<_> = (0..replicas).map(|_| world.start(text)).collect();
            pass(630).await;
            lists = requests_in(&world, 3600).await.1;
        });
        lists
    };
    assert_eq!(lists(3), lists(1) + 2 * 60);
}

#[test]
fn a_long_poll_interval_is_kept_though_the_group_is_repeated_more_often() {
    simulate(5, async |mut world| {
        world.kafka.grow("t", 1);
        world.run_batch(&mut world.job("jobs/job"), &["t"]);
        world.kafka.produce("t", &[1]);
        let _daemon = world.start(&format!("{ONE}poll_interval = '10m'"));
        pass(600).await;
        let (reads, lists) = requests_in(&world, 3600).await;
        assert!(reads <= 30 && lists <= 14, "{reads} reads, {lists} listings");
        assert!(world.kafka.commits("spark-job").len() > 100);
    });
}

#[test]
fn learning_costs_a_bounded_number_of_requests_at_the_start_and_no_lookup_while_idle() {
    simulate(5, async |mut world| {
        world.kafka.grow("t", 8);
        let mut job = world.job("jobs/job");
        for _ in 0..150 {
            world.kafka.produce("t", &[1; 8]);
            pass(3600).await;
            job.finish(&world.kafka.ends(&["t"]));
        }
        let _daemon = world.start(ONE);
        let ((reads, lists), lookups) =
            (requests_in(&world, 10).await, world.kafka.0.lock().lookups_by_time);
        assert!(
            reads <= 45 && lists == 2 && (1..=16).contains(&lookups),
            "{reads}, {lists}, {lookups}"
        );
        pass(7200).await;
        assert_eq!(world.kafka.0.lock().lookups_by_time, lookups);
    });
}
