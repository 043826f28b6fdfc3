//! Each group has one writer, where releases, replicas, reloads and take-overs meet.

use std::time::Duration;

use super::world::{World, pass, simulate};
use crate::offsets::{Offsets, of};
use crate::problem::Reason;
use crate::report::QueryState::*;

const ONE: &str = "[queries.job]\ncheckpoint = 's3://lake/job'\n";
const RELEASES: &str = "[queries.job]\ncheckpoint = 's3://lake/job/v*'\nnewest_wins = true\nrescan_interval = '5s'\nstall_after = '5m'\n";
const REPLICAS: &str = "[replicas]\ntopic = 'replicas'\n";
const GROUP: &str = "spark-job";

fn at(offset: i64) -> Offsets {
    of(&[("t", 0, offset)])
}

/// A world with 1,000 records on each of the topics `t` and `u`.
fn story(story: impl AsyncFnOnce(World)) {
    simulate(1, async |world| {
        for topic in ["t", "u"] {
            world.kafka.grow(topic, 1);
            world.kafka.produce(topic, &[1000]);
        }
        story(world).await;
    });
}

fn committed(world: &World) -> Vec<i64> {
    let mut offsets: Vec<_> =
        world.kafka.commits(GROUP).iter().filter_map(|it| it.values().next().copied()).collect();
    offsets.dedup();
    offsets
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn two_live_releases_never_swap_and_the_new_one_takes_over_once_the_old_one_stops() {
    story(async |mut world| {
        let (mut old, mut new) = (world.job("job/v1"), world.job("job/v2"));
        old.finish(&at(900));
        let mut daemon = world.start(RELEASES);
        for batch in 1..=9 {
            // A night without records, and a restart, change nothing.
            pass(if batch == 5 { 30_000 } else { 20 }).await;
            new.finish(&at(batch));
            if batch == 7 {
                daemon = world.start(RELEASES);
            }
            pass(20).await;
            assert_eq!(
                daemon.verdict("job/v2"),
                (Waiting, None, vec![Reason::Challenger]),
                "{batch}"
            );
            old.finish(&at(900 + batch));
        }
        pass(10).await;
        assert_eq!(committed(&world), Vec::from_iter(900..=909));

        new.finish(&at(10));
        pass(75).await;
        assert_eq!(world.kafka.held(GROUP), at(909), "the old one has two of its 40 s gaps");
        pass(15).await;
        assert_eq!((world.kafka.held(GROUP), daemon.verdict("job/v1").0), (at(10), Retired));
    });
}

#[test]
fn a_restored_old_release_does_not_take_the_group() {
    story(async |mut world| {
        let mut old = world.job("backup");
        old.finish(&at(5));
        pass(3600).await;
        world.job("job/v2").finish(&at(1000));
        pass(600).await;
        old.copy_to("job/v1");
        let daemon = world.start(RELEASES);
        pass(600).await;
        assert_eq!((committed(&world), daemon.verdict("job/v1").0), (vec![1000], Retired));
    });
}

#[test]
fn a_daemon_on_a_stale_copy_stops_once_the_group_moves_on_without_it() {
    story(async |mut world| {
        let mut job = world.job("job");
        job.finish(&at(102));
        job.copy_to("copy");
        let (live, stale) = (world.start(ONE), world.start(&ONE.replace("lake/job", "lake/copy")));
        for offset in [800, 1000] {
            pass(100).await;
            job.finish(&at(offset));
        }
        pass(60).await;
        assert_eq!(stale.verdict("copy").2[0], Reason::GroupConflict);
        assert_eq!(live.verdict("job").0, CaughtUp);
        drop(live);
        pass(3600).await;
        assert_eq!(committed(&world), [102, 800, 1000]);
    });
}

#[test]
fn a_real_rewind_is_followed_and_two_daemons_on_one_checkpoint_get_a_warning() {
    story(async |mut world| {
        let mut job = world.job("job");
        job.finish(&at(1));
        let first = world.start(ONE);
        pass(7).await;
        let second = world.start(ONE);
        for offset in 2..40 {
            job.finish(&at(offset));
            pass(9).await;
        }
        let reasons = [first.verdict("job").2, second.verdict("job").2].concat();
        assert!(
            !reasons.is_empty() && reasons.iter().all(|it| *it == Reason::SecondDaemon),
            "{reasons:?}"
        );
        drop(second);
        (0..10).for_each(|_| job.rewind());
        pass(310).await;
        assert_eq!(world.kafka.held(GROUP), at(29));
    });
}

#[test]
fn of_two_jobs_with_one_name_the_holder_keeps_the_group_through_a_restart() {
    story(async |mut world| {
        let text = "[queries.all]\ncheckpoint = 's3://lake/jobs/*'\ngroup = 'spark-job'\n";
        let mut holder = world.job("jobs/b");
        holder.finish(&at(1));
        let daemon = world.start(text);
        pass(10).await;
        world.job("jobs/a").finish(&at(500));
        pass(120).await;
        daemon.stop().await;
        let daemon = world.start(text);
        holder.finish(&at(2));
        pass(20).await;
        assert_eq!(
            (committed(&world), daemon.verdict("jobs/a").2),
            (vec![1, 2], vec![Reason::Configuration])
        );

        let without_a_mark = world.start(&text.replace(GROUP, "another"));
        pass(20).await;
        assert_eq!(["jobs/a", "jobs/b"].map(|it| without_a_mark.verdict(it).0), [Failing; 2]);
    });
}

#[test]
fn two_jobs_whose_folders_only_spell_one_name_are_a_clash_and_no_releases() {
    story(async |mut world| {
        for path in ["jobs/a.b/c", "jobs/a/b.c"] {
            world.job(path).finish(&at(1));
            pass(100).await;
        }
        let daemon = world.start("[queries.all]\ncheckpoint = 's3://lake/jobs/*/*'");
        pass(10).await;
        assert!(daemon.report().queries.iter().all(|query| query.problem.is_some()));
    });
}

#[test]
fn a_denied_topic_after_a_take_over_does_not_stop_the_others() {
    story(async |mut world| {
        let (mut job, both) =
            (world.job("job"), |offset| of(&[("t", 0, offset), ("u", 0, offset)]));
        world.kafka.commit_as_consumer(GROUP, &both(1));
        world.kafka.0.lock().denied.insert("u".into());
        job.finish(&both(10));
        let daemon = world.start(&format!("{ONE}take_over = true"));
        pass(200).await;
        job.finish(&both(20));
        pass(20).await;
        assert_eq!(
            (committed(&world), daemon.verdict("job").2),
            (vec![10, 20], vec![Reason::KafkaDenied])
        );
    });
}

#[test]
fn a_watched_query_stays_watched_through_a_reload_in_an_outage() {
    story(async |mut world| {
        let text = format!(
            "listen = ':1'\n[listener]\ntoken = 'sixteen-characters'\ncommit_unwatched = true\n{ONE}"
        );
        let mut job = world.job("job");
        job.finish(&at(1));
        let daemon = world.start(&text);
        daemon.hear_of(&job);
        pass(10).await;
        world.store.0.lock().unavailable.push("job".into());
        daemon.reload(&format!("{text}stall_after = '1h'")).await;
        pass(60).await;
        assert_eq!(Vec::from_iter(world.kafka.0.lock().groups.keys()), [GROUP]);
    });
}

#[test]
fn a_rebalance_does_not_renew_a_take_over() {
    story(async |mut world| {
        let text = format!("{ONE}take_over = true\n{REPLICAS}");
        world.job("job").finish(&at(1000));
        world.kafka.commit_as_consumer(GROUP, &at(1));
        let _replicas = [world.start(&text), world.start(&text)];
        pass(610).await;
        assert_eq!(world.kafka.held(GROUP), at(1000));
        world.kafka.commit_as_consumer(GROUP, &at(7));
        for _ in 0..4 {
            world.coordinator.rebalance(Duration::from_secs(1));
            pass(30).await;
            assert_eq!(world.kafka.held(GROUP), at(7));
        }
    });
}

#[test]
fn a_take_over_is_used_up_by_a_commit_that_a_reload_cut_short() {
    story(async |mut world| {
        let text = format!("{ONE}take_over = true\n");
        world.job("job").finish(&at(1000));
        world.kafka.commit_as_consumer(GROUP, &at(1));
        world.kafka.0.lock().commit_delay = Duration::from_secs(3);
        let daemon = world.start(&text);
        pass(1).await;
        world.store.0.lock().unavailable.push("job".into());
        daemon.reload(&format!("{text}stall_after = '1h'")).await;
        pass(10).await;
        assert_eq!(world.kafka.held(GROUP), at(1000));
        world.kafka.commit_as_consumer(GROUP, &at(7));
        world.store.0.lock().unavailable.clear();
        pass(30).await;
        assert_eq!(world.kafka.held(GROUP), at(7));
    });
}

#[test]
fn a_replica_leaves_only_after_its_last_commit_has_landed() {
    story(async |mut world| {
        let (mut job, text) = (world.job("job"), format!("{ONE}poll_interval = '1s'\n{REPLICAS}"));
        job.finish(&at(1));
        let mut replicas = vec![world.start(&text), world.start(&text)];
        pass(10).await;
        let owner = replicas
            .remove(replicas.iter().position(|it| !it.report().queries.is_empty()).unwrap());
        job.finish(&at(2));
        world.kafka.0.lock().commit_delay = Duration::from_secs(3);
        tokio::join!(owner.stop(), async {
            tokio::time::sleep(Duration::from_millis(200)).await;
            world.kafka.0.lock().commit_delay = Duration::ZERO;
            job.finish(&at(3));
            pass(10).await;
        });
        assert_eq!(committed(&world), [1, 2, 3]);
    });
}

#[test]
fn a_failed_join_is_tried_again() {
    story(async |mut world| {
        world.job("job").finish(&at(1));
        world.coordinator.0.lock().joins_to_refuse = 2;
        let _replica = world.start(&format!("{ONE}{REPLICAS}"));
        pass(30).await;
        assert_eq!(committed(&world), [1]);
    });
}

#[test]
fn a_dropped_topics_offset_is_left_alone_once_a_consumer_has_written_it() {
    story(async |mut world| {
        let mut job = world.job("job");
        job.finish(&of(&[("t", 0, 1000), ("u", 0, 1000)]));
        let _daemon = world.start(&format!("{ONE}poll_interval = '1s'"));
        pass(300).await;
        job.finish(&at(1000));
        job.finish(&at(1000));
        pass(59).await;
        world.kafka.commit_as_consumer(GROUP, &of(&[("u", 0, 7)]));
        pass(200).await;
        assert_eq!(world.kafka.held(GROUP), of(&[("t", 0, 1000), ("u", 0, 7)]));
    });
}

#[test]
fn a_panic_in_reading_one_query_fails_that_query_alone() {
    story(async |mut world| {
        let mut jobs = ["jobs/a", "jobs/b"].map(|path| world.job(path));
        jobs.iter_mut().for_each(|job| job.finish(&at(1)));
        let daemon = world.start("[queries.all]\ncheckpoint = 's3://lake/jobs/*'\n");
        pass(10).await;
        world.store.0.lock().panicking.push("jobs/a/".into());
        jobs.iter_mut().for_each(|job| job.finish(&at(1000)));
        pass(20).await;
        assert_eq!(
            (daemon.verdict("jobs/a").2, daemon.verdict("jobs/b").0),
            (vec![Reason::Internal], CaughtUp)
        );
        world.store.0.lock().panicking.clear();
        pass(60).await;
        assert_eq!(world.kafka.held("spark-a"), at(1000));
    });
}
