# shellcheck shell=bash
# The listeners in real Spark, the oldest and the newest that they support, and the route that they post to.

OLDEST_SPARK=3.5.10

suite_fetch() {
  kafka_fetch
  minio_fetch
  s3a_fetch
  connect_fetch
  SPARK_VERSION=$OLDEST_SPARK spark_fetch
  listener_build
}

suite_start() {
  stack_export LISTENER_JAR "$LISTENER_JAR"
  stack_export OLDEST_SPARK "$OLDEST_SPARK"
  stack_export NEWEST_SPARK "$SPARK_VERSION"
  minio_start
  kafka_start
}
