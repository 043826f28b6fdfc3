# shellcheck shell=bash
# The container image against a real broker. It needs root on Debian 12. The Dockerfile makes a release build,
# unless DAEMON_BINARY names one to use in its place.

suite_fetch() {
  image_fetch
  secure-kafka_fetch
}

suite_start() {
  image_build ${DAEMON_BINARY:+"$DAEMON_BINARY"}
  stack_export IMAGE_DIR "$IMAGE_DIR"
  secure-kafka_start
  kafka_tool acls --add --allow-principal 'User:*' --operation Read --topic '*' --group '*' >/dev/null
}
