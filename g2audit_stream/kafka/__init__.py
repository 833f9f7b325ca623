"""Kafka. An event goes from `faust_consumer` through `consumer` and `batch` to the pipeline."""
