"""An audit's state in Redis. docs/storage.md describes the layout."""
