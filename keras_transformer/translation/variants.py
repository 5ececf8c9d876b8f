"""Reusing a memory's entry for a source that differs only in its last stop or its capitals."""

from dataclasses import replace

import regex

from keras_transformer.text.segment import Part, Segment, merged

_LAST_STOP = regex.compile(r"(?<![.。])[.。]$")  # Several dots mean something else.
_ENDS_WITH_A_SIGN = regex.compile(r"[.。।!?！？…:]$")
_LAST_SCRIPT = {
    "。": regex.compile(r"[\p{Han}\p{Kana}\p{Hira}]$"),
    "।": regex.compile(r"\p{Deva}$"),
}
_LONGEST_ACRONYM = 3


def common_form(source: str) -> str:
    """What the variants of a source share. A short word keeps its case, as US is not "us"."""
    text = _LAST_STOP.sub("", source)
    return text if len(text) <= _LONGEST_ACRONYM and text.isupper() else text.casefold()


def adapted(target: Segment, own_source: str, source: str) -> Segment | None:
    """An entry's target with the stop and the capitals of a variant of its source.

    It is None if the entry is all in capitals, because the target's usual spelling is then unknown.
    """
    if own_source == source:
        return target
    if own_source.isupper() and not source.isupper():
        return None
    parts: list[Part] = list(target.parts)
    last = parts.pop() if parts and isinstance(parts[-1], str) else ""
    had_a_stop, has_a_stop = (bool(_LAST_STOP.search(each)) for each in (own_source, source))
    assert isinstance(last, str)
    if had_a_stop and not has_a_stop:
        last = _LAST_STOP.sub("", last).removesuffix("।")
    elif has_a_stop and not had_a_stop and not _ENDS_WITH_A_SIGN.search(last):
        last += next((stop for stop, script in _LAST_SCRIPT.items() if script.search(last)), ".")
    parts = merged([*parts, last])
    if source.isupper() and not own_source.isupper():
        parts = [part.upper() if isinstance(part, str) else part for part in parts]
    elif source[:1].isupper() and own_source[:1].islower() and isinstance(parts[0], str):
        parts[0] = parts[0][:1].upper() + parts[0][1:]
    return replace(target, parts=parts)
