# shellcheck shell=bash
# What the daemon asks of brokers, and how it takes their faults.

suite_fetch() { kafka_fetch; }

suite_start() {
  # The tests mostly wait, so all run at once.
  stack_export RUST_TEST_THREADS 12
  tiered-kafka_start
  create_offsets_topic "$KAFKA_BOOTSTRAP"
  start_pair
}

# Left to the first commit, it would queue behind a test's hundreds of partitions, or land on another broker.
create_offsets_topic() {
  kafka_tool topics --bootstrap-server "$1" --create --topic __consumer_offsets --partitions 3 >/dev/null
}

# A cluster of two brokers, pair and pair-2, whose groups are all on the first. A test may stop the second.
# The user `documented` logs in at PAIR_LOGIN_BOOTSTRAP, and has the ACLs of docs/kafka.md and no others.
start_pair() {
  local login second voters protocols=LOGIN:SASL_PLAINTEXT
  local module=org.apache.kafka.common.security.plain.PlainLoginModule
  local shared=(authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer super.users=User:ANONYMOUS
    sasl.enabled.mechanisms=PLAIN "listener.name.login.plain.sasl.jaas.config=$module required user_documented=\"dummy\";")
  login=127.0.0.1:$(free_port)
  stack_export PAIR_LOGIN_BOOTSTRAP "$login"
  KAFKA_NAME=pair KAFKA_PROTOCOLS=$protocols KAFKA_LISTENERS=LOGIN://$login kafka_start "${shared[@]}"
  kafka_tool acls --bootstrap-server "$PAIR_BOOTSTRAP" --add --resource-pattern-type prefixed \
    --allow-principal User:documented --operation Read --group spark- --topic topic- >/dev/null
  create_offsets_topic "$PAIR_BOOTSTRAP"

  second=127.0.0.1:$(free_port)
  stack_export PAIR_2_BOOTSTRAP "$second"
  voters=$(grep '^controller.quorum.voters=' "$STACK_DIR/pair.properties")
  KAFKA_PROTOCOLS=$protocols kafka_launch pair-2 process.roles=broker node.id=2 "$voters" \
    "listeners=PLAINTEXT://$second,LOGIN://127.0.0.1:$(free_port)" "${shared[@]}"
  kafka_wait pair-2
}
