# shellcheck shell=bash
# `lag` and --listen, read by Kafka's own tools, Prometheus and Chromium.

suite_fetch() {
  kafka_fetch
  prometheus_fetch
  has chromium && has chromedriver || install_packages chromium chromium-driver fonts-dejavu-core
}

suite_start() {
  # Tests write records with old timestamps, which retention must leave alone.
  kafka_start log.retention.check.interval.ms=86400000 log.initial.task.delay.ms=86400000
  prometheus_start
}
