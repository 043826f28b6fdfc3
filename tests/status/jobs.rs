//! Topics with records of known timestamps, and checkpoints with batches of known times.

use std::fs::File;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::checkpoint::{Checkpoint, to_json};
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

pub fn plan_at(checkpoint: &Checkpoint, batch: u64, offsets: &Offsets, time: f64) {
    let header = format!(r#"{{"batchWatermarkMs":0,"batchTimestampMs":{:.0}}}"#, time * 1000.0);
    checkpoint.write(&format!("offsets/{batch}"), format!("v1\n{header}\n{}", to_json(offsets)));
}

/// A batch that took ten seconds.
pub fn finish_at(checkpoint: &Checkpoint, batch: u64, offsets: &Offsets, time: f64) {
    plan_at(checkpoint, batch, offsets, time - 10.0);
    checkpoint.commit(batch);
    let commit = File::open(checkpoint.path().join(format!("commits/{batch}"))).unwrap();
    commit.set_modified(UNIX_EPOCH + Duration::from_secs_f64(time)).unwrap();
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
    group: String,
}

impl Fleet {
    pub const NAMES: [&str; 4] = ["damaged", "dead", "behind", "current"];
    pub const STATES: [&str; 4] = ["failing", "stalled", "running", "caught_up"];

    pub fn new() -> Self {
        let (kafka, folder, now) = (Kafka::from_env(), TempDir::new().unwrap(), now());
        let topic = kafka.new_topic(1);
        produce_at(&kafka, &topic, 0, &evenly(now - 2.0 * HOUR, now, 7200));
        let glob = format!("{}/*", folder.path().display());
        let group = format!("{}-{{name}}", unique("fleet"));
        let fleet = Self { folder, topic, glob, bootstrap: kafka.bootstrap, group };
        let [damaged, dead, behind, current] = Self::NAMES.map(|name| fleet.job(name));
        damaged.finish(3, &fleet.at(10));
        damaged.write("offsets/3", "v1\n{");
        finish_at(&dead, 7, &fleet.at(5400), now - 1800.0);
        plan_at(&dead, 8, &fleet.at(5410), now - 1800.0);
        // Three records a second.
        finish_at(&behind, 40, &fleet.at(3600), now);
        plan_at(&behind, 41, &fleet.at(3630), now);
        current.finish(900, &fleet.at(7200));
        fleet
    }

    pub fn job(&self, name: &str) -> Checkpoint {
        Checkpoint::at(self.folder.path().join(name))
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
