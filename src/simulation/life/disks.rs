//! Checkpoints on a local disk, where the same path may be another host's.

use super::{begin, run};
use crate::problem::Reason::CheckpointMissing;
use crate::report::QueryState::{self, Failing, Stalled};
use crate::simulation::job::Job;
use crate::simulation::world::{Running, World, pass, simulate_disks};

const ON_DISK: &str = "[queries.disk]\ncheckpoint = '/lake/*'\nrescan_interval = '1m'\n";

/// An idle hour leaves a mark whose writer might be silent for long.
fn after_an_idle_hour(story: impl AsyncFnOnce(World, Job, Running)) {
    simulate_disks(async |mut world| {
        ["t", "u"].iter().for_each(|topic| world.kafka.grow(topic, 1));
        let (mut job, daemon) = (begin(&world, "lake/x", "t"), world.start(ON_DISK));
        run(&world, &mut [&mut job], 65, None).await;
        pass(3600).await;
        story(world, job, daemon).await;
    });
}

fn state(daemon: &Running) -> Option<QueryState> {
    let mut queries = daemon.report().queries.into_iter();
    Some(queries.find(|it| it.identity().group.as_deref() == Some("spark-x"))?.state)
}

fn another_host(world: &World) -> World {
    let mut other = world.clone();
    other.store = Default::default();
    other
}

#[test]
fn a_deletion_that_a_daemon_has_seen_is_known_at_once_after_a_restart() {
    after_an_idle_hour(async |mut world, job, daemon| {
        job.delete();
        pass(180).await;
        let held = world.kafka.held("spark-x");
        world.expect(daemon, ON_DISK, "x", (Failing, None, vec![CheckpointMissing])).await;
        assert_eq!((&held, &world.kafka.held("spark-x")), (job.batches.last().unwrap(), &held));
    });
}

#[test]
fn a_dead_job_that_is_deleted_during_a_restart_is_back_before_its_page_ends() {
    after_an_idle_hour(async |mut world, job, daemon| {
        run(&world, &mut [], 30, None).await;
        assert_eq!(state(&daemon), Some(Stalled));
        drop(daemon);
        job.delete();
        let daemon = world.start(ON_DISK);
        pass(200).await;
        assert_eq!(state(&daemon), Some(Stalled));
    });
}

#[test]
fn another_hosts_job_is_missing_only_while_no_daemon_has_its_checkpoint() {
    after_an_idle_hour(async |mut world, job, daemon| {
        let (backup, other) = (job.copy_to("backup"), another_host(&world).start(ON_DISK));
        pass(1800).await;
        assert_eq!(state(&other), None);
        job.delete();
        pass(240).await;
        backup.copy_to("lake/x");
        pass(240).await;
        assert_eq!(state(&other), None);

        run(&world, &mut [], 30, None).await;
        assert_eq!(state(&other), None);
        drop(daemon);
        pass(240).await;
        assert_eq!(state(&other), Some(Stalled));
        let _daemon = world.start(ON_DISK);
        pass(120).await;
        assert_eq!(state(&other), None);
    });
}
