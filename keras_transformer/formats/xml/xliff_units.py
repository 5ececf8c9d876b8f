"""The units of XLIFF 1 and 2: their languages, their states, and their sources and targets."""

import unicodedata
from collections.abc import Iterator, Sequence

from keras_transformer.formats.xml.inline_codes import plain_text_of
from keras_transformer.formats.xml.xml_stream import XML_LANG, Element, children
from keras_transformer.text.segment import WORDS, Part, Problem, is_code, plain
from keras_transformer.text.syntaxes.syntax import LITERAL

NAMES = frozenset({"trans-unit", "segment"})  # A unit's tag in XLIFF 1, and in XLIFF 2.
# XLIFF 2 has no state of its own for "needs review", and leaves that to each tool's `subState`.
NEEDS_REVIEW = "keras-transformer:needs-review"
Side = dict[str, Element]  # The element of each sentence by its id, which is "" for a whole unit.


def languages_of(unit: Element) -> tuple[str | None, str | None]:
    """The source and target language that the unit or its file declares."""

    def language(side: str, *attributes: str) -> str | None:
        own = (each.get(XML_LANG) for each in children(unit, side))
        outer = (each.get(name) for each in unit.iterancestors() for name in attributes)
        return next(filter(None, (*own, *outer)), None)

    source = language("source", "source-language", "srcLang")
    return source, language("target", "target-language", "trgLang")


def is_translatable(unit: Element) -> bool:
    """False if the unit has or inherits `translate="no"`."""
    return _inherited(unit, "translate") != "no"


def _inherited(unit: Element, attribute: str) -> str:
    """The attribute of the unit or of its nearest ancestor that has one. It may be empty."""
    values = (each.get(attribute) for each in (unit, *unit.iterancestors()))
    return next(filter(None, values), "")


def states_of(unit: Element) -> set[str]:
    """The state and its refinement. XLIFF 1 has those on the target, and XLIFF 2 on the unit."""
    names = ("state", "state-qualifier", "subState")
    return {each.get(name, "") for each in (unit, *children(unit, "target")) for name in names}


def is_new(unit: Element) -> bool:
    """Whether the unit awaits translation. Tools fill such a unit's target with its source."""
    return not states_of(unit).isdisjoint({"new", "needs-translation", "initial"})


def is_unreviewed_machine_output(unit: Element) -> bool:
    """Whether the target is a machine's draft, like a fuzzy entry of a PO file."""
    states = states_of(unit)
    drafts = ({"needs-review-translation", "mt-suggestion"}, {"translated", NEEDS_REVIEW})
    return any(states >= each for each in drafts)


def too_wide(unit: Element, sentences: Sequence[Sequence[Part]]) -> Iterator[Problem]:
    """A problem if the unit's target, which has these sentences, is wider than its `maxwidth`."""
    limit, size_unit = _inherited(unit, "maxwidth"), _inherited(unit, "size-unit")
    # XLIFF's default unit is the pixel, but tools mean characters when they name none. A text with
    # more characters than there are pixels is too wide in either case.
    if not limit.strip().isdecimal() or size_unit not in ("", "char", "byte", "glyph", "pixel"):
        return
    # A program decides how wide a placeholder's value is, so only the fixed text counts.
    shown = (
        plain([x for x in parts if not is_code(x, *WORDS) or x.name == LITERAL])
        for parts in sentences
    )
    lines = unicodedata.normalize("NFC", " ".join(shown)).split("\n")
    width = max(len(line.encode() if size_unit == "byte" else line) for line in lines)
    if width > int(limit):
        counted = "bytes" if size_unit == "byte" else "characters"
        yield Problem(
            "width", f"the translation has {width} {counted}, but its maxwidth is {int(limit)}."
        )


def sides_of(unit: Element) -> tuple[Side, Side]:
    """The unit's sources and targets, by sentence where a translation tool has marked those."""
    sources, targets = _sentences(unit, "seg-source"), _sentences(unit, "target")
    has_unmarked_target = not targets and any(
        plain_text_of(x).strip() for x in children(unit, "target")
    )
    if sources and not has_unmarked_target:
        return sources, targets
    return _whole(unit, "source"), _whole(unit, "target")


def _whole(unit: Element, name: str) -> Side:
    found = children(unit, name)
    return {"": found[0]} if found else {}


def _sentences(unit: Element, name: str) -> Side:
    marks = (mark for side in children(unit, name)[:1] for mark in side.iter("{*}mrk"))
    return {mark.get("mid", ""): mark for mark in marks if mark.get("mtype") == "seg"}
