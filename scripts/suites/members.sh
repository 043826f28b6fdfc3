# shellcheck shell=bash
# The daemon as a member of its groups, on Kafka 3.9 and 4.4 and under real kommitted.
# It takes about 15 minutes, and building kommitted takes 4 more the first time.

OLD_KAFKA_VERSION=3.9.2

suite_fetch() {
  kafka_fetch
  KAFKA_VERSION=$OLD_KAFKA_VERSION kafka_fetch
  kommitted_fetch
}

suite_start() {
  # The tests mostly wait, so many run at once.
  stack_export RUST_TEST_THREADS 8
  local version=$KAFKA_VERSION
  KAFKA_VERSION=$OLD_KAFKA_VERSION
  start_broker old
  KAFKA_VERSION=$version
  KAFKA_BOOTSTRAP=$OLD_BOOTSTRAP kommitted_start
  # For the test that restarts its broker.
  start_broker spare

  # The user `documented` logs in at LOGIN_BOOTSTRAP, and has the ACLs of docs/kafka.md and no others.
  local login module=org.apache.kafka.common.security.plain.PlainLoginModule
  login=127.0.0.1:$(free_port)
  stack_export LOGIN_BOOTSTRAP "$login"
  KAFKA_PROTOCOLS=LOGIN:SASL_PLAINTEXT KAFKA_LISTENERS=LOGIN://$login start_broker kafka \
    authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer super.users=User:ANONYMOUS \
    sasl.enabled.mechanisms=PLAIN "listener.name.login.plain.sasl.jaas.config=$module required user_documented=\"dummy\";"
  kafka_tool acls --add --resource-pattern-type prefixed \
    --allow-principal User:documented --operation Read --group spark- --topic topic- >/dev/null
}

# start_broker NAME [KEY=VALUE]...: with Kafka's own delay before a group's first rebalance.
start_broker() {
  local address=${1^^}_BOOTSTRAP
  KAFKA_NAME=$1 kafka_start group.initial.rebalance.delay.ms=3000 "${@:2}"
  kafka_tool topics --bootstrap-server "${!address}" --create --topic __consumer_offsets --partitions 3 \
    --config cleanup.policy=compact >/dev/null
}
