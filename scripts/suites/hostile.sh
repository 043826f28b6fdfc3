# shellcheck shell=bash
# Hostile files and clients against the release build, under a cap on memory, beside a healthy query.

suite_fetch() { kafka_fetch; }

suite_start() { kafka_start; }

suite_test() {
  # Overflows, panics and the speed of parsing all differ between the builds, and users run this one.
  if [[ -z ${DAEMON_BINARY:-} ]]; then
    cargo build --release --locked
    export DAEMON_BINARY=$CARGO_TARGET_DIR/release/spark-offset-sync
  fi
  RUST_TEST_THREADS=${RUST_TEST_THREADS:-3} cargo test --locked --all-features --test hostile -- "$@"
}
