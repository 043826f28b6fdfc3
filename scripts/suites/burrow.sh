# shellcheck shell=bash
# Real Burrow's verdict on the daemon's groups.

export KAFKA_VERSION=3.9.2

suite_fetch() {
  kafka_fetch
  burrow_fetch
}

suite_start() {
  kafka_start
  burrow_start
}
