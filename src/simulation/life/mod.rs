//! A job through its whole life, with default settings: releases, copies, skips, moves and its end.

mod disks;
mod seeded;

use super::job::Job;
use super::world::{BOTH_CLUSTERS, Running, World, for_each_seed, pass, query, simulate, verdict};
use crate::offsets::of;
use crate::problem::Reason::*;
use crate::report::QueryState::*;

const BY_NAME: &str = "[queries.lake]\ncheckpoint = 's3://lake/jobs/*/**'\nlabels.team = '{1}'\n";
const BY_JOB: &str = "[queries.lake]\ncheckpoint = 's3://lake/jobs/*/**'\nlabels.team = '{1}'\ngroup = 'spark-{job}'\n";
const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

fn story(story: impl AsyncFnOnce(World)) {
    simulate(3, async |world| {
        ["t", "u"].iter().for_each(|topic| world.kafka.grow(topic, 1));
        story(world).await;
    });
}

fn under_both_templates(each: impl AsyncFn(World, &str)) {
    [BY_NAME, BY_JOB].into_iter().for_each(|text| story(async |world| each(world, text).await));
}

fn uuid(digit: u8) -> String {
    format!("jobs/a/{digit}0000000-0000-4000-8000-000000000000")
}

/// Starts at the log end, as Spark does by default.
fn begin(world: &World, path: &str, topic: &str) -> Job {
    let (mut job, ends) = (world.job(path), world.kafka.ends(&[topic]));
    job.start_at(&ends);
    job.finish(&ends);
    job
}

/// A record arrives on each topic twice a minute, and these jobs read it. None of the daemon's
/// queries may page meanwhile, unless it is `None`.
async fn run(world: &World, jobs: &mut [&mut Job], minutes: u64, quiet: Option<&Running>) {
    for _ in 0..2 * minutes {
        ["t", "u"].iter().for_each(|topic| world.kafka.produce(topic, &[1]));
        for job in jobs.iter_mut() {
            pass(1).await;
            let topic = job.batches[0].keys().next().unwrap().topic.clone();
            job.finish(&world.kafka.ends(&[&topic]));
        }
        pass(30 - jobs.len() as u64).await;
        for query in quiet.iter().flat_map(|daemon| daemon.report().queries) {
            let checkpoint = &query.facts.published.identity.checkpoint;
            assert_ne!(query.state, Stalled, "{checkpoint}");
        }
    }
}

fn lost(daemon: &Running, path: &str) -> u64 {
    daemon.query(path).facts.published.verdict.totals.lost_records
}

#[test]
fn an_old_release_retires_without_a_page_and_leaves_no_group() {
    let flow = |generation| format!("jobs/etl/_checkpoints/c/d/t/f/{generation}");
    for (old, new) in [
        ("jobs/a/x/v7".into(), "jobs/a/x/v8".into()),
        (uuid(9), uuid(1)),
        (flow(9), flow(10)),
        ("jobs/a/x".into(), "jobs/a/x/v1".into()),
    ] {
        under_both_templates(async |mut world, text| {
            let mut job = begin(&world, &old, "t");
            let daemon = world.start(text);
            run(&world, &mut [&mut job], 12, Some(&daemon)).await;
            let mut job = begin(&world, &new, "t");
            run(&world, &mut [&mut job], 12, Some(&daemon)).await;
            let daemon = world.expect(daemon, text, &old, (Retired, None, vec![])).await;
            let daemon = world.expect(daemon, text, &new, (CaughtUp, Some(0), vec![])).await;
            run(&world, &mut [&mut job], 2, Some(&daemon)).await;
            let [group] = &world.kafka.group_names()[..] else { panic!("{new}") };
            assert_eq!(world.kafka.held(group), world.kafka.ends(&["t"]));
        });
    }
}

#[test]
fn a_copy_retires_whatever_it_is_called_and_one_that_runs_on_is_a_job() {
    under_both_templates(async |mut world, text| {
        let mut job = begin(&world, "jobs/a/x", "t");
        let daemon = world.start(text);
        run(&world, &mut [&mut job], 5, Some(&daemon)).await;
        job.copy_to("jobs/attic/anything");
        let mut fork = job.copy_to("jobs/b/second");
        run(&world, &mut [&mut job], 10, Some(&daemon)).await;
        assert_eq!(world.kafka.group_names(), ["spark-a.x"]);
        run(&world, &mut [&mut fork, &mut job], 10, Some(&daemon)).await;
        run(&world, &mut [&mut job], 40, None).await;
        let daemon = world.expect(daemon, text, "jobs/b/second", (Stalled, Some(80), vec![])).await;
        assert_eq!(daemon.verdict("jobs/attic/anything").0, Retired);
    });
}

#[test]
fn a_skip_is_counted_whether_the_checkpoint_is_replaced_moved_aside_or_left_behind() {
    for (old, new, aside) in [("x", "x", None), ("x", "x", Some("x.old")), ("x/v1", "x/v2", None)] {
        under_both_templates(async |mut world, text| {
            let [old, new] = [old, new].map(|it| format!("jobs/a/{it}"));
            let mut job = begin(&world, &old, "t");
            let daemon = world.start(text);
            run(&world, &mut [&mut job], 5, None).await;
            aside.iter().for_each(|it| drop(job.copy_to(&format!("jobs/a/{it}"))));
            (old == new).then(|| job.delete());
            run(&world, &mut [], 2, None).await;
            let mut job = begin(&world, &new, "t");
            run(&world, &mut [&mut job], 12, Some(&daemon)).await;
            assert_eq!(lost(&daemon, &new), 4, "{new} {aside:?}");
            let expected = (CaughtUp, Some(0), vec![RecordsSkipped]);
            let daemon = world.expect(daemon, text, &new, expected).await;
            assert_eq!((lost(&daemon, &new), world.kafka.group_names().len()), (0, 1));
        });
    }
}

#[test]
fn the_skip_of_an_idle_release_is_in_its_mark_before_the_old_group_goes() {
    story(async |mut world| {
        let mut job = begin(&world, "jobs/a/x/v1", "t");
        let daemon = world.start(BY_NAME);
        run(&world, &mut [&mut job], 5, None).await;
        run(&world, &mut [], 1, None).await;
        let mut job = begin(&world, "jobs/a/x/v2", "t");
        run(&world, &mut [&mut job], 2, None).await;
        for _ in (0..HOUR).take_while(|_| world.kafka.group_names().len() > 1) {
            pass(1).await;
        }
        drop(daemon);
        assert_eq!(world.kafka.group_names(), ["spark-a.x.v2"]);
        let daemon = world.start(BY_NAME);
        pass(60).await;
        assert_eq!(daemon.verdict("jobs/a/x/v2"), (CaughtUp, Some(0), vec![RecordsSkipped]));
    });
}

#[test]
fn a_skip_while_the_daemon_is_down_is_told_by_the_group() {
    for (old, new) in [("jobs/a/x", "jobs/a/x"), ("jobs/a/x/v1", "jobs/a/x/v2")] {
        under_both_templates(async |mut world, text| {
            let mut job = begin(&world, old, "t");
            let daemon = world.start(text);
            run(&world, &mut [&mut job], 5, None).await;
            daemon.stop().await;
            job.delete();
            run(&world, &mut [], 2, None).await;
            let mut job = begin(&world, new, "t");
            let daemon = world.start(text);
            run(&world, &mut [&mut job], 3, Some(&daemon)).await;
            let [warning] = &daemon.query(new).warnings[..] else { panic!("{new} {text}") };
            assert!(warning.what.contains("up to 4 records"), "{warning}");
            assert_eq!((lost(&daemon, new), world.kafka.group_names().len()), (0, 1));
        });
    }
}

#[test]
fn a_recreated_topic_is_a_skip_if_the_job_goes_on_from_its_end_and_a_problem_until_it_moves() {
    story(async |mut world| {
        world.kafka.produce("t", &[500]);
        let mut job = begin(&world, "jobs/a/x", "t");
        let daemon = world.start(BY_NAME);
        pass(100).await;
        world.kafka.recreate("t");
        world.kafka.produce("t", &[300]);
        pass(100).await;
        world.kafka.produce("t", &[210]);
        pass(100).await;
        let daemon =
            world.expect(daemon, BY_NAME, "jobs/a/x", (Failing, None, vec![PastLogEnd])).await;
        world.kafka.recreate("t");
        world.kafka.produce("t", &[300]);
        pass(100).await;
        job.finish(&of(&[("t", 0, 300)]));
        pass(100).await;
        assert_eq!(daemon.verdict("jobs/a/x"), (CaughtUp, Some(0), vec![RecordsSkipped]));
        assert_eq!(lost(&daemon, "jobs/a/x"), 300);
    });
}

#[test]
fn a_recreated_topics_skip_is_counted_however_soon_the_next_batch_follows() {
    for (gap, delay) in [1, 3, 5, 8].into_iter().flat_map(|gap| (0..5).map(move |it| (gap, it))) {
        story(async |mut world| {
            world.kafka.produce("t", &[500]);
            let mut job = begin(&world, "jobs/a/x", "t");
            let daemon = world.start(&format!("{BY_NAME}poll_interval = '1s'"));
            pass(100).await;
            world.kafka.recreate("t");
            world.kafka.produce("t", &[300]);
            pass(10 + delay).await;
            for _ in 0..30 {
                job.finish(&world.kafka.ends(&["t"]));
                world.kafka.produce("t", &[5]);
                pass(gap).await;
            }
            assert_eq!(lost(&daemon, "jobs/a/x"), 300, "{gap} {delay}");
        });
    }
}

#[test]
fn a_release_that_crashes_in_its_first_batch_is_the_one_that_pages() {
    under_both_templates(async |mut world, text| {
        let mut old = begin(&world, "jobs/a/x/v1", "t");
        let daemon = world.start(text);
        run(&world, &mut [&mut old], 70, None).await;
        let new = world.job("jobs/a/x/v2");
        new.start_at(&world.kafka.ends(&["t"]));
        new.plan(&world.kafka.ends(&["t"]));
        run(&world, &mut [], 12, None).await;
        let daemon = world.expect(daemon, text, "jobs/a/x/v2", (Stalled, Some(24), vec![])).await;
        assert_eq!(daemon.query("jobs/a/x/v2").diagnosis.unwrap().cause, "in_batch");
        assert_eq!(daemon.verdict("jobs/a/x/v1").0, Retired);
    });
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn a_scheduled_job_moves_to_a_new_release_without_a_page_and_keeps_its_beat() {
    under_both_templates(async |mut world, text| {
        let mut job = begin(&world, "jobs/a/x/v1", "t");
        let mut daemon = None;
        for hour in 0..8 {
            run(&world, &mut [], 60, daemon.as_ref()).await;
            if hour == 6 {
                let start = job.batches.last().unwrap().clone();
                job = world.job("jobs/a/x/v2");
                job.start_at(&start);
            }
            job.finish(&world.kafka.ends(&["t"]));
            daemon = daemon.or_else(|| (hour == 4).then(|| world.start(text)));
        }
        run(&world, &mut [], 70, None).await;
        let diagnosis = daemon.unwrap().query("jobs/a/x/v2").diagnosis.unwrap();
        assert_eq!((diagnosis.tentative, world.kafka.group_names().len()), (false, 1));
    });
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn versions_on_other_topics_and_unnamed_queries_side_by_side_are_jobs_of_their_own() {
    for (first, second, topic) in
        [("jobs/a/x/v1".into(), "jobs/a/x/v2".into(), "u"), (uuid(1), uuid(2), "t")]
    {
        under_both_templates(async |mut world, text| {
            let mut one = begin(&world, &first, "t");
            pass(2).await;
            let mut two = begin(&world, &second, topic);
            let daemon = world.start(text);
            run(&world, &mut [&mut one, &mut two], 70, Some(&daemon)).await;
            let problems = daemon.report().queries.into_iter().filter_map(|it| it.problem);
            assert_eq!(problems.count(), usize::from(text == BY_JOB));
            run(&world, &mut [&mut two], 20, None).await;
            assert_eq!(daemon.verdict(&first).0, Stalled);
            assert_eq!(verdict(&query(world.lag(text).await, &first)).0, Stalled);
        });
    }
}

#[test]
fn a_followed_job_stays_stalled_until_it_is_declared_retired() {
    story(async |mut world| {
        let text = format!("{BY_NAME}retire_after = '1h'\n");
        begin(&world, "jobs/a/abandoned", "t");
        run(&world, &mut [], 61, None).await;
        let mut job = begin(&world, "jobs/a/x", "t");
        let daemon = world.start(&text);
        run(&world, &mut [&mut job], 70, Some(&daemon)).await;
        run(&world, &mut [], 70, None).await;
        let daemon = world.expect(daemon, &text, "jobs/a/x", (Stalled, Some(140), vec![])).await;
        let abandoned = (Retired, Some(402), vec![RetiredWithLag]);
        let daemon = world.expect(daemon, &text, "jobs/a/abandoned", abandoned).await;

        let text =
            format!("{text}[overrides.gone]\ncheckpoint = 's3://lake/jobs/a'\nretired = true");
        world.kafka.0.lock().denies_deletion = true;
        daemon.reload(&text).await;
        pass(10).await;
        let daemon = world.expect(daemon, &text, "jobs/a/abandoned", (Retired, None, vec![])).await;
        pass(10).await;
        assert!(daemon.query("jobs/a/x").warnings[0].next.ends_with("-- spark-a.x"));
        world.kafka.0.lock().denies_deletion = false;
        pass(70).await;
        world.expect(daemon, &text, "jobs/a/x", (Retired, None, vec![])).await;
        assert!(world.kafka.group_names().is_empty());
    });
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn a_dead_jobs_page_outlasts_its_checkpoint_and_a_restart_in_an_outage() {
    under_both_templates(async |mut world, text| {
        let (mut job, mut other) = (begin(&world, "jobs/a/x", "t"), begin(&world, "jobs/b/y", "u"));
        let daemon = world.start(text);
        run(&world, &mut [&mut job, &mut other], 70, None).await;
        run(&world, &mut [&mut other], 10, None).await;
        job.delete();
        run(&world, &mut [&mut other], 2 * 60, None).await;
        let expected = (Stalled, None, vec![CheckpointMissing]);
        assert_eq!(daemon.verdict("jobs/a/x"), expected);
        let daemon = (drop(daemon), world.start(text)).1;
        pass(2).await;
        let daemon = world.expect(daemon, text, "jobs/a/x", expected).await;
        let identity = daemon.query("jobs/a/x").facts.published.identity;
        assert_eq!(
            (&*identity.name, &*identity.labels),
            ("a.x", &[("team".into(), "a".into())][..])
        );

        drop(daemon);
        world.store.0.lock().unavailable.push("jobs".into());
        let daemon = world.start(text);
        pass(10).await;
        assert_eq!(daemon.verdict("jobs/a/x"), (Stalled, None, vec![StoreUnavailable]));
        world.store.0.lock().unavailable.clear();
        world.kafka.0.lock().groups.remove("spark-a.x");
        run(&world, &mut [&mut other], 3, None).await;
        assert_eq!(Vec::from_iter(daemon.report().queries.iter().map(|it| it.state)), [CaughtUp]);
    });
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn a_deleted_job_still_pages_after_a_restart_although_its_fork_has_its_query_id() {
    for replicas in ["", "[replicas]\ntopic = 'replicas'"] {
        story(async |mut world| {
            let text = &format!("{BY_NAME}{replicas}");
            begin(&world, "jobs/a/x/v1", "t");
            pass(60).await;
            let mut job = begin(&world, "jobs/a/x/v2", "t");
            let count = 1 + usize::from(!replicas.is_empty());
            let mut daemons = Vec::from_iter((0..count).map(|_| world.start(text)));
            run(&world, &mut [&mut job], 65, None).await;
            let mut fork = job.copy_to("jobs/b/fork");
            run(&world, &mut [&mut job, &mut fork], 10, None).await;
            run(&world, &mut [&mut fork], 10, None).await;
            job.delete();
            run(&world, &mut [&mut fork], 3, None).await;
            for _ in 0..count {
                daemons.remove(0).stop().await;
                daemons.push(world.start(text));
                run(&world, &mut [&mut fork], 2, None).await;
                let queries = daemons.iter().flat_map(|daemon| daemon.report().queries);
                let stalled = queries.filter(|it| it.state == Stalled);
                let groups = stalled.filter_map(|it| it.facts.published.identity.group.clone());
                assert_eq!(Vec::from_iter(groups), ["spark-a.x.v2"], "{text}");
            }
        });
    }
}

#[test]
#[ignore = "takes seconds; .ci/run runs it"]
fn a_release_has_not_skipped_what_a_deleted_one_read_before_it() {
    for (kept, is_restored) in [(&["v1"][..], true), (&["v0", "v1"], true), (&["v1"], false)] {
        under_both_templates(async |mut world, text| {
            let mut daemon = Some(world.start(text));
            for version in kept.iter().chain(&["v2"]) {
                let mut job = begin(&world, &format!("jobs/a/x/{version}"), "t");
                run(&world, &mut [&mut job], if *version == "v2" { 65 } else { 12 }, None).await;
                (*version == "v2").then(|| job.delete());
            }
            // The daemon misses either the release, or a deletion and its repair.
            daemon.take_if(|_| !is_restored);
            let mut job = begin(&world, "jobs/a/x/v3", "t");
            run(&world, &mut [&mut job], 10, None).await;
            let backup = is_restored.then(|| (job.copy_to("backup"), job.delete()).0);
            let daemon = (drop(daemon), world.start(text)).1;
            pass(60).await;
            backup.iter().for_each(|it| drop(it.copy_to(&job.path)));
            run(&world, &mut [&mut job], 10, None).await;
            assert_eq!(lost(&daemon, &job.path), 0, "{is_restored} {text}");
            world.expect(daemon, text, &job.path, (CaughtUp, Some(0), vec![])).await;
        });
    }
}

#[test]
fn a_skip_before_the_first_daemon_is_counted_whichever_group_is_read_first() {
    for_each_seed(8, async |mut world| {
        ["t", "u"].iter().for_each(|topic| world.kafka.grow(topic, 1));
        run(&world, &mut [&mut begin(&world, "jobs/a/x/v1", "t")], 5, None).await;
        run(&world, &mut [], 5, None).await;
        let mut job = begin(&world, "jobs/a/x/v2", "t");
        run(&world, &mut [&mut job], 5, None).await;
        let daemon = world.start([BY_NAME, BY_JOB][fastrand::usize(..2)]);
        pass(10).await;
        assert_eq!(lost(&daemon, &job.path), 10);
    });
}

#[test]
fn an_old_release_does_not_take_back_the_group_of_a_deleted_one() {
    story(async |mut world| {
        let mut job = begin(&world, "jobs/a/x/v1", "t");
        run(&world, &mut [&mut job], 5, None).await;
        let mut job = begin(&world, "jobs/a/x/v2", "t");
        let daemon = world.start(BY_JOB);
        run(&world, &mut [&mut job], 5, None).await;
        daemon.stop().await;
        job.delete();
        let daemon = world.start(BY_JOB);
        run(&world, &mut [], 2, None).await;
        assert_eq!(daemon.verdict("jobs/a/x/v1"), (Failing, None, vec![CheckpointMissing]));
        assert_eq!(world.kafka.held("spark-a.x"), *job.batches.last().unwrap());
    });
}

#[test]
fn a_job_that_moves_to_another_cluster_takes_its_group_along() {
    for new in ["jobs/a/x/v1", "jobs/a/x/v2"] {
        under_both_templates(async |mut world, text| {
            let text = &format!("{BOTH_CLUSTERS}{text}");
            world.kafka.produce("t", &[5000]);
            pass(100).await;
            let mut job = begin(&world, "jobs/a/x/v1", "t");
            let daemon = world.start(text);
            run(&world, &mut [&mut job], 5, None).await;
            let commits_before = world.kafka.0.lock().journal.len();
            world.other.grow("t", 1);
            world.other.produce("t", &[100]);
            (new == job.path).then(|| job.delete());
            let mut job = world.job(new);
            for _ in 0..30 {
                world.kafka.produce("t", &[1]);
                world.other.produce("t", &[1]);
                job.finish(&world.other.ends(&["t"]));
                pass(30).await;
            }
            let daemon = world.expect(daemon, text, new, (CaughtUp, Some(0), vec![])).await;
            assert_eq!(daemon.query(new).facts.published.identity.cluster, "other");
            assert_eq!([&world.kafka, &world.other].map(|it| it.group_names().len()), [0, 1]);
            let journal = &world.kafka.0.lock().journal[commits_before..];
            assert!(!format!("{journal:?}").contains(&job.tag().to_string()));
        });
    }
}

#[test]
fn a_mirrors_copy_of_the_mark_does_not_place_a_job() {
    for mirrored_as in ["home.t", "t"] {
        story(async |mut world| {
            let text = &format!("{BOTH_CLUSTERS}{BY_NAME}");
            let mut job = begin(&world, "jobs/a/x", "t");
            let daemon = world.start(text);
            run(&world, &mut [&mut job], 2, None).await;
            world.other.grow(mirrored_as, 1);
            world.other.produce(mirrored_as, &[1000]);
            let held = world.kafka.0.lock().groups["spark-a.x"].clone();
            let copy = held.into_iter().map(|(it, commit)| {
                (crate::offsets::Partition::new(mirrored_as, it.index), commit)
            });
            world.other.0.lock().groups.insert("spark-a.x".into(), copy.collect());
            run(&world, &mut [&mut job], 2, None).await;
            drop(daemon);
            world.kafka.0.lock().is_down = true;
            let daemon = world.start(text);
            pass(100).await;
            world.kafka.0.lock().is_down = false;
            run(&world, &mut [&mut job], 3, None).await;
            assert_eq!(daemon.query("jobs/a/x").facts.published.identity.cluster, "kafka");
            assert_eq!(world.kafka.held("spark-a.x"), world.kafka.ends(&["t"]));
        });
    }
}

#[test]
fn a_start_in_a_store_outage_gives_a_reported_job_no_second_group() {
    story(async |mut world| {
        let text = format!(
            "listen = ':1'\n[listener]\ntoken = 'sixteen-characters'\ncommit_unwatched = true\n{BY_NAME}"
        );
        let job = begin(&world, "jobs/a/x", "t");
        world.store.0.lock().unavailable.push("jobs".into());
        let daemon = world.start(&text);
        daemon.hear_of(&job);
        pass(100).await;
        assert!(daemon.report().queries.iter().any(|it| it.state == CaughtUp));
        world.store.0.lock().unavailable.clear();
        pass(100).await;
        assert_eq!(
            (world.kafka.group_names(), daemon.report().queries.len()),
            (vec!["spark-a.x".into()], 1)
        );
    });
}
