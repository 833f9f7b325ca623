"""A serving process: HTTP, the stream, snapshots and alerts."""
