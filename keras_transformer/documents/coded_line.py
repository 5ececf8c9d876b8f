"""Turning a segment into a line for the text pipeline, and that line's translation into parts.

The codes of every format become numbered tags, which the pipeline carries over like any markup.
"""

import itertools
import textwrap
from collections.abc import Iterator, Sequence
from xml.sax import saxutils

from keras_transformer.documents.document import LINK, Code, Part, Segment, partners, text_of
from keras_transformer.quality.memory import Memory
from keras_transformer.text import accelerators, markup_items
from keras_transformer.text.sentences import has_letters

_SHORTEST_WRAPPED_LINE = 30  # A shorter line is more likely an item of a list than a wrapped one.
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
        # A message keeps its own tags and entities. If it has none, then any entity in the
        # translation is one that the pipeline wrote because of our tags.
        has_own_markup = "<" in plain or "&" in plain
        self.is_escaped = not segment.is_message or (bool(self._codes) and not has_own_markup)
        tags, escape = iter(self._codes), saxutils.escape if self.is_escaped else str
        self.text = "".join(escape(x) if isinstance(x, str) else next(tags) for x in self._core)
        self._wrapping: textwrap.TextWrapper | None = None
        if not segment.is_message:
            spaced = self.text.translate(dict.fromkeys(map(ord, _SPACES), " "))
            self.text = _without_access_key(" ".join(filter(None, spaced.split(" "))))
        elif "\n" in self.text and "\n" not in (memory.find(self.text) or ""):
            self.text, self._wrapping = _unwrapped(self.text)

    def parts(self, translation: str) -> list[Part] | None:
        """The segment's translation, given the line's. It is None if a code was lost or moved."""
        if self._wrapping:
            masked = markup_items.mask(translation)
            lines = map(self._wrapping.fill, masked.text.split("\n"))
            translation = str(masked._replace(text="\n".join(lines)))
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
    """The parts, with a break for each "open" or "close" that must keep its order.

    Those are the codes without a partner, and the links of a menu, which form no sentence.
    """
    parts = _merged(given)
    pairs, links, outside = partners(parts), [], []
    index = 0
    while index < len(parts):
        if index in pairs and getattr(parts[index], "name", "") == LINK:
            links += [index, index := pairs[index]]
        else:
            outside.append(parts[index])
        index += 1
    menu = set() if has_letters(text_of(outside)) else set(links)
    for index, part in enumerate(parts):
        is_half = isinstance(part, Code) and part.kind in ("open", "close")
        if is_half and (index not in pairs or index in menu):
            parts[index] = Code("break", part.value, part.name)  # type: ignore[union-attr]
    return parts


def _with_spaces_outside_pairs(parts: Sequence[Part]) -> list[Part]:
    """The parts with each text's edge spaces as parts of their own, outside the pair they touch."""
    found: list[Part] = []
    for part in parts:
        pieces: Sequence[Part] = [part]
        if isinstance(part, str):
            pieces = part.partition(words) if (words := part.strip()) else [part]
        for piece in filter(None, pieces):
            place = len(found)
            while place and _swaps(found[place - 1], piece):
                place -= 1
            found.insert(place, piece)
    return found


def _swaps(first: Part, second: Part) -> bool:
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
    prefix = next(f"k{n}-" for n in itertools.count() if f"k{n}-" not in text)
    pairs, names = partners(parts), [x.name for x in parts if isinstance(x, Code)]
    others = " ".join([text, *names])
    numbers = {
        index: n for n, index in enumerate(i for i, x in enumerate(parts) if isinstance(x, Code))
    }
    for index, code in enumerate(parts):
        if isinstance(code, str):
            continue
        name = f"{prefix}{numbers[min(index, pairs.get(index, index))]}"
        # A placeholder keeps its own spelling if it can, so that the memory finds its segment.
        if code.kind == "word" and _is_placeholder(code.name) and others.count(code.name) == 1:
            yield code.name, code
        else:
            forms = {"open": f"<{name}>", "close": f"</{name}>", "void": f"<{name}/>"}
            forms |= {"word": f'<code id="{name}"></code>', "break": f'<br id="{name}"/>'}
            # A placeholder, unlike code, takes the letters that touch it along, as in `item`s.
            if text_of(parts[index + 1 : index + 2])[:1].isalpha():
                forms["word"] = f"{{{name}}}"
            yield forms[code.kind], code


def _is_placeholder(text: str) -> bool:
    """Whether the text is a name in braces, as "{count}" and "{{ count }}" are."""
    name = text.strip("{} ").replace("_", "").replace(".", "")
    return name.isalnum() and text.count("{") == text.count("}") and text[0] + text[-1] == "{}"


def _unwrapped(message: str) -> tuple[str, textwrap.TextWrapper | None]:
    """Join the lines over which a sentence is wrapped. Also return how to wrap the translation."""
    masked = markup_items.mask(message)
    lines = masked.text.split("\n")
    joined, indents = lines[:1], []
    for above, line in itertools.pairwise(lines):
        is_unfinished = (
            len(above.strip()) >= _SHORTEST_WRAPPED_LINE and above.rstrip()[-1] not in ".:;!?"
        )
        if is_unfinished and line.lstrip()[:1].islower() and "  " not in line.strip():
            indents.append(line.removesuffix(line.lstrip()))
            joined += [" ", line.lstrip()]
        else:
            joined += ["\n", line]
    if not indents:
        return message, None
    wrapping = textwrap.TextWrapper(
        max(map(len, lines)),
        subsequent_indent=indents[0],
        expand_tabs=False,
        replace_whitespace=False,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return str(masked._replace(text="".join(joined))), wrapping
