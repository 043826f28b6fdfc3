"""Reads one topic into each of several checkpoints, and prints what Spark reports of each batch."""

import argparse
import json
import sys
import time

from pyspark.sql import SparkSession

parser = argparse.ArgumentParser()
parser.add_argument("--fail-at", default="-1", help="a batch that reads this offset fails")
parser.add_argument("--python-listener", nargs=2, metavar=("URL", "TOKEN"))
parser.add_argument("bootstrap")
parser.add_argument("topic")
parser.add_argument("checkpoints", nargs="+")
arguments = parser.parse_args()

spark = SparkSession.builder.getOrCreate()
if arguments.python_listener:
    from spark_offset_sync import add_listener

    add_listener(spark, *arguments.python_listener)

source = (
    spark.readStream.format("kafka")
    .option("kafka.bootstrap.servers", arguments.bootstrap)
    .option("subscribe", arguments.topic)
    .option("startingOffsets", "earliest")
    .load()
    .selectExpr(f"""assert_true(offset != {arguments.fail_at}, 'a "bad" record') is null""")
)
queries = {
    checkpoint: source.writeStream.format("noop")
    .queryName(checkpoint.rsplit("/")[-1])
    .option("checkpointLocation", checkpoint)
    .trigger(processingTime="500 milliseconds")
    .start()
    for checkpoint in arguments.checkpoints
}

printed = set()
while any(query.isActive for query in queries.values()):
    for checkpoint, query in queries.items():
        if progress := query.lastProgress:
            end = progress["sources"][0]["endOffset"]
            end = json.loads(end) if isinstance(end, str) else end
            line = f"finished {checkpoint} {json.dumps(end, separators=(',', ':'))}"
            if line not in printed:
                printed.add(line)
                print(line, flush=True)
    time.sleep(0.2)
sys.exit("every query has ended")
