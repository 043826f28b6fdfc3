"""A Declarative Pipeline with one streaming table."""

from pyspark import pipelines
from pyspark.sql import DataFrame, SparkSession

spark = SparkSession.active()


@pipelines.table(name="TABLE")
def table() -> DataFrame:
    options = {"kafka.bootstrap.servers": "BOOTSTRAP", "startingOffsets": "earliest"}
    return spark.readStream.format("kafka").options(**options).option("subscribe", "TOPIC").load()
