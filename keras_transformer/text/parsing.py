"""From a text to a segment, and from the segment's translation to a text in the same syntaxes.

A format calls `parse` once when it reads, and `spell` once when it writes.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import regex

from keras_transformer.core.clients import check_client
from keras_transformer.text.segment import (
    MOST_CODES,
    Code,
    Part,
    Problem,
    Segment,
    Text,
    Translation,
    codes_in,
    merged,
    spelled,
    text_of,
)
from keras_transformer.text.syntaxes import arguments, choices, dialects
from keras_transformer.text.syntaxes.syntax import LITERAL, Reader, Syntax, Syntaxes

FINISHED = "finished"  # The name of a code that holds a whole translation, already escaped.
# While the syntaxes are applied, each of the format's own codes is marked by one surrogate. Valid
# text has no surrogates, and there are enough of them for `MOST_CODES`.
_FIRST_MARK = 0xD800
_MARKS = Syntax(
    r"\p{Cs}",
    lambda match, reader: [Code("escape", match[0], value=_code_for(match[0], reader.inline))],
)
_MAY_BE_MARKUP = regex.compile(r"[][#$%&*:<@\\_`{|}~]")


def _code_for(mark: str, inline: Sequence[Code]) -> Code:
    return inline[ord(mark) - _FIRST_MARK]


def _marks(inline: Sequence[Code]) -> dict[Code, str]:
    return {code: chr(_FIRST_MARK + index) for index, code in enumerate(inline)}


def parse(
    text: Text, syntaxes: Syntaxes, place: str = "", *, context: str = "", is_prose: bool = False
) -> Segment:
    """The segment for a text that may have these syntaxes."""
    check_client("segments")
    parts = [text] if isinstance(text, str) else merged(text)
    if len(inline := codes_in(parts)) > MOST_CODES:  # Such a segment is refused if it has words.
        return Segment(parts, place, context, is_prose)
    marks = _marks(inline)
    syntaxes = tuple(dict.fromkeys((*syntaxes, _MARKS))) if inline else syntaxes
    spelling = "".join(part if isinstance(part, str) else marks[part] for part in parts)
    segment = Reader(syntaxes, inline).segment(spelling)
    return replace(segment, place=place, context=context, is_prose=is_prose)


def parse_prose(text: Text, place: str) -> Segment:
    """The segment for a text of a page, whose own markup the format has already read."""
    return parse(text, dialects.PROSE, place, is_prose=True)


def parse_line(line: str, keeps_markup: bool, place: str = "") -> Segment:
    """The segment for a plain line. One without markup has no syntaxes, so nothing is escaped."""
    if keeps_markup:
        syntaxes = dialects.ICU_LINE if choices.has_icu_choice(line) else dialects.LINE
        if (segment := parse(line, syntaxes, place)).parts != merged([line]):
            return segment
    else:
        check_client("segments")
    return Segment(merged([line]), place, spelling=line)


def is_changed(segment: Segment, translation: Translation) -> bool:
    """Whether the translation differs from the segment. If not, a format keeps the file's bytes."""
    branches = translation.branches.items()
    return translation.parts != segment.parts or any(x.parts != y for x, y in branches)


def spell(segment: Segment, translation: Translation) -> list[Part]:
    """The translation with the codes of its syntaxes written out, and with its text escaped.

    The format's own codes remain. Text never turns into markup: if no escape can prevent that, the
    source is kept, and the translation gets a problem.
    """
    if not segment.syntaxes and not segment.spelling:
        return list(translation.parts)
    text = _spelling(segment, translation.parts, translation)
    pieces = regex.split(r"(\p{Cs})", text) if segment.inline else [text]
    return merged(_code_for(x, segment.inline) if i % 2 else x for i, x in enumerate(pieces))


def spell_text(segment: Segment, translation: Translation) -> str:
    """`spell` for a format that has no codes of its own."""
    return text_of(spell(segment, translation))


def _spelling(segment: Segment, parts: Sequence[Part], translation: Translation) -> str:
    if parts == segment.parts and not segment.branches:
        return segment.spelling
    if any(code.name == FINISHED for code in codes_in(parts)):
        return spelled(parts)
    spellings = _marks(segment.inline)
    if numbers := arguments.numbered(segment, parts):
        translation.add(arguments.REORDERED)
    for code in codes_in(parts):
        pieces = (
            x
            if isinstance(x, str)
            else _spelling(x, translation.branches.get(x, x.parts), translation)
            for x in code.branches
        )
        spellings.setdefault(code, "".join(pieces) or numbers.get(code, code.text))
    # First try the source's own escapes. If the result has new markup, apply all escapes.
    all_escapes = {x: y for each in segment.used for x, y in each.escapes.items()}
    all_escapes |= segment.escapes
    for escapes in (segment.escapes, all_escapes):
        text = _escaped(parts, spellings, escapes)
        if _reads_as(text, parts, spellings, segment):
            return text
    translation.add(changes_markup(text))
    return segment.spelling


def changes_markup(text: str) -> Problem:
    """The problem of a translation that cannot be written without turning text into markup."""
    shown = text.encode(errors="ignore").decode()  # This drops the marks of inline codes.
    message = f"the source was kept, because its translation would change its markup: {shown!r}"
    return Problem("placeholder", message)


def _escaped(parts: Sequence[Part], spellings: dict[Code, str], escapes: Mapping[str, str]) -> str:
    """Join the parts. An escape's pattern sees a text together with the code that follows it."""
    texts = [part if isinstance(part, str) else spellings[part] for part in parts]
    pattern, replacements = _pattern_of_escapes(tuple(escapes)), [None, *escapes.values()]
    for index, part in enumerate(parts) if escapes else ():
        if isinstance(part, str):
            pieces, done = [], 0
            for match in pattern.finditer(part + "".join(texts[index + 1 : index + 2])):
                if match.end() <= len(part):
                    pieces += [part[done : match.start()], replacements[match.lastindex]]
                    done = match.end()
            texts[index] = "".join([*pieces, part[done:]])
    return "".join(texts)


@functools.lru_cache(maxsize=256)
def _pattern_of_escapes(patterns: tuple[str, ...]) -> regex.Pattern[str]:
    return regex.compile("|".join(f"({pattern})" for pattern in patterns))


def _reads_as(
    text: str, parts: Sequence[Part], spellings: dict[Code, str], segment: Segment
) -> bool:
    """Whether a program would find no new markup in the text, and all its pairs of codes."""
    codes = [x for x in codes_in(parts) if x.name != LITERAL and x not in segment.inline]
    if not (codes or _MAY_BE_MARKUP.search(text)):
        return True
    syntaxes = tuple(x for x in segment.syntaxes if not x.is_doubtful or x in segment.used)
    found = Reader(syntaxes, segment.inline).segment(text).parts
    read = Counter(x.text for x in codes_in(found) if x.name != LITERAL and x not in segment.inline)
    pairs = Counter(spellings[code] for code in codes if code.kind in ("open", "close"))
    return pairs <= read <= Counter(map(spellings.get, codes))
