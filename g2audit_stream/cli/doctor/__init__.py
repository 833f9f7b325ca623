"""Checks of a set-up. None of them changes anything."""
