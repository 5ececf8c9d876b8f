"""A translation memory: finished translations, which are reused for exactly the same source."""

from collections.abc import Iterable, Mapping
from typing import Any

from keras_transformer.core.errors import warn
from keras_transformer.core.languages import Languages
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.formats.limits import one_line
from keras_transformer.formats.python_corpus import as_corpus
from keras_transformer.text import printf
from keras_transformer.text.sentences import tidy
from keras_transformer.text.units import replace_units


class Memory:
    """Sources with their translations. If a source comes twice, its last translation counts."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._targets: dict[str, str] = {}
        self._ambiguous: set[str] = set()
        for source, target in ((tidy(x), y) for x, y in pairs if x and y):
            if self._targets.get(source, target) != target:
                self._ambiguous.add(source)
            self._targets[source] = target

    @classmethod
    def load(cls, given: Any, languages: Languages) -> "Memory":
        """The memory for a mapping, for None, or for anything that `train` takes as a corpus."""
        if isinstance(given, Memory):
            return given
        pairs = list(given.items()) if isinstance(given, Mapping) else given
        if pairs is None or (isinstance(pairs, list) and not pairs):
            return cls()
        corpus = as_corpus(pairs, "memory", languages, None)
        memory = cls(corpus.with_line_breaks() if isinstance(corpus, FileCorpus) else corpus)
        if not memory:
            warn(f"The memory {corpus.name} has no pair with text on both sides.")
        return memory

    def __bool__(self) -> bool:
        return bool(self._targets)

    def is_ambiguous(self, source: str) -> bool:
        """Whether the memory has different translations of `source`."""
        return bool(self._ambiguous) and tidy(source) in self._ambiguous

    def find(self, source: str, placeholders: Mapping[str, str] | None = None) -> str | None:
        """The translation of `source`, if there is one. Differences in whitespace do not count.

        `placeholders` maps each stand-in word of the source to the placeholder that it replaces.
        The translation then has the same stand-in words. It keeps its line breaks only if `source`
        has one too.
        """
        if not self._targets:
            return None
        given = placeholders or {}
        # The pipeline numbers unnamed arguments, which the memory has without numbers.
        unnamed = {word: printf.without_numbers(text) for word, text in given.items()}
        return self._find(source, given) or (self._find(source, unnamed) if given else None)

    def _find(self, source: str, placeholders: Mapping[str, str]) -> str | None:
        target = self._targets.get(tidy(replace_units(source, placeholders)))
        for word, placeholder in sorted(placeholders.items(), key=lambda each: -len(each[1])):
            if target is None or placeholder not in target:
                return None
            target = target.replace(placeholder, word, 1)
        return one_line(target) if target and "\n" not in source.strip() else target
