# shellcheck shell=bash
# A broker with tiered storage. A slow folder stands in for the bucket.

tiered-kafka_fetch() { kafka_fetch; }

# Exports KAFKA_BOOTSTRAP. The broker's log has a line with REMOTE for each read of the folder.
tiered-kafka_start() {
  local plugins=$STACK_DIR/plugins
  kafka_fetch
  javac "${JVM_FLAGS[@]/#/-J}" -Xlint:all,-path -Werror -proc:none -cp "$(kafka_class_path)" -d "$plugins" \
    "$ROOT/tests/brokers/broker/SlowFolderStorage.java"
  # The remote readers keep Kafka's defaults. The short intervals only bring old segments there sooner.
  KAFKA_PLUGINS=$plugins kafka_start remote.log.storage.system.enable=true \
    remote.log.storage.manager.class.name=SlowFolderStorage "rsm.config.folder=$STACK_DIR/remote" \
    remote.log.metadata.manager.listener.name=PLAINTEXT \
    rlmm.config.remote.log.metadata.topic.{replication.factor,min.isr,num.partitions}=1 \
    remote.log.manager.task.interval.ms=5000 log.retention.check.interval.ms=3000 log.initial.task.delay.ms=0
}
