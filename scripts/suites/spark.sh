# shellcheck shell=bash
# The daemon between real Spark and a real broker. The tests start Spark themselves.

suite_fetch() {
  kafka_fetch
  spark_fetch
}

suite_start() { kafka_start; }
