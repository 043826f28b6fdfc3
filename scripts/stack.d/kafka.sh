# shellcheck shell=bash
# Apache Kafka from Maven Central, on loopback. Set KAFKA_VERSION to run another version, such as 3.9.2.

KAFKA_VERSION=${KAFKA_VERSION:-4.4.0}
KAFKA_CLUSTER_ID=c3Bhcmstb2Zmc2V0LXN5bg

kafka_fetch() {
  fetch_jars "kafka-$KAFKA_VERSION" "org.apache.kafka:kafka_2.13:$KAFKA_VERSION" \
    "org.apache.kafka:kafka-tools:$KAFKA_VERSION" org.slf4j:slf4j-simple:1.7.36
}

# kafka_start [KEY=VALUE]...: one node that is broker and controller. Exports KAFKA_BOOTSTRAP, its plain listener.
#
# Arguments are server properties, and beat the defaults. These variables are optional:
#   KAFKA_NAME          the process's name, for a second node; the export is then NAME_BOOTSTRAP in capitals
#   KAFKA_CLUSTER_ID    the id of its cluster, where that must differ from the others'
#   KAFKA_LISTENERS     more listeners, such as TLS://localhost:1234,SCRAM://localhost:1235
#   KAFKA_PROTOCOLS     their protocols, such as TLS:SSL,SCRAM:SASL_PLAINTEXT
#   KAFKA_FORMAT_FLAGS  an array of flags for `kafka-storage format`, such as --add-scram
#   KAFKA_PLUGINS       a folder of classes for the broker
#   KAFKA_JVM_FLAGS     an array of flags for the JVM
kafka_start() {
  local name=${KAFKA_NAME:-kafka} port controller listeners variable
  port=$(free_port)
  controller=$(free_port)
  listeners=PLAINTEXT://127.0.0.1:$port${KAFKA_LISTENERS:+,$KAFKA_LISTENERS}
  kafka_fetch
  kafka_launch "$name" process.roles=broker,controller node.id=1 "controller.quorum.voters=1@127.0.0.1:$controller" \
    "listeners=$listeners,CONTROLLER://127.0.0.1:$controller" "advertised.listeners=$listeners" "$@"
  kafka_wait "$name"
  variable=${name^^}_BOOTSTRAP
  stack_export "${variable//-/_}" "127.0.0.1:$port"
}

# kafka_cluster_start: a controller and the brokers broker-1 to broker-3, with everything replicated three times.
# Exports KAFKA_BOOTSTRAP, which lists the brokers in that order. Each broker has a second listener, at
# KAFKA_BEHIND_PROXY_n, that advertises KAFKA_PROXY_n: a test can put a proxy there and cut one broker off.
kafka_cluster_start() {
  local controller id address behind proxy addresses=() launches=() launch KAFKA_PROTOCOLS=PROXIED:PLAINTEXT
  controller=127.0.0.1:$(free_port)
  local shared=("controller.quorum.voters=9@$controller" default.replication.factor=3 min.insync.replicas=2
    offsets.topic.replication.factor=3 offsets.topic.num.partitions=6 leader.imbalance.check.interval.seconds=1)
  kafka_fetch
  kafka_launch controller process.roles=controller node.id=9 "listeners=CONTROLLER://$controller" "${shared[@]}" &
  launches+=($!)
  for id in 1 2 3; do
    address=127.0.0.1:$(free_port) behind=127.0.0.1:$(free_port) proxy=127.0.0.1:$(free_port)
    addresses+=("$address")
    stack_export "KAFKA_BEHIND_PROXY_$id" "$behind"
    stack_export "KAFKA_PROXY_$id" "$proxy"
    kafka_launch "broker-$id" process.roles=broker "node.id=$id" "listeners=PLAINTEXT://$address,PROXIED://$behind" \
      "advertised.listeners=PLAINTEXT://$address,PROXIED://$proxy" "${shared[@]}" &
    launches+=($!)
  done
  for launch in "${launches[@]}"; do wait "$launch"; done
  for id in 1 2 3; do kafka_wait "broker-$id"; done
  stack_export KAFKA_BOOTSTRAP "$(IFS=, && echo "${addresses[*]}")"
}

# kafka_launch NAME KEY=VALUE...: formats a node's storage and starts it, without waiting.
kafka_launch() {
  local name=$1 properties=$STACK_DIR/$1.properties
  shift
  stack_export KAFKA_VERSION "$KAFKA_VERSION"
  printf '%s\n' "log.dirs=$STACK_DIR/$name.data" controller.listener.names=CONTROLLER \
    inter.broker.listener.name=PLAINTEXT \
    "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT${KAFKA_PROTOCOLS:+,$KAFKA_PROTOCOLS}" \
    offsets.topic.replication.factor=1 offsets.topic.num.partitions=3 transaction.state.log.replication.factor=1 \
    transaction.state.log.min.isr=1 transaction.state.log.num.partitions=1 group.initial.rebalance.delay.ms=0 \
    log.cleaner.dedupe.buffer.size=4194304 initial.broker.registration.timeout.ms=600000 "$@" >"$properties"
  kafka_java kafka.tools.StorageTool format -t "$KAFKA_CLUSTER_ID" -c "$properties" "${KAFKA_FORMAT_FLAGS[@]}" >/dev/null
  stack_run "$name" java "${JVM_FLAGS[@]}" -Xmx512m "${KAFKA_JVM_FLAGS[@]}" \
    -Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS \
    -cp "$(kafka_class_path)" kafka.Kafka "$properties"
}

kafka_wait() { stack_wait_log "$1" 'Kafka Server started'; }

# The logger comes first, since some versions bring another one along.
kafka_class_path() {
  local jars=$CACHE/kafka-$KAFKA_VERSION
  echo "$jars/slf4j-simple-1.7.36.jar:$jars/*${KAFKA_PLUGINS:+:$KAFKA_PLUGINS}"
}

# kafka_java CLASS ARGUMENT...: runs a class of Kafka's.
kafka_java() {
  java "${JVM_FLAGS[@]}" -Xmx256m -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp "$(kafka_class_path)" "$@"
}

# kafka_tool TOOL ARGUMENT...: runs what Kafka ships as kafka-TOOL.sh. It reaches $KAFKA_BOOTSTRAP unless told otherwise.
kafka_tool() {
  local class
  case $1 in
    acls) class=org.apache.kafka.tools.AclCommand ;;
    configs) class=org.apache.kafka.tools.ConfigCommand ;;
    console-consumer) class=org.apache.kafka.tools.consumer.ConsoleConsumer ;;
    console-share-consumer) class=org.apache.kafka.tools.consumer.ConsoleShareConsumer ;;
    consumer-groups) class=org.apache.kafka.tools.consumer.group.ConsumerGroupCommand ;;
    get-offsets) class=org.apache.kafka.tools.GetOffsetShell ;;
    leader-election) class=org.apache.kafka.tools.LeaderElectionCommand ;;
    topics) class=org.apache.kafka.tools.TopicCommand ;;
    verifiable-producer) class=org.apache.kafka.tools.VerifiableProducer ;;
    *) die "no Kafka tool is called $1" ;;
  esac
  shift
  [[ " $* " == *" --bootstrap-server "* ]] || set -- --bootstrap-server "$KAFKA_BOOTSTRAP" "$@"
  kafka_java "$class" "$@"
}
