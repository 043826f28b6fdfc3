package sparkoffsetsync;

import java.time.Instant;
import java.util.StringJoiner;
import java.util.UUID;
import org.apache.spark.sql.streaming.SourceProgress;
import org.apache.spark.sql.streaming.StreamingQueryProgress;

/** One run of a query, and its snapshot in the form that docs/listener.md gives. */
final class Run {
  private static final int LONGEST_ERROR = 500;

  enum State { running, stopped, failed }

  final UUID queryId;
  final UUID runId;
  private final String name;
  private final long startedAt;
  private long sequence;
  private State state = State.running;
  private String error;
  private String progress;

  Run(UUID queryId, UUID runId, String name, String startedAt) {
    this.queryId = queryId;
    this.runId = runId;
    this.name = name;
    this.startedAt = Instant.parse(startedAt).toEpochMilli();
  }

  State state() {
    return state;
  }

  void progressed(StreamingQueryProgress batch) {
    // A trigger that ran no batch has finished nothing.
    if (!batch.durationMs().containsKey("addBatch")) {
      return;
    }
    StringJoiner sources = new StringJoiner(",", "[", "]");
    for (SourceProgress source : batch.sources()) {
      // Other sources keep only their place: their descriptions can hold addresses and passwords.
      boolean isKafka = source.description() != null && source.description().startsWith("Kafka");
      sources.add("{\"description\":" + quote(isKafka ? "Kafka" : "")
          + ",\"end_offset\":" + quote(isKafka ? source.endOffset() : null) + "}");
    }
    progress = "{\"batch\":" + batch.batchId()
        + ",\"started_at\":" + Instant.parse(batch.timestamp()).toEpochMilli()
        + ",\"duration_ms\":" + Math.max(0, batch.batchDuration())
        + ",\"input_records_per_second\":" + finite(batch.inputRowsPerSecond())
        + ",\"processing_records_per_second\":" + finite(batch.processedRowsPerSecond())
        + ",\"sources\":" + sources + "}";
    sequence++;
  }

  /** The exception is null after a clean stop. */
  void ended(String exception) {
    state = exception == null ? State.stopped : State.failed;
    if (exception != null) {
      String line = exception.trim().split("\n", 2)[0];
      error = line.substring(0, Math.min(line.length(), LONGEST_ERROR));
    }
    sequence++;
  }

  String snapshot() {
    return "{\"version\":1,\"id\":\"" + queryId + "\",\"run_id\":\"" + runId + "\""
        + ",\"run_started_at\":" + startedAt
        + ",\"sequence\":" + sequence
        + ",\"name\":" + quote(name)
        + ",\"state\":\"" + state + "\""
        + ",\"error\":" + quote(error)
        + ",\"progress\":" + progress + "}";
  }

  private static Double finite(double number) {
    return Double.isFinite(number) ? Double.valueOf(number) : null;
  }

  private static String quote(String text) {
    if (text == null) {
      return null;
    }
    StringBuilder json = new StringBuilder("\"");
    for (char next : text.toCharArray()) {
      if (next < ' ') {
        json.append(String.format("\\u%04x", (int) next));
      } else {
        json.append(next == '"' || next == '\\' ? "\\" : "").append(next);
      }
    }
    return json.append('"').toString();
  }
}
