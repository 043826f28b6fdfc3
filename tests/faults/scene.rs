//! Jobs under one glob, a daemon, and what the shipped alerts make of it.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use futures::{StreamExt, stream};
use object_store::ObjectStoreExt;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::prometheus::ask_prometheus;
use crate::support::checkpoint::{Checkpoint, snapshot};
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::Kafka;
use crate::support::proxy::Proxy;
use crate::support::site::Site;
use crate::support::wait::{eventually_eq, eventually_within};
use crate::support::{Offsets, minio, offsets, report, stack, unique};

pub const PARTITIONS: i32 = 3;
/// In each partition. They are dated one a second, up to the moment when the scene was set.
pub const RECORDS: i64 = 10_000;
/// Where each dead job has stood for two hours.
pub const DEAD_AT: i64 = RECORDS - 7200;
/// The monitoring's own alert waits for five minutes, after the trouble has been noticed.
const ALERT_PATIENCE: Duration = Duration::from_mins(15);

pub struct Scene {
    pub kafka: Kafka,
    pub topic: String,
    /// Of the folder, of Prometheus's job, and of the bucket if there is one. Each group is NAME-JOB.
    pub name: String,
    pub first_record_at: SystemTime,
    folder: PathBuf,
}

impl Scene {
    pub fn on(kafka: Kafka) -> Self {
        let topic = kafka.new_topic(PARTITIONS);
        Self::with_topic(kafka, topic)
    }

    pub fn with_topic(kafka: Kafka, topic: String) -> Self {
        let first_record_at = kafka.produce_history(&topic, PARTITIONS, RECORDS);
        let name = unique("scene");
        Self { folder: stack::dir().join(&name), kafka, topic, name, first_record_at }
    }

    pub fn at(&self, offset: i64) -> Offsets {
        offsets(&self.topic, &[offset; PARTITIONS as usize])
    }

    pub fn group(&self, job: &str) -> String {
        format!("{}-{job}", self.name)
    }

    /// It has just finished batch 0.
    pub fn job(&self, name: &str, offsets: &Offsets) -> Checkpoint {
        let checkpoint = Checkpoint::at(self.folder.join(name));
        checkpoint.finish(0, offsets);
        checkpoint
    }

    /// Jobs named dead-0 and so on, which died in a batch.
    pub fn dead_jobs(&self, count: usize) {
        for job in 0..count {
            let checkpoint = Checkpoint::at(self.folder.join(format!("dead-{job}")));
            for (batch, offset) in (0..).zip([DEAD_AT - 20, DEAD_AT - 10, DEAD_AT]) {
                let ago = Duration::from_secs((RECORDS - offset) as u64);
                checkpoint.finish_ago(batch, &self.at(offset), ago);
            }
            checkpoint.plan_ago(3, &self.at(DEAD_AT + 10), Duration::from_secs(7190));
        }
    }

    /// `more` follows the keys of the cluster's table.
    pub fn command(&self, bootstrap: &str, more: &str) -> Command {
        self.command_for(&self.folder.display().to_string(), bootstrap, more)
    }

    /// Copies the jobs to S3, which the daemon then reaches through `store`. That dates every file
    /// anew, so the dead jobs get a `stall_after` in place of their age.
    pub fn command_on_s3(&self, store: &Proxy) -> Command {
        let (login, bucket) = (minio::new_bucket(&self.name), minio::writer(&self.name));
        let files = snapshot(&self.folder).into_iter().filter(|(path, _)| path.is_file());
        let copy = stream::iter(files).for_each_concurrent(8, async |(path, (_, bytes))| {
            let key = path.strip_prefix(&self.folder).unwrap().to_str().unwrap();
            bucket.put(&key.into(), bytes.into()).await.unwrap();
        });
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(copy);
        let url = format!("s3a://{}", self.name);
        let more = format!(
            "[defaults]\nstall_after = '2m'\n\
             [stores.s3]\nurl = '{url}'\nendpoint = 'http://{}'\n{login}",
            store.address
        );
        self.command_for(&url, &self.kafka.bootstrap, &more)
    }

    fn command_for(&self, root: &str, bootstrap: &str, more: &str) -> Command {
        let config = self.folder.with_extension("toml");
        let text = format!(
            "[queries.all]\ncheckpoint = '{root}/*'\ngroup = '{}'\nlabels.team = 'orders'\n\
             [clusters.main]\nbootstrap_server = '{bootstrap}'\n{more}",
            self.group("{name}")
        );
        std::fs::write(&config, text).unwrap();
        daemon::command(&["run", "--config", config.to_str().unwrap()])
    }

    pub fn watch(&self, mut command: Command) -> Watched {
        self.scrape(Site::of(Daemon::spawn(command.args(["--listen", "127.0.0.1:0"]))))
    }

    pub fn scrape(&self, site: Site) -> Watched {
        // The stack's own second is too short for a debug build with a thousand queries.
        let labels =
            json!({ "job": self.name, "__scrape_interval__": "10s", "__scrape_timeout__": "10s" });
        let _target =
            NamedTempFile::with_suffix_in(".json", stack::var("PROMETHEUS_TARGETS")).unwrap();
        let targets = json!([{ "targets": [site.address], "labels": labels }]);
        std::fs::write(&_target, targets.to_string()).unwrap();
        Watched { site, job: self.name.clone(), started: Instant::now(), _target }
    }
}

/// A daemon that Prometheus scrapes.
pub struct Watched {
    pub site: Site,
    job: String,
    started: Instant,
    _target: NamedTempFile,
}

impl Watched {
    pub fn query(&self, name: &str) -> Value {
        self.site.wait_for(name, |query| query["name"] == name)
    }

    /// Waits until Prometheus knows that so many dead jobs are stalled, and returns that moment.
    pub fn wait_for_stalls(&self, count: usize) -> Instant {
        self.wait_for("spark_offset_sync_query_state", "query=~'dead-.*', state='stalled'", count);
        Instant::now()
    }

    /// Each dead job pages. Since `stalled_at`, no scrape has shown one in another state.
    #[track_caller]
    pub fn expect_lasting_pages(&self, count: usize, stalled_at: Instant) {
        let page = "alertname='SparkJobStalled', alertstate='firing', team='orders'";
        self.wait_for("ALERTS", &format!("{page}, query=~'dead-.*'"), count);
        let other_state = "query=~'dead-.*', state!='stalled'";
        self.expect_none("spark_offset_sync_query_state", other_state, stalled_at);
        // Its value is the time at which the alert began.
        let began = self.series("ALERTS_FOR_STATE", "alertname='SparkJobStalled'");
        let firing = format!("{began} and ignoring (alertstate) {}", self.series("ALERTS", page));
        let ended = ask_prometheus(&format!("changes(({firing})[30m:5s]) > 0"));
        assert!(ended.is_empty(), "{} pages ended, such as {}", ended.len(), ended[0]);
        self.expect_none("ALERTS", "alertname=~'SparkJob.*', query!~'dead-.*'", self.started);
    }

    /// The monitoring's own alert fires with this reason, for the jobs' team.
    #[track_caller]
    pub fn wait_for_own_alert(&self, reason: &str) {
        let alert = "alertname='SparkOffsetSyncFailing', alertstate='firing', team='orders'";
        self.wait_for("ALERTS", &format!("{alert}, reason='{reason}'"), 1);
        report(&format!("{reason} fired {:.0?} after the daemon's start", self.started.elapsed()));
    }

    /// No such series has been there since then.
    #[track_caller]
    pub fn expect_none(&self, metric: &str, labels: &str, since: Instant) {
        let (series, seconds) = (self.series(metric, labels), since.elapsed().as_secs().max(1));
        let found = ask_prometheus(&format!("last_over_time({series}[{seconds}s])"));
        assert!(found.is_empty(), "{} series, such as {}", found.len(), found[0]);
    }

    #[track_caller]
    pub fn wait_for(&self, metric: &str, labels: &str, count: usize) {
        let series = self.series(metric, labels);
        eventually_within(ALERT_PATIENCE, &format!("{count} of {series}"), || {
            // Several tests poll at once.
            std::thread::sleep(Duration::from_secs(1));
            (ask_prometheus(&series).len() == count).then_some(())
        });
    }

    /// Waits until a job that stands at `finished` shows every figure right.
    #[track_caller]
    pub fn expect_figures(&self, scene: &Scene, name: &str, state: &str, finished: i64) {
        const RETENTION: f64 = 7.0 * 86_400.0;
        let wrong_query = || {
            let query = self.query(name);
            let age = scene.first_record_at.elapsed().unwrap().as_secs_f64() - finished as f64;
            let is_right = |it: &Value, partitions: i64| {
                // A search by time is right to a hundredth of the age.
                let is_near = |key: &str, seconds: f64| {
                    it[key].as_f64().is_some_and(|it| (it - seconds).abs() < 5.0 + age / 100.0)
                };
                it["lag_records"] == partitions * (RECORDS - finished)
                    && it["retention_margin_records"] == finished
                    && it["lost_records"] == 0
                    && is_near("lag_seconds", age)
                    && is_near("retention_margin_seconds", RETENTION - age)
                    && is_near("time_to_loss_seconds", RETENTION - age)
            };
            let is_right_row = |row: &&Value| {
                let offsets = ["earliest", "finished", "latest"].map(|key| row[key].as_i64());
                offsets == [0, finished, RECORDS].map(Some) && is_right(row, 1)
            };
            let rows = query["partitions"].as_array().unwrap().iter().filter(is_right_row).count();
            let is_whole = rows == PARTITIONS as usize && is_right(&query, PARTITIONS.into());
            let is_sound = query["problem"].is_null() && query["warnings"][0].is_null();
            Some(query).filter(|it| !(is_whole && is_sound && it["state"] == state))
        };
        eventually_eq(&format!("every figure of {name} at offset {finished}"), &None, wrong_query);
    }

    fn series(&self, metric: &str, labels: &str) -> String {
        format!("{metric}{{job='{}', {labels}}}", self.job)
    }
}
