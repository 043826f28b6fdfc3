//! Real Spark and real Kafka act out incidents, and every view must agree on each.
