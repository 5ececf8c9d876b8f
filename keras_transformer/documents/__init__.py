"""Whole files: each format gives its segments, and writes their translations back."""
