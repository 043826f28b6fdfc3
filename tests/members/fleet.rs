//! 200 members for ten minutes, through two restarts of their broker.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rdkafka::consumer::BaseConsumer;
use tempfile::TempDir;

use crate::job::{Seen, describe};
use crate::support::checkpoint::Checkpoint;
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::Kafka;
use crate::support::wait::eventually_eq;
use crate::support::{offsets, process, report, stack, unique};

const MEMBERS: usize = 200;
const MINUTE: Duration = Duration::from_secs(60);

struct Fleet {
    kafka: Kafka,
    topic: String,
    folder: TempDir,
    checkpoints: Vec<Checkpoint>,
    batch: u64,
}

impl Fleet {
    fn new() -> Self {
        let (kafka, folder) = (Kafka::at(&stack::var("SPARE_BOOTSTRAP")), TempDir::new().unwrap());
        let topic = kafka.new_topic(2);
        kafka.produce(&topic, &[1000, 1000]);
        let new = |_| Checkpoint::at(folder.path().join(unique("job")));
        Self { checkpoints: (0..MEMBERS).map(new).collect(), kafka, topic, folder, batch: 0 }
    }

    fn daemon(&self, flags: &[&str]) -> Daemon {
        let glob = format!("{}/*", self.folder.path().display());
        let mut command =
            daemon::command(&["run", &glob, "--bootstrap-server", &self.kafka.bootstrap]);
        command.env("SPARK_OFFSET_SYNC__CLUSTERS__DEFAULT__MAX_MEMBERS", MEMBERS.to_string());
        Daemon::spawn(command.args(flags))
    }

    fn run_batch(&mut self) {
        self.batch += 1;
        let finished = offsets(&self.topic, &[self.batch as i64; 2]);
        self.checkpoints.iter().for_each(|it| it.finish(self.batch - 1, &finished));
    }

    fn run_until(&mut self, end: Instant) {
        while Instant::now() < end {
            self.run_batch();
            sleep(Duration::from_secs(10));
        }
    }

    fn wait_for_members(&self) {
        let client: BaseConsumer = self.kafka.client_config().create().unwrap();
        let stable = Seen::stable(&offsets(&self.topic, &[0; 2]));
        eventually_eq("the number of stable groups", &MEMBERS, || {
            describe(&client, None).values().filter(|seen| **seen == stable).count()
        });
    }

    fn wait_for_commits(&self) {
        let finished = offsets(&self.topic, &[self.batch as i64; 2]);
        self.checkpoints.iter().for_each(|it| self.kafka.group(&it.group()).wait_for(&finished));
    }
}

#[derive(Debug)]
struct Footprint {
    megabytes: f64,
    threads: usize,
    files: usize,
}

fn footprint(when: &str, daemon: &Daemon) -> Footprint {
    let pid = daemon.pid();
    let links = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let links = links.filter_map(|it| fs::read_link(it.path()).ok());
    let sockets = links.filter(|it| it.to_string_lossy().starts_with("socket:")).count();
    let (megabytes, cpu) = (process::resident_mb(pid), process::cpu_seconds(pid));
    let (threads, files) = (process::threads(pid), process::file_descriptors(pid));
    report(&format!(
        "{when}: {megabytes:.1} MB, {threads} threads, {files} open files, {sockets} sockets, {cpu:.1} s of CPU so far"
    ));
    Footprint { megabytes, threads, files }
}

#[test]
fn two_hundred_members_outlast_their_broker_and_their_memory_stays_flat() {
    let mut fleet = Fleet::new();
    fleet.run_batch();
    let mut without = fleet.daemon(&[]);
    without.wait_for_nth_log(MEMBERS, &["syncing"]);
    footprint("without members", &without);
    drop(without);

    let daemon = fleet.daemon(&["--member"]);
    fleet.wait_for_members();
    let started = Instant::now();
    fleet.run_until(started + MINUTE);
    footprint("after one minute", &daemon);
    fleet.run_until(started + 2 * MINUTE);
    let first = footprint("after two minutes", &daemon);

    // The second outage is longer than a session.
    for (signal, outage, next) in [("TERM", Duration::ZERO, 5), ("KILL", MINUTE, 10)] {
        stack::call(&["stack_stop", "spare", signal]);
        fleet.run_until(Instant::now() + outage);
        stack::call(&["stack_rerun", "spare"]);
        fleet.run_batch();
        stack::call(&["kafka_wait", "spare"]);
        let (back, joins) = (Instant::now(), daemon.lines_with(&["joined the group"]).len());
        fleet.wait_for_commits();
        fleet.wait_for_members();
        report(&format!(
            "all were stable and committed {:.0?} after the {signal} restart",
            back.elapsed()
        ));
        fleet.run_until((started + next * MINUTE).max(Instant::now() + MINUTE));
        let joins = daemon.lines_with(&["joined the group"]).len() - joins;
        assert!(joins <= 2 * MEMBERS, "{joins} joins");
        let now = footprint(&format!("after {:.0?}", started.elapsed()), &daemon);
        assert!(now.megabytes < first.megabytes * 1.25, "{first:?} became {now:?}");
        // The crowd after an outage can open seven more connections, of six threads and eight files
        // each. A leak of one for each member would be 200.
        let (threads, files) = (first.threads + 20 + 7 * 6, first.files + 20 + 7 * 8);
        assert!(now.threads <= threads && now.files <= files, "{first:?} became {now:?}");
    }
    fleet.wait_for_commits();
    fleet.wait_for_members();
    assert_eq!(daemon.lines_with(&["ERROR"]), [""; 0]);
}
