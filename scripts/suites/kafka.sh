# shellcheck shell=bash
# The daemon against a real broker, with checkpoints that the tests write.

suite_fetch() { kafka_fetch; }

suite_start() {
  # Creation is on, as in many real clusters, so that a topic made by accident would show.
  # Everything is allowed until a test adds an ACL.
  kafka_start auto.create.topics.enable=true allow.everyone.if.no.acl.found=true \
    authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
  # For the test that needs an outage.
  KAFKA_NAME=spare kafka_start
}

# The tests mostly wait, so more run at once than there are cores.
suite_test() { RUST_TEST_THREADS=${RUST_TEST_THREADS:-6} cargo test --locked --all-features --test kafka -- "$@"; }
