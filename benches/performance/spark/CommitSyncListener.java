import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.UncheckedIOException;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.streaming.StreamingQueryListener;

/** The baseline: commits each batch from inside the driver, and prints when the broker answered. */
public final class CommitSyncListener extends StreamingQueryListener {
  private static final TypeReference<Map<String, Map<Integer, Long>>> BY_TOPIC =
      new TypeReference<>() {};

  private final ObjectMapper json = new ObjectMapper();
  private final KafkaConsumer<byte[], byte[]> consumer;

  public CommitSyncListener(SparkConf conf) {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", conf.get("spark.bench.bootstrap"),
            "group.id", "in-the-driver",
            "enable.auto.commit", "false");
    ByteArrayDeserializer bytes = new ByteArrayDeserializer();
    consumer = new KafkaConsumer<>(settings, bytes, bytes);
  }

  @Override
  public void onQueryProgress(QueryProgressEvent event) {
    Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
    parse(event.progress().sources()[0].endOffset())
        .forEach(
            (topic, partitions) ->
                partitions.forEach(
                    (index, offset) ->
                        offsets.put(
                            new TopicPartition(topic, index), new OffsetAndMetadata(offset))));
    consumer.commitSync(offsets);
    long micros = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
    System.out.println("acknowledged " + event.progress().batchId() + " " + micros);
  }

  @Override
  public void onQueryStarted(QueryStartedEvent event) {}

  @Override
  public void onQueryTerminated(QueryTerminatedEvent event) {}

  private Map<String, Map<Integer, Long>> parse(String offsets) {
    try {
      return json.readValue(offsets, BY_TOPIC);
    } catch (JsonProcessingException error) {
      throw new UncheckedIOException(error);
    }
  }
}
