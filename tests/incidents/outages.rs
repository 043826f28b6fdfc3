//! Jobs that die, hang or are overtaken, beside healthy ones that look like them.

use rdkafka::producer::{BaseProducer, Producer};
use serde_json::{Value, json};

use crate::scene::{FIRST_RECORDS, Scene, send};
use crate::support::queries::Driver;
use crate::support::spark::Submit;
use crate::support::wait::{PATIENCE, eventually_eq, patiently};
use crate::views::{Verdict, Views, caught_up, running, stalled};

/// These run in a driver that is killed.
const DOOMED: [&str; 3] = ["killed", "grown-stopped", "overtaken"];
/// These die of a record.
const FRAGILE: [&str; 3] = ["poisoned", "grown-poisoned", "pattern"];
const STURDY: [&str; 4] = ["grown-running", "assigned", "blocked", "continuous"];

/// Its lag is a transaction's marker.
const CONTINUOUS: Verdict = Verdict { lag: 1, ..caught_up("continuous") };
const VERDICTS: [Verdict; 10] = [
    stalled("killed", 40, "not_running"),
    stalled("poisoned", 7, "in_batch"),
    caught_up("grown-running"),
    stalled("grown-poisoned", 301, "in_batch"),
    stalled("grown-stopped", 1000, "not_running").warns("partitions_added"),
    caught_up("assigned"),
    stalled("pattern", 1000, "in_batch"),
    stalled("overtaken", 150, "not_running").warns("records_lost"),
    running("blocked", 30).warns("open_transaction"),
    CONTINUOUS,
];

#[test]
fn every_view_tells_each_outage_right_and_then_its_end() {
    let scene = Scene::new();
    for job in DOOMED.into_iter().chain(FRAGILE).chain(STURDY) {
        match job {
            "continuous" => {
                scene.create_topic(job, &[0]);
                begin_transaction(&scene, job, FIRST_RECORDS).commit_transaction(PATIENCE).unwrap();
            }
            "assigned" => scene.create_topic(job, &[FIRST_RECORDS, 500]),
            _ => scene.create_topic(job, &[FIRST_RECORDS]),
        }
    }
    let doomed = Driver::start(Submit::local(), &[]);
    read_first_records(&scene, &doomed, &DOOMED);
    doomed.spark.kill();
    read_first_records(&scene, &scene.spark, &[&FRAGILE[..], &STURDY].concat());
    // By default, a new job's batch may take ten minutes.
    let views = Views::start(&scene, "stall_after = '1m'");
    views.wait_for(&DOOMED.map(caught_up));
    let transaction = cause_trouble(&scene);

    let views = views.expect(&VERDICTS);
    let range = format!("topic {} partition 0 offsets 10 to 109", scene.topic("overtaken"));
    assert_eq!(views.log("overtaken", &format!("deleted unfinished records: {range}")).len(), 1);
    assert!(views.run(&["check"]).stdout.contains(&range));

    let read_before = VERDICTS.map(|it| scene.records_read(it.job));
    transaction.commit_transaction(PATIENCE).unwrap();
    DOOMED.into_iter().chain(FRAGILE).for_each(|job| scene.start(job, order(&scene, job, false)));
    let lost = |it: &Verdict| if it.job == "overtaken" { 100 } else { 0 };
    for (it, before) in VERDICTS.iter().zip(read_before).filter(|(it, _)| **it != CONTINUOUS) {
        scene.wait_for_records(it.job, before + it.lag - lost(it));
    }
    let recovered = VERDICTS.map(|it| if it == CONTINUOUS { it } else { caught_up(it.job) });
    views.wait_for(&recovered);
    views.assert_all_agree(&recovered);
    for it in VERDICTS.iter().filter(|it| it.cause.is_some()) {
        let [recovery] = &views.log(it.job, "no longer stalled")[..] else { panic!("{it:?}") };
        assert!(recovery.contains(&format!("backlog={}", it.lag)), "{recovery}");
        assert_eq!(views.metric(it.job, "lost_records_total"), Some(lost(it) as f64), "{it:?}");
    }
}

fn read_first_records(scene: &Scene, driver: &Driver, jobs: &[&str]) {
    for job in jobs {
        driver.order(&scene.order(job, order(scene, job, FRAGILE.contains(job))));
    }
    for job in jobs {
        let commits = scene.checkpoint(job).join("commits");
        patiently(&format!("{job} to read its first records"), || {
            let has_read =
                *job == "continuous" || driver.records_read(&scene.name(job)) == FIRST_RECORDS;
            (has_read && commits.read_dir().is_ok_and(|files| files.count() > 0)).then_some(())
        });
    }
}

fn order(scene: &Scene, job: &str, fails_on_poison: bool) -> Value {
    let topic = scene.topic(job);
    let mut source = match job {
        "assigned" => json!({ "subscribe": null, "assign": json!({ topic: [0] }).to_string() }),
        "pattern" => json!({ "subscribe": null, "subscribePattern": format!("{topic}.*") }),
        _ => json!({}),
    };
    source["failOnDataLoss"] = "false".into();
    source["kafka.isolation.level"] = "read_committed".into();
    let mut order = json!({ "source": source, "fails_on_poison": fails_on_poison });
    if job == "continuous" {
        order["trigger"] = json!({ "continuous": "2 seconds" });
    }
    order
}

/// Returns the transaction that blocks a job.
fn cause_trouble(scene: &Scene) -> BaseProducer {
    let Scene { kafka, .. } = scene;
    let grow = |job, counts: &[i64]| {
        kafka.grow_topic(&scene.topic(job), 3);
        scene.produce(job, counts);
    };
    scene.produce("killed", &[40]);
    grow("grown-stopped", &[0, 600, 400]);

    let overtaken = scene.topic("overtaken");
    scene.produce("overtaken", &[100]);
    kafka.set_retention(&overtaken, "1000");
    eventually_eq("retention to delete the log", &(110, 110), || kafka.log_range(&overtaken, 0));
    kafka.set_retention(&overtaken, "86400000");
    scene.produce("overtaken", &[50]);

    scene.produce_special(&scene.topic("poisoned"), 0, "poison", 6);
    grow("grown-running", &[0, 20, 20]);
    grow("grown-poisoned", &[]);
    scene.produce_special(&scene.topic("grown-poisoned"), 2, "poison", 300);
    kafka.create_topic(&scene.second_topic("pattern"), 1);
    scene.produce_special(&scene.second_topic("pattern"), 0, "poison", 999);
    begin_transaction(scene, "blocked", 30)
}

fn begin_transaction(scene: &Scene, job: &str, records: i64) -> BaseProducer {
    let mut config = scene.kafka.client_config();
    config.set("transactional.id", scene.topic(job)).set("transaction.timeout.ms", "900000");
    let producer: BaseProducer = config.create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    producer.begin_transaction().unwrap();
    (0..records).for_each(|_| send(&producer, &scene.topic(job), 0, "record"));
    producer.flush(PATIENCE).unwrap();
    producer
}
