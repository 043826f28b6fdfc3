# shellcheck shell=bash
# The daemon against every kind of store. Tests under `slow::` start Spark or another HDFS cluster themselves:
# leave them out with `scripts/test stores -- --skip slow::`.

suite_fetch() {
  kafka_fetch
  minio_fetch
  azurite_fetch
  hdfs_fetch
  spark_fetch
  s3a_fetch
}

suite_start() {
  local service starts=() start
  for service in kafka minio azurite hdfs; do
    "${service}_start" &
    starts+=($!)
  done
  for start in "${starts[@]}"; do wait "$start"; done
}
