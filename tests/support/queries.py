"""Starts and stops queries as the files 0, 1, 2 ... of a folder say, and prints what each reads."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql.streaming.query import StreamingQuery


def start(spark: SparkSession, order: dict[str, Any]) -> StreamingQuery:
    records = spark.readStream.format("kafka").options(**order["source"]).load()
    if order.get("fails_on_poison"):
        records = records.selectExpr("assert_true(string(value) != 'poison') is null")
    writer = records.writeStream.format("noop")
    if "checkpoint" in order:
        writer = writer.option("checkpointLocation", order["checkpoint"])
    else:
        spark.conf.set("spark.sql.streaming.checkpointLocation", order["default_location"])
    if "query_name" in order:
        writer = writer.queryName(order["query_name"])
    return writer.trigger(**order.get("trigger", {"processingTime": "2 seconds"})).start()


def main(folder: Path) -> None:
    spark = SparkSession.builder.getOrCreate()
    queries: dict[str, StreamingQuery] = {}
    printed: set[tuple[str, int]] = set()
    done = 0
    while True:
        while (file := folder / str(done)).exists():
            order = json.loads(file.read_text())
            if running := queries.pop(order["name"], None):
                running.stop()
            if "source" in order:
                queries[order["name"]] = start(spark, order)
            print(f"done {done}.", flush=True)
            done += 1
        for name, query in queries.items():
            for progress in query.recentProgress:
                batch, rows = (name, progress["batchId"]), progress["numInputRows"]
                if rows and batch not in printed:
                    printed.add(batch)
                    print(f"read {name} {rows}", flush=True)
        time.sleep(2)


main(Path(sys.argv[1]))
