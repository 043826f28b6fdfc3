# shellcheck shell=bash
# One glob over real Spark's layouts, on two real clusters.

suite_fetch() {
  kafka_fetch
  connect_fetch
}

suite_start() {
  local starts=() start
  kafka_start &
  starts+=($!)
  KAFKA_NAME=other kafka_start &
  starts+=($!)
  connect_start
  for start in "${starts[@]}"; do wait "$start"; done
}
