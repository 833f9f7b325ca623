"""Reaching Redis. Nothing here knows what an audit stores."""
