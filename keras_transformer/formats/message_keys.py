"""Noticing a catalogue whose sources are keys, such as `cart.pay_now`, and not text."""

from keras_transformer.core.errors import warn


class KeyCounter:
    """Counts the sources of one file, and those among them that look like keys."""

    def __init__(self) -> None:
        self._sources, self._keys, self._example = 0, 0, ""

    def add(self, source: str) -> None:
        """Count one source. A key is several words that dots or underscores join."""
        words = source.strip().replace(".", "_").split("_")
        is_joined = len(words) > 1 and all(x.replace("-", "").isalnum() for x in words)
        self._sources += bool(source.strip())
        if is_joined and source.isascii() and words[0][0].isalpha():
            self._keys, self._example = self._keys + 1, source.strip()

    def warn_if_most(self, name: object) -> None:
        """Warn if over half of the sources of the file called `name` look like keys."""
        if 2 * self._keys > self._sources:
            warn(
                f"{name}: {self._keys:,} of {self._sources:,} sources look like keys, such as "
                f"{self._example[:60]!r}, and not like text. Export the catalogue with the source "
                "language's text in the place of the keys."
            )
