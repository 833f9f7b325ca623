"""Browsing and reviewing the differences of a live audit."""
