apiVersion: v2
name: spark-offset-sync
description: Makes Spark Structured Streaming jobs visible to Kafka lag monitors
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
