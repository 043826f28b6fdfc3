//! Real Spark writes to HDFS and to MinIO at once, while NameNodes fail.

use super::Cluster;
use crate::rig::{Kind, Place, Run};
use crate::support::kafka::Kafka;
use crate::support::spark::Submit;
use crate::support::{offsets, stack, unique};

#[test]
fn spark_is_followed_on_hdfs_and_minio_through_a_killed_and_a_frozen_namenode() {
    let cluster = Cluster::start("hdfs_ha_start");
    let (kafka, bucket) = (Kafka::from_env(), Place::new(Kind::S3));
    let topic = kafka.new_topic(2);
    let names = [unique("on-hdfs"), unique("on-s3")];
    let roots = [format!("hdfs://{}/jobs", cluster.name), bucket.url.clone()];
    let checkpoints = [0, 1].map(|store| format!("{}/{}", roots[store], names[store]));
    let groups = names.each_ref().map(|name| kafka.group(&format!("spark-{name}")));

    let queries = format!(
        "[queries.hdfs]\ncheckpoint = '{}/*'\n[queries.s3]\ncheckpoint = '{}/*'",
        roots[0], roots[1]
    );
    let hdfs = "[stores.hdfs]\nurl = 'hdfs://'\nuser = 'reader'\ntimeout = '5s'";
    let run = Run::new(&[&queries, &bucket.table(), hdfs]).env("HADOOP_CONF_DIR", cluster.conf());
    let mut daemon = run.start();
    let spark = Submit::local()
        .minio()
        .conf("spark.sql.streaming.minBatchesToRetain", "2")
        .env("HADOOP_CONF_DIR", &cluster.conf())
        .env("HADOOP_USER_NAME", "hdfs")
        .start(&topic, &[&checkpoints[0], &checkpoints[1]]);

    let mut rounds = 0;
    let mut round = || {
        rounds += 1;
        kafka.produce(&topic, &[3, 5]);
        let end = offsets(&topic, &[3 * rounds, 5 * rounds]);
        for (checkpoint, group) in checkpoints.iter().zip(&groups) {
            spark.wait_for(checkpoint, &end);
            group.wait_for(&end);
        }
        end
    };
    round();
    round();

    let [nn1, nn2] = ["nn1", "nn2"].map(|node| cluster.process(node));
    stack::call(&["stack_stop", &nn1]);
    stack::call(&["hdfs_activate", &cluster.name, "nn2"]);
    round();

    stack::call(&["stack_rerun", &nn1]);
    stack::call(&["hdfs_wait_for_datanode", &cluster.name, "nn1"]);
    stack::call(&["stack_signal", &nn2, "STOP"]);
    let earlier = daemon.lines_with(&["no answer within"]).len();
    daemon.wait_for_nth_log(earlier + 1, &["no answer within"]);
    stack::call(&["hdfs_activate", &cluster.name, "nn1"]);
    let end = round();

    for group in &groups {
        assert_eq!(kafka.describe(&group.name).offsets, end);
    }
}
