"""The corpora of a run, from their download to the rows of a step."""
