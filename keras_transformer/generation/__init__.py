"""Choosing tokens one by one, for any model that is built from the layers."""
