//! Trouble around the daemon, as a real Prometheus on the shipped rules sees it. In each case a dead
//! job's page fires and stays. Wherever a job is not watched properly, an alert names the cause.

use std::collections::BTreeSet;
use std::net::TcpStream;
use std::sync::{Arc, mpsc};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::MACHINE;
use crate::faults::{BROKERS, wait_until_whole};
use crate::rig::{broker_proxies, store_proxy};
use crate::scene::{DEAD_AT, PARTITIONS, RECORDS, Scene};
use crate::support::daemon::Daemon;
use crate::support::kafka::Kafka;
use crate::support::proxy::{Mode, Proxy};
use crate::support::site::Site;
use crate::support::wait::eventually;
use crate::support::{offsets, report, stack, unique};
use crate::wire::{self, LIST_OFFSETS, OFFSET_COMMIT};

const PROBLEM: &str = "spark_offset_sync_query_problem";

/// On a cluster that no test breaks.
fn steady_scene() -> Scene {
    Scene::on(Kafka::at(&stack::var("STEADY_BOOTSTRAP")))
}

#[test]
fn every_figure_is_right_after_a_broker_restart_and_a_change_of_leader() {
    let (_alone, scene) = (MACHINE.write(), Scene::on(Kafka::from_env()));
    scene.dead_jobs(1);
    let behind = scene.job("behind", &scene.at(1000));
    let watched = scene.watch(scene.command(&scene.kafka.bootstrap, ""));
    let stalled_at = watched.wait_for_stalls(1);
    // Each step is so far that an age from before it would be plainly wrong.
    let mut steps = (1..).map(|batch| {
        let finished = 1000 + 1500 * batch as i64;
        behind.finish(batch, &scene.at(finished));
        watched.expect_figures(&scene, "behind", "running", finished);
        watched.expect_figures(&scene, "dead-0", "stalled", DEAD_AT);
        scene.kafka.group(&scene.group("behind")).wait_for(&scene.at(finished));
    });
    let start = |broker| {
        for step in ["stack_rerun", "kafka_wait"] {
            stack::call(&[step, broker]);
        }
        wait_until_whole(&scene.kafka);
    };
    steps.next();

    // Each partition ends up with the leader that it had, two elections later.
    for broker in BROKERS {
        stack::call(&["stack_stop", broker, "TERM"]);
        start(broker);
    }
    steps.next();
    stack::call(&["stack_stop", BROKERS[0]]);
    steps.next();
    start(BROKERS[0]);
    steps.next();

    watched.expect_lasting_pages(1, stalled_at);
    watched.expect_none(
        "ALERTS",
        "alertname=~'SparkOffsetSync.*', alertstate='firing'",
        stalled_at,
    );
}

#[test]
fn one_frozen_broker_fails_no_query_on_the_others_however_long_the_time_out() {
    let (_alone, kafka, topics) =
        (MACHINE.write(), Kafka::from_env(), [(); 2].map(|()| unique("topic")));
    for (topic, brokers) in topics.iter().zip(["1,2,3", "1,2"]) {
        let create = ["--create", "--topic", topic, "--config", "min.insync.replicas=1"];
        kafka.tool("topics", &[&create[..], &["--replica-assignment", brokers]].concat());
    }
    let [everywhere, elsewhere] = topics;
    let scene = Scene::with_topic(kafka, everywhere);
    // Their names fall into each partition of the offsets topic, and so on each broker.
    scene.dead_jobs(6);
    scene.kafka.group(&unique("first")).commit(&scene.at(0));
    wait_until_whole(&scene.kafka);
    let coordinators = eventually("the coordinators", || scene.kafka.offsets_leaders());
    let coordinator = |job: &str| {
        let group = scene.group(job).into_bytes();
        let hash =
            group.iter().fold(0i32, |it, byte| it.wrapping_mul(31).wrapping_add((*byte).into()));
        coordinators[hash.unsigned_abs() as usize % coordinators.len()].0
    };
    let name = (0..).map(|job| format!("alive-{job}")).find(|job| coordinator(job) != 3).unwrap();
    let alive = scene.job(&name, &offsets(&elsewhere, &[0, 0]));

    let brokers = broker_proxies();
    let addresses = Vec::from_iter(brokers.iter().map(|proxy| proxy.address.to_string()));
    let patient = "properties.'request.timeout.ms' = '60000'";
    let watched = scene.watch(scene.command(&addresses.join(","), patient));
    let stalled_at = watched.wait_for_stalls(6);
    brokers[2].set(Mode::Hang);

    // Twice the time-out and more, with each new log end and each new batch seen meanwhile.
    let (frozen_at, group) = (Instant::now(), scene.kafka.group(&scene.group(&name)));
    for batch in (1..).take_while(|_| frozen_at.elapsed() < Duration::from_secs(150)) {
        scene.kafka.produce(&elsewhere, &[1, 1]);
        watched.site.wait_for("the lag", |it| it["name"] == *name && it["lag_records"] == 2);
        let finished = offsets(&elsewhere, &[batch as i64; 2]);
        alive.finish(batch, &finished);
        group.wait_for(&finished);
        watched.site.wait_for("no lag", |it| it["name"] == *name && it["lag_records"] == 0);
    }
    watched.wait_for_own_alert("partitions_unknown");
    for trouble in [PROBLEM, "spark_offset_sync_query_warning"] {
        watched.expect_none(trouble, &format!("query='{name}'"), stalled_at);
    }
    // A job whose own coordinator is frozen is read only between two attempts to commit.
    let elsewhere = (0..6).map(|job| format!("dead-{job}")).find(|job| coordinator(job) != 3);
    let dead = watched.query(&elsewhere.unwrap());
    assert_eq!(dead["lag_records"], i64::from(PARTITIONS - 1) * (RECORDS - DEAD_AT), "{dead}");
    assert!(dead["warnings"].to_string().contains("broker 3 at"), "{dead}");
    watched.expect_lasting_pages(6, stalled_at);

    brokers[2].set(Mode::Pass);
    watched.expect_figures(&scene, "dead-0", "stalled", DEAD_AT);
}

#[test]
fn three_hundred_dead_jobs_all_page_though_a_commit_takes_100_ms() {
    let (_shared, scene) = (MACHINE.read(), steady_scene());
    scene.dead_jobs(300);
    let own_topic = scene.kafka.new_topic(1);
    let alive = scene.job("alive", &offsets(&own_topic, &[0]));
    let used = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = used.clone();
    let bootstrap = wire::proxy(&scene.kafka.bootstrap, move |exchange| {
        noted.lock().insert((exchange.api, exchange.connection));
        if exchange.api == OFFSET_COMMIT {
            sleep(Duration::from_millis(100));
        }
    });
    let watched = scene.watch(scene.command(&bootstrap, ""));
    let stalled_at = watched.wait_for_stalls(300);

    let (group, mut slowest) = (scene.kafka.group(&scene.group("alive")), Duration::ZERO);
    group.wait_for(&offsets(&own_topic, &[0]));
    for batch in 1..=20 {
        sleep(Duration::from_secs(5));
        scene.kafka.produce(&own_topic, &[1]);
        let (finished, finished_at) = (offsets(&own_topic, &[batch as i64]), Instant::now());
        alive.finish(batch, &finished);
        group.wait_for(&finished);
        slowest = slowest.max(finished_at.elapsed());
    }
    watched.expect_lasting_pages(300, stalled_at);
    watched.expect_none(PROBLEM, "reason!=''", stalled_at);
    assert_eq!(watched.site.daemon.lines_with(&["the job is stalled"]).len(), 300);
    watched.expect_figures(&scene, "dead-299", "stalled", DEAD_AT);

    let [commits, lookups] = [OFFSET_COMMIT, LIST_OFFSETS]
        .map(|api| BTreeSet::from_iter(used.lock().iter().filter(|it| it.0 == api).map(|it| it.1)));
    report(&format!("over {} connections, a new batch took at most {slowest:.1?}", commits.len()));
    assert!(commits.len() > 1 && commits.is_disjoint(&lookups), "{commits:?} and {lookups:?}");
}

#[test]
fn a_bootstrap_name_that_is_pointed_at_another_cluster_stops_the_figures_and_the_commits() {
    let (_shared, scene) = (MACHINE.read(), steady_scene());
    scene.dead_jobs(1);
    let moved = scene.job("moved", &scene.at(RECORDS));
    let name = Proxy::start("127.0.0.1:0", &scene.kafka.bootstrap);
    let watched = scene.watch(scene.command(&name.address.to_string(), ""));
    let stalled_at = watched.wait_for_stalls(1);
    let group = scene.kafka.group(&scene.group("moved"));
    group.wait_for(&scene.at(RECORDS));

    name.lead_to(&stack::var("LONE_BOOTSTRAP"));
    watched.wait_for(PROBLEM, "reason='cluster_changed'", 2);
    moved.finish(1, &scene.at(40));
    watched.wait_for_own_alert("cluster_changed");
    let query = watched.query("moved");
    assert!(query["lag_records"].is_null(), "{query}");
    assert!(query["problem"].to_string().contains("YW5vdGhlci1jbHVzdGVyIQ"), "{query}");
    assert_eq!(group.offsets(&scene.at(0)), scene.at(RECORDS));
    watched.expect_lasting_pages(1, stalled_at);

    moved.finish(2, &scene.at(RECORDS));
    name.lead_to(&scene.kafka.bootstrap);
    watched.expect_figures(&scene, "dead-0", "stalled", DEAD_AT);
}

#[test]
fn a_cluster_that_cannot_create_its_offsets_topic_is_told_so() {
    let (_shared, scene) = (MACHINE.read(), Scene::on(Kafka::at(&stack::var("LONE_BOOTSTRAP"))));
    scene.dead_jobs(1);
    let watched = scene.watch(scene.command(&scene.kafka.bootstrap, ""));
    let stalled_at = watched.wait_for_stalls(1);
    watched.wait_for_own_alert("no_coordinator");
    watched.expect_lasting_pages(1, stalled_at);

    let query = watched.query("dead-0");
    assert_eq!(query["lag_records"], i64::from(PARTITIONS) * (RECORDS - DEAD_AT));
    let advice = "offsets.topic.replication.factor to 1";
    assert!(query["problem"]["next"].as_str().unwrap().contains(advice), "{query}");
}

#[test]
fn a_store_that_takes_five_seconds_for_a_thousand_jobs_makes_their_readings_overdue() {
    let (_shared, scene, store) = (MACHINE.read(), steady_scene(), store_proxy());
    scene.dead_jobs(1);
    (1..1000).for_each(|job| drop(scene.job(&format!("idle-{job}"), &scene.at(RECORDS))));
    let mut watched = scene.watch(scene.command_on_s3(&store));
    watched.wait_for("spark_offset_sync_committed_batch_id", "query!=''", 1000);
    let stalled_at = watched.wait_for_stalls(1);

    store.set(Mode::Slow(Duration::from_secs(5)));
    watched.wait_for_own_alert("reading_overdue");
    watched.site.daemon.wait_for_log(&["WARN", "reading_overdue"]);
    let overdue = watched.site.wait_for("one", |it| it["problem"]["reason"] == "reading_overdue");
    assert!(overdue["lag_records"].is_null(), "{overdue}");
    watched.expect_lasting_pages(1, stalled_at);

    store.set(Mode::Pass);
    eventually("every reading", || {
        watched.site.queries().iter().all(|query| query["problem"].is_null()).then_some(())
    });
}

#[test]
fn a_store_that_fails_for_25_seconds_in_every_100_hides_no_dead_job() {
    let (_shared, scene, store) = (MACHINE.read(), steady_scene(), store_proxy());
    scene.dead_jobs(1);
    let watched = scene.watch(scene.command_on_s3(&store));
    thread::scope(|scope| {
        let (_running, stopped) = mpsc::channel::<()>();
        scope.spawn(move || {
            for (mode, seconds) in [(Mode::Pass, 75), (Mode::Error, 25)].into_iter().cycle() {
                store.set(mode);
                let end = stopped.recv_timeout(Duration::from_secs(seconds));
                if end == Err(mpsc::RecvTimeoutError::Disconnected) {
                    break;
                }
            }
        });
        let stalled_at = watched.wait_for_stalls(1);
        watched.wait_for_own_alert("store_unavailable");
        watched.expect_lasting_pages(1, stalled_at);
    });
}

#[test]
fn a_log_that_nobody_reads_stops_no_commit_no_probe_and_no_signal() {
    let (_shared, scene) = (MACHINE.read(), steady_scene());
    scene.dead_jobs(50);
    let alive = scene.job("alive", &scene.at(RECORDS - 1));
    let address = format!("127.0.0.1:{}", stack::call(&["free_port"]).trim());
    let mut command = scene.command(&scene.kafka.bootstrap, "properties.debug = 'all'");
    let (_unread, pipe) = std::io::pipe().unwrap();
    let daemon =
        Daemon::spawn_into(command.args(["--listen", &address, "--log-level", "debug"]), pipe);
    eventually("the daemon to listen", || TcpStream::connect(&address).ok());
    let watched = scene.scrape(Site { daemon, address });

    let stalled_at = watched.wait_for_stalls(50);
    eventually("lines to be dropped", || {
        let metrics = watched.site.get("/metrics").body;
        let count = metrics
            .lines()
            .find_map(|it| it.strip_prefix("spark_offset_sync_dropped_log_lines_total "));
        (count.unwrap() != "0").then_some(())
    });
    alive.finish(1, &scene.at(RECORDS));
    scene.kafka.group(&scene.group("alive")).wait_for(&scene.at(RECORDS));
    watched.expect_lasting_pages(50, stalled_at);
    assert_eq!(watched.site.get("/healthz").code, 200);
    watched.site.daemon.stop("TERM").expect_code(0);
}
