# shellcheck shell=bash
# Real Spark and a real broker act out incidents. The tests start Spark themselves.

suite_fetch() {
  kafka_fetch
  spark_fetch
}

# Retention runs every second, so that it can overtake a job.
suite_start() { kafka_start log.retention.check.interval.ms=1000 log.initial.task.delay.ms=0; }
