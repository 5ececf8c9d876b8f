"""gettext's PO and POT files. Only the lines of empty entries and of the header are changed."""

import codecs
import functools
import io
from collections.abc import Callable, Iterator

import polib

from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import base_language
from keras_transformer.formats.document import Bitext, Direction, Document, Dropped, Translations
from keras_transformer.formats.message_keys import KeyCounter
from keras_transformer.formats.po.entries import Catalogue, Entry, PluralRule
from keras_transformer.formats.po.flags import QT, WITHOUT_NUMBERS, syntaxes_of
from keras_transformer.formats.po.merging import OUR_COMMENT, merge
from keras_transformer.formats.po.plural_rules import plural_forms_of
from keras_transformer.formats.source_text import newline_of
from keras_transformer.text.parsing import parse, spell_text
from keras_transformer.text.plurals import COUNTS
from keras_transformer.text.segment import MEMORY, Segment, codes_in
from keras_transformer.text.syntaxes import choices, dialects
from keras_transformer.text.syntaxes.arguments import REORDERED, names_in
from keras_transformer.text.syntaxes.syntax import set_count


class PoFile(Document):
    """A catalogue, or a template for one."""

    keeps_sources = True

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self._data, self._catalogue = data, Catalogue(data, name)
        self._has_bom = data.startswith(codecs.BOM_UTF8)
        self._metadata = dict(self._catalogue.metadata)
        # Each entry to fill, with the segment for each of its empty forms.
        self._wanted: list[tuple[Entry, dict[int, Segment]]] = []

    def segments(self, direction: Direction) -> list[Segment]:
        """A segment for each empty translation, and for each empty plural form."""
        rule, keys = self._complete_header(direction), KeyCounter()
        for entry, read in self._entries(direction):
            message, place = entry.message, _place(entry)
            keys.add(message.msgid)
            if not message.msgid_plural:
                empty = {} if message.msgstr else {0: read(message.msgid)}
            else:
                forms = (form for form in range(rule.forms) if not message.msgstr_plural.get(form))
                empty = {form: _plural_form(message, read, rule, form) for form in forms}
            if empty and self._has_rare_escape(entry):
                warn(f"{self.name}, {place}: left empty, because it has an escape such as \\033.")
                empty = {}
            self.left_alone += not empty
            self._wanted += [(entry, empty)] if empty else []
        keys.warn_if_most(self.name)
        return [segment for _, forms in self._wanted for segment in forms.values()]

    def bitexts(self, direction: Direction) -> list[Bitext]:
        """Each translation and each plural form that is not empty."""
        rule, found = self._complete_header(direction), []
        for entry, read in self._entries():
            message = entry.message
            self.left_alone += not (message.msgstr or any(message.msgstr_plural.values()))
            if message.msgstr:
                found.append(Bitext(read(message.msgid), read(message.msgstr)))
            for form, text in (each for each in message.msgstr_plural.items() if each[1]):
                # A form for very few numbers may say its number in a word, as "One file" does.
                is_rare = sum(rule.form_of(number) == form for number in range(200)) <= 2
                optional = names_in(read(message.msgid_plural)) if is_rare else ()
                source = _plural_form(message, read, rule, form)
                found.append(Bitext(source, read(text), frozenset(optional)))
        return found

    def inherit(self, earlier: "PoFile", direction: Direction) -> tuple[bytes, list[Dropped]]:
        """This template with the earlier catalogue's header, translations and comments."""
        text, dropped = merge(self._catalogue, earlier._catalogue)
        encoding = "utf-8-sig" if earlier._has_bom else "utf-8"
        return earlier._data if text is None else text.encode(encoding), dropped

    def _entries(
        self, direction: Direction | None = None
    ) -> Iterator[tuple[Entry, Callable[[str], Segment]]]:
        """Each entry, with the function that parses its texts.

        With a `direction`, a message with one of ICU's plurals gets the target language's forms.
        """
        entries = self._catalogue.entries
        has_menus = any(QT.intersection(entry.flags) for entry in entries)
        usual = dialects.of_a_catalogue([x.message.msgid for x in entries], has_menus=has_menus)
        usual = choices.with_plural_forms(usual, *direction) if direction else usual
        for entry in entries:
            syntaxes, context = syntaxes_of(entry.flags, usual), entry.message.msgctxt or ""
            yield (
                entry,
                functools.partial(parse, syntaxes=syntaxes, place=_place(entry), context=context),
            )

    def _has_rare_escape(self, entry: Entry) -> bool:
        """Whether the entry has an octal or another escape that polib would read as plain text."""
        text = self._catalogue.escaped_text(entry.msgid, entry.stop)
        return "\\" in polib.unescape(text.replace("\\\\", ""))

    def _complete_header(self, direction: Direction) -> PluralRule:
        """Give the header its language, plural rule and encoding. Return that rule."""
        catalogue, metadata = self._catalogue, self._metadata
        own, rule = catalogue.language, catalogue.plural_rule
        messages = (entry.message for entry in catalogue.entries)
        is_template = not any(x.msgstr or any(x.msgstr_plural.values()) for x in messages)
        # A catalogue of the source language without translations serves as a template.
        if own and is_template and base_language(own) == base_language(direction.source or "en"):
            own = None
        direction.check(self.name, None, own)
        if not (language := own or direction.target):
            raise InputError(f"Neither {self.name} nor the model names a language. Pass --target.")
        if not own:
            metadata["Language"] = language.replace("-", "_")
        if (
            rule is None
            and "nplurals=" in metadata.get("Plural-Forms", "")
            and any(len(entry.message.msgstr_plural) > 2 for entry in catalogue.entries)
        ):
            raise InputError(f"The Plural-Forms of {self.name} is not valid. Mend it there.")
        if rule is None or (is_template and not own):
            rule_text = plural_forms_of(language, self.name)
            metadata["Plural-Forms"], rule = rule_text, PluralRule.parse(rule_text)
        if "utf-8" not in metadata.get("Content-Type", "").lower():
            metadata["Content-Type"] = "text/plain; charset=UTF-8"
        assert rule is not None
        return rule

    def write(self, translations: Translations) -> bytes:
        """The catalogue in UTF-8, with its empty entries filled."""
        lines, header = list(self._catalogue.lines), self._catalogue.header
        newline = newline_of("".join(lines[:1]))

        def replace(start: int, stop: int, new: list[str]) -> None:
            """Put `new` in the place of these lines, without moving the lines that follow."""
            lines[start:stop] = [""] * (stop - start)
            # If the range is empty, `lines[start]` is the next line, which must be kept.
            lines[start] = "".join(line + newline for line in new) + lines[start]

        def rewrite(entry: Entry, msgstr: list[str], is_fuzzy: bool, notes: list[str]) -> None:
            replace(entry.msgstr, entry.stop, msgstr)
            comments = [line.rstrip("\r\n") for line in lines[entry.start : entry.msgid]]
            replace(entry.start, entry.msgid, _comments(comments, entry.flags, is_fuzzy, notes))

        for entry, forms in self._wanted:
            rewrite(entry, *_filled(entry, forms, translations))
        fields = self._header_lines()
        if header is None:
            lines.insert(0, newline.join(['msgid ""', *fields, "", ""]))
        elif self._metadata != self._catalogue.metadata:
            rewrite(header, fields, False, [])
        return "".join(lines).encode("utf-8-sig" if self._has_bom else "utf-8")

    def _header_lines(self) -> list[str]:
        """The header's msgstr. Each field that has not changed keeps its spelling."""
        catalogue, header = self._catalogue, self._catalogue.header
        changed = {x: y for x, y in self._metadata.items() if catalogue.metadata.get(x) != y}
        old = catalogue.escaped_text(header.msgstr, header.stop).split("\\n") if header else []
        fields = []
        for field in filter(None, old):
            name = field.partition(":")[0]
            fields.append(f"{name}: {changed.pop(name)}" if name in changed else field)
        fields += [f"{name}: {value}" for name, value in changed.items()]
        return ['msgstr ""', *(f'"{field}\\n"' for field in fields)]


def _place(entry: Entry) -> str:
    return f"line {entry.msgid + 1}"


def _plural_form(
    message: polib.POEntry, read: Callable[[str], Segment], rule: PluralRule, form: int
) -> Segment:
    """The source from which one plural form is translated, with a number that takes this form."""
    count = next((number for number in COUNTS if rule.form_of(number) == form), None)
    segment = read(message.msgid_plural)
    if rule.forms > 1 and form == rule.form_of(1):
        # In Russian, the form for 1 also serves 21, so it needs the number that "One file" lacks.
        singular = read(message.msgid)
        has_the_number = len(codes_in(singular.parts)) >= len(codes_in(segment.parts))
        if has_the_number or count in (0, 1):
            segment, count = singular, 1 if has_the_number else None
    if count is not None:
        set_count(segment.parts, count)
    return segment


def _filled(
    entry: Entry, forms: dict[int, Segment], translations: Translations
) -> tuple[list[str], bool, list[str]]:
    """The entry's new msgstr lines, whether the entry is fuzzy, and the notes for its reviewer."""
    message, found = entry.message, {form: translations[x] for form, x in forms.items()}
    texts = {form: spell_text(forms[form], each) for form, each in found.items()}
    notes = [note for form, each in found.items() for note in each.notes(forms[form])]
    if REORDERED.message in notes and WITHOUT_NUMBERS.intersection(entry.flags):
        notes += [f"this would crash the program, and was left out: {x!r}" for x in texts.values()]
        texts = dict.fromkeys(texts, "")
    # A French catalogue may have a third form for millions, which has no example.
    plurals = [x for x in forms.values() if x.text == message.msgid_plural]
    plurals = [x for x in plurals if any(code.example for code in codes_in(x.parts))]
    if len(plurals) > 1 and any(each.origin == MEMORY for each in found.values()):
        notes.append("the memory has only one singular and one plural, so check each form.")
    existing = {form: text for form, text in message.msgstr_plural.items() if text}
    is_fuzzy = any(each.needs_review for each in found.values()) or bool(notes)
    is_fuzzy = is_fuzzy or (bool(existing) and "fuzzy" in entry.flags)
    notes += [str(each.near) for each in found.values() if each.near]
    return _msgstr(texts | existing, bool(message.msgid_plural)), is_fuzzy, notes


def _msgstr(texts: dict[int, str], is_plural: bool) -> list[str]:
    """The lines of an entry's translations, escaped."""
    lines = []
    for form in sorted(texts):
        pieces = io.StringIO(texts[form], newline="\n").readlines()
        # As gettext does, start a text of several lines with an empty string.
        first, *rest = pieces if len(pieces) == 1 else ["", *pieces]
        keyword = f"msgstr[{form}]" if is_plural else "msgstr"
        lines += [f'{keyword} "{polib.escape(first)}"', *(f'"{polib.escape(x)}"' for x in rest)]
    return lines


def _comments(lines: list[str], flags: list[str], is_fuzzy: bool, notes: list[str]) -> list[str]:
    """An entry's comment lines with our notes, and with the fuzzy flag set or removed."""

    def first(*starts: str) -> int:
        return next((i for i, line in enumerate(lines) if line.startswith(starts)), len(lines))

    # gettext's order is: translators' comments, `#.`, `#:`, the flags, and then `#|`.
    lines = [line for line in lines if not line.startswith(OUR_COMMENT)]
    if is_fuzzy != ("fuzzy" in flags):
        flags = ["fuzzy", *flags] if is_fuzzy else [flag for flag in flags if flag != "fuzzy"]
        place = first("#,", "#|")
        lines = [line for line in lines if not line.startswith("#,")]
        lines[place:place] = [f"#, {', '.join(flags)}"] if flags else []
    place = first("#.", "#:", "#,", "#|")
    lines[place:place] = [OUR_COMMENT + " ".join(note.split()) for note in dict.fromkeys(notes)]
    return lines
