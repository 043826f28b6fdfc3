//! Many checkpoints, and a daemon whose log tells when the broker acknowledged their batches.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::Value;

use crate::measure::between;
use crate::support::checkpoint::{COMMIT_FILE, Checkpoint};
use crate::support::daemon::{self, Daemon};
use crate::support::kafka::Kafka;
use crate::support::wait::{PATIENCE, eventually};
use crate::support::{Offsets, http, offsets, stack, unique};

pub const PARTITIONS: usize = 8;
const QUERIES_A_TOPIC: usize = 100;

/// Creates topics in one request, and waits only for the last partition of each.
pub fn new_topics(kafka: &Kafka, count: usize, partitions: usize) -> Vec<String> {
    let admin: AdminClient<_> = kafka.client_config().create().unwrap();
    let names: Vec<_> = (0..count).map(|_| unique("topic")).collect();
    let partitions = i32::try_from(partitions).unwrap();
    let new = names.iter().map(|name| NewTopic::new(name, partitions, TopicReplication::Fixed(1)));
    let options = AdminOptions::new().request_timeout(Some(PATIENCE));
    for created in block_on(admin.create_topics(&Vec::from_iter(new), &options)).unwrap() {
        created.unwrap();
    }
    eventually("new topics", || {
        // A client that has once heard "no such partition" keeps to that.
        let client: BaseConsumer = kafka.client_config().create().unwrap();
        let ask = |name| client.fetch_watermarks(name, partitions - 1, Duration::from_secs(2)).ok();
        names.iter().try_for_each(|name| ask(name).map(drop))
    });
    names
}

/// Enough topics for so many queries.
pub fn topics_for(kafka: &Kafka, queries: usize) -> Vec<String> {
    new_topics(kafka, queries.div_ceil(QUERIES_A_TOPIC), PARTITIONS)
}

pub fn topic_of(topics: &[String], query: usize) -> &str {
    &topics[query / QUERIES_A_TOPIC]
}

/// Every partition of a topic at one offset.
pub fn position(topic: &str, offset: u64) -> Offsets {
    offsets(topic, &[offset as i64; PARTITIONS])
}

/// A batch, and the moment just before its commit file appeared.
pub struct Finished {
    pub query: String,
    pub batch: u64,
    pub at: SystemTime,
}

pub fn finish(checkpoint: &Checkpoint, batch: u64, offsets: &Offsets) -> Finished {
    checkpoint.plan(batch, offsets);
    let commits = checkpoint.path().join("commits");
    let (hidden, target) = (commits.join(".tmp"), commits.join(batch.to_string()));
    fs::write(&hidden, COMMIT_FILE).unwrap();
    let at = SystemTime::now();
    fs::rename(hidden, target).unwrap();
    let query = checkpoint.path().file_name().unwrap().display().to_string();
    Finished { query, batch, at }
}

/// Queries that are caught up on empty topics. Batch N takes a query to offset N.
pub struct Fleet {
    folder: PathBuf,
    pub checkpoints: Vec<Checkpoint>,
    topics: Vec<String>,
}

impl Fleet {
    /// The stack deletes the files in the end, when that disturbs no measurement.
    pub fn new(topics: &[String], size: usize) -> Self {
        let folder = stack::dir().join(unique("fleet"));
        let checkpoints = (0..size).map(|query| Checkpoint::at(folder.join(format!("q{query}"))));
        let fleet = Self { checkpoints: checkpoints.collect(), folder, topics: topics.into() };
        (0..size).for_each(|query| drop(fleet.finish(query, 0)));
        fleet
    }

    pub fn finish(&self, query: usize, batch: u64) -> Finished {
        finish(&self.checkpoints[query], batch, &position(topic_of(&self.topics, query), batch))
    }

    /// Gives the first `queries` records to read.
    pub fn feed(&self, kafka: &Kafka, queries: usize, records: u64) {
        std::thread::scope(|scope| {
            for topic in &self.topics[..queries.div_ceil(QUERIES_A_TOPIC)] {
                scope.spawn(move || kafka.produce(topic, &[records as i64; PARTITIONS]));
            }
        });
    }

    pub fn glob(&self) -> String {
        format!("{}/*", self.folder.display())
    }

    /// Starts a daemon, and times it until the broker has acknowledged every query.
    pub fn sync(&self, kafka: &Kafka) -> (Observed, Duration) {
        let mut observed = Observed::start(kafka, &self.glob());
        let took = observed.first_sync(self.checkpoints.len());
        (observed, took)
    }
}

pub struct Observed {
    pub daemon: Daemon,
    started: SystemTime,
    /// The first acknowledgement of each query's batch.
    acknowledged: HashMap<(String, u64), SystemTime>,
    log_read: usize,
}

impl Observed {
    pub fn start(kafka: &Kafka, checkpoint: &str) -> Self {
        Self::spawn(&mut Self::command(kafka, checkpoint))
    }

    pub fn command(kafka: &Kafka, checkpoint: &str) -> Command {
        let mut command = daemon::command(&["run", checkpoint]);
        command.args(["--bootstrap-server", &kafka.bootstrap]);
        command.args(["--group", &format!("{}-{{name}}", unique("daemon"))]);
        command.args(["--log-level", "debug", "--log-format", "json"]);
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        let started = SystemTime::now();
        Self { daemon: Daemon::spawn(command), started, acknowledged: HashMap::new(), log_read: 0 }
    }

    /// Where it listens. It ends in a slash.
    pub fn url(&mut self) -> String {
        let line: Value = serde_json::from_str(&self.daemon.wait_for_log(&["listening"])).unwrap();
        line["url"].as_str().unwrap().into()
    }

    /// Scrapes the metrics every 15 s, as Prometheus does, until the result is dropped.
    pub fn scrape(&mut self) -> mpsc::Sender<()> {
        let (url, (alive, dropped)) = (format!("{}metrics", self.url()), mpsc::channel());
        std::thread::spawn(move || {
            while dropped.recv_timeout(Duration::from_secs(15))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                assert_eq!(http::get(&url).code, 200);
            }
        });
        alive
    }

    pub fn first_sync(&mut self, queries: usize) -> Duration {
        // Parsing the log now would take processor time from the daemon.
        let deadline = Instant::now() + PATIENCE;
        while self.daemon.log().matches("\"syncing\"").count() < queries {
            assert!(self.daemon.is_running() && Instant::now() < deadline, "no first sync");
            sleep(Duration::from_millis(if queries > 1000 { 2000 } else { 200 }));
        }
        self.read_log();
        assert_eq!(self.acknowledged.len(), queries);
        between(self.started, *self.acknowledged.values().max().unwrap())
    }

    /// When the broker acknowledged this batch, or a later one that the daemon sent instead.
    pub fn acknowledgement(&mut self, query: &str, batch: u64) -> SystemTime {
        let find = |this: &Self| {
            (batch..batch + 100).find_map(|it| this.acknowledged.get(&(query.into(), it)).copied())
        };
        find(self).unwrap_or_else(|| {
            eventually(&format!("batch {batch} of {query}"), || {
                self.read_log();
                find(self)
            })
        })
    }

    pub fn delay(&mut self, finished: &Finished) -> Duration {
        between(finished.at, self.acknowledgement(&finished.query, finished.batch))
    }

    fn read_log(&mut self) {
        let log = self.daemon.log();
        let whole = log.rfind('\n').map_or(0, |end| end + 1);
        for line in log[self.log_read..whole].lines().filter(|line| line.contains("\"committed\""))
        {
            let line: Value = serde_json::from_str(line).unwrap();
            let Some(batch) = line["batch"].as_u64() else { continue };
            let query = line["span"]["group"].as_str().unwrap().rsplit('-').next().unwrap().into();
            let at = humantime::parse_rfc3339(line["timestamp"].as_str().unwrap()).unwrap();
            self.acknowledged.entry((query, batch)).or_insert(at);
        }
        self.log_read = whole;
    }
}
