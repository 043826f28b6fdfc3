# shellcheck shell=bash
# Brokers, a store and the daemon that fail under steady batches.

suite_fetch() {
  kafka_fetch
  minio_fetch
}

suite_start() {
  # The tests share the cluster that they break.
  stack_export RUST_TEST_THREADS 1
  minio_start
  kafka_cluster_start
}
