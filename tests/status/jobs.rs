//! Topics with records of known timestamps, and checkpoints with batches of known times.

use std::fs::File;
use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::checkpoint::{COMMIT_FILE, Checkpoint, to_json};
use crate::support::kafka::{Kafka, partition_list};
use crate::support::wait::PATIENCE;
use crate::support::{Offsets, daemon, offsets, unique};

pub const HOUR: f64 = 3600.0;
/// Quotes, markup, a line break, terminal escapes in both spellings, and a mark of direction.
pub const ODD_NAME: &str = "a\"b'<img src=x onerror=document.title=1>\n\x1b[31m\u{9b}2J\u{202e}z";
pub const ODD_NAME_SPELLED: &str =
    r#"a"b'<img src=x onerror=document.title=1>\n\u{1b}[31m\u{9b}2J\u{202e}z"#;

/// In seconds since 1970, as all times here.
pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

pub fn evenly(from: f64, to: f64, count: u32) -> Vec<f64> {
    (0..count).map(|index| from + (to - from) * f64::from(index) / f64::from(count)).collect()
}

pub fn produce_at(kafka: &Kafka, topic: &str, partition: i32, times: &[f64]) {
    send_at(&kafka.client_config().create().unwrap(), topic, partition, times);
}

pub fn send_at(producer: &BaseProducer, topic: &str, partition: i32, times: &[f64]) {
    for time in times {
        let record = BaseRecord::<(), _>::to(topic).partition(partition).payload("record");
        producer.send(record.timestamp((time * 1000.0) as i64)).map_err(|(e, _)| e).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

/// Moves the log starts, as retention does.
pub fn delete_before(kafka: &Kafka, starts: &Offsets) {
    let admin: AdminClient<_> = kafka.client_config().create().unwrap();
    let options =
        AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE));
    block_on(admin.delete_records(&partition_list(starts), &options)).unwrap();
}

pub fn set_time(checkpoint: &Checkpoint, file: &str, time: f64) {
    let file = File::open(checkpoint.path().join(file)).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_secs_f64(time)).unwrap();
}

pub fn plan_at(checkpoint: &Checkpoint, batch: u64, offsets: &Offsets, time: f64) {
    let header = format!(r#"{{"batchWatermarkMs":0,"batchTimestampMs":{:.0}}}"#, time * 1000.0);
    checkpoint.write(&format!("offsets/{batch}"), format!("v1\n{header}\n{}", to_json(offsets)));
    set_time(checkpoint, &format!("offsets/{batch}"), time + 0.01);
}

/// A batch that ran during this time.
pub fn run_at(checkpoint: &Checkpoint, batch: u64, offsets: &Offsets, time: Range<f64>) {
    plan_at(checkpoint, batch, offsets, time.start);
    // Dated before it gets its name, since a daemon may be watching.
    checkpoint.write("commits/.next", COMMIT_FILE);
    set_time(checkpoint, "commits/.next", time.end);
    let commits = checkpoint.path().join("commits");
    std::fs::rename(commits.join(".next"), commits.join(batch.to_string())).unwrap();
}

/// A batch that took ten seconds.
pub fn finish_at(checkpoint: &Checkpoint, batch: u64, offsets: &Offsets, time: f64) {
    run_at(checkpoint, batch, offsets, time - 10.0..time);
}

/// Batches that are all alike.
#[derive(Clone, Copy)]
pub struct Steady {
    /// On each partition.
    pub records: i64,
    pub every: f64,
    pub took: f64,
}

impl Steady {
    /// Writes up to ten, of which the last has this id, ends at these offsets and finished at this time.
    pub fn write(self, checkpoint: &Checkpoint, last: u64, end: &Offsets, time: f64) {
        for back in (0..10.min(last + 1)).rev() {
            let before =
                |(it, end): (&_, &i64)| (Clone::clone(it), end - back as i64 * self.records);
            let finish = time - back as f64 * self.every;
            let offsets = end.iter().map(before).collect();
            run_at(checkpoint, last - back, &offsets, finish - self.took..finish);
        }
    }
}

/// The one query that `lag` shows for a checkpoint.
#[track_caller]
pub fn lag_of(bootstrap: &str, checkpoint: &Checkpoint, code: i32) -> Value {
    let arguments =
        ["lag", checkpoint.location(), "--bootstrap-server", bootstrap, "--format", "json"];
    let outcome = daemon::run(&arguments).expect_code(code);
    let mut report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(report["matched"], 1, "{report}");
    report["queries"][0].take()
}

/// Four jobs under one glob, on one topic that got a record a second for two hours.
pub struct Fleet {
    pub folder: TempDir,
    pub topic: String,
    pub glob: String,
    pub bootstrap: String,
    pub dead: Checkpoint,
    group: String,
}

impl Fleet {
    pub const NAMES: [&str; 4] = ["dead", "damaged", "behind", "current"];
    pub const STATES: [&str; 4] = ["stalled", "failing", "running", "caught_up"];

    pub fn new() -> Self {
        let (kafka, folder, now) = (Kafka::from_env(), TempDir::new().unwrap(), now());
        let topic = kafka.new_topic(1);
        produce_at(&kafka, &topic, 0, &evenly(now - 2.0 * HOUR, now, 7200));
        let glob = format!("{}/*", folder.path().display());
        let group = format!("{}-{{name}}", unique("fleet"));
        let [dead, damaged, behind, current] =
            Self::NAMES.map(|it| Checkpoint::at(folder.path().join(it)));
        let fleet = Self { folder, topic, glob, bootstrap: kafka.bootstrap, dead, group };
        damaged.finish(3, &fleet.at(10));
        damaged.write("offsets/3", "v1\n{");
        Steady { records: 10, every: 10.0, took: 2.0 }.write(
            &fleet.dead,
            7,
            &fleet.at(5400),
            now - 1800.0,
        );
        plan_at(&fleet.dead, 8, &fleet.at(5410), now - 1800.0);
        // Three records a second.
        Steady { records: 360, every: 120.0, took: 30.0 }.write(&behind, 40, &fleet.at(3600), now);
        plan_at(&behind, 41, &fleet.at(3960), now);
        current.finish(900, &fleet.at(7200));
        fleet
    }

    pub fn job(&self, name: &str) -> Checkpoint {
        Checkpoint::at(self.folder.path().join(name))
    }

    /// A job that has run every 24 hours for ten days, and last so many hours ago.
    pub fn nightly(&self, name: &str, hours_ago: f64) -> Checkpoint {
        let (job, kafka, last) = (self.job(name), Kafka::from_env(), now() - hours_ago * HOUR);
        let topic = kafka.new_topic(1);
        produce_at(&kafka, &topic, 0, &evenly(last - 240.0 * HOUR + 600.0, last + 600.0, 240));
        produce_at(&kafka, &topic, 0, &evenly(last + 600.0, now(), hours_ago as u32));
        let batches = Steady { records: 24, every: 24.0 * HOUR, took: 60.0 };
        batches.write(&job, 9, &offsets(&topic, &[240]), last + 60.0);
        set_time(&job, "metadata", last - 216.0 * HOUR);
        job
    }

    pub fn at(&self, offset: i64) -> Offsets {
        offsets(&self.topic, &[offset])
    }

    pub fn group(&self, name: &str) -> String {
        self.group.replace("{name}", name)
    }

    pub fn arguments(&self) -> [&str; 7] {
        let Self { glob, bootstrap, group, .. } = self;
        [glob, "--bootstrap-server", bootstrap, "--group", group, "--stall-after", "20m"]
    }

    /// A configuration file, of `head` and a query for each pair of a name and one of the jobs.
    pub fn configure(&self, head: &str, queries: &[(&str, &str)]) -> String {
        let mut text = format!(
            "{head}\n[clusters.main]\nbootstrap_server = \"{}\"\n[defaults]\nstall_after = \"20m\"\n",
            self.bootstrap
        );
        for (name, job) in queries {
            let (name, checkpoint) = (Value::from(*name), self.folder.path().join(job));
            let group = self.group(job);
            text += &format!("[queries.{name}]\ncheckpoint = {checkpoint:?}\ngroup = {group:?}\n");
        }
        let file = self.folder.path().join("sync.toml");
        std::fs::write(&file, text).unwrap();
        file.to_str().unwrap().to_owned()
    }
}
