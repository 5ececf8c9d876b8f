"""Parsing a gettext PO file with polib, and noting which lines each entry stands on."""

import gettext
import io
import string
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polib

from keras_transformer.core.errors import InputError
from keras_transformer.formats.lines import decode_whole

_SCRIPT_MODIFIERS = {"latin": "_Latn", "cyrillic": "_Cyrl"}
_MOST_PLURAL_FORMS = 9  # polib reads only one digit of a form's index.


class PluralRule(NamedTuple):
    """How many plural forms a language has, and the function from a number to its form's index."""

    forms: int
    form_of: Callable[[int], int]

    @classmethod
    def parse(cls, header: str) -> "PluralRule | None":
        """The rule of a Plural-Forms header. It is None if that is empty or still a template's."""
        fields = (each.partition("=") for each in header.split(";"))
        values = {name.strip(): value.strip() for name, _, value in fields}
        try:
            rule = cls(int(values["nplurals"]), gettext.c2py(values["plural"]))
            is_sound = all(0 <= rule.form_of(number) < rule.forms for number in range(1_000))
        except (KeyError, ValueError, ZeroDivisionError):
            return None
        return rule if is_sound and rule.forms <= _MOST_PLURAL_FORMS else None


@dataclass
class Entry:
    """An entry that is not obsolete. Its positions are indices into `Catalogue.lines`."""

    start: int  # The first line, which may be a comment.
    msgid: int = -1  # The first line of the context, or else of the source.
    msgstr: int = -1  # The first line of the translations.
    stop: int = -1  # The line after the last one.
    flags: list[str] = field(default_factory=list)
    message: Any = None  # polib's `POEntry`. It is None for the header.


class Catalogue:
    """A parsed PO file. `name` is the file's name, for errors.

    Attributes:
        lines: The file's lines, with their endings.
        encoding: The encoding that the bytes had.
        entries: The messages, without the header.
        header: The header's entry, if there is one.
        metadata: The header's fields.
    """

    def __init__(self, data: bytes, name: object) -> None:
        self._name = name
        text, self.encoding = decode_whole(data, name, _declared_charset(data))
        self.lines = io.StringIO(text, newline="").readlines()
        entries, statements = self._scan()
        try:
            parsed = polib.pofile(_SplitAtLineFeeds("\n".join(statements) + "\n"), encoding="utf-8")
        except OSError as error:  # polib's message holds the number as "(line 12)".
            line = str(error).partition("(line ")[2].partition(")")[0]
            raise self._error(line, "Check it with msgfmt") from error
        by_line = {entry.msgid + 1: entry for entry in entries}
        for message in parsed if entries else ():
            # polib gives the file's first entry the line number 0.
            by_line.get(message.linenum, entries[0]).message = message
        self.entries = [entry for entry in entries if entry.message and entry.message.msgid]
        # polib takes any entry with an empty source for the header, even one with a context.
        empty = (entry for entry in entries if entry.message is None)
        self.header = next((x for x in empty if "msgctxt" not in self.lines[x.msgid]), None)
        self.metadata: dict[str, str] = parsed.metadata if self.header else {}

    def _scan(self) -> tuple[list[Entry], list[str]]:
        """The entries' positions and flags, and the file's lines with each comment made blank.

        polib refuses some comments that gettext accepts, so polib is not shown any comment.
        """
        entries, statements, entry = [], [], Entry(0)
        for index, line in enumerate(map(str.strip, self.lines)):
            keyword = line.partition('"')[0].strip()
            if entry.msgstr >= 0 and keyword and not keyword.startswith("msgstr"):
                entries.append(entry)
                entry = Entry(index)
            if line.startswith("#~"):  # The comments above an obsolete entry belong to that entry.
                entry = Entry(index + 1) if entry.msgid < 0 else entry
            elif line.startswith("#,"):
                entry.flags += filter(None, map(str.strip, line[2:].split(",")))
            if not line or line.startswith("#"):
                statements.append("")
                continue
            statements.append(f'{"".join(keyword.split())} "{self._quoted_text(line, index)}"')
            entry.stop, entry.msgid = index + 1, index if entry.msgid < 0 else entry.msgid
            if entry.msgstr < 0 and keyword.startswith("msgstr"):
                entry.msgstr = index
        if entry.msgid >= 0 and entry.msgstr < 0:
            raise self._error(entry.stop, "Add the last entry's msgstr, or copy the file again")
        return [*entries, entry] if entry.msgstr >= 0 else entries, statements

    def _quoted_text(self, line: str, index: int) -> str:
        """The joined content of the line's strings. polib neither joins them nor checks quotes."""
        pieces = line.replace("\\\\", "__").replace('\\"', "__").split('"')
        texts, position = [], len(pieces[0]) + 1
        for number in range(1, len(pieces), 2):
            texts.append(line[position : position + len(pieces[number])])
            gap = pieces[number + 1] if number + 1 < len(pieces) else "unclosed"
            if gap.lstrip().startswith("#"):
                break
            if gap.strip():
                raise self._error(index + 1, "Put the text between quotes, and escape those in it")
            position += len(pieces[number]) + len(gap) + 2
        return "".join(texts)

    def escaped_text(self, start: int, stop: int) -> str:
        """The strings in a range of `lines`, joined, with their escapes as they are written."""
        lines = ((i, self.lines[i].strip()) for i in range(start, stop))
        return "".join(self._quoted_text(x, i) for i, x in lines if not x.startswith("#"))

    def _error(self, line: object, remedy: str) -> InputError:
        return InputError(f"{self._name}, line {line}: not valid PO. {remedy}.")

    @property
    def language(self) -> str | None:
        """The language of the translations, such as `de_DE` for `de_DE.UTF-8`, if it is given."""
        locale, _, modifier = self.metadata.get("Language", "").partition("@")
        code = locale.partition(".")[0]
        return code + _SCRIPT_MODIFIERS.get(modifier, "") if code not in ("", "LANGUAGE") else None

    @property
    def plural_rule(self) -> PluralRule | None:
        """The header's plural rule, if it has a usable one."""
        return PluralRule.parse(self.metadata.get("Plural-Forms", ""))


class _SplitAtLineFeeds(str):
    """polib calls `splitlines`, which would also cut a message at a form feed or at U+2028."""

    def splitlines(self, keepends: object = False) -> list[str]:
        return self.split("\n")


def _declared_charset(data: bytes) -> str | None:
    value = data.partition(b"Content-Type:")[2][:100].partition(b"charset=")[2].decode("latin-1")
    rest = value.lstrip(string.ascii_letters + string.digits + "-_")
    charset = value.removesuffix(rest)
    return None if charset == "CHARSET" else charset
