//! The jobs, and what happens to each.

use std::collections::BTreeMap;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::kafka::Kafka;
use crate::support::queries::{Driver, source};
use crate::support::spark::Submit;
use crate::support::wait::{PATIENCE, eventually, eventually_eq};
use crate::support::{Offsets, offsets, unique};

/// These run in a driver that is killed.
const DOOMED: [&str; 3] = ["killed", "grown-stopped", "overtaken"];
/// These die of a record.
const FRAGILE: [&str; 3] = ["poisoned", "grown-poisoned", "pattern"];
const STURDY: [&str; 4] = ["grown-running", "assigned", "blocked", "continuous"];
const FIRST_RECORDS: i64 = 10;

pub struct Stage {
    pub kafka: Kafka,
    pub folder: TempDir,
    /// Of every topic and group.
    pub prefix: String,
    driver: Option<Driver>,
    transactions: BTreeMap<&'static str, BaseProducer>,
}

impl Stage {
    pub fn new() -> Self {
        let (kafka, folder) = (Kafka::from_env(), TempDir::new().unwrap());
        let mut stage = Self {
            kafka,
            folder,
            prefix: unique("incident"),
            driver: None,
            transactions: BTreeMap::new(),
        };
        for job in DOOMED.into_iter().chain(FRAGILE).chain(STURDY) {
            stage.kafka.create_topic(&stage.topic(job), if job == "assigned" { 2 } else { 1 });
            match job {
                "continuous" => stage
                    .begin_transaction(job, FIRST_RECORDS)
                    .commit_transaction(PATIENCE)
                    .unwrap(),
                "assigned" => stage.kafka.produce(&stage.topic(job), &[FIRST_RECORDS, 500]),
                _ => stage.kafka.produce(&stage.topic(job), &[FIRST_RECORDS]),
            }
        }
        stage
    }

    pub fn topic(&self, job: &str) -> String {
        format!("{}-{job}", self.prefix)
    }

    /// Every partition that the job could have a claim on.
    pub fn partitions(&self, job: &str) -> Offsets {
        offsets(&self.topic(job), &[0; 3])
            .into_iter()
            .chain(offsets(&format!("{}.new", self.topic(job)), &[0; 3]))
            .collect()
    }

    pub fn records_read(&self, job: &str) -> i64 {
        self.driver.as_ref().unwrap().records_read(job)
    }

    pub fn act(&mut self) {
        self.run_driver(&DOOMED).spark.kill();
        self.kafka.produce(&self.topic("killed"), &[40]);
        self.grow("grown-stopped", &[0, 600, 400]);
        let overtaken = self.topic("overtaken");
        self.kafka.produce(&overtaken, &[100]);
        self.kafka.set_retention(&overtaken, "1000");
        eventually_eq("retention to delete the log", &(110, 110), || {
            self.kafka.log_range(&overtaken, 0)
        });
        self.kafka.set_retention(&overtaken, "86400000");

        self.driver = Some(self.run_driver(&[&FRAGILE[..], &STURDY].concat()));
        self.kafka.produce(&overtaken, &[50]);
        self.poison(&self.topic("poisoned"), 0, 6);
        self.grow("grown-running", &[0, 20, 20]);
        eventually_eq("the job to take up its partitions", &50, || {
            self.records_read("grown-running")
        });
        self.grow("grown-poisoned", &[]);
        self.poison(&self.topic("grown-poisoned"), 2, 300);
        let new_topic = format!("{}.new", self.topic("pattern"));
        self.kafka.create_topic(&new_topic, 1);
        self.poison(&new_topic, 0, 999);
        let open = self.begin_transaction("blocked", 30);
        self.transactions.insert("blocked", open);
    }

    /// Restarts every job that is down, without its weakness, and ends the transaction.
    pub fn repair(&mut self) {
        self.transactions["blocked"].commit_transaction(PATIENCE).unwrap();
        for job in DOOMED.into_iter().chain(FRAGILE) {
            let order = self.order(job, false);
            self.driver.as_mut().unwrap().order(&order);
        }
    }

    fn run_driver(&self, jobs: &[&str]) -> Driver {
        // A continuous query keeps a slot for itself.
        let mut driver = Driver::start(Submit::local(), &["--master", "local[4]"]);
        jobs.iter().for_each(|job| driver.order(&self.order(job, FRAGILE.contains(job))));
        driver.wait_for_orders();
        for job in jobs {
            let first_commit = self.folder.path().join(job).join("commits");
            eventually(&format!("{job} to read its first records"), || {
                let has_read = *job == "continuous" || driver.records_read(job) == FIRST_RECORDS;
                (has_read && first_commit.read_dir().is_ok_and(|files| files.count() > 0))
                    .then_some(())
            });
        }
        driver
    }

    fn order(&self, job: &str, fails_on_poison: bool) -> Value {
        let (bootstrap, topic) = (&self.kafka.bootstrap, self.topic(job));
        let mut source = match job {
            "assigned" => source(bootstrap, "assign", &json!({ topic: [0] }).to_string()),
            "pattern" => source(bootstrap, "subscribePattern", &format!("{topic}.*")),
            _ => source(bootstrap, "subscribe", &topic),
        };
        source["failOnDataLoss"] = "false".into();
        source["kafka.isolation.level"] = "read_committed".into();
        let mut order = json!({ "name": job, "source": source, "checkpoint": self.folder.path().join(job), "fails_on_poison": fails_on_poison });
        if job == "continuous" {
            order["trigger"] = json!({ "continuous": "2 seconds" });
        }
        order
    }

    fn grow(&self, job: &str, counts: &[i64]) {
        self.kafka.grow_topic(&self.topic(job), 3);
        self.kafka.produce(&self.topic(job), counts);
    }

    /// The poison comes first, so the job gets none of the others.
    fn poison(&self, topic: &str, partition: i32, others: usize) {
        let producer: BaseProducer = self.kafka.client_config().create().unwrap();
        for payload in ["poison"].into_iter().chain(vec!["record"; others]) {
            send(&producer, topic, partition, payload);
        }
        producer.flush(PATIENCE).unwrap();
    }

    fn begin_transaction(&mut self, job: &str, records: i64) -> BaseProducer {
        let mut config = self.kafka.client_config();
        config.set("transactional.id", self.topic(job)).set("transaction.timeout.ms", "900000");
        let producer: BaseProducer = config.create().unwrap();
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        (0..records).for_each(|_| send(&producer, &self.topic(job), 0, "record"));
        producer.flush(PATIENCE).unwrap();
        producer
    }
}

fn send(producer: &BaseProducer, topic: &str, partition: i32, payload: &str) {
    let record = BaseRecord::<(), _>::to(topic).partition(partition).payload(payload);
    producer.send(record).map_err(|(error, _)| error).unwrap();
}
