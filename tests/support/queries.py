"""Starts and stops queries as the files 0, 1, 2 ... of a folder say, and prints Spark's events."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import window
from pyspark.sql.streaming import listener
from pyspark.sql.streaming.query import StreamingQuery

Order = dict[str, Any]


class Events(listener.StreamingQueryListener):
    def __init__(self) -> None:
        # Each has a run's id, a word and a text.
        self.queue: SimpleQueue[tuple[str, str, str]] = SimpleQueue()

    def onQueryStarted(self, event: listener.QueryStartedEvent) -> None:
        pass

    def onQueryProgress(self, event: listener.QueryProgressEvent) -> None:
        self.queue.put((str(event.progress.runId), "progress", event.progress.json))

    def onQueryTerminated(self, event: listener.QueryTerminatedEvent) -> None:
        self.queue.put((str(event.runId), "ended", json.dumps(event.exception)))


def keep_sessions(_: Any, groups: Iterator[Any], state: Any) -> Iterator[Any]:
    for _group in groups:
        state.update((1,))
    state.setTimeoutDuration(3_600_000)
    yield from ()


def transform(spark: SparkSession, records: DataFrame, order: Order) -> DataFrame:
    if order.get("fails_on_poison"):
        records = records.selectExpr("assert_true(string(value) != 'poison') is null")
    if millis := order.get("millis_per_record"):
        records = records.where(f"reflect('java.lang.Thread', 'sleep', {millis}L) != 'never'")
    if files := order.get("files"):
        lines = spark.readStream.option("maxFilesPerTrigger", 1).text(files)
        records = records.selectExpr("string(value)").union(lines)
    if order.get("state") == "windows":
        ahead = "if(string(value) = 'future', interval 365 days, interval 0 days)"
        events = records.selectExpr(f"timestamp + {ahead} as time")
        records = events.withWatermark("time", "1 minute").groupBy(window("time", "1 hour")).count()
    if order.get("state") == "sessions":
        records = records.groupBy("partition").applyInPandasWithState(
            keep_sessions, "id long", "seen long", "append", "ProcessingTimeTimeout"
        )
    return records


def start(spark: SparkSession, order: Order) -> StreamingQuery:
    def write_slowly(batch: DataFrame, _: int) -> None:
        batch.write.format("noop").mode("append").save()
        time.sleep(order.get("sink_seconds", 0))
        while "held_by" in order and Path(order["held_by"]).exists():
            time.sleep(0.2)

    records = spark.readStream.format("kafka").options(**order["source"]).load()
    writer = transform(spark, records, order).writeStream.options(**order.get("options", {}))
    is_slow = "sink_seconds" in order or "held_by" in order
    writer = writer.foreachBatch(write_slowly) if is_slow else writer.format("noop")
    if "checkpoint" in order:
        writer = writer.option("checkpointLocation", order["checkpoint"])
    else:
        spark.conf.set("spark.sql.streaming.checkpointLocation", order["default_location"])
    if "query_name" in order:
        writer = writer.queryName(order["query_name"])
    return writer.trigger(**order.get("trigger", {"processingTime": "2 seconds"})).start()


def say(line: str) -> None:
    # In one write, since the JVM prints to the same file.
    sys.stdout.write(f"{line}\n")


def main(folder: Path) -> None:
    spark, events = SparkSession.builder.getOrCreate(), Events()
    spark.streams.addListener(events)
    queries: dict[str, StreamingQuery] = {}
    names: dict[str, str] = {}
    done = 0
    while True:
        if (file := folder / str(done)).exists():
            order = json.loads(file.read_text())
            if running := queries.pop(order["name"], None):
                running.stop()
            if "source" in order:
                query = queries[order["name"]] = start(spark, order)
                names[str(query.runId)] = order["name"]
            say(f"done {done}.")
            done += 1
        else:
            time.sleep(0.2)
        while not events.queue.empty():
            run, word, text = events.queue.get()
            # Other clients of a Connect server have runs too.
            if run in names:
                say(f"{word} {names[run]} {text}")


main(Path(sys.argv[1]))
