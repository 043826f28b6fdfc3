"""The demo's job: an ordinary query, which knows nothing of spark-offset-sync."""

import sys

from pyspark.sql import SparkSession

bootstrap, checkpoint = sys.argv[1:]
(
    SparkSession.builder.getOrCreate()
    .readStream.format("kafka")
    .option("kafka.bootstrap.servers", bootstrap)
    .option("subscribe", "orders")
    .load()
    .writeStream.format("noop")
    .option("checkpointLocation", checkpoint)
    .trigger(processingTime="2 seconds")
    .start()
    .awaitTermination()
)
