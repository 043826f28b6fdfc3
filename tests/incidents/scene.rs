//! One test's topics and checkpoints, and the Spark that runs its jobs.
//!
//! A job is given by its checkpoint's path below the scene's folder, such as `orders/v1`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::kafka::Kafka;
use crate::support::queries::{Driver, source};
use crate::support::spark::Submit;
use crate::support::wait::{PATIENCE, patiently};
use crate::support::{stack, unique};

pub const FIRST_RECORDS: i64 = 10;

pub struct Scene {
    pub kafka: Kafka,
    pub spark: Arc<Driver>,
    pub folder: TempDir,
    /// Of every topic and query.
    pub prefix: String,
}

/// It ends with the last test that uses it.
fn shared_spark() -> Arc<Driver> {
    static SHARED: Mutex<Weak<Driver>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap();
    shared.upgrade().unwrap_or_else(|| {
        let submit = Submit::local().conf("spark.pyspark.python", &stack::var("PANDAS_PYTHON"));
        // Slow jobs sleep in their tasks, and a continuous one keeps a slot for itself.
        let driver = Arc::new(Driver::start(submit, &["--master", "local[24]"]));
        *shared = Arc::downgrade(&driver);
        driver
    })
}

impl Scene {
    pub fn new() -> Self {
        let (kafka, folder) = (Kafka::from_env(), TempDir::new().unwrap());
        Self { kafka, spark: shared_spark(), folder, prefix: unique("scene") }
    }

    /// A job's releases all read one topic.
    pub fn topic(&self, job: &str) -> String {
        format!("{}-{}", self.prefix, job.split('/').next().unwrap())
    }

    /// For a job that reads two.
    pub fn second_topic(&self, job: &str) -> String {
        format!("{}.second", self.topic(job))
    }

    pub fn checkpoint(&self, job: &str) -> PathBuf {
        self.folder.path().join("lake").join(&self.prefix).join(job)
    }

    /// The name that the daemon gives the query.
    pub fn name(&self, job: &str) -> String {
        format!("{}.{}", self.prefix, job.replace('/', "."))
    }

    /// Creates the job's topic, with this many records in each partition.
    pub fn create_topic(&self, job: &str, counts: &[i64]) {
        self.kafka.create_topic(&self.topic(job), counts.len() as i32);
        self.produce(job, counts);
    }

    pub fn produce(&self, job: &str, counts: &[i64]) {
        self.kafka.produce(&self.topic(job), counts);
    }

    /// One record with this payload, and right after it some ordinary ones.
    pub fn produce_special(&self, topic: &str, partition: i32, payload: &str, others: usize) {
        let producer: BaseProducer = self.kafka.client_config().create().unwrap();
        for payload in [payload].into_iter().chain(vec!["record"; others]) {
            send(&producer, topic, partition, payload);
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// An order for `queries.py`. The options in `source` replace the usual ones, and null removes one.
    pub fn order(&self, job: &str, mut order: Value) -> Value {
        let mut options = source(&self.kafka.bootstrap, "subscribe", &self.topic(job));
        let options = options.as_object_mut().unwrap();
        options.extend(order["source"].as_object().cloned().unwrap_or_default());
        options.retain(|_, value| !value.is_null());
        order["source"] = json!(options);
        order["name"] = self.name(job).into();
        order["checkpoint"] = json!(self.checkpoint(job));
        order
    }

    pub fn start(&self, job: &str, order: Value) {
        self.spark.order(&self.order(job, order));
    }

    /// Waits until the job has read what there is, so that no batch is cut off.
    pub fn stop_after(&self, job: &str, records: i64) {
        self.wait_for_records(job, records);
        self.until_it_ends(job, || self.spark.order(&json!({ "name": self.name(job) })));
    }

    /// One run under `availableNow`.
    pub fn run(&self, job: &str, order: Value) {
        self.run_with(job, order, || ());
    }

    pub fn run_with(&self, job: &str, mut order: Value, meanwhile: impl FnOnce()) {
        order["trigger"] = json!({ "availableNow": true });
        self.until_it_ends(job, || {
            self.start(job, order);
            meanwhile();
        });
    }

    fn until_it_ends(&self, job: &str, act: impl FnOnce()) {
        let ends = || self.spark.ends(&self.name(job));
        let before = ends().len();
        act();
        let error = patiently(&format!("{job} to end"), || ends().get(before).cloned());
        assert_eq!(error, Value::Null, "{job}");
    }

    /// Spark's own progress events.
    pub fn batches(&self, job: &str) -> Vec<Value> {
        self.spark.batches(&self.name(job))
    }

    pub fn records_read(&self, job: &str) -> i64 {
        self.spark.records_read(&self.name(job))
    }

    /// Waits until Spark says that the job has read just so many.
    #[track_caller]
    pub fn wait_for_records(&self, job: &str, records: i64) {
        let read = patiently(&format!("{job} to read {records} records"), || {
            Some(self.records_read(job)).filter(|read| *read >= records)
        });
        assert_eq!(read, records, "what {job} has read");
    }

    /// Such as `offsets/0`.
    pub fn wait_for_file(&self, job: &str, file: &str) {
        let path = self.checkpoint(job).join(file);
        patiently(&format!("{file} of {job}"), || path.exists().then_some(()));
    }
}

pub fn send(producer: &BaseProducer, topic: &str, partition: i32, payload: &str) {
    let record = BaseRecord::<(), _>::to(topic).partition(partition).payload(payload);
    producer.send(record).map_err(|(error, _)| error).unwrap();
}
