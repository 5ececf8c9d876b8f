"""YAML catalogues: those of Rails, whose top key is their language, and those of Symfony."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import regex

from keras_transformer.core.errors import warn
from keras_transformer.core.languages import (
    base_language,
    is_one_language,
    is_same_written_language,
)
from keras_transformer.formats import prose
from keras_transformer.formats.catalogues import file_names, symfony_plurals, yaml_scalars
from keras_transformer.formats.catalogues.catalogue import Catalogue, Forms, is_plural, on_one_line
from keras_transformer.formats.catalogues.entries import Entry, Span
from keras_transformer.formats.catalogues.yaml_entries import YamlEntries
from keras_transformer.formats.document import Direction
from keras_transformer.formats.source_text import Edit
from keras_transformer.formats.units import Unit
from keras_transformer.text.plurals import FORMS, Origin, Plurals
from keras_transformer.text.segment import Segment
from keras_transformer.text.syntaxes import choices, dialects
from keras_transformer.text.syntaxes.syntax import Syntaxes

# Without quotes, these are truth values, numbers and dates. Ruby also reads yes, no, on and off as
# truth values, and `:name` as a symbol.
_NO_STRING = regex.compile(r"(?i:true|false)|[-+.]?\d[\d_.,:/+eTZ-]*+|0x[\da-fA-F]++")
_NO_STRING_IN_RUBY = regex.compile(rf"{_NO_STRING.pattern}|(?i:yes|no|on|off)|:\S.*+")
_DATE_FORMAT = regex.compile(r"(?<![%\d])%[-_^]?[YHMBb](?![\w%])|%[Ym]%[md]")
# Rails formats dates and numbers with the values under these keys.
_KEY_OF_A_FORMAT = regex.compile(
    r"(?:date|time)\.(?:formats|order)\..*|i18n\.(?:plural|transliterate)\..*"
    r"|number\.(?:.*\.)?(?:format|negative_format|delimiter|separator|round_mode|format\.unit)"
)
_ANCHOR = regex.compile(r"(?<=\s)&\S++\s++")


class YamlCatalogue(Catalogue):
    """A mapping of messages. In a Rails file, the entries' keys omit the locale at the top."""

    _new_language: str | None = None

    def scan(self) -> tuple[list[Entry], list[Span]]:
        """The values of all mappings and lists."""
        found = YamlEntries(self.source.text, self.name)
        self._top_keys = found.top_keys
        self._is_of_rails = len(found.top_keys) == 1 and self._is_the_language(found)
        no_string = _NO_STRING_IN_RUBY if self._is_of_rails else _NO_STRING
        entries = [entry for entry in found.entries if len(entry.key) > self._is_of_rails]
        for entry in entries:
            entry.key = entry.key[1:] if self._is_of_rails else entry.key
            entry.is_message &= not (entry.detail.is_plain and no_string.fullmatch(entry.text))
        # A mapping that has other keys besides plural forms is no plural.
        keys = [entry.key for entry in entries]
        self._mixed = {x[:n] for x in keys for n in range(len(x)) if x[n] not in FORMS}
        return entries, found.comments

    def read_units(self, direction: Direction) -> list[Unit]:
        """The units. A translation has the target's top key, whatever the name of its file."""
        if self.is_translation:
            self._new_language = direction.target
        return super().read_units(direction)

    def _is_the_language(self, found: YamlEntries) -> bool:
        """Whether the only top key is a locale. Many short words are codes too, as `sms` is."""
        if found.top_keys[0][0] == self._new_language:
            return True
        language = base_language(found.top_keys[0][0])
        if not is_one_language(language) or any(len(x.key) == 1 and x.text for x in found.entries):
            return False
        if self._new_language:
            return is_same_written_language(language, base_language(self._new_language))
        named = file_names.language_in(self.name)
        return language in ("en", base_language(named)) if named else len(language) == 2

    def has_messages(self, is_named_by_user: bool) -> bool:
        """Whether the file has the shape of Rails, or else a catalogue's name and mostly text."""
        share = prose.share_of_phrases([entry.text for entry in self.entries if entry.text])
        has_the_name = file_names.suggests_texts(self.name)
        if self._is_of_rails:
            return has_the_name or self.language() == "en" or (is_named_by_user and share > 1 / 2)
        keys = [base_language(key) for key, _ in self._top_keys]
        has_many_languages = len(keys) > 1 and "en" in keys and all(map(is_one_language, keys))
        is_text = share > (1 / 2 if is_named_by_user else 2 / 3)
        return bool(keys) and has_the_name and is_text and not has_many_languages

    def language(self) -> str | None:
        """The top key of Rails, or else the language in the file's name."""
        return self._top_keys[0][0] if self._is_of_rails else super().language()

    def reshape(self, direction: Direction) -> Iterator[Edit]:
        """Give the top key of Rails the target language."""
        if self._is_of_rails and direction.target:
            language, (start, stop) = self._top_keys[0]
            direction.check(self.name, language, None)
            old, setting = self.source.text[start:stop], yaml_scalars.Setting(0, False, True)
            self._new_language = direction.target.replace("_", "-")
            yield Edit(start, stop, yaml_scalars.spelled(self._new_language, old, setting))

    def origins(self, forms: Forms, plurals: Plurals) -> dict[str, Origin]:
        """The forms for Rails. Without the gem rails-i18n, it needs `one` in every language."""
        is_mixed = forms["other"].key[:-1] in self._mixed
        if not self._is_of_rails or is_mixed or not is_plural(forms, plurals):
            return {}
        kept = ["zero", "one", *(form for form in forms if forms[form].detail.has_anchor)]
        return plurals.origins({form: entry.text for form, entry in forms.items()}, kept=kept)

    def copied_head(self, entry: Entry) -> str:
        """The text before the value, without its anchor, which may be defined only once."""
        return _ANCHOR.sub("", super().copied_head(entry))

    def messages(self) -> list[Entry]:
        """The strings, without the formats of dates and numbers."""
        found, formats = [], []
        for entry in super().messages():
            key = ".".join(entry.key)
            is_of_rails = self._is_of_rails and _KEY_OF_A_FORMAT.fullmatch(key)
            if is_of_rails or _DATE_FORMAT.search(entry.text):
                formats.append(key)
            else:
                found.append(entry)
        self.left_alone += len(formats)
        if formats and not self.is_translation:
            warn(
                f"{self.name}: these formats of dates and numbers stay, so adapt them to the "
                f"language: {', '.join(formats[:20])}"
            )
        return found

    @functools.cached_property
    def usual_syntaxes(self) -> Syntaxes:
        """Symfony reads a file as ICU if its name says so. Otherwise bars separate its plurals."""
        is_icu = "+intl-icu" in self.name
        usual = dialects.of_a_catalogue([entry.text for entry in self.entries], is_icu=is_icu)
        return usual if is_icu or self._is_of_rails else dialects.with_plural_bars(usual)

    def segment(self, entry: Entry, direction: Direction) -> Segment:
        """The segment for a message. One of Symfony's plurals gets the target's forms."""
        if self.is_translation or choices.PLURAL_BARS not in self.usual_syntaxes:
            return super().segment(entry, direction)
        text, counts = symfony_plurals.with_forms(entry.text, direction.target)
        segment = super().segment(replace(entry, text=text), direction)
        symfony_plurals.set_counts(segment, counts)
        return segment

    def quote(self, entry: Entry, text: str) -> str:
        """The text in the style of the source's value, if that is safe."""
        old = self.source.text[entry.start : entry.stop]
        return yaml_scalars.spelled(text, old, entry.detail.setting, self.source.newline)

    def fitted(self, entry: Entry, spelling: str) -> str:
        """A value that suits this entry's indentation and neighbours."""
        if spelling == self.source.text[entry.start : entry.stop]:
            return spelling
        gap = " " * (entry.start == entry.stop)  # An empty value starts right after its colon.
        return gap + yaml_scalars.fitted(spelling.lstrip(" "), entry.detail.setting)

    def comment(self, text: str) -> str:
        """A comment that holds the text."""
        return f"# {on_one_line(text)}"
