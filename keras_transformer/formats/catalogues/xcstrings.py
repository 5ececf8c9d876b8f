"""Xcode's string catalogues, which hold all languages of an app in one JSON file."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import base_language, is_same_written_language
from keras_transformer.formats.catalogues import json_tree
from keras_transformer.formats.catalogues.apple_strings import APPLE_SYNTAXES
from keras_transformer.formats.catalogues.catalogue import refuse_surrogates, with_icu
from keras_transformer.formats.catalogues.entries import Key
from keras_transformer.formats.catalogues.json_edits import JsonEditor
from keras_transformer.formats.catalogues.xcstrings_tree import (
    DONE,
    DRAFT,
    SET,
    UNIT,
    Localization,
    accepted_texts,
    excludes,
    in_order,
    is_missing,
    leaves_of,
    needed_leaves,
    put_leaf,
    texts_of,
    values_of,
    wording_of,
)
from keras_transformer.formats.document import Bitext, Direction, Document, Dropped, Translations
from keras_transformer.formats.source_text import Edit, SourceText
from keras_transformer.text.parsing import parse, spell_text
from keras_transformer.text.plurals import Plurals, numbers_by_form
from keras_transformer.text.segment import Segment
from keras_transformer.text.syntaxes import choices, dialects
from keras_transformer.text.syntaxes.arguments import names_in
from keras_transformer.text.syntaxes.syntax import set_count


class StringCatalogue(Document):
    """An `.xcstrings` file. Only what the target language lacks is added."""

    keeps_sources = True

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self.data, self._source = data, SourceText(data, name)
        self._root, self.content, _ = json_tree.parse(self._source.text, name)
        strings, language = self._root.get("strings"), self._root.get("sourceLanguage")
        if not (strings and strings.kind == "{" and language and language.text):
            raise InputError(f"{name} lacks sourceLanguage or strings. Give a file from Xcode.")
        self._language, self._nodes = language.text, {x.name: x for x in strings.children}
        for node in self._nodes.values():
            self._check(node)
        texts = [text for key in self._nodes for text in texts_of(self.original(key))]
        self._syntaxes = (*APPLE_SYNTAXES, *dialects.of_a_catalogue(texts, is_icu=False))
        self._wanted: dict[str, dict[Key, list[Segment]]] = {}

    def _check(self, entry: json_tree.Node) -> None:
        """Refuse an entry in which a text or an object has another type."""
        pending = [entry, *filter(None, [entry.get("localizations")])]
        while pending:
            node = pending.pop()
            if node.kind != "{":
                place = self._source.place(node.start)
                raise InputError(f"{self.name}, {place}: not an object. Mend it there.")
            if node.name in (UNIT, SET) and node is not entry:
                values = node.get("values")
                texts = values.children if values else filter(None, [node.get("value")])
                for text in (each for each in texts if each.kind != '"'):
                    place = self._source.place(text.start)
                    raise InputError(f"{self.name}, {place}: not a string. Mend it there.")
            elif node is not entry:
                pending += [x for x in node.children if x.name not in ("argNum", "formatSpecifier")]

    def localizations(self, key: str) -> dict[str, Localization]:
        """The languages of a string. Empty if the file lacks that string."""
        return self.content["strings"].get(key, {}).get("localizations", {})

    def original(self, key: str) -> Localization:
        """A string in the source language. Most strings have only their key."""
        own = self.localizations(key).get(self._language, {})
        return own if texts_of(own) else {UNIT: {"value": key}}

    def place(self, key: str) -> str:
        """The line of a string."""
        return self._source.place(self._nodes[key].outer_start)

    def _keys(self) -> Iterator[str]:
        """The strings that the app shows to its users."""
        for key, entry in self.content["strings"].items():
            if entry.get("shouldTranslate") is False or entry.get("extractionState") == "stale":
                self.left_alone += 1
            elif any(texts_of(self.original(key))):
                yield key

    def _target(self, direction: Direction) -> str:
        """The target language's code as this file already spells it, or else as Xcode would."""
        direction.check(self.name, self._language, None)
        if not direction.target:
            raise InputError(f"The model names no language to add to {self.name}. Pass --target.")
        code, language = direction.target.replace("_", "-"), base_language(direction.target)
        present = {label for key in self._nodes for label in self.localizations(key)}
        if language == "zh" and code not in present and code != "zh-HK":
            code = "zh-Hans" if is_same_written_language(code, "zh-Hans") else "zh-Hant"
        code = "nb" if code == "no" and code not in present else code
        return next((label for label in present if label.lower() == code.lower()), code)

    def _read(self, text: str, key: str, count: int | None, direction: Direction | None) -> Segment:
        refuse_surrogates(text, self.name, self.place(key))
        syntaxes = with_icu(self._syntaxes, text)
        syntaxes = choices.with_plural_forms(syntaxes, *direction) if direction else syntaxes
        segment = parse(text, syntaxes, self.place(key))
        if count is not None:
            set_count(segment.parts, count)
        return segment

    def segments(self, direction: Direction) -> list[Segment]:
        """The sources of the strings and variations that the target language lacks."""
        self._label = self._target(direction)
        plurals = Plurals(self._language, self._label)
        for key in self._keys():
            existing, wanted = self.localizations(key).get(self._label, {}), {}
            done = {path for path, leaf in leaves_of(existing) if not is_missing(leaf)}
            for path, leaf, count in needed_leaves(self.original(key), plurals):
                is_substitution = path[0] == "substitutions" and (UNIT,) in done
                if is_substitution and f"@{path[1]}@" not in existing[UNIT].get("value", ""):
                    continue  # The translation does without this substitution.
                if path not in done and not any(excludes(path, each) for each in done):
                    wanted[path] = [self._read(x, key, count, direction) for x in values_of(leaf)]
            self.left_alone += not wanted
            self._wanted |= {key: wanted} if wanted else {}
        return [x for wanted in self._wanted.values() for own in wanted.values() for x in own]

    def write(self, translations: Translations) -> bytes:
        """The file with the target language filled in. Drafts are marked as needing review."""
        filled = {}
        for key, wanted in self._wanted.items():
            existing = self.localizations(key).get(self._label, {})
            is_started = not all(is_missing(leaf) for _, leaf in leaves_of(existing))
            own = copy.deepcopy(existing) if is_started else {}
            for path, segments in wanted.items():
                texts = [spell_text(segment, translations[segment]) for segment in segments]
                state = DRAFT if any(translations[x].needs_review for x in segments) else DONE
                value = {"value": texts[0]} if path[-1] == UNIT else {"values": texts}
                put_leaf(own, path, {"state": state, **value}, self.original(key))
            filled[key] = {self._label: in_order(own)}
        return self._with(filled)

    def _with(self, changes: Mapping[str, Mapping[str, Localization]]) -> bytes:
        """The file's bytes, in which these strings have these localizations."""
        editor, edits = JsonEditor(self._source, self._root), list[Edit]()
        for key, own in changes.items():
            if node := self._nodes[key].get("localizations"):
                edits += editor.edits(node, own)
            else:
                edits += editor.edits(self._nodes[key], {"localizations": in_order(own)})
        return self._source.with_edits(edits)

    def bitexts(self, direction: Direction) -> list[Bitext]:
        """Each string and each variation of the target language, with its source."""
        label, found = self._target(direction), []
        plurals, numbers = Plurals(self._language, label), numbers_by_form(label)
        for key in self._keys():
            needed = {x: (y, n) for x, y, n in needed_leaves(self.original(key), plurals, True)}
            own = leaves_of(self.localizations(key).get(label, {}))
            leaves = [(path, leaf) for path, leaf in own if not is_missing(leaf)]
            self.left_alone += not leaves
            for path, leaf in leaves:
                # A language may vary a string that the source does not, or the other way round.
                alike = [x for x in needed if x[0] != "substitutions" != path[0]]
                if not (closest := needed.get(path) or (alike and needed[alike[-1]])):
                    continue
                # A form that covers only one or two numbers may spell the number out, as in "One
                # file", so its placeholders are optional.
                is_rare = "plural" in path and len(numbers.get(path[-2], ())) <= 2
                for text, translated in zip(values_of(closest[0]), values_of(leaf), strict=False):
                    source = self._read(text, key, closest[1], None)
                    target = self._read(translated, key, None, None)
                    optional = names_in(source) | names_in(target) if is_rare else ()
                    if ("#@" in text) == ("#@" in translated):
                        found.append(Bitext(source, target, frozenset(optional)))
        return found

    def inherit(self, earlier: Any, direction: Direction) -> tuple[bytes, list[Dropped]]:
        """This file with the translations of the `earlier` one, in all of its languages."""
        direction.check(earlier.name, earlier.content["sourceLanguage"], None)
        changes: dict[str, dict[str, Localization]] = {}
        dropped = []
        for key in earlier.content["strings"]:
            own = self.localizations(key)
            has_stayed = key in self._nodes and (
                wording_of(self.original(key)) == wording_of(earlier.original(key))
            )
            for label, old in earlier.localizations(key).items():
                if label == self._language or old == own.get(label) or not any(texts_of(old)):
                    continue
                new = own.get(label, {})
                if has_stayed and (accepted_texts(old) or not accepted_texts(new)):
                    changes.setdefault(key, {})[label] = old
                else:
                    # A reviewer may edit a draft without changing its state, so a draft counts too.
                    lost = (text for text in texts_of(old) if text and text not in texts_of(new))
                    dropped += [Dropped(earlier.place(key), text) for text in lost]
        data = self._with(changes)
        is_same = StringCatalogue(data, self.name).content == earlier.content
        return earlier.data if is_same else data, dropped
