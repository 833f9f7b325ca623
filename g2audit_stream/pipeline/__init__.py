"""Everything that changes an audit: commits, loads and housekeeping."""
