"""The base class of catalogues that hold one language.

It turns entries into units, and gives each plural the target language's forms.
"""

import abc
import bisect
import functools
from collections.abc import Iterator, Mapping
from pathlib import Path

import regex

from keras_transformer.core.errors import InputError
from keras_transformer.formats import prose
from keras_transformer.formats.catalogues import file_names
from keras_transformer.formats.catalogues.entries import (
    Entry,
    Key,
    ReshapedText,
    Span,
    insertion,
    removals,
)
from keras_transformer.formats.document import Direction, Translations
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.formats.units import COMMENT, TextDocument, Unit
from keras_transformer.text.parsing import is_changed, parse, spell_text
from keras_transformer.text.plurals import FORMS, Origin, Plurals, numbers_by_form
from keras_transformer.text.segment import Segment, Text, Translation
from keras_transformer.text.syntaxes import choices, dialects
from keras_transformer.text.syntaxes.syntax import Syntaxes, set_count

Forms = Mapping[str, Entry]
_SURROGATE = regex.compile(r"\p{Cs}")
_COUNT = regex.compile(r"(?i)\{\s*+\.?count\b")


class Catalogue(TextDocument):
    """A file of keys and values. A format finds its entries, and spells a value.

    Most of these suffixes also serve for settings. So a file is parsed only when it is needed, and
    one that is no catalogue cannot stop the translation of its folder.

    Attributes:
        entries: The scalar values of `source`, in its order.
        comments: The spans of its comments.
        counts_any_argument: Whether a plural's only placeholder is its number, whatever its name.
    """

    entries: list[Entry]
    comments: list[Span]
    counts_any_argument = False

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self.data, self._is_loaded = data, False
        self._counts: dict[Key, int] = {}

    def decode(self) -> SourceText:
        """The file's text."""
        return SourceText(self.data, self.name)

    @abc.abstractmethod
    def scan(self) -> tuple[list[Entry], list[Span]]:
        """The entries and the comments of `source`. A faulty text is refused."""

    @abc.abstractmethod
    def quote(self, entry: Entry, text: str) -> str:
        """The spelling of `text` as the value of this entry."""

    def load(self) -> None:
        """Parse the file, unless that has been done."""
        if not self._is_loaded:
            self.source = self.decode()
            self.entries, self.comments = self.scan()
            self._is_loaded = True

    def error(self, position: int, problem: str) -> InputError:
        """The error for a fault at this position of `source`."""
        return InputError(f"{self.name}, {self.source.place(position)}: {problem}")

    def is_for_readers(self, is_named_by_user: bool) -> bool:
        """Whether the file is a catalogue. In a folder, a file that cannot be parsed is not."""
        if self.is_translation:
            return True
        if prose.is_settings(Path(self.name)):
            return False
        try:
            self.load()
        except InputError:
            if is_named_by_user:
                raise
            return False
        return self.has_messages(is_named_by_user)

    def has_messages(self, is_named_by_user: bool) -> bool:
        """Whether the parsed file holds texts for readers."""
        return True

    def language(self) -> str | None:
        """The language that the file or its path names, if either does."""
        return file_names.language_in(self.name)

    def reshape(self, direction: Direction) -> Iterator[Edit]:
        """The edits that a translation needs besides its values and its plural forms."""
        return iter(())

    def origins(self, forms: Forms, plurals: Plurals) -> dict[str, Origin]:
        """For each plural form of the target, the source's form that it is translated from.

        The result is empty if the entries are not a plural.
        """
        return {}

    def copied_head(self, entry: Entry) -> str:
        """What stands before the value in a copy of the entry."""
        return self.source.text[entry.outer[0] : entry.start]

    def separator(self, unit: Unit) -> str:
        """A comma, if the unit's neighbours are separated by commas."""
        index = bisect.bisect_left(self.entries, unit.start, key=lambda entry: entry.start)
        return "," * self.entries[index].has_commas

    def messages(self) -> list[Entry]:
        """The entries to translate."""
        return [entry for entry in self.entries if entry.is_message and entry.text]

    @functools.cached_property
    def usual_syntaxes(self) -> Syntaxes:
        """The syntaxes that any message of the file may have."""
        return dialects.of_a_catalogue([entry.text for entry in self.entries], is_icu=False)

    def syntaxes(self, entry: Entry) -> Syntaxes:
        """The syntaxes of one message. Only a message with a choice is known to be ICU's."""
        return with_icu(self.usual_syntaxes, entry.text)

    def parts(self, entry: Entry) -> Text:
        """The entry's text, with any codes of the format's own."""
        return entry.text

    def spelling(self, entry: Entry, segment: Segment, translation: Translation) -> str:
        """The translation as the value of this entry."""
        return self.quote(entry, spell_text(segment, translation))

    def fitted(self, entry: Entry, spelling: str) -> str:
        """A value from any file of this format, respelled if it would be misread in this place."""
        return spelling

    def read_units(self, direction: Direction) -> list[Unit]:
        """A unit for each value and comment, after applying `reshape` and the target's plurals."""
        self.load()
        if not self.is_translation and (
            edits := [*self.reshape(direction), *self._plural_edits(Plurals(*direction))]
        ):
            self.source = ReshapedText(self.source, edits)
            self.entries, self.comments = self.scan()
        segments = {entry: self.segment(entry, direction) for entry in self.messages()}
        units = [self._unit(entry, segments.get(entry)) for entry in self.entries]
        units += [Unit(COMMENT, *span, outer=span) for span in self.comments]
        return sorted(units, key=lambda unit: unit.start)

    def _plural_edits(self, plurals: Plurals) -> Iterator[Edit]:
        """Give each plural the target's forms, each with the source that it is translated from."""
        groups: dict[Key, dict[str, Entry]] = {}
        for entry in (each for each in self.entries if each.key[-1] in FORMS):
            groups.setdefault(entry.key[:-1], {})[entry.key[-1]] = entry
        text, unwanted = self.source.text, []
        for stem, forms in groups.items():
            if "other" not in forms or not (origins := self.origins(forms, plurals)):
                continue
            for form, origin in origins.items():
                self._counts[*stem, form], model = origin.number, forms[origin.form]
                value = text[model.start : model.stop]
                if form not in forms:
                    later = (x for x in FORMS[FORMS.index(form) :] if x in forms and x in origins)
                    head = regex.sub(
                        rf"(?r)(?<![a-z]){origin.form}\b", form, self.copied_head(model), 1
                    )
                    new = head + value + text[model.stop : model.outer[1]]
                    yield insertion(self.source, new, before=forms[next(later)])
                elif form != origin.form:
                    yield Edit(forms[form].start, forms[form].stop, self.fitted(forms[form], value))
            unwanted += [entry.outer for form, entry in forms.items() if form not in origins]
        yield from removals(text, unwanted, self.comments) if unwanted else ()

    def segment(self, entry: Entry, direction: Direction) -> Segment:
        """The segment for a message. A plural form gets a number that selects it."""
        place, syntaxes = self.source.place(entry.start), self.syntaxes(entry)
        refuse_surrogates(entry.text, self.name, place)
        if not self.is_translation:
            syntaxes = choices.with_plural_forms(syntaxes, *direction)
        segment = parse(self.parts(entry), syntaxes, place)
        if entry.key in self._counts:
            set_count(segment.parts, self._counts[entry.key], is_certain=self.counts_any_argument)
        elif entry.key[-1] == "one":
            set_count(segment.parts, 1, is_certain=False)
        return segment

    def _unit(self, entry: Entry, segment: Segment | None) -> Unit:
        def spell(translations: Translations) -> str:
            if segment and (segment.branches or is_changed(segment, translations[segment])):
                return self.spelling(entry, segment, translations[segment])
            return self.source.text[entry.start : entry.stop]

        return Unit(
            "value",
            entry.start,
            entry.stop,
            entry.outer,
            segments=[segment] if segment else (),
            spell=spell if segment else None,
            key=entry.key,
            source=entry.text,
            finish=functools.partial(self.fitted, entry),
        )


def with_icu(syntaxes: Syntaxes, text: str) -> Syntaxes:
    """The syntaxes, with ICU's apostrophes if the text has one of ICU's choices."""
    return (choices.ICU_APOSTROPHES, *syntaxes) if choices.has_icu_choice(text) else syntaxes


def is_plural(forms: Forms, plurals: Plurals, is_ordinal: bool = False) -> bool:
    """Whether keys that end in "one" and "other" are a plural, unlike a list of steps or kinds."""
    own = {"zero", "one", *numbers_by_form(plurals.source or "en", is_ordinal)}
    has_count = bool(_COUNT.search(forms["other"].text))
    return forms["other"].is_message and (has_count or ("one" in forms and own.issuperset(forms)))


def refuse_surrogates(text: str, name: str, place: str) -> None:
    """Refuse a message in which an escape gives half of a character."""
    if _SURROGATE.search(text):
        raise InputError(f"{name}, {place}, is not valid Unicode. Remove the lone surrogate.")


def on_one_line(text: str) -> str:
    """The text for a comment, without line breaks or control characters."""
    return " ".join(regex.sub(r"[\p{Cc}\p{Cs}\ufeff\ufffe\uffff]", " ", text).split())
