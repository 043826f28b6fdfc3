//! A healthy and a lagging job on a real broker with tiered storage, beside a consumer of old data.

use std::fs;
use std::thread::{self, sleep};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use futures::executor::block_on;
use rdkafka::Message;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;

use crate::support::checkpoint::Checkpoint;
use crate::support::kafka::{Kafka, partition_list};
use crate::support::site::Site;
use crate::support::wait::{PATIENCE, eventually_within};
use crate::support::{offsets, report, stack, unique};

const PARTITIONS: usize = 200;
const MINUTE: i64 = 60_000;
const TICK: Duration = Duration::from_secs(3);

/// In milliseconds since 1970, as all times here.
fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// A tiered topic, and the timestamp of each record in each of its partitions.
struct Topic {
    name: String,
    times: Vec<Vec<i64>>,
    producer: BaseProducer,
}

impl Topic {
    /// Each partition gets an old segment with these timestamps, and one recent record after it.
    fn new(kafka: &Kafka, partitions: usize, old_times: &[i64]) -> Self {
        let name = unique("tiered");
        let topic = NewTopic::new(&name, partitions as i32, TopicReplication::Fixed(1))
            .set("remote.storage.enable", "true")
            .set("local.retention.ms", "1200000")
            .set("segment.ms", "1200000")
            .set("segment.index.bytes", "4096");
        let admin: AdminClient<_> = kafka.client_config().create().unwrap();
        let options = AdminOptions::new().request_timeout(Some(PATIENCE));
        block_on(admin.create_topics([&topic], &options)).unwrap().remove(0).unwrap();
        let mut config = kafka.client_config();
        // Records that are sent together must stay in one batch, since a late batch begins a segment.
        let producer =
            config.set("linger.ms", "60000").set("enable.idempotence", "true").create().unwrap();
        let mut topic = Self { name, times: vec![Vec::new(); partitions], producer };
        topic.append(|_| true, old_times);
        topic.append(|_| true, &[millis(SystemTime::now())]);
        topic
    }

    fn append(&mut self, is_chosen: impl Fn(usize) -> bool, times: &[i64]) {
        for (partition, known) in self.times.iter_mut().enumerate().filter(|it| is_chosen(it.0)) {
            for &time in times {
                let record = BaseRecord::<(), _>::to(&self.name).partition(partition as i32);
                self.producer
                    .send(record.payload("record").timestamp(time))
                    .map_err(|it| it.0)
                    .unwrap();
            }
            known.extend(times);
        }
        self.producer.flush(PATIENCE).unwrap();
    }

    fn wait_until_the_old_segments_are_remote_only(&self) {
        let data = stack::dir().join("kafka.data");
        let first = |partition| data.join(format!("{}-{partition}/{:020}.log", self.name, 0));
        eventually_within(3 * PATIENCE, "the old segments to leave the broker's disk", || {
            (0..self.times.len()).all(|it| !fs::exists(first(it)).unwrap()).then_some(())
        });
    }

    /// Each partition's offset of the first record from this time on.
    fn offsets_at(&self, time: i64) -> Vec<i64> {
        self.times.iter().map(|times| times.partition_point(|it| *it < time) as i64).collect()
    }

    /// For each partition on which records wait, the true age in seconds and the one that is shown.
    fn ages(&self, report: &Value) -> Vec<(f64, Option<f64>)> {
        let now = millis(humantime::parse_rfc3339(report["time"].as_str().unwrap()).unwrap());
        let queries = report["queries"].as_array().unwrap().iter();
        let partitions = queries.flat_map(|query| query["partitions"].as_array().unwrap());
        let waiting = partitions
            .filter(|it| it["topic"] == *self.name && it["lag_records"].as_i64() > Some(0));
        let ages = waiting.map(|it| {
            let [partition, offset] =
                ["partition", "finished"].map(|key| it[key].as_u64().unwrap() as usize);
            ((now - self.times[partition][offset]) as f64 / 1000.0, it["lag_seconds"].as_f64())
        });
        ages.collect()
    }
}

/// Reads the topic's first record over and over. Gives how long each read took, sorted.
fn read_old_data(kafka: &Kafka, topic: &str, goes_on: impl Fn(usize) -> bool) -> Vec<Duration> {
    let mut took = Vec::new();
    while goes_on(took.len()) {
        let consumer: BaseConsumer = kafka.client_config().set("group.id", topic).create().unwrap();
        consumer.fetch_watermarks(topic, 0, PATIENCE).unwrap();
        let started = Instant::now();
        consumer.assign(&partition_list(&offsets(topic, &[0]))).unwrap();
        assert_eq!(consumer.poll(PATIENCE).expect("a record").unwrap().offset(), 0);
        took.push(started.elapsed());
        drop(consumer);
        sleep(Duration::from_secs(1));
    }
    took.sort();
    took
}

fn describe(took: &[Duration]) -> String {
    format!(
        "{} reads, median {:.0?}, longest {:.0?}",
        took.len(),
        took[took.len() / 2],
        took[took.len() - 1]
    )
}

/// How the ages that were shown compare with the truth.
#[derive(Default)]
struct Tally {
    shown: usize,
    unknown: usize,
    worst_error: f64,
}

impl Tally {
    fn add(&mut self, ages: Vec<(f64, Option<f64>)>) {
        for (truth, shown) in ages {
            *if shown.is_some() { &mut self.shown } else { &mut self.unknown } += 1;
            self.worst_error =
                self.worst_error.max(shown.map_or(0.0, |shown| (shown - truth).abs()));
        }
    }
}

#[test]
fn a_healthy_and_a_lagging_job_do_no_harm_to_tiered_storage() {
    let seconds = std::env::var("TIERED_SECONDS").map_or(300, |seconds| seconds.parse().unwrap());
    let (kafka, start) = (Kafka::from_env(), millis(SystemTime::now()));
    // Five minutes of a record every ten seconds, and then a burst, so that no guess is right at once.
    let uneven =
        |minute| (0..30).chain([30; 10]).map(move |n| start - minute * MINUTE + n * 10_000);
    let old_times: Vec<_> = [70, 64, 58, 52].into_iter().flat_map(uneven).collect();
    let mut healthy = Topic::new(&kafka, PARTITIONS, &old_times[..10]);
    let lagging = Topic::new(&kafka, PARTITIONS, &old_times);
    let archive = Topic::new(&kafka, 1, &old_times);
    for topic in [&healthy, &lagging, &archive] {
        topic.wait_until_the_old_segments_are_remote_only();
    }
    let alone = read_old_data(&kafka, &archive.name, |reads| reads < 10);

    let jobs = ["healthy", "lagging"].map(|name| Checkpoint::new(&unique(name)));
    let log_before = stack::log("kafka").len();
    let site = Site::start(&[
        jobs[0].location(),
        jobs[1].location(),
        "--bootstrap-server",
        &kafka.bootstrap,
    ]);
    let mut tallies = [Tally::default(), Tally::default()];
    let end = Instant::now() + Duration::from_secs(seconds);
    let beside = thread::scope(|scope| {
        let reader = scope.spawn(|| read_old_data(&kafka, &archive.name, |_| Instant::now() < end));
        for batch in (0..).take_while(|_| Instant::now() < end) {
            let now = millis(SystemTime::now());
            // Each partition has a lull after each record, so it catches up again and again.
            healthy.append(|partition| (partition as u64 + batch).is_multiple_of(5), &[now]);
            let finished = healthy.offsets_at(start.max(now - 5000));
            jobs[0].finish(batch, &offsets(&healthy.name, &finished));
            jobs[1].finish(batch, &offsets(&lagging.name, &lagging.offsets_at(now - 60 * MINUTE)));
            sleep(TICK);
            let report = site.get("/api/v1/queries").json();
            tallies[0].add(healthy.ages(&report));
            tallies[1].add(lagging.ages(&report));
        }
        reader.join().unwrap()
    });

    let log = stack::log("kafka").split_off(log_before);
    let lines_with =
        |text: &str| log.lines().filter(|line| line.contains(text)).collect::<Vec<_>>();
    let reads = |topic: &Topic| lines_with(&format!("REMOTE READ of {}", topic.name)).len();
    let open = lines_with("REMOTE READ")
        .into_iter()
        .map(|line| line.rsplit(' ').next()?.parse::<u32>().ok());
    let errors = [lines_with(" ERROR "), lines_with("Exception")].concat();
    report(&format!(
        "in {seconds} s: {} error lines; {} remote reads for the healthy job and {} for the lagging one, at most {} at once",
        errors.len(),
        reads(&healthy),
        reads(&lagging),
        open.max().flatten().unwrap()
    ));
    report(&format!(
        "a consumer of old data: {} alone; {} beside the daemon",
        describe(&alone),
        describe(&beside)
    ));
    for (name, Tally { shown, unknown, worst_error }) in ["healthy", "lagging"].iter().zip(&tallies)
    {
        report(&format!(
            "the {name} job: {shown} ages shown, at worst {worst_error:.1} s off, and {unknown} unknown"
        ));
    }

    assert!(errors.is_empty(), "{:#?}", &errors[..errors.len().min(10)]);
    assert_eq!(reads(&healthy) + lines_with(&format!("REMOTE INDEX of {}", healthy.name)).len(), 0);
    assert!(reads(&lagging) > 0, "the lagging job's records were not remote");
    assert!(tallies.iter().all(|tally| tally.shown > tally.unknown));
    // The first pass shows its figures late. After it, an age is withdrawn before it is a tenth off.
    assert!(tallies[0].worst_error < 120.0 && tallies[1].worst_error < 360.0);
    assert_eq!(site.daemon.lines_with(&["WARN"]), [""; 0]);
}
