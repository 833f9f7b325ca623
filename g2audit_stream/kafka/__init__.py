"""Kafka. An event goes from `seam` through `reader` and `batch` to `auditor`."""
