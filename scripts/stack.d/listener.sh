# shellcheck shell=bash
# The listener's jar, and Spark Connect for the Python listener.

LISTENER_JAR=$CACHE/listener/spark-offset-sync-listener.jar

listener_build() {
  need_maven
  MAVEN_OPTS=${MAVEN_OPTS:-${JVM_FLAGS[*]}} mvn -B -q -f "$ROOT/listener/pom.xml" "-Doutput=${LISTENER_JAR%/*}" package
}

connect_fetch() {
  spark_fetch
  fetch_python "spark-client-$SPARK_VERSION" "pyspark-client==$SPARK_VERSION"
}

# connect_start: a Spark Connect server, the process "connect". Exports CONNECT_URL.
connect_start() {
  local port
  port=$(free_port)
  connect_fetch
  spark_start connect --class org.apache.spark.sql.connect.service.SparkConnectServer \
    --conf spark.connect.grpc.binding.address=127.0.0.1 --conf "spark.connect.grpc.binding.port=$port" spark-internal
  stack_wait_port connect "$port"
  stack_export CONNECT_URL "sc://127.0.0.1:$port"
}

# connect_submit NAME JOB.py [ARGUMENT]...: runs a job in the background, as a client that has no JVM.
connect_submit() {
  stack_run "$1" env -i "SPARK_REMOTE=$CONNECT_URL" "PYTHONPATH=$ROOT/listener" PYTHONUNBUFFERED=1 \
    "PYTHONPYCACHEPREFIX=$CACHE/pycache" "$CACHE/spark-client-$SPARK_VERSION/bin/python" "${@:2}"
}
