"""Everything that changes an audit: commits, loads, the migration and housekeeping."""
