"""Sending notices to their receivers."""
