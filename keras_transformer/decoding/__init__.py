"""From text to text: the text pipeline, the engine behind it, and search."""
