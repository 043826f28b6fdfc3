# shellcheck shell=bash
# Brokers, a store and the daemon that fail, under steady batches and under the shipped alerts.
# It takes about 30 minutes, most of which is the time that alerts take to fire.

suite_fetch() {
  kafka_fetch
  minio_fetch
  prometheus_fetch
}

suite_start() {
  # All start at once, and those that break the cluster of three take turns.
  stack_export RUST_TEST_THREADS 16
  minio_start
  kafka_cluster_start
  prometheus_start
  KAFKA_NAME=steady kafka_start
  # Kafka's own default, which one broker cannot meet.
  KAFKA_NAME=lone KAFKA_CLUSTER_ID=YW5vdGhlci1jbHVzdGVyIQ kafka_start offsets.topic.replication.factor=3
}
