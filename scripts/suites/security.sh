# shellcheck shell=bash
# The daemon against a broker that checks logins and ACLs, with a real KDC.

suite_fetch() { secure-kafka_fetch; }

suite_start() {
  # Most tests wait for a session or a retry, and use little CPU.
  stack_export RUST_TEST_THREADS 6
  secure-kafka_start
  side_by_side allow_what_the_docs_list allow_the_exceptions
}

# These users have the ACLs of docs/kafka.md and no others.
allow_what_the_docs_list() {
  local user principals=()
  for user in ANONYMOUS CN=client,O=tests plain audited awkward scram rotated oauth iam kerberos restricted; do
    principals+=(--allow-principal "User:$user")
  done
  allow "${principals[@]}" --operation Read --group spark- --topic topic-
}

allow_the_exceptions() {
  allow --allow-principal User:restricted --operation Describe --group described- --topic described-
  allow --allow-principal User:restricted --operation Delete --group spark-deletable-
}

allow() { kafka_tool acls --add --resource-pattern-type prefixed "$@" >/dev/null; }
