//! Moving a job to a new checkpoint with `inspect --format starting-offsets`.

use serde_json::json;

use crate::support::checkpoint::Checkpoint;
use crate::support::daemon;
use crate::support::kafka::Kafka;
use crate::support::queries::{Driver, source};
use crate::support::spark::Submit;
use crate::support::wait::{eventually, eventually_eq};

#[test]
fn spark_reads_on_from_the_starting_offsets_after_partitions_were_added() {
    let kafka = Kafka::from_env();
    let topic = kafka.new_topic(2);
    let [old, unchecked, new] = ["old", "unchecked", "new"].map(Checkpoint::absent);
    let driver = Driver::start(Submit::local(), &[]);
    let start = |driver: &Driver, name: &str, checkpoint: &Checkpoint, offsets: &str| {
        let mut source = source(&kafka.bootstrap, "subscribe", &topic);
        source["startingOffsets"] = offsets.into();
        driver
            .order(&json!({ "name": name, "source": source, "checkpoint": checkpoint.location() }));
    };
    let starting_offsets = |flags: &[&str]| {
        let command = ["inspect", old.location(), "--format", "starting-offsets"];
        daemon::run(&[&command[..], flags].concat()).expect_code(0).stdout
    };

    kafka.produce(&topic, &[7, 3]);
    start(&driver, "old", &old, "earliest");
    eventually_eq("the records of the old job", &10, || driver.records_read("old"));
    driver.order(&json!({ "name": "old" }));
    driver.wait_for_orders();
    // The last partition stays empty, and Spark demands it all the same.
    kafka.grow_topic(&topic, 4);
    kafka.produce(&topic, &[1, 20, 300]);

    start(&driver, "unchecked", &unchecked, &starting_offsets(&[]));
    eventually("Spark to refuse offsets that lack a partition", || {
        driver.spark.log().contains("must specify all TopicPartitions").then_some(())
    });

    start(&driver, "new", &new, &starting_offsets(&["--bootstrap-server", &kafka.bootstrap]));
    eventually_eq("each record that the old job had not read", &321, || driver.records_read("new"));
    assert_eq!(driver.records_read("unchecked"), 0);
}
