# shellcheck shell=bash
# The Debian package, installed under a real systemd, against a real broker. It needs root on Debian 12.
# The package holds the debug build, or DAEMON_BINARY.

suite_fetch() {
  kafka_fetch
  vm_fetch
  need_packages lintian
}

suite_start() {
  local port revision packages=()
  for revision in 1 2; do
    packages+=("$(DPKG_DEB_COMPRESSOR_TYPE=gzip DPKG_DEB_COMPRESSOR_LEVEL=1 scripts/deb --revision "$revision" --output "$STACK_DIR" \
      --binary "${DAEMON_BINARY:-$CARGO_TARGET_DIR/debug/spark-offset-sync}")")
  done
  stack_export PACKAGE "${packages[0]}"
  port=$(free_port)
  stack_export GUEST_BOOTSTRAP "localhost:$port"
  # shellcheck disable=SC2034 # kafka_start reads it.
  local KAFKA_FORMAT_FLAGS=(--add-scram 'SCRAM-SHA-512=[name=guest,password=secret-of-guest]')
  KAFKA_LISTENERS=GUEST://$GUEST_BOOTSTRAP KAFKA_PROTOCOLS=GUEST:SASL_PLAINTEXT kafka_start \
    listener.name.guest.sasl.enabled.mechanisms=SCRAM-SHA-512 \
    'listener.name.guest.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;'
  vm_start "$port" "${packages[@]}"
}
