//! Replicas in trouble, as their pages and a real Prometheus on the shipped rules show them.

use std::process::Command;
use std::time::Instant;

use serde_json::Value;

use crate::scene::{Scene, Watched};
use crate::support::kafka::Kafka;
use crate::support::proxy::Proxy;
use crate::support::wait::{eventually, eventually_eq};
use crate::support::{stack, unique};

const JOBS: usize = 10;
const OWN_ALERT: &str = "alertname='SparkOffsetSyncFailing', alertstate='firing'";

fn dead_jobs() -> Scene {
    let scene = Scene::on(Kafka::from_env());
    scene.dead_jobs(JOBS);
    scene
}

fn meeting_place(scene: &Scene) -> String {
    let topic = unique("replicas");
    scene.kafka.create_topic(&topic, 12);
    topic
}

fn replica(scene: &Scene, topic: &str, coordinator: &str) -> Command {
    let more = format!(
        "[clusters.meeting]\nbootstrap_server = '{}'\n[defaults]\ncluster = 'main'\n\
         [replicas]\ncluster = 'meeting'\ntopic = '{topic}'\ngroup = '{topic}'",
        stack::var(coordinator)
    );
    scene.command(&scene.kafka.bootstrap, &more)
}

fn answer(replica: &Watched, parameters: &str) -> Value {
    replica.site.get(&format!("/api/v1/queries?{parameters}")).json()
}

fn wait_until_shared(pair: &[Watched; 2]) {
    eventually("the jobs to be shared", || {
        let shares =
            pair.each_ref().map(|it| answer(it, "peers=false")["matched"].as_u64().unwrap());
        (shares.iter().sum::<u64>() == JOBS as u64 && !shares.contains(&0)).then_some(())
    });
}

#[test]
fn each_replica_shows_the_whole_fleet_and_one_that_is_down_is_only_a_warning() {
    let scene = dead_jobs();
    let topic = meeting_place(&scene);
    let mut pair = [(); 2].map(|()| scene.watch(replica(&scene, &topic, "KAFKA_BOOTSTRAP")));
    wait_until_shared(&pair);
    for replica in &pair {
        eventually_eq("every job", &JOBS.into(), || {
            answer(replica, "")["states"]["stalled"].take()
        });
        let first = answer(replica, "order=steady&limit=3&filter=team%3Dorders");
        let names =
            Vec::from_iter(first["queries"].as_array().unwrap().iter().map(|it| &it["name"]));
        assert_eq!(
            (names, &first["matched"]),
            (vec![&"dead-0".into(), &"dead-1".into(), &"dead-2".into()], &JOBS.into())
        );
    }
    // The metrics stay with the owner.
    let stalled_at = pair[0].wait_for_stalls(JOBS);

    let address = Value::from(&*pair[1].site.address);
    pair[1].site.daemon.signal("KILL");
    let peers = answer(&pair[0], "")["replica"]["peers"].take();
    assert_eq!((&peers[0]["address"], &peers[0]["problem"]), (&address, &"does not answer".into()));
    pair[0].wait_for(
        "ALERTS",
        "alertname='SparkOffsetSyncReplicaDown', alertstate='firing', severity='warning'",
        1,
    );
    pair[0].expect_none(
        "ALERTS",
        "alertname='SparkOffsetSyncDown', alertstate='firing'",
        stalled_at,
    );
    pair[0].expect_lasting_pages(JOBS, Instant::now());
}

#[test]
fn replicas_without_a_coordinator_keep_paging_and_say_why_they_do_not_commit() {
    let _alone = crate::PROXY.lock();
    let scene = dead_jobs();
    let topic = meeting_place(&scene);
    let proxy = Proxy::start(&stack::var("KAFKA_PROXY"), &stack::var("KAFKA_BEHIND_PROXY"));
    let pair = [(); 2].map(|()| scene.watch(replica(&scene, &topic, "KAFKA_PROXY")));
    wait_until_shared(&pair);
    let stalled_at = pair[0].wait_for_stalls(JOBS);
    pair[0].expect_lasting_pages(JOBS, stalled_at);

    drop(proxy);
    pair[0].wait_for("ALERTS", &format!("{OWN_ALERT}, reason='kafka_unavailable'"), 1);
    for replica in &pair {
        assert_eq!(answer(replica, "")["states"]["stalled"], JOBS);
        let problem = replica.query(&topic)["problem"].to_string();
        assert!(problem.contains("judges every job, but commits nothing"), "{problem}");
    }
    pair[0].expect_lasting_pages(JOBS, Instant::now());
}

#[test]
fn two_deployments_in_one_group_page_for_every_job_and_say_that_they_differ() {
    let scenes = [dead_jobs(), dead_jobs()];
    let topic = meeting_place(&scenes[0]);
    for watched in &scenes.each_ref().map(|it| it.watch(replica(it, &topic, "KAFKA_BOOTSTRAP"))) {
        watched.wait_for("ALERTS", &format!("{OWN_ALERT}, reason='configuration'"), 1);
        watched.expect_lasting_pages(JOBS, watched.wait_for_stalls(JOBS));
        assert!(watched.query(&topic)["problem"].to_string().contains("replicas.group"));
    }
}
