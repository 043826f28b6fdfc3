package sparkoffsetsync;

import java.util.function.Consumer;
import org.apache.spark.SparkConf;
import org.apache.spark.sql.streaming.StreamingQueryListener;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Tells spark-offset-sync how each streaming query is doing. Name this class in
 * {@code spark.sql.streaming.streamingQueryListeners}. It never blocks or throws into Spark.
 */
public final class Listener extends StreamingQueryListener {
  static final Logger LOG = LoggerFactory.getLogger(Listener.class);

  private static final long serialVersionUID = 1;
  private static final String URL_KEY = "spark.offsetSync.url";
  private static final String TOKEN_KEY = "spark.offsetSync.token";
  /** The daemon reads the same variable, so one secret serves both. */
  private static final String TOKEN_VARIABLE = "SPARK_OFFSET_SYNC__LISTENER__TOKEN";

  /** Null if the settings are unusable. */
  private final transient Outbox outbox;

  public Listener(SparkConf conf) {
    outbox = open(conf);
  }

  private static Outbox open(SparkConf conf) {
    try {
      String token = conf.get(TOKEN_KEY, System.getenv().getOrDefault(TOKEN_VARIABLE, ""));
      return Sender.outboxFor(conf.get(URL_KEY, "").trim(), token.trim());
    } catch (RuntimeException | LinkageError error) {
      LOG.error("Nothing is reported to spark-offset-sync: {}. Check {} and {}",
          error.getMessage(), URL_KEY, TOKEN_KEY);
      return null;
    }
  }

  @Override
  public void onQueryStarted(QueryStartedEvent event) {
    guarded(to -> to.start(new Run(event.id(), event.runId(), event.name(), event.timestamp())));
  }

  @Override
  public void onQueryProgress(QueryProgressEvent event) {
    guarded(to -> to.update(event.progress().runId(), run -> run.progressed(event.progress())));
  }

  @Override
  public void onQueryIdle(QueryIdleEvent event) {
    guarded(to -> to.update(event.runId(), run -> {}));
  }

  @Override
  public void onQueryTerminated(QueryTerminatedEvent event) {
    guarded(to -> {
      String error = event.exception().isDefined() ? event.exception().get() : null;
      to.update(event.runId(), run -> run.ended(error));
    });
  }

  private void guarded(Consumer<Outbox> step) {
    try {
      if (outbox != null) {
        step.accept(outbox);
      }
    } catch (RuntimeException | LinkageError error) {
      LOG.warn("An event could not be reported to spark-offset-sync", error);
    }
  }
}
