"""A glossary: finding its terms in a source, and their translations in an output."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import regex

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats import glossary_files
from keras_transformer.text.capitals import capitalised
from keras_transformer.text.profiles import Profile, profile_of
from keras_transformer.text.sentences import tidy
from keras_transformer.text.tokenizer import check_sentences
from keras_transformer.text.units import UNIT, units

_LONGEST_TERM = 500  # In characters.
# Inflection may replace a word's ending: Konto becomes Konten, and policy becomes policies.
_ENDING = regex.compile(r"(?<=....)(?:e[nmrs]|u[ms]|ir|ar|[аяоеыи]й|ая|ое|[aeiouyаяоеыиь])$")
_OTHER_ENDING = r"(?:en|(?:[aeiouyаяоеёыиьюуй]{1,2}[nmrsхмв]?|s|s?t|te[nt]?|ого|ами)?\b)"
_SHORTEST_WORD_INSIDE_ANOTHER = 4
_SIGNS_OF_A_NAME = r"[+#@$%/&]"  # A term with one of these, such as C++, is never inflected.


class Term(NamedTuple):
    """A term where it stands in a source: its text there, its translations, and its position."""

    source: str
    targets: tuple[str, ...]  # The preferred one comes first.
    start: int = 0

    @property
    def is_kept(self) -> bool:
        """Whether the term maps to itself, and so must not be translated."""
        return self.targets == (self.source,)

    def is_in(self, translation: str, language: str | None = None) -> bool:
        """Whether the translation has one of the targets, even inflected or in a compound."""
        if self.is_kept:
            return self.copies_in(translation) > 0
        text, profile = _folded(translation), profile_of(language)
        return any(
            regex.search(_forms_of(target), text) or _has_by_stems(text, _folded(target), profile)
            for target in self.targets
        )

    @property
    def written(self) -> str:
        """The preferred translation. It takes the capital of a term that starts its sentence."""
        target = self.targets[0]
        takes_a_capital = self.start == 0 and self.source[0].isupper() and not self.is_kept
        return capitalised(target) if takes_a_capital else target

    def copies_in(self, translation: str) -> int:
        """How often the translation has the term as it is. A short term must be a whole word."""
        pattern = regex.escape(self.source)
        if len(self.source) < _SHORTEST_WORD_INSIDE_ANOTHER:
            pattern = rf"(?<!\p{{Latin}}){pattern}s?(?!\p{{Latin}})"
        return len(regex.findall(pattern, translation))


def missing_from(translation: str, terms: Sequence[Term], language: str | None) -> list[Term]:
    """The terms that the translation lacks. One that maps to itself must be there each time."""
    counts = Counter(term.source for term in terms)
    return [
        term
        for term in terms
        if not term.is_in(translation, language)
        or (term.is_kept and term.copies_in(translation) < counts[term.source])
    ]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold()).replace("’", "'")


def _has_by_stems(text: str, target: str, profile: Profile) -> bool:
    """Whether the text has the target's words in order, in forms that share their stems."""
    if regex.search(_SIGNS_OF_A_NAME, target):
        return False
    words, wanted = regex.findall(r"\w+", text), regex.findall(r"\w+", target)
    stems, forms = list(map(profile.stem, words)), list(map(profile.stems_of_forms, wanted))
    for start in range(len(stems) - len(forms) + 1) if forms else ():
        if all(stem in own for stem, own in zip(stems[start:], forms, strict=False)):
            return True
    particle, verb = profile.without_particle(target)
    own = profile.stems_of_forms(verb) if particle else set()
    return any(stem in own and particle in words[index:] for index, stem in enumerate(stems))


def _forms_of(target: str) -> str:
    """A pattern that finds the target's words, in order, each inflected or in a compound."""
    words = regex.findall(r"\w+", _folded(target))
    if not words or regex.search(_SIGNS_OF_A_NAME, target):
        return regex.escape(_folded(target))
    return r"\w{0,20}\W{0,3}".join(map(_forms_of_word, words))


def _forms_of_word(word: str) -> str:
    stem = _ENDING.sub("", word)
    if last := regex.search(r"(?r)(?<![ae])[aou](?=[a-zß]+$)", stem):
        # A German plural may give the last vowel an umlaut, as in Vertrag and Verträge.
        umlaut = "äöü"["aou".index(last[0])]
        stem = f"{stem[: last.start()]}[{last[0]}{umlaut}]{stem[last.end() :]}"
    if len(word) < _SHORTEST_WORD_INSIDE_ANOTHER and word.isascii():
        # A short word occurs by chance inside many others, so it must start or end a word.
        return rf"(?:\b{word}|{word}\b|\b{stem}{_OTHER_ENDING})"
    return f"(?:{word}|{stem}{_OTHER_ENDING})"


class Glossary:
    """Terms with their required translations."""

    def __init__(self, entries: Iterable[tuple[str, str]] = ()) -> None:
        # For each term's units in lower case, the translations of each spelling of the term.
        self._terms: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
        self._lengths: dict[str, set[int]] = defaultdict(set)  # By a term's first unit.
        for source, target in ((tidy(source), tidy(target)) for source, target in entries):
            if max(len(source), len(target)) > _LONGEST_TERM:
                raise InputError(
                    f"The glossary's entry {source[:30]!r} has over {_LONGEST_TERM} characters. "
                    "Pass whole sentences as a memory, with --memory."
                )
            if source and target:
                key = tuple(map(_folded, units(source)))
                self._terms[key].setdefault(source, []).append(target)
                self._lengths[key[0]].add(len(key))

    @classmethod
    def load(cls, given: Any, languages: Languages) -> "Glossary":
        """The glossary for a mapping, a file, a list of files, or None."""
        if isinstance(given, Glossary):
            return given
        if given is None or isinstance(given, Mapping):
            return cls(_entries(given or {}))
        paths = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError('glossary must be a file, or a mapping such as {"account": "Konto"}.')
        return cls(entry for x in paths for entry in glossary_files.read(Path(x), languages))

    def __bool__(self) -> bool:
        return bool(self._terms)

    def find(self, sentence: str) -> tuple[Term, ...]:
        """The terms that are whole words of the sentence. If two overlap, the longer is kept."""
        found: list[Term] = []
        is_taken = bytearray(len(sentence))
        for term in sorted(self._all_in(sentence), key=lambda each: -len(each.source)):
            stop = term.start + len(term.source)
            if not any(is_taken[term.start : stop]):
                is_taken[term.start : stop] = b"\1" * len(term.source)
                found.append(term)
        return tuple(sorted(found, key=lambda term: term.start))

    def _all_in(self, sentence: str) -> Iterator[Term]:
        matches = list(UNIT.finditer(sentence)) if self else []
        words = [_folded(match[2]) for match in matches]
        for index, word in enumerate(words):
            for length in self._lengths.get(word, ()):
                spellings = self._terms.get(tuple(words[index : index + length]))
                if spellings and index + length <= len(words):
                    start = matches[index].start(2)
                    text = sentence[start : matches[index + length - 1].end()]
                    if targets := _targets_of(text, spellings):
                        yield Term(text, targets, start)


def _targets_of(text: str, spellings: dict[str, list[str]]) -> tuple[str, ...]:
    """The translations of a term as the sentence spells it, or none if its letter case differs.

    Case matters in an acronym such as "US", and in a capitalised name that maps to itself.
    """
    for spelling in sorted(spellings, key=lambda each: each != text):
        targets = tuple(dict.fromkeys(spellings[spelling]))
        is_kept = targets == (spelling,)
        is_name = regex.search(r"\p{L}\p{Lu}", spelling) or (is_kept and not spelling.islower())
        if units(spelling) == units(text) or not is_name or text.isupper():
            return (text,) if is_kept else targets
    return ()


def _entries(mapping: Mapping[Any, Any]) -> Iterator[tuple[str, str]]:
    for source, given in mapping.items():
        targets = given if isinstance(given, list | tuple) else [given]
        check_sentences([source, *targets], f"the glossary's entry {source!r}")
        yield from ((source, target) for target in targets)
