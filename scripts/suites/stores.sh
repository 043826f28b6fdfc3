# shellcheck shell=bash
# The daemon against every kind of store. Tests under `slow::` start Spark or another HDFS cluster themselves:
# leave them out with `scripts/test stores -- --skip slow::`.

suite_fetch() {
  kafka_fetch
  minio_fetch
  azurite_fetch
  databricks_fetch
  hdfs_fetch
  spark_fetch
  s3a_fetch
  kdc_fetch
}

suite_start() {
  local service starts=() start
  # Most tests only wait for a poll, so more of them run at once than there are cores.
  stack_export RUST_TEST_THREADS 6
  for service in kafka minio azurite hdfs kdc; do
    "${service}_start" &
    starts+=($!)
  done
  for start in "${starts[@]}"; do wait "$start"; done
}
