"""Reads a little of a topic in each batch, until it has finished more than the given number."""

import sys
import time

from pyspark.sql import SparkSession

topic, checkpoint, batches = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
query = (
    spark.readStream.format("kafka")
    .option("kafka.bootstrap.servers", spark.conf.get("spark.bench.bootstrap"))
    .option("subscribe", topic)
    .option("startingOffsets", "earliest")
    .option("maxOffsetsPerTrigger", 80)
    .load()
    .writeStream.format("noop")
    .option("checkpointLocation", checkpoint)
    .trigger(processingTime="1200 milliseconds")
    .start()
)
while query.isActive and (not query.lastProgress or query.lastProgress["batchId"] < int(batches)):
    time.sleep(2)
query.stop()
spark.stop()
