# shellcheck shell=bash
# Debian's Burrow and the ZooKeeper that it needs. This Burrow cannot talk to Kafka 4.

burrow_fetch() {
  fetch_debs burrow burrow
  fetch_jars zookeeper org.apache.zookeeper:zookeeper:3.9.3 io.dropwizard.metrics:metrics-core:4.1.12.1 \
    org.xerial.snappy:snappy-java:1.1.10.5
}

# Watches $KAFKA_BOOTSTRAP as the cluster "main". Exports BURROW_ADDRESS.
# The rules and the window are Burrow's defaults; it only looks more often.
burrow_start() {
  local zookeeper port
  [[ ${KAFKA_BOOTSTRAP:-} && $KAFKA_VERSION == 3.* ]] ||
    die "Burrow needs Kafka 3 in this stack. First run: KAFKA_VERSION=3.9.2 scripts/stack start kafka"
  zookeeper=$(free_port)
  port=$(free_port)
  burrow_fetch

  printf '%s\n' "dataDir=$STACK_DIR/zookeeper.data" clientPortAddress=127.0.0.1 "clientPort=$zookeeper" \
    admin.enableServer=false >"$STACK_DIR/zoo.cfg"
  stack_run zookeeper java "${JVM_FLAGS[@]}" -Xmx128m -Dzookeeper.jmx.log4j.disable=true -cp "$CACHE/zookeeper/*" \
    org.apache.zookeeper.server.ZooKeeperServerMain "$STACK_DIR/zoo.cfg"

  # Burrow needs __consumer_offsets to exist, and the first question about a group creates it.
  kafka_tool consumer-groups --describe --group none --timeout 120000 >/dev/null 2>&1 || true
  stack_wait_port zookeeper "$zookeeper"

  cat >"$STACK_DIR/burrow.toml" <<END
general = { pidfile = "$STACK_DIR/burrow.lock" }
zookeeper = { servers = ["127.0.0.1:$zookeeper"], timeout = 30 }

[client-profile.main]
kafka-version = "2.1.0"

[cluster.main]
class-name = "kafka"
client-profile = "main"
servers = ["${KAFKA_BOOTSTRAP%%,*}"]
topic-refresh = 2
offset-refresh = 1

[consumer.main]
class-name = "kafka"
client-profile = "main"
cluster = "main"
servers = ["${KAFKA_BOOTSTRAP%%,*}"]

[evaluator.default]
class-name = "caching"
expire-cache = 1

[httpserver.default]
address = "127.0.0.1:$port"
END
  stack_run burrow "$CACHE/burrow/usr/bin/Burrow" --config-dir "$STACK_DIR"
  stack_wait_log burrow 'starting consumers'
  stack_wait_port burrow "$port"
  stack_export BURROW_ADDRESS "127.0.0.1:$port"
}
