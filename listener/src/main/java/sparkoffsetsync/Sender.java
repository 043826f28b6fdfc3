package sparkoffsetsync;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;
import static sparkoffsetsync.Listener.LOG;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URI;
import java.util.HashMap;
import java.util.Map;

/** The thread that posts snapshots to one daemon. */
final class Sender {
  private static final long RESEND_EVERY = SECONDS.toNanos(15);
  private static final long FLUSH_LIMIT = SECONDS.toNanos(2);
  private static final long COMPLAIN_EVERY = SECONDS.toNanos(600);
  private static final int TIMEOUT_MILLIS = 3000;
  private static final int RETRY_MILLIS = 1000;

  /** Spark makes a listener for each session, and a job can have any number of those. */
  private static final Map<String, Outbox> OUTBOXES = new HashMap<>();

  private final Outbox outbox = new Outbox();
  private final URI route;
  private final String token;
  private long quietUntil = System.nanoTime();

  /** Neither setting is quoted in an error, since either may hold a secret. */
  static synchronized Outbox outboxFor(String url, String token) {
    if (!url.matches("https?://[\\w.:\\[\\]-]+(/[\\w./~-]*)?")) {
      throw new IllegalArgumentException("the address must look like http://host:9464");
    }
    if (!token.matches("\\p{Graph}+")) {
      throw new IllegalArgumentException("the token is missing, or is not ASCII without spaces");
    }
    return OUTBOXES.computeIfAbsent(url + " " + token, key -> new Sender(url, token).start());
  }

  private Sender(String url, String token) {
    this.route = URI.create(url.replaceAll("/+$", "") + "/api/v1/events");
    this.token = token;
  }

  private Outbox start() {
    Thread thread = new Thread(this::sendForever, "spark-offset-sync");
    thread.setDaemon(true);
    thread.start();
    Runtime.getRuntime().addShutdownHook(new Thread(this::flush, "spark-offset-sync-flush"));
    return outbox;
  }

  private void sendForever() {
    long resendAt = System.nanoTime() + RESEND_EVERY;
    try {
      while (true) {
        if (System.nanoTime() - resendAt >= 0) {
          outbox.makeAllDue();
          resendAt = System.nanoTime() + RESEND_EVERY;
        }
        String snapshot = outbox.take(resendAt);
        if (snapshot != null) {
          boolean mustRetry = !deliver(snapshot);
          outbox.settle(mustRetry);
          Thread.sleep(mustRetry ? RETRY_MILLIS : 0);
        }
      }
    } catch (InterruptedException stopped) {
      Thread.currentThread().interrupt();
    }
  }

  private void flush() {
    try {
      outbox.awaitFlushed(System.nanoTime() + FLUSH_LIMIT);
    } catch (InterruptedException stopped) {
      Thread.currentThread().interrupt();
    }
  }

  /** Whether the daemon has had its say. A refused snapshot comes again with the next resend. */
  private boolean deliver(String snapshot) {
    try {
      HttpURLConnection connection = (HttpURLConnection) route.toURL().openConnection();
      connection.setConnectTimeout(TIMEOUT_MILLIS);
      connection.setReadTimeout(TIMEOUT_MILLIS);
      // A redirect would take the token elsewhere.
      connection.setInstanceFollowRedirects(false);
      connection.setRequestProperty("Authorization", "Bearer " + token);
      connection.setRequestProperty("Content-Type", "application/json");
      connection.setDoOutput(true);
      try (OutputStream body = connection.getOutputStream()) {
        body.write(snapshot.getBytes(UTF_8));
      }
      int status = connection.getResponseCode();
      if (status / 100 != 2) {
        complain("it answered " + status + " " + cause(connection));
      }
      return status < 500;
    } catch (IOException | RuntimeException error) {
      complain(error.toString());
      return false;
    }
  }

  private String cause(HttpURLConnection connection) throws IOException {
    try (InputStream body = connection.getErrorStream()) {
      byte[] start = new byte[600];
      int length = body == null ? 0 : Math.max(0, body.read(start));
      return new String(start, 0, length, UTF_8).replaceAll("\\p{Cntrl}", " ").trim();
    }
  }

  private void complain(String why) {
    if (System.nanoTime() - quietUntil >= 0) {
      quietUntil = System.nanoTime() + COMPLAIN_EVERY;
      LOG.warn("Cannot report to spark-offset-sync at {}, and will keep trying: {}",
          route, why.replace(token, "[token]"));
    }
  }
}
