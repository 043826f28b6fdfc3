//! `member = true`, where it meets restarts, reloads, strangers and changing topics.

use super::job::Job;
use super::roster::Roster;
use super::world::{Running, World, pass, simulate};
use crate::offsets::of;
use crate::problem::{Problem, Reason};
use crate::report::QueryState::*;
use crate::text::few;

const OFF: &str = "[queries.job]\ncheckpoint = 's3://lake/job'\nstall_after = '2m'\n";
const ON: &str = "[queries.job]\ncheckpoint = 's3://lake/job'\nstall_after = '2m'\nmember = true\n";
const GROUP: &str = "spark-job";

/// A job that has finished one batch on `t`, which has two partitions. `u` has one.
fn story(story: impl AsyncFnOnce(World, Job)) {
    simulate(1, async |world| {
        world.kafka.grow("t", 2);
        world.kafka.grow("u", 1);
        let mut job = world.job("job");
        world.run_batch(&mut job, &["t"]);
        story(world, job).await;
    });
}

fn roster<T>(world: &World, group: &str, act: impl FnOnce(&mut Roster) -> T) -> T {
    act(world.kafka.0.lock().rosters.entry(group.into()).or_default())
}

/// Empty without a member.
fn assigned(world: &World) -> String {
    roster(world, GROUP, |it| few(it.assigned().unwrap_or_default()))
}

fn joins(world: &World) -> usize {
    roster(world, GROUP, |it| it.joins)
}

fn reasons(daemon: &Running) -> Vec<Reason> {
    daemon.verdict("job").2
}

async fn expect_a_batch_to_arrive(world: &World, job: &mut Job, topics: &[&str]) {
    world.run_batch(job, topics);
    pass(20).await;
    let held = world.kafka.held(GROUP);
    assert!(world.kafka.ends(topics).iter().all(|(it, end)| held.get(it) == Some(end)), "{held:?}");
}

#[test]
fn an_earlier_member_that_times_out_just_after_a_refusal_is_no_conflict() {
    for millis_left in (0..400).step_by(5) {
        story(async |mut world, mut job| {
            let killed = world.start(ON);
            pass(20).await;
            drop(killed);
            world.run_batch(&mut job, &["t"]);
            tokio::time::sleep(std::time::Duration::from_millis(30_000 - millis_left)).await;
            let daemon = world.start(ON);
            pass(20).await;
            let failures = daemon.query("job").facts.published.failures;
            assert!(!failures.contains_key(&Reason::GroupConflict), "{millis_left} ms");
            assert_eq!(world.kafka.held(GROUP), world.kafka.ends(&["t"]));
        });
    }
}

#[test]
fn a_member_changes_no_commit_and_stays_while_the_job_is_stalled() {
    let [without, with] = [(OFF, "", 0), (ON, "t-0, t-1", 1)].map(|(text, partitions, count)| {
        let mut commits = Vec::new();
        story(async |mut world, mut job| {
            let daemon = world.start(text);
            for _ in 0..5 {
                pass(30).await;
                world.run_batch(&mut job, &["t"]);
            }
            world.kafka.produce("t", &[5, 5]);
            pass(3600).await;
            assert_eq!(daemon.verdict("job"), (Stalled, Some(10), vec![]));
            assert_eq!((&*assigned(&world), joins(&world)), (partitions, count));
            commits = world.kafka.commits(GROUP);
        });
        commits
    });
    assert_eq!(with, without);
}

#[test]
fn restarts_kills_and_reloads_leave_no_gap() {
    story(async |mut world, mut job| {
        let mut daemon = world.start(ON);
        pass(10).await;
        for turn in 0..9 {
            match turn % 3 {
                0 => daemon.stop().await,
                1 => drop(daemon),
                _ => {
                    daemon.reload(&format!("{ON}max_lag = '{turn}h'")).await;
                    pass(1).await;
                    drop(daemon);
                }
            }
            if turn > 4 {
                world.run_batch(&mut job, &["t"]);
            }
            pass(10).await;
            daemon = world.start(ON);
            for _ in 0..60 {
                assert_eq!(assigned(&world), "t-0, t-1");
                pass(1).await;
            }
            assert_eq!(
                (world.kafka.held(GROUP), reasons(&daemon)),
                (world.kafka.ends(&["t"]), vec![])
            );
        }
    });
}

#[test]
fn turning_it_off_holds_up_no_commit_and_turning_it_on_needs_no_batch() {
    story(async |mut world, mut job| {
        let daemon = world.start(ON);
        pass(10).await;
        daemon.reload(OFF).await;
        expect_a_batch_to_arrive(&world, &mut job, &["t"]).await;
        assert_eq!(assigned(&world), "");
        daemon.reload(ON).await;
        pass(10).await;
        assert_eq!(assigned(&world), "t-0, t-1");
        assert!(daemon.query("job").facts.published.failures.is_empty());
    });
}

#[test]
fn a_group_with_someone_elses_members_or_offsets_is_never_joined() {
    story(async |mut world, _| {
        roster(&world, GROUP, |it| it.set_strangers(1));
        let daemon = world.start(ON);
        pass(300).await;
        assert_eq!((joins(&world), reasons(&daemon)), (0, vec![Reason::GroupConflict]));
        world.kafka.commit_as_consumer(GROUP, &of(&[("t", 0, 1), ("t", 1, 1)]));
        roster(&world, GROUP, |it| it.set_strangers(0));
        pass(300).await;
        assert_eq!((joins(&world), reasons(&daemon)), (0, vec![Reason::GroupConflict]));
        daemon.reload(&format!("{ON}take_over = true")).await;
        pass(10).await;
        assert_eq!((&*assigned(&world), reasons(&daemon)), ("t-0, t-1", vec![]));
    });
}

#[test]
fn a_stranger_who_comes_later_gets_the_group_and_keeps_it_if_it_commits() {
    story(async |mut world, _| {
        let daemon = world.start(ON);
        for commits in [false, true] {
            pass(600).await;
            assert_eq!((&*assigned(&world), reasons(&daemon)), ("t-0, t-1", vec![]));
            roster(&world, GROUP, |it| it.set_strangers(1));
            for _ in 0..100 {
                pass(1).await;
                assert_eq!(
                    (&*assigned(&world), reasons(&daemon)),
                    ("", vec![Reason::GroupConflict])
                );
            }
            if commits {
                world.kafka.commit_as_consumer(GROUP, &of(&[("t", 0, 1)]));
            }
            roster(&world, GROUP, |it| it.set_strangers(0));
        }
        pass(600).await;
        assert_eq!((joins(&world), reasons(&daemon)), (2, vec![Reason::GroupConflict]));
    });
}

#[test]
fn the_assignment_follows_added_partitions_and_new_and_dropped_topics() {
    story(async |mut world, mut job| {
        let daemon = world.start(ON);
        pass(10).await;
        world.kafka.grow("t", 3);
        pass(60).await;
        assert_eq!((&*assigned(&world), reasons(&daemon)), ("t-0, t-1", vec![]));
        expect_a_batch_to_arrive(&world, &mut job, &["t", "u"]).await;
        assert_eq!(assigned(&world), "t-0, t-1, t-2, u-0");
        for _ in 0..5 {
            expect_a_batch_to_arrive(&world, &mut job, &["u"]).await;
        }
        assert_eq!(world.kafka.held(GROUP), world.kafka.ends(&["u"]));
        assert_eq!((&*assigned(&world), reasons(&daemon)), ("u-0", vec![]));
    });
}

#[test]
fn a_dead_job_keeps_its_member_when_its_topic_grows() {
    story(async |mut world, _| {
        world.kafka.produce("t", &[5, 5]);
        world.kafka.grow("t", 4);
        pass(1).await;
        world.kafka.produce("t", &[0, 0, 7]);
        let daemon = world.start(ON);
        pass(600).await;
        assert_eq!(daemon.verdict("job"), (Stalled, Some(17), vec![Reason::PartitionsAdded]));
        assert_eq!((&*assigned(&world), joins(&world)), ("t-0, t-1, t-2, t-3", 1));
    });
}

#[test]
fn a_job_that_reads_part_of_a_topic_is_committed_without_a_member() {
    for partition in [0, 1] {
        story(async |mut world, job| {
            job.delete();
            pass(10).await;
            world.job("job").finish(&of(&[("t", partition, 1)]));
            let daemon = world.start(ON);
            pass(60).await;
            assert_eq!(world.kafka.held(GROUP), of(&[("t", partition, 1)]));
            assert_eq!((joins(&world), reasons(&daemon)), (0, vec![Reason::NoMember]));
        });
    }
}

#[test]
fn a_query_past_the_limit_is_committed_without_a_member_until_a_place_is_free() {
    story(async |mut world, mut job| {
        world.run_batch(&mut world.job("first"), &["u"]);
        let limit = "[clusters.kafka]\nbootstrap_server = '127.0.0.1:1'\nmax_members = 1\n";
        let first = "[queries.first]\ncheckpoint = 's3://lake/first'\nmember = true\n";
        let daemon = world.start(&format!("{limit}{first}{OFF}"));
        pass(10).await;
        daemon.reload(&format!("{limit}{first}{ON}")).await;
        expect_a_batch_to_arrive(&world, &mut job, &["t"]).await;
        assert_eq!((joins(&world), reasons(&daemon)), (0, vec![Reason::NoMember]));
        daemon.reload(&format!("{limit}{ON}")).await;
        pass(60).await;
        assert_eq!((&*assigned(&world), reasons(&daemon)), ("t-0, t-1", vec![]));
        assert_eq!(roster(&world, "spark-first", |it| it.members().ours), 0);
    });
}

#[test]
fn a_refused_join_is_a_warning_and_stops_no_commit() {
    story(async |mut world, mut job| {
        roster(&world, GROUP, |it| it.refusal = Some(Problem::configuration("no", "Allow it")));
        let daemon = world.start(ON);
        expect_a_batch_to_arrive(&world, &mut job, &["t"]).await;
        assert_eq!(reasons(&daemon), [Reason::NoMember]);
        roster(&world, GROUP, |it| it.refusal = None);
        pass(30).await;
        assert_eq!((&*assigned(&world), reasons(&daemon)), ("t-0, t-1", vec![]));
    });
}

#[test]
fn the_member_is_back_after_an_outage() {
    story(async |mut world, mut job| {
        let daemon = world.start(ON);
        for seconds in [10, 300] {
            pass(10).await;
            world.kafka.0.lock().is_down = true;
            world.run_batch(&mut job, &["t"]);
            pass(seconds).await;
            world.kafka.0.lock().is_down = false;
            pass(45).await;
            assert_eq!(world.kafka.held(GROUP), world.kafka.ends(&["t"]));
            assert_eq!((&*assigned(&world), reasons(&daemon)), ("t-0, t-1", vec![]));
        }
    });
}

#[test]
fn two_daemons_do_not_fight_over_the_place_and_the_survivor_takes_it() {
    story(async |mut world, _| {
        let first = world.start(ON);
        pass(10).await;
        let second = world.start(ON);
        pass(600).await;
        let commits = world.kafka.commits(GROUP).len();
        assert!(joins(&world) <= commits + 2, "{} joins for {commits} commits", joins(&world));
        drop(second);
        pass(45).await;
        assert_eq!(assigned(&world), "t-0, t-1");
        assert!(first.query("job").problem.is_none());
    });
}

#[test]
fn the_member_moves_with_its_query_between_replicas() {
    story(async |mut world, mut job| {
        let text = format!("{ON}[replicas]\ntopic = 'replicas'\n");
        let mut daemon = world.start(&text);
        for _ in 0..3 {
            let next = world.start(&text);
            pass(60).await;
            drop(std::mem::replace(&mut daemon, next));
            pass(30).await;
            expect_a_batch_to_arrive(&world, &mut job, &["t"]).await;
            assert_eq!((&*assigned(&world), reasons(&daemon)), ("t-0, t-1", vec![]));
        }
    });
}

#[test]
fn a_retired_job_loses_its_member_and_lag_never_joins() {
    story(async |mut world, _| {
        world.run_batch(&mut world.job("all/job"), &["t"]);
        let text = "[queries.all]\ncheckpoint = 's3://lake/all/*'\nmember = true\n";
        let daemon = world.start(text);
        pass(60).await;
        let lag = world.lag(text).await;
        assert_eq!((&*assigned(&world), &lag.queries[0].problem), ("t-0, t-1", &None));
        daemon.reload(&format!("{text}retired = true")).await;
        pass(60).await;
        assert_eq!((&*assigned(&world), world.kafka.group_names()), ("", vec![]));
    });
}
