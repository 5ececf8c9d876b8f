"""Finding the labels of a file that get one translation, as "Sign in" and "Sign out" may."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from keras_transformer.text.profiles import profile_of
from keras_transformer.text.segment import Part, Problem, plain, text_of
from keras_transformer.text.sentences import tidy
from keras_transformer.translation.checks import Words, is_short, words_of

_MOST_LABELS_TO_REMEMBER, _MOST_RIVALS = 100_000, 50
_LONGEST_ABBREVIATION = 3  # "Sat" and "Saturday" are one label.
_ENDS_A_SENTENCE = regex.compile(r"""(?<!\.)[.!?。！？]["'”’»]?$""")


class Label(NamedTuple):
    """A short source that is no sentence.

    Attributes:
        words: The words of its source, without placeholders.
        stems: Those words' stems, in any order. "User" and "Users" have the same.
        translated: The words of its translation.
    """

    source: str
    words: Words
    stems: frozenset[str]
    translated: Words


@dataclass
class Labels:
    """The labels of one file, including those of its earlier chunks.

    Attributes:
        language: That of the sources.
        trusts_synonyms: A person may well give two synonyms one translation. If this is set, only
            labels that differ in one word of several collide, as "Zoom in" and "Zoom out" do.
    """

    language: str | None
    trusts_synonyms: bool = False
    _seen: dict[Words, Label] = field(default_factory=dict)

    def label(self, source: Sequence[Part], translation: Sequence[Part]) -> Label | None:
        """The label for a segment's parts and their translation, or None if it is no label."""
        text = tidy(text_of(source))
        if not is_short(text) or _ENDS_A_SENTENCE.search(text):
            return None
        # A translation from the memory may be a single code, whose text only `plain` returns.
        words, translated = words_of(text), words_of(text_of(translation) or plain(translation))
        stems = frozenset(map(profile_of(self.language).stem, words))
        return Label(tidy(plain(source)), words, stems, translated) if translated else None

    def losers(self, labels: Sequence[Label | None], ranks: Sequence[float]) -> Iterator[int]:
        """The indices of the labels whose translation belongs to another, better ranked label."""
        for translated, indices in _by_translation(labels).items():
            best = labels[max(indices, key=ranks.__getitem__)]
            owner = self._seen.get(translated) or best
            yield from (i for i in indices if owner and self._differ(labels[i], owner))

    def problems(self, labels: Sequence[Label | None]) -> dict[int, Problem]:
        """A problem for each label that shares its translation. The labels are then remembered."""
        found = {}
        for translated, indices in _by_translation(labels).items():
            own = filter(None, (self._seen.get(translated), *(labels[i] for i in indices)))
            rivals = list({label.stems: label for label in own}.values())[:_MOST_RIVALS]
            for index in indices:
                if rival := next((x for x in rivals if self._differ(labels[index], x)), None):
                    message = f"{rival.source!r} has the same translation."
                    found[index] = Problem("duplicate", message)
            if len(self._seen) < _MOST_LABELS_TO_REMEMBER:
                self._seen.setdefault(translated, rivals[0])
        return found

    def _differ(self, first: Label | None, second: Label) -> bool:
        if not first or first.stems == second.stems:
            return False
        shorter, longer = sorted(("".join(first.words), "".join(second.words)), key=len)
        is_abbreviation = len(first.words) == len(second.words) == 1 and longer.startswith(shorter)
        if shorter == longer or (is_abbreviation and len(shorter) <= _LONGEST_ABBREVIATION):
            return False
        differ_in_one = len(first.stems - second.stems) == len(second.stems - first.stems) == 1
        return not self.trusts_synonyms or (differ_in_one and len(first.stems) > 1)


def _by_translation(labels: Sequence[Label | None]) -> dict[Words, list[int]]:
    indices = defaultdict(list)
    for index, label in enumerate(labels):
        if label:
            indices[label.translated].append(index)
    return indices
