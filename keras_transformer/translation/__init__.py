"""`Translator`, its pipeline and checks, and its jobs on files."""
