"""From text to text: search, the cache and `Translator`."""
