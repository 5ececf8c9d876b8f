"""JSON catalogues, and records of pairs."""
