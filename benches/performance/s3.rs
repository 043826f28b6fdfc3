//! The requests that polling S3 takes, counted by a proxy in front of MinIO.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Scale;
use crate::fleet::{Observed, position, topics_for};
use crate::measure::sleep_until;
use crate::support::checkpoint::{COMMIT_FILE, metadata_file, offsets_file};
use crate::support::kafka::Kafka;
use crate::support::proxy::Proxy;
use crate::support::{stack, unique};
use crate::table::{Row, count};

/// Of each kind, idle and busy.
const QUERIES: u64 = 10;
/// The daemon's default.
const POLL: Duration = Duration::from_secs(5);
const POLLS_IN_FIVE_MINUTES: f64 = 60.0;
const POLLS_A_MONTH: f64 = 30.0 * 24.0 * 720.0;
const POLLS_A_BATCH: u64 = 6;

pub fn run(scale: Scale) -> Vec<Row> {
    let (kafka, bucket) = (Kafka::from_env(), Bucket::new());
    let (idle_topic, busy_topic) = (&topics_for(&kafka, 1)[0], &topics_for(&kafka, 1)[0]);
    let plan = |kind: &str, topic: &str, batch: u64| {
        bucket.put(kind, &format!("offsets/{batch}"), || offsets_file(&[&position(topic, batch)]));
    };
    let commit = |kind: &str, batch: u64| {
        bucket.put(kind, &format!("commits/{batch}"), || COMMIT_FILE.into());
    };
    for (kind, topic) in [("idle", idle_topic), ("busy", busy_topic)] {
        bucket.put(kind, "metadata", metadata_file);
        plan(kind, topic, 0);
        commit(kind, 0);
    }
    let proxy = CountingProxy::start(bucket.endpoint.trim_start_matches("http://"));
    let mut command = Observed::command(&kafka, &format!("s3://{}/*", bucket.name));
    command.env("AWS_ENDPOINT_URL", &proxy.endpoint).env("AWS_ALLOW_HTTP", "true");
    command.env("AWS_ACCESS_KEY_ID", stack::var("MINIO_USER"));
    command.env("AWS_SECRET_ACCESS_KEY", stack::var("MINIO_PASSWORD"));
    let mut daemon = Observed::spawn(&mut command);
    daemon.first_sync(2 * QUERIES as usize);
    kafka.produce(busy_topic, &[100; 8]);

    // Five minutes that begin well after the start hold one of anything that comes that often.
    thread::sleep(scale.seconds(60));
    proxy.requests.lock().clear();
    let (started, batches) = (Instant::now(), scale.count(10) as u64);
    let polls = batches * POLLS_A_BATCH;
    for poll in 0..polls {
        bucket.send(|http| {
            http.get(format!("{}/{}?list-type=2&prefix=bare", proxy.endpoint, bucket.name))
        });
        // A batch runs for two polls, so the daemon sees it planned before it sees it finished.
        match poll % POLLS_A_BATCH {
            0 => plan("busy", busy_topic, poll / POLLS_A_BATCH + 1),
            2 => commit("busy", poll / POLLS_A_BATCH + 1),
            _ => {}
        }
        sleep_until(started + POLL * (poll as u32 + 1));
    }
    let [idle, busy, bare] = ["idle", "busy", "bare"].map(|kind| proxy.count(kind));
    for query in 0..QUERIES {
        daemon.acknowledgement(&format!("busy{query}"), batches);
    }

    let a_poll = |requests: u64| requests as f64 / (QUERIES * polls) as f64;
    let (reads, lists) = (a_poll(idle.reads), a_poll(idle.lists));
    let bare_lists = bare.lists as f64 / polls as f64;
    let more = (a_poll(busy.reads + busy.lists) - reads - lists) * POLLS_A_BATCH as f64;
    let a_month = |a_poll: f64| count((a_poll * POLLS_A_MONTH / 100.0).round() as usize * 100);
    vec![
        Row {
            what: "an idle query on S3".into(),
            target: "one GET or HEAD a poll, and one LIST in 5 minutes",
            result: format!(
                "{reads:.2} GET or HEAD a poll, {:.1} LIST in 5 minutes",
                lists * POLLS_IN_FIVE_MINUTES
            ),
            baseline: format!("a LIST each poll: {:.0}", bare_lists * POLLS_IN_FIVE_MINUTES),
            // Polls are spread at random, so their number in the window is not exact.
            is_met: Some(reads < 1.05 && lists * POLLS_IN_FIVE_MINUTES < 1.05),
        },
        Row {
            what: "the same in 30 days, polled every 5 s".into(),
            target: "",
            result: format!("{} GET or HEAD, {} LIST", a_month(reads), a_month(lists)),
            baseline: format!("{} LIST", a_month(bare_lists)),
            is_met: None,
        },
        Row {
            what: "a new batch on S3".into(),
            target: "at most 4 more requests",
            result: format!("{more:.1}"),
            baseline: String::new(),
            is_met: Some(more < 4.05),
        },
    ]
}

/// Open to anyone, so that plain HTTP can fill it.
struct Bucket {
    endpoint: String,
    name: String,
    http: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Bucket {
    fn new() -> Self {
        let name = unique("bench");
        stack::call(&["minio_mc", "mb", &format!("minio/{name}")]);
        stack::call(&["minio_mc", "anonymous", "set", "public", &format!("minio/{name}")]);
        Self {
            endpoint: stack::var("MINIO_ENDPOINT"),
            name,
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    /// Writes a file for each query of a kind.
    fn put(&self, kind: &str, file: &str, content: impl Fn() -> String) {
        for query in 0..QUERIES {
            let url = format!("{}/{}/{kind}{query}/{file}", self.endpoint, self.name);
            self.send(|http| http.put(url).body(content()));
        }
    }

    fn send(&self, request: impl FnOnce(&reqwest::Client) -> reqwest::RequestBuilder) {
        let response = self.runtime.block_on(async { request(&self.http).send().await });
        response.unwrap().error_for_status().unwrap();
    }
}

struct CountingProxy {
    endpoint: String,
    /// The first line of each.
    requests: Arc<Mutex<Vec<String>>>,
    _proxy: Proxy,
}

struct Requests {
    reads: u64,
    lists: u64,
}

impl CountingProxy {
    fn start(server: &str) -> Self {
        let proxy = Proxy::start("127.0.0.1:0", server);
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        proxy.intercept(move |chunk| {
            let text = String::from_utf8_lossy(chunk);
            seen.lock().extend(text.lines().filter(|it| it.ends_with(" HTTP/1.1")).map(Into::into));
            None
        });
        Self { endpoint: format!("http://{}", proxy.address), requests, _proxy: proxy }
    }

    fn count(&self, kind: &str) -> Requests {
        let requests = self.requests.lock();
        let of_kind = requests.iter().filter(|line| line.contains(kind));
        let (lists, reads): (Vec<_>, Vec<_>) = of_kind.partition(|line| line.contains("list-type"));
        Requests { reads: reads.len() as u64, lists: lists.len() as u64 }
    }
}
