# shellcheck shell=bash
# kommitted, a lag exporter that shows only the partitions that a member is assigned.

KOMMITTED_VERSION=0.3.1

kommitted_fetch() {
  need_all_build_tools
  fetch_once "kommitted-$KOMMITTED_VERSION" build_kommitted
}

# A debug build is much quicker to make, but aborts with its assertions on.
build_kommitted() {
  CARGO_TARGET_DIR=$1/target CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false \
    cargo install --locked --debug --root "$1" "kommitted@$KOMMITTED_VERSION"
  rm -rf "$1/target"
}

# Watches $KAFKA_BOOTSTRAP, which must have its offsets topic. Exports KOMMITTED_ADDRESS.
# By default it serves nothing until the average partition has grown ten times, and most test topics never grow.
kommitted_start() {
  local port
  port=$(free_port)
  kommitted_fetch
  stack_run kommitted "$CACHE/kommitted-$KOMMITTED_VERSION/bin/kommitted" --brokers "$KAFKA_BOOTSTRAP" \
    --host 127.0.0.1 --port "$port" --history-ready-at 0.01
  stack_export KOMMITTED_ADDRESS "127.0.0.1:$port"
}
