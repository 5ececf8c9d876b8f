"""XLIFF 1.2 and 2. Targets, states and notes are inserted, and all else keeps its spelling."""

import html
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from xml.sax import saxutils

from lxml import etree

from keras_transformer.core.errors import InputError
from keras_transformer.formats.document import Bitext, Direction, Document, Dropped, Translations
from keras_transformer.formats.html.start_tags import with_attribute
from keras_transformer.formats.message_keys import KeyCounter
from keras_transformer.formats.source_text import Edit, edited
from keras_transformer.formats.xml import xliff_merging, xliff_units
from keras_transformer.formats.xml.inline_codes import content_of, plain_text_of
from keras_transformer.formats.xml.xml_source import XmlSource
from keras_transformer.formats.xml.xml_stream import Element, children, name_of, without_controls
from keras_transformer.text.parsing import parse, spell
from keras_transformer.text.segment import MEMORY, NearMatch, Segment, Translation
from keras_transformer.text.syntaxes import choices, dialects
from keras_transformer.text.syntaxes.syntax import Syntaxes

_FINISHED = frozenset({"final", "signed-off", "reviewed"})
_AUTHOR = "keras-transformer"


class _Sentence(NamedTuple):
    """A source to translate, and its target element, which is None if there is none yet."""

    segment: Segment
    source: Element
    target: Element | None


class XliffFile(Document):
    """An XLIFF file. A unit is a `trans-unit` of XLIFF 1, or a `segment` of XLIFF 2."""

    keeps_sources = True

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self._data, self._xml = data, XmlSource(data, name)
        if (kind := name_of(self._xml.root)) != "xliff":
            raise InputError(f"{name} is XML of the kind <{kind}>. Give XLIFF 1.2 or 2.")
        self._is_version_2 = self._xml.root.get("version", "").startswith("2")
        self._wanted: dict[Element, list[_Sentence]] = {}
        self._language: str | None = None

    def segments(self, direction: Direction) -> list[Segment]:
        """The sources whose target is missing or empty, or is a new unit's copy of the source."""
        self._language = direction.target.replace("_", "-") if direction.target else None
        keys, syntaxes = KeyCounter(), choices.with_plural_forms(self._syntaxes(), *direction)
        for unit, place in self._units(direction):
            if not (xliff_units.languages_of(unit)[1] or self._language):
                raise InputError(
                    f"Neither {self.name} nor the model names a target. Pass --target."
                )
            sources, targets = xliff_units.sides_of(unit)
            for key, source in sources.items():
                keys.add(plain_text_of(source))
                target = targets.get(key)
                is_left_out = target is None and bool(targets)  # The target lacks this sentence.
                if is_left_out or _is_locked(unit, key) or _is_translated(unit, source, target):
                    self.left_alone += 1
                    continue
                content, context = content_of(source, self._xml), unit.get("resname", "")
                segment = parse(content, syntaxes, place, context=context)
                self._wanted.setdefault(unit, []).append(_Sentence(segment, source, target))
        keys.warn_if_most(self.name)
        return [each.segment for sentences in self._wanted.values() for each in sentences]

    def bitexts(self, direction: Direction) -> list[Bitext]:
        """Each target that is neither empty nor a new unit's copy of the source."""
        syntaxes, found = self._syntaxes(), []
        for unit, place in self._units(direction):
            sources, targets = xliff_units.sides_of(unit)
            own = []
            for key, source in sources.items() if xliff_units.is_translatable(unit) else ():
                if _is_translated(unit, source, targets.get(key)):
                    sides = (content_of(each, self._xml) for each in (source, targets[key]))
                    first, second = (parse(side, syntaxes, place) for side in sides)
                    own.append(Bitext(first, second))
                else:
                    self.left_alone += 1
            problems = tuple(xliff_units.too_wide(unit, [each.target.parts for each in own]))
            found += [each._replace(problems=problems) for each in own[:1]] + own[1:]
        return found

    def inherit(self, earlier: "XliffFile", direction: Direction) -> tuple[bytes, list[Dropped]]:
        """This file with each unit of the earlier one whose source has stayed."""
        if earlier._is_version_2 != self._is_version_2:
            raise InputError(
                f"{earlier.name} and {self.name} differ in their version of XLIFF. Convert one."
            )
        list(earlier._units(direction))  # This refuses a translation into another language.
        text, dropped = xliff_merging.merge(self._xml, earlier._xml, self._notes_edit)
        if text is None:
            return earlier._data, []
        # The old units may use the prefixes that an editor has declared on the old root.
        start, stop, *_ = self._xml.spans[self._xml.root]
        declared = earlier._xml.root.nsmap.items() - self._xml.root.nsmap.items()
        root = _with_attributes(text[start:stop], {f"xmlns:{x}": y for x, y in declared if x})
        return self._xml.encode(edited(text, [Edit(start, stop, root)])), dropped

    def _syntaxes(self) -> Syntaxes:
        texts = ["".join(x.itertext()) for x in self._xml.root.iter("{*}source")]
        return dialects.with_plural_bars(dialects.of_a_catalogue(texts))

    def _units(self, direction: Direction) -> Iterator[tuple[Element, str]]:
        """Each unit with its place. One for other languages than the model's is refused."""
        for unit in self._xml.root.iter("{*}segment" if self._is_version_2 else "{*}trans-unit"):
            place = f"line {unit.sourceline}"
            direction.check(f"{self.name}, {place},", *xliff_units.languages_of(unit))
            yield unit, place

    def write(self, translations: Translations) -> bytes:
        """The file with its new targets, their states, and a note for each problem."""
        edits, notes = list(self._language_edits()), defaultdict[Element, list[str]](list)
        for unit, sentences in self._wanted.items():
            found = [translations[each.segment] for each in sentences]
            texts = [self._spelling(x.segment, y) for x, y in zip(sentences, found, strict=True)]
            for problem in xliff_units.too_wide(unit, [each.parts for each in found]):
                found[0].add(problem)
            state = self._state(found)
            edits += self._target_edits(unit, sentences, texts, {} if self._is_version_2 else state)
            if self._is_version_2:
                edits.append(self._attribute_edit(unit, state))
            owner = unit.getparent() if self._is_version_2 else unit
            for sentence, translation in zip(sentences, found, strict=True):
                notes[owner] += translation.notes(sentence.segment)
                if translation.near and self._is_version_2:
                    notes[owner].append(str(translation.near))
                elif translation.near:
                    edits.append(self._alternative_edit(unit, translation.near))
        edits += [self._notes_edit(owner, texts) for owner, texts in notes.items() if texts]
        return self._xml.with_edits(edits)

    def _language_edits(self) -> Iterator[Edit]:
        root = self._xml.root
        owners = [root] if self._is_version_2 else children(root, "file")
        name = "trgLang" if self._is_version_2 else "target-language"
        for owner in owners:
            if self._language and not owner.get(name):
                yield self._attribute_edit(owner, {name: self._language})

    def _state(self, found: list[Translation]) -> dict[str, str]:
        """The attributes that say where a unit's translation is from, and whether to review it."""
        needs_review = any(each.needs_review for each in found)
        if self._is_version_2:
            sub_state = xliff_units.NEEDS_REVIEW if needs_review else f"{_AUTHOR}:accepted"
            return {"state": "translated", "subState": sub_state}
        return {
            "state": "needs-review-translation" if needs_review else "translated",
            "state-qualifier": "exact-match"
            if all(x.origin == MEMORY for x in found)
            else "mt-suggestion",
        }

    def _attribute_edit(self, element: Element, attributes: dict[str, str]) -> Edit:
        start, stop, *_ = self._xml.spans[element]
        return Edit(start, stop, _with_attributes(self._xml.text[start:stop], attributes))

    def _target_edits(
        self,
        unit: Element,
        sentences: list[_Sentence],
        texts: list[str],
        state: dict[str, str],
    ) -> Iterator[Edit]:
        xml, targets = self._xml, children(unit, "target")
        last_source = [*children(unit, "source"), *children(unit, "seg-source")][-1]
        # The new target is a copy of the old target or else of the source, with each sentence's
        # content replaced. That keeps whatever stands between the sentences.
        has_targets = sentences[0].target is not None
        template = targets[0] if has_targets else last_source
        _, start, stop, _ = xml.spans[template]
        edits = []
        for sentence, text in zip(sentences, texts, strict=True):
            element = sentence.target if has_targets else sentence.source
            span = xml.spans[element]
            if name_of(element) == "mrk":
                start_tag, end_tag = xml.tags(element)
                edits.append(
                    Edit(span.start - start, span.stop - start, start_tag + text + end_tag)
                )
            else:
                edits.append(Edit(0, stop - start, text))
        content = edited(xml.text[start:stop], edits)
        if targets:
            start_tag, end_tag = xml.tags(targets[0])
            span = xml.spans[targets[0]]
            yield Edit(
                span.start, span.stop, _with_attributes(start_tag, state) + content + end_tag
            )
        else:
            place, new = xml.spans[last_source].stop, _element(unit, "target", content, state)
            yield Edit(place, place, xml.space_before(last_source) + new)

    def _spelling(self, segment: Segment, translation: Translation) -> str:
        escapes = {"\r": "&#13;", "\n": self._xml.newline}
        parts = spell(segment, translation)
        return "".join(
            saxutils.escape(without_controls(x), escapes) if isinstance(x, str) else x.value
            for x in parts
        )

    def _alternative_edit(self, unit: Element, near: NearMatch) -> Edit:
        """Offer a near match as an `alt-trans` of XLIFF 1.2, after the unit's other elements."""
        sides = zip(("source", "target"), (near.source, near.target), strict=True)
        content = "".join(
            _element(unit, x, saxutils.escape(without_controls(y)), {}) for x, y in sides
        )
        facts = {"match-quality": f"{near.percent}%", "origin": _AUTHOR}
        own = [x for x in unit if etree.QName(x).namespace == etree.QName(unit).namespace]
        place = self._xml.spans[own[-1]].stop
        new = self._xml.space_before(own[-1]) + _element(unit, "alt-trans", content, facts)
        return Edit(place, place, new)

    def _notes_edit(self, unit: Element, messages: list[str]) -> Edit:
        """Insert notes where the schema wants them, in a `trans-unit` or in XLIFF 2's `unit`."""
        xml, author = self._xml, {"category" if self._is_version_2 else "from": _AUTHOR}
        notes = [
            _element(unit, "note", saxutils.escape(without_controls(x)), author)
            for x in dict.fromkeys(messages)
        ]
        if self._is_version_2 and not children(unit, "notes"):
            first = next(x for x in unit if name_of(x) in ("originalData", "segment", "ignorable"))
            place, new = xml.spans[first].start, _element(unit, "notes", "".join(notes), {})
            return Edit(place, place, new + xml.space_before(first))
        if self._is_version_2:
            last = [*children(unit, "notes")[0].iter()][-1]
        else:
            last = [x for x in unit if name_of(x) in ("source", "seg-source", "target")][-1]
        place = xml.spans[last].stop
        return Edit(place, place, "".join(xml.space_before(last) + note for note in notes))


def _is_locked(unit: Element, sentence_id: str) -> bool:
    """Whether the unit must stay. memoQ and Phrase lock a unit, and Trados locks a sentence."""
    owners = [unit, *(x for x in unit.iterfind("{*}seg-defs/{*}seg") if x.get("id") == sentence_id)]
    locks = [value for each in owners for name, value in each.items() if name.endswith("locked")]
    return (
        not xliff_units.is_translatable(unit)
        or unit.get("approved") == "yes"
        or unit.get("restype") == "x-gettext-domain-header"
        or not _FINISHED.isdisjoint(xliff_units.states_of(unit))
        or not {"true", "yes", "locked", "1"}.isdisjoint(locks)
    )


def _is_translated(unit: Element, source: Element, target: Element | None) -> bool:
    if target is None or not (len(target) or (target.text or "").strip()):
        return False
    is_new = xliff_units.is_new(unit) or (name_of(unit) == "segment" and not unit.get("state"))
    # Symfony puts two underscores before its copy of the source.
    words = plain_text_of(target).strip().removeprefix("__").split()
    return not (is_new and words in ([], plain_text_of(source).split()))


def _with_attributes(tag: str, attributes: dict[str, str]) -> str:
    for name, value in attributes.items():
        tag = with_attribute(tag, name, html.escape(value))
    return tag


def _element(sibling: Element, name: str, content: str, attributes: dict[str, str]) -> str:
    """A new element with the namespace prefix of `sibling`."""
    name = f"{sibling.prefix}:{name}" if sibling.prefix else name
    return f"{_with_attributes(f'<{name}>', attributes)}{content}</{name}>"
