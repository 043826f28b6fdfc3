# shellcheck shell=bash
# `lag` and --listen, read by Kafka's own tools, Prometheus, Grafana's table and Chromium.

suite_fetch() {
  kafka_fetch
  prometheus_fetch
  grafana_fetch
  if ! has chromium || ! has chromedriver; then install_packages chromium chromium-driver fonts-dejavu-core; fi
}

suite_start() {
  # Tests write records with old timestamps, which retention must leave alone.
  # Everything is allowed, except on a topic or group for which a test adds an ACL.
  kafka_start log.retention.check.interval.ms=86400000 log.initial.task.delay.ms=86400000 \
    authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer allow.everyone.if.no.acl.found=true
  prometheus_start
  grafana_start
}
