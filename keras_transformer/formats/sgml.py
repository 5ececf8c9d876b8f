"""WMT's test sets up to 2020.

The files are neither XML nor valid SGML, so they are read with regular expressions.
"""

import html
import re
from collections.abc import Iterator
from pathlib import Path

from keras_transformer.core.errors import InputError
from keras_transformer.formats.limits import one_line
from keras_transformer.formats.lines import MAX_LINE_CHARACTERS, first_text, read_lines

_TAG = re.compile(r"<(/?(?:seg|doc))\b([^<>]*)>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,8};")

Key = tuple[str, str]  # The ids of a document and of a segment in it.


def declared_language(path: Path) -> str | None:
    """The language that the file's `srcset`, `refset` or `tstset` tag declares, if any."""
    found = re.search(r"<(src|ref|tst)set\b([^<>]*)>", first_text(path), re.IGNORECASE)
    if not found:
        return None
    language = _attribute(found[2], "srclang" if found[1].lower() == "src" else "trglang")
    return None if language in ("", "any") else language


def segments(path: Path) -> Iterator[tuple[Key, str]]:
    """Yield the ids and text of each segment. Of several references, only the first is read."""
    document, system, first_system = "", "", None
    segment: str | None = None
    text, number = "", 0
    for number, line in enumerate(read_lines(path), 1):
        start = 0
        for tag in _TAG.finditer(line):
            name, text, start = tag[1].lower(), text + line[start : tag.start()], tag.end()
            if (name == "/seg") != (segment is not None):
                raise _unbalanced(path, number)
            if name == "doc":
                document, system = _attribute(tag[2], "docid"), _attribute(tag[2], "sysid")
                first_system = system if first_system is None else first_system
            elif segment is not None and system == (first_system or ""):
                text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
                yield (document, segment), one_line(text)
            segment, text = _attribute(tag[2], "id") if name == "seg" else None, ""
        text = "" if segment is None else f"{text}{line[start:]}\n"
        if len(text) > MAX_LINE_CHARACTERS:
            raise _unbalanced(path, number)
    if segment is not None:
        raise _unbalanced(path, number)


def aligned_segments(first: Path, second: Path) -> Iterator[tuple[str, str]]:
    """Yield pairs of segments in the order of `first`.

    Segments are matched by their ids, because the two files may order their documents differently.
    """
    waiting: dict[Key, str] = {}
    others = segments(second)
    for key, text in segments(first):
        while key not in waiting:
            if not (other := next(others, None)):
                raise _unmatched(key, first, second)
            waiting[other[0]] = other[1]
        yield text, waiting.pop(key)
    for key, _ in (*waiting.items(), *others):
        raise _unmatched(key, second, first)


def _attribute(attributes: str, name: str) -> str:
    found = re.search(rf"""\b{name}\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", attributes, re.I)
    return (found[1] or found[2] or found[3] or "") if found else ""


def _unbalanced(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: a <seg> or </seg> lacks its partner. Add it.")


def _unmatched(key: Key, present: Path, absent: Path) -> InputError:
    return InputError(
        f"{present} has segment {key[1]} of the document {key[0]!r}, but {absent} has not. "
        "Give the source and the reference of one test set."
    )
