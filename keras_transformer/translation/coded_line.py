"""Turning a segment into a line for the text pipeline, and that line's translation into parts.

The codes of every format become numbered tags, which the pipeline carries over like any markup.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from xml.sax import saxutils

from keras_transformer.formats.corpus import digest
from keras_transformer.formats.document import LINK, VISIBLE, Code, Part, Segment, partners, text_of
from keras_transformer.text import accelerators, markup_items
from keras_transformer.text.sentences import has_letters
from keras_transformer.text.wrapping import Wrapping, unwrap
from keras_transformer.translation.memory import Memory

_CONTROLS = sorted({*range(32), 0xFFFE, 0xFFFF} - set(map(ord, "\t\n\r")))
_SPACES = " \t\r\n\f"


class CodedLine:
    """A segment as one line.

    Attributes:
        text: The line. It leaves out the spaces and codes around the segment's words, so that
            segments that differ only in those are translated once.
        is_escaped: Whether the segment's own &, < and > are written as entities in the line.
    """

    def __init__(self, segment: Segment, memory: Memory) -> None:
        parts = _with_spaces_outside_pairs(_with_sound_pairs(segment.parts))
        start, stop = _core(parts)
        self._before, self._core, self._after = parts[:start], parts[start:stop], parts[stop:]
        plain = text_of(self._core)
        self._codes = dict(_tags(self._core, plain))
        # A message's own tags and entities pass through unescaped. A message that has only our tags
        # is escaped, because the pipeline then writes entities.
        has_own_markup = "<" in plain or "&" in plain
        self.is_escaped = not segment.is_message or (bool(self._codes) and not has_own_markup)
        tags, escape = iter(self._codes), saxutils.escape if self.is_escaped else str
        self.text = "".join(escape(x) if isinstance(x, str) else next(tags) for x in self._core)
        self._wrapping: Wrapping | None = None
        if not segment.is_message:
            spaced = self.text.translate(dict.fromkeys(map(ord, _SPACES), " "))
            self.text = _without_access_key(" ".join(filter(None, spaced.split(" "))))
        elif "\n" in self.text and "\n" not in (memory.find(self.text) or ""):
            self.text, self._wrapping = unwrap(self.text)

    def is_copy(self, translation: str) -> bool:
        """Whether the translation has the same words and codes as the line, in the same order.

        Repeated spaces and spaces beside a tag are ignored, because the pipeline changes them
        itself. Any other space that splits a word, or whose removal joins two words, is a change.
        """
        # A message's text may have tags in it, which `_codes` does not hold.
        items = markup_items.mask(self.text).items
        tags = dict.fromkeys([*self._codes, *(x.text for x in items if x.kind != "placeholder")])

        def words(text: str) -> list[str]:
            for tag in tags:
                text = text.replace(tag, f" {tag} ")
            return text.split()

        return words(translation) == words(self.text)

    def parts(self, translation: str) -> list[Part] | None:
        """The segment's translation, given the line's.

        It is None if a code is missing or repeated, or if a pair of codes is broken.
        """
        # XML cannot hold control characters, which a model or a memory may produce.
        translation = translation.translate({x: " " for x in _CONTROLS if chr(x) not in self.text})
        # The model reads a no-break space as a plain one. It is restored between copied words.
        for joined in (word for word in self.text.split(" ") if "\xa0" in word):
            for pair in itertools.pairwise(x.strip(".,;:!?()") for x in joined.split("\xa0")):
                translation = translation.replace(" ".join(pair), "\xa0".join(pair), int(all(pair)))
        if self._wrapping:
            translation = self._wrapping.wrap(translation)
        if any(translation.count(tag) != 1 for tag in self._codes):
            return None
        found: list[Part] = []
        done, unescape = 0, _unescape if self.is_escaped else str
        for start, tag in sorted((translation.index(tag), tag) for tag in self._codes):
            found += [unescape(translation[done:start]), self._codes[tag]]
            done = start + len(tag)
        found = list(filter(None, [*found, unescape(translation[done:])]))
        if _pairs(found) != _pairs(self._core):
            return None
        return _merged([*self._before, *found, *self._after])


def _without_access_key(text: str) -> str:
    """Escape an underscore that the pipeline would take for a menu's access key, and move."""
    if "_" not in text or not accelerators.take_out((masked := markup_items.mask(text)).text)[1]:
        return text
    return str(masked._replace(text=masked.text.replace("_", "&#95;")))


def _unescape(text: str) -> str:
    return saxutils.unescape(text, {"&#95;": "_"})


def _pairs(parts: Sequence[Part]) -> set[tuple[Part, Part]]:
    return {(parts[start], parts[stop]) for start, stop in partners(parts).items() if start < stop}


def _merged(parts: Sequence[Part]) -> list[Part]:
    """The parts with adjacent texts joined."""
    groups = itertools.groupby(filter(None, parts), lambda part: isinstance(part, str))
    return [x for is_text, group in groups for x in ([text_of(group)] if is_text else group)]


def _with_sound_pairs(given: Sequence[Part]) -> list[Part]:
    """Turn each "open" or "close" that must keep its order into a break.

    That applies to a code without a partner, and to a pair around a break. It also applies to links
    when all words are inside links, as in a navigation menu, because those words form no sentence.
    """
    parts = _merged(given)
    pairs, links, outside, index = partners(parts), [], [], 0
    while index < len(parts):
        if index in pairs and getattr(parts[index], "name", "") == LINK:
            links += [index, pairs[index]]
            index = pairs[index]
        else:
            outside.append(parts[index])
        index += 1
    fixed = set() if has_letters(text_of(outside)) else set(links)
    last_break = -1
    for index, part in enumerate(parts):
        kind = getattr(part, "kind", "text")
        is_alone = kind in ("open", "close") and index not in pairs
        if is_alone or (kind == "close" and pairs[index] < last_break):
            fixed |= {index, pairs.get(index, index)}
        last_break = index if is_alone or kind == "break" else last_break
    return [
        replace(part, kind="break") if index in fixed and isinstance(part, Code) else part
        for index, part in enumerate(parts)
    ]


def _with_spaces_outside_pairs(parts: Sequence[Part]) -> list[Part]:
    """Split off the spaces at each text's ends, and move those out of the pairs that they touch."""
    found: list[Part] = []
    for part in parts:
        pieces: Sequence[Part] = [part]
        if isinstance(part, str):
            pieces = part.partition(words) if (words := part.strip()) else [part]
        for piece in filter(None, pieces):
            place = len(found)
            while place and _must_swap(found[place - 1], piece):
                place -= 1
            found.insert(place, piece)
    return found


def _must_swap(first: Part, second: Part) -> bool:
    """Whether these two parts must change places, so that a space lies outside a pair."""
    if isinstance(first, Code):
        return first.kind == "open" and isinstance(second, str) and second.isspace()
    return first.isspace() and isinstance(second, Code) and second.kind == "close"


def _core(parts: Sequence[Part]) -> tuple[int, int]:
    """The range of parts without the spaces and codes at its edges, and any pair around it all."""

    def is_outside(part: Part) -> bool:
        return part.isspace() if isinstance(part, str) else part.kind in ("void", "break")

    pairs, start, stop = partners(parts), 0, len(parts)
    while start < stop:
        if is_outside(parts[start]):
            start += 1
        elif is_outside(parts[stop - 1]):
            stop -= 1
        elif pairs.get(start) == stop - 1:
            start, stop = start + 1, stop - 1
        else:
            break
    return start, stop


def _tags(parts: Sequence[Part], text: str) -> Iterator[tuple[str, Code]]:
    """Each code with the markup that stands for it, which occurs nowhere else in the line."""
    # A text cannot practically hold its own hash.
    prefix = f"k{digest(text)}-" if "k0-" in text else "k0-"
    codes = {index: part for index, part in enumerate(parts) if isinstance(part, Code)}
    pairs, numbers = partners(parts), {index: number for number, index in enumerate(codes)}
    names = Counter(code.name for code in codes.values())
    for index, code in codes.items():
        name = f"{prefix}{numbers[min(index, pairs.get(index, index))]}"
        forms = {"open": f"<{name}>", "close": f"</{name}>", "void": f"<{name}/>"}
        forms |= {"word": f'<code id="{name}"></code>', "break": f'<br id="{name}"/>'}
        if code.name == VISIBLE:
            forms["void"] = f'<img id="{name}"/>'
        # A placeholder keeps its own spelling if it can, so that the memory finds its segment.
        is_unique = names[code.name] == 1 and f"{{{code.name}}}" not in names and "{" not in text
        if _is_placeholder(code.name) and is_unique:
            forms["word"] = code.name
        elif text_of(parts[index + 1 : index + 2])[:1].isalpha():
            # The pipeline keeps letters attached to a placeholder, as the ending of `item`s needs.
            forms["word"] = f"{{{name}}}"
        yield forms[code.kind], code


def _is_placeholder(text: str) -> bool:
    """Whether the text is a name in braces, as "{count}" and "{{ count }}" are."""
    name = text.strip("{} ").replace("_", "").replace(".", "")
    return name.isalnum() and text.count("{") == text.count("}") and text[0] + text[-1] == "{}"
