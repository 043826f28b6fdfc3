package sparkoffsetsync;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;

/** Each query's newest run, and which are due. No one holds the lock during I/O. */
final class Outbox {
  /** Bounds the memory of a driver that runs short queries for months. */
  private static final int MOST_ENDED = 100;

  private final Map<UUID, Run> byRunId = new LinkedHashMap<>();
  private final Set<Run> due = new LinkedHashSet<>();
  private Run inFlight;

  synchronized void start(Run run) {
    List<Run> ended = new ArrayList<>();
    for (Run other : new ArrayList<>(byRunId.values())) {
      if (other.queryId.equals(run.queryId)) {
        forget(other);
      } else if (other.state() != Run.State.running) {
        ended.add(other);
      }
    }
    ended.subList(0, Math.max(0, ended.size() - MOST_ENDED)).forEach(this::forget);
    byRunId.put(run.runId, run);
    update(run.runId, started -> {});
  }

  synchronized void update(UUID runId, Consumer<Run> change) {
    Run run = byRunId.get(runId);
    if (run != null) {
      change.accept(run);
      due.add(run);
      notifyAll();
    }
  }

  synchronized void makeAllDue() {
    due.addAll(byRunId.values());
  }

  /** The snapshot that has been due the longest; null if none is by the deadline. */
  synchronized String take(long deadline) throws InterruptedException {
    await(() -> !due.isEmpty(), deadline);
    if (due.isEmpty()) {
      return null;
    }
    inFlight = due.iterator().next();
    due.remove(inFlight);
    return inFlight.snapshot();
  }

  /** Ends a {@link #take}. A failed run stays, so that a restarted daemon hears of it too. */
  synchronized void settle(boolean mustRetry) {
    if (mustRetry && byRunId.containsKey(inFlight.runId)) {
      due.add(inFlight);
    } else if (inFlight.state() == Run.State.stopped && !due.contains(inFlight)) {
      forget(inFlight);
    }
    inFlight = null;
    notifyAll();
  }

  /** Also waits for running queries, whose last event may still be on Spark's bus. */
  synchronized void awaitFlushed(long deadline) throws InterruptedException {
    await(() -> due.isEmpty() && inFlight == null
        && byRunId.values().stream().noneMatch(run -> run.state() == Run.State.running), deadline);
  }

  private void await(BooleanSupplier condition, long deadline) throws InterruptedException {
    while (!condition.getAsBoolean() && deadline - System.nanoTime() > 0) {
      TimeUnit.NANOSECONDS.timedWait(this, deadline - System.nanoTime());
    }
  }

  private void forget(Run run) {
    byRunId.remove(run.runId);
    due.remove(run);
  }
}
