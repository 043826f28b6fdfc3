# shellcheck shell=bash
# Several daemons that share queries through a real broker's group coordinator.

suite_fetch() {
  kafka_fetch
  prometheus_fetch
}

# The second listener advertises a port where a test puts a proxy, to cut a replica off.
# Creation is on, so that a coordination topic made by accident would show.
suite_start() {
  local plain behind proxy controller
  plain=127.0.0.1:$(free_port) behind=127.0.0.1:$(free_port)
  proxy=127.0.0.1:$(free_port) controller=127.0.0.1:$(free_port)
  KAFKA_PROTOCOLS=PROXIED:PLAINTEXT kafka_launch kafka process.roles=broker,controller node.id=1 \
    "controller.quorum.voters=1@$controller" auto.create.topics.enable=true \
    "listeners=PLAINTEXT://$plain,PROXIED://$behind,CONTROLLER://$controller" \
    "advertised.listeners=PLAINTEXT://$plain,PROXIED://$proxy"
  prometheus_start
  kafka_wait kafka
  # Most of the time is spent waiting for alerts.
  stack_export RUST_TEST_THREADS 8
  stack_export KAFKA_BOOTSTRAP "$plain"
  stack_export KAFKA_BEHIND_PROXY "$behind"
  stack_export KAFKA_PROXY "$proxy"
}
