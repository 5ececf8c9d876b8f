"""A translation memory reuses a finished translation for a source with the same words."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import regex
from rapidfuzz import fuzz, process

from keras_transformer.core.errors import warn
from keras_transformer.core.languages import Languages
from keras_transformer.formats.corpus import Entry
from keras_transformer.formats.limits import one_line
from keras_transformer.formats.lines import clean
from keras_transformer.formats.python_corpus import as_corpus
from keras_transformer.text import layout, parsing
from keras_transformer.text.grouping import tags_in, ungrouped
from keras_transformer.text.segment import (
    WORDS,
    Code,
    NearMatch,
    Part,
    Problem,
    Segment,
    Text,
    codes_in,
    merged,
    partners,
    plain,
    spelled,
)
from keras_transformer.text.sentences import has_letters, tidy
from keras_transformer.text.syntaxes import arguments, dialects
from keras_transformer.text.syntaxes.syntax import Syntaxes
from keras_transformer.translation import variants

AMBIGUOUS = Problem("memory", "the memory has several translations, and the last one was taken.")
_HAS_NO_MARKUP = regex.compile(r"""[\p{L}\p{M}\d ,.;!?()"]*""")  # In any syntax.
_Index = dict[str, list[Entry]]
_MOST_RIVALS = 100  # Only this many of a source's last entries are compared.
_NEAR = 75  # In percent. Translation tools commonly offer matches from this likeness on.


class Match(NamedTuple):
    """An entry whose source has the words and placeholders that were looked up."""

    source: Segment
    target: Segment
    problems: tuple[Problem, ...]

    def verbatim(self, segment: Segment) -> list[Part] | None:
        """The target as it is spelled, if the segment is a message spelled as the source is."""
        own, target = segment.spelling.strip(), self.target.spelling
        has_codes = segment.inline or self.source.inline or self.target.inline
        if segment.is_prose or has_codes or tidy(own) != tidy(self.source.spelling):
            return None
        if tags_in(self.source) - tags_in(self.target):  # The entry has lost a tag.
            return None
        return [Code("word", target if "\n" in own else one_line(target), parsing.FINISHED)]

    def with_codes_of(self, parts: Sequence[Part], is_prose: bool) -> list[Part] | None:
        """The target with the codes of `parts` in the place of its own, if they correspond.

        Placeholders correspond by their spelling, and other codes by their order in the source. So
        a memory's `<b>` serves a page's `**`.
        """
        parts = merged(ungrouped(parts))
        own, theirs = (
            [code for code in codes_in(side) if code.kind not in WORDS]
            for side in (parts, self.source.parts)
        )
        if [code.kind for code in own] != [code.kind for code in theirs]:
            return None
        words = [(code, code) for code in codes_in(parts) if code.kind in WORDS]
        free = defaultdict(list)
        for their_code, code in [*zip(theirs, own, strict=True), *words]:
            free[_identity(their_code)].append(code)
        # If an entry has one tag twice, nothing says which of two different pairs each stands for.
        rivals = (codes for codes in free.values() if len(codes) > 1 and codes[0].kind == "open")
        if any(not code.text or code.text != codes[0].text for codes in rivals for code in codes):
            return None
        ends = {parts[start]: parts[stop] for start, stop in partners(parts).items()}
        pairs, found = partners(self.target.parts), list[Part]()
        for index, part in enumerate(self.target.parts):
            if isinstance(part, str):
                found.append(one_line(part) if is_prose or "\n" not in plain(parts) else part)
            elif pairs.get(index, index) < index and found[pairs[index]] in ends:
                found.append(ends[found[pairs[index]]])
            elif free[_identity(part)]:
                found.append(free[_identity(part)].pop(0))
            elif is_prose and part.kind in WORDS:  # What a message protects is text in a page.
                found.append(part.text)
            else:
                return None
        is_whole = sorted(map(id, codes_in(found))) == sorted(map(id, codes_in(parts)))
        return merged(found) if is_whole and len(pairs) == len(ends) else None

    def with_stand_ins(self, stand_ins: Mapping[str, Code], is_prose: bool) -> str | None:
        """The target's words without its formatting, with each placeholder's stand-in word."""
        # A kind of markup that only the target seems to have is text in a page, as in "2 *3* 4". A
        # message might need it as markup, so there the entry is not used.
        kinds = {*WORDS, *(code.kind for code in codes_in(self.source.parts))}
        own = [x for x in codes_in(self.target.parts) if x.kind not in kinds and x.text.strip()]
        if own and not is_prose:
            return None
        target = one_line(
            plain([spelled([x]) if x in own else x for x in self.target.parts])
        ).strip()
        texts = {word: plain(merged(ungrouped([code]))) for word, code in stand_ins.items()}
        for word, text in sorted(texts.items(), key=lambda each: -len(each[1])):
            if not text or text not in target:
                return None
            target = target.replace(text, word, 1)
        return None if any(text in target for text in texts.values()) else target


def _identity(code: Code) -> tuple[str, ...]:
    return (code.text,) if code.kind in WORDS else (code.kind, code.name, code.text)


class Memory:
    """Sources with their translations. They are read in the syntaxes of the segment to look up."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._plain: _Index = {}
        self._others: list[Entry] = []
        for entry in (x for x in entries if plain(x.source).strip() and plain(x.target).strip()):
            if isinstance(entry.source, str) and _HAS_NO_MARKUP.fullmatch(entry.source):
                self._plain.setdefault(variants.common_form(tidy(entry.source)), []).append(entry)
            else:
                self._others.append(entry)
        self._index = functools.cache(self._read_others)

    @classmethod
    def load(cls, given: Any, languages: Languages) -> "Memory":
        """The memory for a mapping, for None, or for anything that `train` takes as a corpus."""
        if isinstance(given, Memory):
            return given
        pairs = list(given.items()) if isinstance(given, Mapping) else given
        if pairs is None or (isinstance(pairs, list) and not pairs):
            return cls()
        corpus = as_corpus(pairs, "memory", languages, None)
        if not (memory := cls(corpus.entries())):
            warn(f"The memory {corpus.name} has no pair with text on both sides.")
        return memory

    def __bool__(self) -> bool:
        return bool(self._plain or self._others)

    def _read_others(self, syntaxes: Syntaxes) -> _Index:
        index: _Index = {}
        for entry in self._others:
            index.setdefault(
                variants.common_form(_key(_read(entry.source, syntaxes).parts)), []
            ).append(entry)
        return index

    def find(self, parts: Sequence[Part], segment: Segment) -> Match | None:
        """The best entry for some or all parts of the segment, whatever its formatting.

        An entry with the same capitals and last stop is best. Among those, one with the segment's
        context is best, then one with its spelling, and then the last.
        An entry whose two sides have different placeholders is not trusted.
        """
        if not self:
            return None
        syntaxes, key = dialects.LINE if segment.is_prose else segment.syntaxes, _key(parts)
        is_plural_form = any(code.example for code in codes_in(parts))
        ranked = defaultdict(list)
        rivals = [
            x
            for index in (self._index(syntaxes), self._plain)
            for x in index.get(variants.common_form(key), ())
        ]
        for entry in rivals[-_MOST_RIVALS:]:
            source, target = _read(entry.source, syntaxes), _read(entry.target, syntaxes)
            if not (adapted := variants.adapted(target, _key(source.parts), key)):
                continue
            wanted, names = arguments.names_in(source), arguments.names_in(target)
            if names == wanted or (is_plural_form and names < wanted):  # As in "One file".
                is_alike = tidy(source.spelling) == tidy(segment.spelling)
                is_exact = _key(source.parts) == key
                ranked[is_exact, entry.context == segment.context, is_alike].append(
                    (source, adapted)
                )
        if not ranked:
            return None
        best = ranked[max(ranked)]
        is_ambiguous = len({_key(target.parts) for _, target in best}) > 1
        return Match(*best[-1], (AMBIGUOUS,) * is_ambiguous)

    def whole(self, segment: Segment) -> tuple[list[Part], tuple[Problem, ...]] | None:
        """The translation of the whole segment, if an entry has its codes and its line breaks."""
        if not self or not has_letters(segment.text):
            return None
        before, core, after = layout.stripped(segment.parts)
        if not (match := self.find(core, segment)):
            return None
        lost = set(plain(core)).intersection(layout.BREAKS) - set(plain(match.target.parts))
        parts = match.verbatim(segment) or match.with_codes_of(core, segment.is_prose)
        if not parts or (lost - {"\r"} and not segment.is_prose):
            return None
        return merged([*before, *parts, *after]), match.problems

    def near(self, segment: Segment) -> NearMatch | None:
        """The entry whose source is most like the segment, if any is much like it."""
        sources, targets = self._texts
        found = process.extractOne(
            _key(segment.parts), sources, scorer=fuzz.ratio, score_cutoff=_NEAR
        )
        return found and NearMatch(found[0], targets[found[2]], int(found[1]))

    @functools.cached_property
    def _texts(self) -> tuple[list[str], list[str]]:
        """The plain sources and targets, the last entry first."""
        entries = [*itertools.chain(*self._plain.values()), *self._others][::-1]
        return [tidy(plain(x.source)) for x in entries], [plain(x.target) for x in entries]


def _read(text: Text, syntaxes: Syntaxes) -> Segment:
    return parsing.parse(
        clean(text) if isinstance(text, str) else layout.stripped(text)[1], syntaxes
    )


def _key(parts: Sequence[Part]) -> str:
    return tidy(plain(list(ungrouped(parts))))
