"""Topics and records for jobs, through the Java client that Spark's connector brings along."""

from typing import Any, cast

from pyspark.sql import SparkSession


class Broker:
    def __init__(self, spark: SparkSession, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self._jvm = cast(Any, spark._jvm)
        self._kafka = self._jvm.org.apache.kafka
        self._admin = self._kafka.clients.admin.AdminClient.create(self._properties({}))
        # With more in flight, a first write that comes before the leader is ready can fail for good.
        self._producer = self._new_producer({"max.in.flight.requests.per.connection": "1"})

    def create(self, topic: str, counts: list[int]) -> None:
        """Creates a topic whose partition p holds counts[p] records."""
        optional = self._jvm.java.util.Optional
        new = self._kafka.clients.admin.NewTopic(topic, optional.of(len(counts)), optional.empty())
        self._admin.createTopics([new]).all().get()
        self.produce(topic, counts)

    def produce(self, topic: str, counts: list[int]) -> None:
        self._send(self._producer, topic, counts)

    def produce_transactions(self, topic: str, sizes: list[int]) -> None:
        """Writes one committed transaction of each size to partition 0."""
        producer = self._new_producer({"transactional.id": topic})
        producer.initTransactions()
        for size in sizes:
            producer.beginTransaction()
            self._send(producer, topic, [size])
            producer.commitTransaction()
        producer.close()

    def _send(self, producer: Any, topic: str, counts: list[int]) -> None:
        record = self._kafka.clients.producer.ProducerRecord
        sent = [
            producer.send(record(topic, partition, "key", "value"))
            for partition, count in enumerate(counts)
            for _ in range(count)
        ]
        for acknowledgement in sent:
            acknowledgement.get()

    def _new_producer(self, settings: dict[str, str]) -> Any:
        text = "org.apache.kafka.common.serialization.StringSerializer"
        settings = {"key.serializer": text, "value.serializer": text, **settings}
        return self._kafka.clients.producer.KafkaProducer(self._properties(settings))

    def _properties(self, settings: dict[str, str]) -> Any:
        properties = self._jvm.java.util.Properties()
        for key, value in {"bootstrap.servers": self.bootstrap, **settings}.items():
            properties.put(key, value)
        return properties
