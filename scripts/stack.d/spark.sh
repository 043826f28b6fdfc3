# shellcheck shell=bash
# Apache Spark from PyPI, in local mode, with its Kafka connector. Set SPARK_VERSION to run another, such as 3.5.10.

SPARK_VERSION=${SPARK_VERSION:-4.3.0}

spark_fetch() {
  local scala=2.13
  [[ $SPARK_VERSION != 3.* ]] || scala=2.12
  has ps || install_packages procps
  fetch_python "spark-$SPARK_VERSION" "pyspark==$SPARK_VERSION"
  fetch_jars "spark-kafka-$SPARK_VERSION" "org.apache.spark:spark-sql-kafka-0-10_$scala:$SPARK_VERSION"
}

# spark_submit [FLAG]... JOB.py [ARGUMENT]...: becomes spark-submit, so call it last or in a subshell.
# Flags such as --conf beat the defaults. SPARK_EXTRA_CLASS_PATH adds jars, separated by colons.
spark_submit() {
  local venv=$CACHE/spark-$SPARK_VERSION homes jars
  homes=("$venv"/lib/python*/site-packages/pyspark)
  # The connector's other dependencies are already part of Spark.
  jars=$(printf '%s:' "$CACHE/spark-kafka-$SPARK_VERSION"/*{kafka,pool2}*.jar)
  export SPARK_HOME=${homes[0]} SPARK_LOCAL_IP=127.0.0.1 PYSPARK_PYTHON=$venv/bin/python
  export PYSPARK_DRIVER_PYTHON=$PYSPARK_PYTHON PYTHONUNBUFFERED=1 PYTHONPYCACHEPREFIX=$CACHE/pycache
  exec "$SPARK_HOME/bin/spark-submit" --master 'local[2]' --driver-memory 1g \
    --driver-java-options "${JVM_FLAGS[*]} -Djava.io.tmpdir=$STACK_DIR" \
    --driver-class-path "${jars%:}${SPARK_EXTRA_CLASS_PATH:+:$SPARK_EXTRA_CLASS_PATH}" \
    --conf spark.driver.host=127.0.0.1 --conf spark.ui.enabled=false --conf spark.log.level=WARN \
    --conf spark.sql.shuffle.partitions=1 --conf "spark.sql.warehouse.dir=$STACK_DIR/warehouse" "$@"
}

# spark_start NAME [FLAG]... JOB.py [ARGUMENT]...: runs a job in the background, as the stack's process NAME.
spark_start() {
  spark_fetch
  stack_run "$1" env "SPARK_VERSION=$SPARK_VERSION" "$ROOT/scripts/stack" call spark_submit "${@:2}"
}
