# shellcheck shell=bash
# Half an hour of the faults suite's faults, on one daemon.

suite_fetch() {
  kafka_fetch
  minio_fetch
}

suite_start() {
  minio_start
  kafka_cluster_start
}
