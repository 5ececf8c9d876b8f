"""Finding the values and the comments of a YAML text, without building or expanding anything."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import regex
import yaml

from keras_transformer.core.clients import check_client
from keras_transformer.core.errors import InputError
from keras_transformer.formats.catalogues.entries import Entry, Key, Span
from keras_transformer.formats.catalogues.yaml_scalars import LOADER, Setting
from keras_transformer.formats.limits import MAX_NESTING

_LINE_END = regex.compile(r"\r\n|[\r\n\x85\u2028\u2029]")
_PROPERTIES = regex.compile(r"(?:[&!]\S*+(?:\s++|#[^\r\n]*+)*+)*+")  # An anchor and a tag.
_COMMENT = regex.compile(r"(?<!\S)#[^\r\n]*+")
_BLANK_LINES = regex.compile(r"(?r)(?:[\r\n][ \t]*)*")
_DASH, _END_OF_LINE = regex.compile(r"(?r)-\s+"), regex.compile(r"[ \t]*+(?:[\r\n]|$)")
_NULL = ("", "~", "null", "Null", "NULL")


class Scalar(NamedTuple):
    """The `detail` of an entry."""

    setting: Setting
    is_plain: bool
    has_anchor: bool


@dataclass
class _Collection:
    """A mapping or a list that is being read. `member` is the key that awaits its value."""

    key: Key
    is_mapping: bool
    is_flow: bool
    column: int
    length: int = 0
    member: tuple[str, int] | None = None


class YamlEntries:
    """A parsed text. `name` is the file's name, for errors.

    Attributes:
        entries: Each scalar value and each alias.
        comments: The spans of the comments.
        top_keys: The keys of the outermost mapping, each with its span.
    """

    def __init__(self, text: str, name: str) -> None:
        self._text, self._name, self._done = text, name, 0
        self._starts = [0, *(found.end() for found in _LINE_END.finditer(text)), len(text)]
        self._opened: list[_Collection] = []
        self.entries: list[Entry] = []
        self.comments: list[Span] = []
        self.top_keys: list[tuple[str, Span]] = []
        try:
            for event in yaml.parse(text, LOADER):
                check_client("nodes")
                self._read(event)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = (
                mark.line if mark else text.encode().count(b"\n", 0, getattr(error, "position", 0))
            )
            cause = getattr(error, "problem", None) or getattr(error, "reason", "")
            raise self._error(line, f"not valid YAML ({cause}). Mend it there.") from error
        self._skip(len(text), len(text))

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._name}, line {line + 1}: {problem}")

    def _read(self, event: Any) -> None:
        if isinstance(event, yaml.CollectionEndEvent):
            self._opened.pop()
        if not isinstance(event, yaml.NodeEvent):
            return
        mark, is_scalar = event.start_mark, not isinstance(event, yaml.CollectionStartEvent)
        parent = self._opened[-1] if self._opened else None
        if parent is None and is_scalar and not getattr(event, "value", ""):
            return
        is_key = parent and parent.is_mapping and not parent.member
        if (parent is None and (is_scalar or self.top_keys)) or (is_key and not is_scalar):
            raise self._error(mark.line, "not a key with its value. Give one mapping of messages.")
        if parent and is_key:
            span = self._span(event)
            parent.member = getattr(event, "value", "*"), self._position(mark)
            parent.column = mark.column
            self.top_keys += [(parent.member[0], span)] * (len(self._opened) == 1)
            return
        key: Key = ()
        if parent:
            label, start = parent.member or (str(parent.length), self._position(mark))
            key, parent.member, parent.length = (*parent.key, label), None, parent.length + 1
        if parent and is_scalar:
            self.entries.append(self._entry(event, key, start, parent))
        elif len(self._opened) == MAX_NESTING:
            raise self._error(mark.line, f"nested over {MAX_NESTING} deep. Flatten it.")
        else:
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            self._opened.append(_Collection(key, is_mapping, bool(event.flow_style), mark.column))

    def _entry(self, event: Any, key: Key, outer_start: int, parent: _Collection) -> Entry:
        start, stop = self._span(event)
        column, is_alias = parent.column, isinstance(event, yaml.AliasEvent)
        is_item = not (parent.is_mapping or parent.is_flow)
        if is_item and (dash := _DASH.match(self._text, 0, outer_start)):
            outer_start = dash.start()
            column = outer_start - self._text.rfind("\n", 0, outer_start) - 1
        is_plain = is_alias or not (event.style or event.tag)
        text = self._text[start:stop] if is_alias else event.value
        text = "" if is_plain and text in _NULL else text
        is_string = not is_alias and event.tag in (None, "!", "tag:yaml.org,2002:str")
        setting = Setting(column, parent.is_flow, bool(_END_OF_LINE.match(self._text, stop)))
        detail = Scalar(setting, is_plain, bool(event.anchor) and not is_alias)
        return Entry(key, start, stop, (outer_start, stop), text, is_string, parent.is_flow, detail)

    def _position(self, mark: Any) -> int:
        # The versions of libyaml disagree on whether a mark's index counts bytes.
        return min(self._starts[mark.line] + mark.column, len(self._text))

    def _span(self, event: Any) -> Span:
        """The scalar's span, without its anchor, its tag, or the blank lines after a block."""
        start, stop = self._position(event.start_mark), self._position(event.end_mark)
        start = _PROPERTIES.match(self._text, start, stop).end()
        stop = _BLANK_LINES.match(self._text, start, stop).start()
        self._skip(start, stop)
        return start, stop

    def _skip(self, start: int, stop: int) -> None:
        """Note the comments before a scalar, and go on after it."""
        self.comments += [x.span() for x in _COMMENT.finditer(self._text, self._done, start)]
        self._done = stop
