"""Runs one small query for each shape of checkpoint, and records what a reader must find in it.

The expected values never come from reading the files here. The batch is what Spark's own commit log
class says, and the position is Spark's reported progress or else the records that were produced.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from broker import Broker
from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery
from pyspark.sql.streaming.readwriter import DataStreamReader, DataStreamWriter

Position = dict[str, dict[str, int]]
Result = tuple[StreamingQuery, Position | None]


class Case:
    """A session of its own, so that one case's settings reach no other."""

    def __init__(self, spark: SparkSession, broker: Broker, checkpoint: Path) -> None:
        self.spark = spark.newSession()
        self.broker = broker
        self.checkpoint = checkpoint

    def kafka(self, **options: str | int) -> DataStreamReader:
        reader = self.spark.readStream.format("kafka").option("startingOffsets", "earliest")
        return reader.option("kafka.bootstrap.servers", self.broker.bootstrap).options(**options)

    def rate(self) -> DataFrame:
        return self.spark.readStream.format("rate-micro-batch").option("rowsPerBatch", 3).load()

    def writer(self, *sources: DataFrame) -> DataStreamWriter:
        rows, *others = (source.selectExpr("cast(value as string)") for source in sources)
        for other in others:
            rows = rows.union(other)
        return rows.writeStream.format("noop").option("checkpointLocation", str(self.checkpoint))

    def drain(self, *sources: DataFrame) -> StreamingQuery:
        query = self.writer(*sources).start()
        query.processAllAvailable()
        query.stop()
        return query

    def fail_in(self, batch: int, *sources: DataFrame) -> StreamingQuery:
        def process(rows: DataFrame, current: int) -> None:
            if current == batch:
                raise RuntimeError("failing on purpose")
            rows.collect()

        query = self.writer(*sources).foreachBatch(process).start()
        try:
            query.awaitTermination()
        except StreamingQueryException as error:
            if "failing on purpose" not in str(error):
                raise
        return query


def finished_batch(query: StreamingQuery) -> int | None:
    # With async progress, Spark's memory is ahead of what it wrote.
    return max(query._jsq.streamingQuery().commitLog().listBatchesOnDisk(), default=None)


def reported(query: StreamingQuery) -> Position:
    """The Kafka sources' endOffset for the finished batch; the lower one where they overlap."""
    batch = finished_batch(query)
    events = (json.loads(event.json()) for event in query._jsq.recentProgress())
    event = next(e for e in events if e["batchId"] == batch and "addBatch" in e["durationMs"])
    position: Position = {}
    for source in event["sources"]:
        if source["description"].startswith("Kafka"):
            for topic, partitions in source["endOffset"].items():
                lowest = position.setdefault(topic, {})
                for partition, offset in partitions.items():
                    lowest[partition] = min(offset, lowest.get(partition, offset))
    return position


def stop_after(query: StreamingQuery, batch: int) -> None:
    while (finished_batch(query) or 0) < batch:
        if query.awaitTermination(1):
            raise RuntimeError("the query ended early")
    query.stop()


def unfinished_batch(case: Case) -> Result:
    case.broker.create("orders", [40, 25, 0])
    case.broker.create("payments.v2", [15])
    source = case.kafka(subscribe="orders,payments.v2", maxOffsetsPerTrigger=20).load()
    query = case.fail_in(2, source)
    return query, reported(query)


def stuck_in_batch_0(case: Case) -> Result:
    case.broker.create("clicks", [12, 4])
    start = {"clicks": {"0": 5, "1": 0}}
    source = case.kafka(subscribe="clicks", startingOffsets=json.dumps(start)).load()
    return case.fail_in(0, source), start


def one_topic_twice_and_rate(case: Case) -> Result:
    case.broker.create("trades", [24, 24])
    slow = case.kafka(subscribe="trades", maxOffsetsPerTrigger=6).load()
    query = case.fail_in(2, case.kafka(subscribe="trades").load(), case.rate(), slow)
    return query, reported(query)


def named_sources(case: Case) -> Result:
    case.spark.conf.set("spark.sql.streaming.queryEvolution.enableSourceEvolution", "true")
    case.broker.create("sales", [11, 3])
    case.broker.create("refunds", [6])
    sold = case.kafka(subscribe="sales").name("sold").load()
    query = case.drain(sold, case.kafka(subscribe="refunds").name("returned").load())
    return query, reported(query)


def dash_line(case: Case) -> Result:
    case.broker.create("visits", [7, 2])
    empty = case.checkpoint.with_name("no-files")
    empty.mkdir()
    query = case.drain(
        case.spark.readStream.text(str(empty)), case.kafka(subscribe="visits").load()
    )
    empty.rmdir()
    return query, reported(query)


def continuous(case: Case) -> Result:
    case.broker.create("ticks", [13, 4])
    writer = case.writer(case.kafka(subscribe="ticks").load()).format("memory").queryName("ticks")
    query = writer.trigger(continuous="1 second").start()
    # This mode reports no progress, but its sink shows only what finished epochs read.
    while query.isActive and case.spark.table("ticks").count() < 13 + 4:
        time.sleep(0.2)
    stop_after(query, (finished_batch(query) or 0) + 1)
    return query, {"ticks": {"0": 13, "1": 4}}


def real_time(case: Case) -> Result:
    case.broker.create("quotes", [9, 5])
    writer = case.writer(case.kafka(subscribe="quotes").load()).format("console")
    writer.trigger(realTime="5 seconds")  # type: ignore[call-overload]  # not in PySpark's types
    query = writer.outputMode("update").start()
    stop_after(query, 2)
    return query, reported(query)


def async_gaps(case: Case) -> Result:
    case.broker.create("events", [300])
    case.spark.conf.set("spark.sql.streaming.numRecentProgressUpdates", "1000")
    writer = case.writer(case.kafka(subscribe="events", maxOffsetsPerTrigger=1).load())
    writer.option("asyncProgressTrackingEnabled", True)
    writer.option("asyncProgressTrackingCheckpointIntervalMs", 3000)
    query = writer.trigger(processingTime="500 milliseconds").start()
    stop_after(query, 12)
    return query, reported(query)


def purged(case: Case) -> Result:
    case.spark.conf.set("spark.sql.streaming.minBatchesToRetain", "3")
    case.broker.create("logs", [12, 12])
    # Batches 8 to 11 remain, which sort differently as text and as numbers.
    query = case.drain(case.kafka(subscribe="logs", maxOffsetsPerTrigger=2).load())
    return query, reported(query)


def transactions(case: Case) -> Result:
    case.broker.create("ledger", [0])
    case.broker.produce_transactions("ledger", [4, 2, 7])
    source = case.kafka(subscribe="ledger").option("kafka.isolation.level", "read_committed")
    query = case.drain(source.load())
    return query, reported(query)


def pattern_without_match(case: Case) -> Result:
    return case.drain(case.kafka(subscribePattern="nothing-.*").load()), None


def no_kafka_source(case: Case) -> Result:
    return case.fail_in(2, case.rate()), None


CASES: dict[str, list[Callable[[Case], Result]]] = {
    "3": [unfinished_batch, stuck_in_batch_0],
    "4": [
        unfinished_batch,
        stuck_in_batch_0,
        one_topic_twice_and_rate,
        named_sources,
        dash_line,
        continuous,
        real_time,
        async_gaps,
        purged,
        transactions,
        pattern_without_match,
        no_kafka_source,
    ],
}


def main(bootstrap: str, fixtures: Path) -> None:
    spark = SparkSession.builder.getOrCreate()
    broker = Broker(spark, bootstrap)
    index = fixtures / "expected.json"
    expected = json.loads(index.read_text()) if index.exists() else {}
    for run in CASES[spark.version[0]]:
        name = f"{spark.version}-{run.__name__.replace('_', '-')}"
        checkpoint = fixtures / "checkpoints" / name
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
        query, position = run(Case(spark, broker, checkpoint))
        expected[name] = {"finished_batch": finished_batch(query), "position": position}
    index.write_text(json.dumps(expected, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
