"""Making one code of the parts that must move together, and taking such codes apart again."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from keras_transformer.text.segment import (
    WORDS,
    Code,
    Kind,
    Part,
    Segment,
    codes_in,
    is_code,
    merged,
    partners,
    spelled,
    text_of,
)
from keras_transformer.text.syntaxes.syntax import OPAQUE

# Scripts without spaces are left out, because their words always touch a placeholder.
_LETTERS = r"[\p{Latin}\p{Greek}\p{Cyrillic}\d_]*"
_AT_THE_START, _AT_THE_END = regex.compile(_LETTERS), regex.compile(_LETTERS, regex.REVERSE)
_WORD_AND_STOP = regex.compile(rf"({_LETTERS})(?:(?<=\w)[.,;:!?)”’]{{1,3}})?", regex.REVERSE)
_ORDINARY_WORD = regex.compile(r"\p{L}\p{Ll}{2,}|\p{Lu}\p{Ll}")
_REST_OF_A_NAME = regex.compile(r"(?:[./]\w++)++|[_\d]\w*+")  # As in page%d.txt.
_JOINERS = tuple("×:/.,*+-")
_LONGEST_INDEX = 12


class _Group(tuple[Part, ...]):
    """The value of a code that stands for these parts."""


def group(kind: Kind, parts: Iterable[Part], name: str = "") -> Code:
    """One code of this kind for the parts."""
    own = _Group(merged(ungrouped(parts)))
    example = "".join(code.example for code in codes_in(own))
    return Code(kind, spelled(own), name, own, example)


def ungrouped(parts: Iterable[Part]) -> Iterator[Part]:
    """The parts with each group's own parts in its place."""
    for part in parts:
        yield from part.value if isinstance(getattr(part, "value", None), _Group) else [part]  # type: ignore[union-attr]


def grouped(parts: Sequence[Part]) -> list[Part]:
    """The parts with one code for each formula, and for each placeholder with its affixes."""
    return _with_affixes(_with_indices(parts)) if codes_in(parts) else list(parts)


def _texts_around(found: list[Part], following: Sequence[Part]) -> tuple[str, str]:
    return text_of(found[-1:]), text_of(following[:1])


def _with_indices(given: Sequence[Part]) -> list[Part]:
    """Make one code of each exponent, index or footnote mark that touches a word.

    Without its tags, `10<sup>3</sup>` would read as 103. Such a formula is kept whole. A mark on an
    ordinary word, as in `this<sup>1</sup>`, becomes a void, so that the word is translated.
    """
    parts, pairs, found, index = list(given), partners(given), list[Part](), 0
    while index < len(parts):
        part, stop = parts[index], pairs.get(index, index) + 1
        if is_code(part, "open") and stop > index + 1:
            before, after = _texts_around(found, parts[stop : stop + 1])
            (left, word), right = (
                _WORD_AND_STOP.match(before).group(0, 1),
                _AT_THE_START.match(after)[0],
            )
            follows = found[-1] if found and not before else None
            touches = left or right or is_code(follows, "word", "void", "close")
            if touches and _is_an_index(part, text_of(parts[index:stop]), left + right):
                if is_code(follows, "void", "close") or (
                    not (left and right) and _ORDINARY_WORD.fullmatch(word or right)
                ):
                    part = group("void", parts[index:stop])
                else:
                    part = group("word", [left, *parts[index:stop], right])
                    found[-1:] = merged([before.removesuffix(left)]) if before else found[-1:]
                    parts[stop : stop + bool(after)] = [after.removeprefix(right)] * bool(after)
                index = stop - 1
        found += [part] if part else []
        index += 1
    return found


def _is_an_index(tag: Code, text: str, touched: str) -> bool:
    """Whether the text within a tag is an index or a mark, and no part of the word it touches."""
    if not 0 < len(text) <= _LONGEST_INDEX or text != text.strip():
        return False
    is_short = len(text) == 1 and len(touched) == 1  # As in x to the n.
    return tag.name in ("sub", "sup") or is_short or not any(map(str.isalpha, text))


def _with_affixes(parts: list[Part]) -> list[Part]:
    """Join each placeholder with the letters and placeholders that touch it, as in {w}x{h}px.

    A placeholder that touches an ordinary word most likely stands for a tag or an icon, as in
    "%sRead more%s". The word is translated, and two such placeholders enclose their words.
    """
    found: list[Part] = []
    opening = None  # The index in `found` of a placeholder that touches the word after it.
    for index, part in enumerate(parts):
        if not is_code(part, *WORDS):
            found += [part] if part else []
            continue
        before, after = _texts_around(found, parts[index + 1 : index + 2])
        left, right = _AT_THE_END.match(before)[0], _AT_THE_START.match(after)[0]
        is_opaque = part.name == OPAQUE
        rest_of_a_name = _REST_OF_A_NAME.match(after) if left and not is_opaque else None
        right = rest_of_a_name[0] if rest_of_a_name else right
        is_unit = part.kind == "number" and right.islower()
        trails = left and (is_opaque or (_ORDINARY_WORD.fullmatch(left) and not rest_of_a_name))
        leads = right and (is_opaque or (_ORDINARY_WORD.fullmatch(right) and not is_unit))
        if opening is not None and not right and regex.search(r"\p{L}[.!?]?$", before):
            found[opening] = group("open", [found[opening]], OPAQUE)
            part, opening = group("close", [part], OPAQUE), None
        elif trails or leads:
            part, opening = group("picture", [part]), None if left else len(found)
        else:
            rest = before.removesuffix(left)
            found[-1:] = merged([rest]) if before else found[-1:]
            size = 2 if rest in _JOINERS else 1
            joined = found[-size:] if len(found) >= size and is_code(found[-size], *WORDS) else []
            del found[len(found) - len(joined) :]
            parts[index + 1 : index + 1 + bool(after)] = [after.removeprefix(right)] * bool(after)
            if joined or left or right:
                kind = joined[0].kind if joined else part.kind  # type: ignore[union-attr]
                part = group(kind, [*joined, left, part, right])
        found.append(part)
    return found


def tags_in(segment: Segment) -> Counter[tuple[str, str]]:
    """How often the segment has each start tag and each end tag, whatever their attributes."""
    codes = codes_in(ungrouped(segment.parts))
    return Counter((code.kind, code.name) for code in codes if code.kind in ("open", "close"))
