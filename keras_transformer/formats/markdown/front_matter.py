"""The YAML or TOML at the top of a Markdown page. Only the values that readers see are units."""

import functools
import json
import tomllib
from collections.abc import Iterator

import regex
import yaml

from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Translations
from keras_transformer.formats.source_text import SourceText
from keras_transformer.formats.units import Unit
from keras_transformer.text.parsing import is_changed, parse_prose, spell_text
from keras_transformer.text.segment import Segment

_KEYS = """title subtitle description summary abstract excerpt linktitle menutitle sidebar_label
    pagination_label""".split()
_STRING = r"""\"{3}(?:[^\\]|\\.)*?"{3,5} | '{3}.*?'{3,5} | "(?:[^"\\]|\\.)*+" | '[^']*+'"""
# tomllib gives no positions. Strings and comments are matched too, so that no key is found in them.
_TOML = regex.compile(
    rf"""^[\ \t]*+(?:(?P<key>\w++)[\ \t]*+=[\ \t]*+(?P<value>{_STRING}) | (?P<table>\[+[a-zA-Z_]))
    | {_STRING} | \#[^\n]*+""",
    regex.VERBOSE | regex.DOTALL | regex.MULTILINE,
)
_Value = tuple[str, str, int, int]  # A key, its text, and the span of that text's spelling.


def units_of(source: SourceText, stop: int, name: str) -> Iterator[Unit]:
    """A unit for each value that readers see. The unit's kind is the value's key.

    `stop` is the index of the line that closes the front matter.
    """
    offset, is_toml = source.starts[1], source.text.startswith("+")
    text = source.text[offset : source.starts[stop]]
    for key, value, start, end in (_in_toml if is_toml else _in_yaml)(text, name):
        if key.lower() in _KEYS:
            segment = parse_prose(value, source.place(offset + start))
            first = text.rfind("\n", 0, start) + 1
            rest = text[end:].partition("\n")[0].rstrip("\r")
            outer = offset + first, offset + end + len(rest)
            write = functools.partial(_spelling, segment, text[start:end], is_toml)
            words = " ".join(value.split())
            span = offset + start, offset + end
            yield Unit(key.lower(), *span, outer, [segment], write, source=words, is_unique=True)


def _in_yaml(text: str, name: str) -> Iterator[_Value]:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 2
        raise InputError(
            f"{name}, line {line}: the front matter is not valid YAML. Mend it there."
        ) from error
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        start = value.start_mark.index
        spelling = text[start : value.end_mark.index].rstrip()
        # A value with an anchor (&) may be used elsewhere too, so it stays.
        if value.tag.endswith(":str") and spelling[:1] not in "&!":
            yield str(key.value), value.value, start, start + len(spelling)


def _in_toml(text: str, name: str) -> Iterator[_Value]:
    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        found = regex.search(r"at line (\d+)", str(error))
        line = int(found[1]) + 1 if found else text.count("\n") + 1
        raise InputError(
            f"{name}, line {line}: the front matter is not valid TOML. Mend it there."
        ) from error
    for found in _TOML.finditer(text):
        if found["table"]:
            return
        if isinstance(value := values.get(found["key"]), str):
            yield found["key"], value, found.start("value"), found.end("value")


def _spelling(segment: Segment, given: str, is_toml: bool, translations: Translations) -> str:
    """The translated value. It gets quotes if it had some, or if it needs them."""
    if not is_changed(segment, translations[segment]):
        return given
    text = spell_text(segment, translations[segment]).strip()
    is_plain = yaml.safe_dump(text, allow_unicode=True, width=2**30) == f"{text}\n...\n"
    if is_toml or not is_plain or given[0] in "\"'" or "," in text:
        return json.dumps(text, ensure_ascii=False)
    return text
