"""Updating a translation to the next release of its source, without losing a correction."""
