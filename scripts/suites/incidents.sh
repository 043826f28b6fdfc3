# shellcheck shell=bash
# Real Spark and a real broker act out incidents. The tests start Spark themselves.

suite_fetch() {
  kafka_fetch
  spark_fetch
  # For applyInPandasWithState. Spark brings its own Python code along.
  fetch_python pandas pandas==3.1.2 pyarrow==27.0.0
}

suite_start() {
  stack_export PANDAS_PYTHON "$CACHE/pandas/bin/python"
  # The tests mostly wait, and share one Spark, so they all run at once.
  stack_export RUST_TEST_THREADS 32
  # Retention runs every second, so that it can overtake a job.
  kafka_start log.retention.check.interval.ms=1000 log.initial.task.delay.ms=0
}
