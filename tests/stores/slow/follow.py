"""Reads one topic into each of several checkpoints, and prints every batch that Spark finishes."""

import json
import sys
import time

from pyspark.sql import SparkSession

bootstrap, topic, *checkpoints = sys.argv[1:]
source = (
    SparkSession.builder.getOrCreate()
    .readStream.format("kafka")
    .option("kafka.bootstrap.servers", bootstrap)
    .option("subscribe", topic)
    .option("startingOffsets", "earliest")
    .load()
)
queries = {
    checkpoint: source.writeStream.format("noop")
    .option("checkpointLocation", checkpoint)
    .trigger(processingTime="500 milliseconds")
    .start()
    for checkpoint in checkpoints
}

printed = set()
while True:
    for checkpoint, query in queries.items():
        if not query.isActive:
            sys.exit(f"the query at {checkpoint} ended: {query.exception()}")
        progress = query._jsq.lastProgress()
        if progress:
            end = json.loads(progress.json())["sources"][0]["endOffset"]
            line = f"finished {checkpoint} {json.dumps(end, sort_keys=True, separators=(',', ':'))}"
            if line not in printed:
                printed.add(line)
                print(line, flush=True)
    time.sleep(0.2)
