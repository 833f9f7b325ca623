"""Everything that reads an audit."""
