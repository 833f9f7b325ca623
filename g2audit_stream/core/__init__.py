"""The definitions of an audit, with no I/O."""
