"""The language in which Word checks the spelling of a text."""

import copy

import babel
from babel.core import get_global
from lxml import etree

from keras_transformer.core.languages import base_language
from keras_transformer.formats.xml.xml_stream import Element, name_of

_EAST_ASIAN = ("zh", "ja", "ko")
_COMPLEX = "bn gu hi kn km lo ml mr ne pa si ta te th".split()  # Word treats these like Arabic.
_AFTER_LANG = ("eastAsianLayout", "specVanish", "oMath", "rPrChange")  # The schema fixes the order.


class Proofing:
    """Sets the `target` language where a document had the `source` language, if that is known."""

    def __init__(self, source: str | None, target: str) -> None:
        self._source = source and base_language(source)
        self._tag, self._attribute = _with_a_region(target), _attribute_for(base_language(target))

    def set_in(self, properties: Element | None, namespace: str) -> Element:
        """A copy of a run's `w:rPr` with the target language."""
        found = (
            etree.Element(f"{namespace}rPr") if properties is None else copy.deepcopy(properties)
        )
        if (language := found.find("{*}lang")) is None:
            names = [name_of(child) for child in found]
            index = next((i for i, name in enumerate(names) if name in _AFTER_LANG), len(names))
            found.insert(index, language := etree.Element(f"{namespace}lang"))
        self._set(language)
        return found

    def replace_in(self, root: Element) -> bool:
        """Change the source language in a part's styles and runs. Return whether it had any."""
        elements = [x for x in root.iter("{*}lang") if any(map(self._is_the_source, x.values()))]
        for element in elements:
            self._set(element)
        return bool(elements)

    def _is_the_source(self, tag: str) -> bool:
        return not self._source or base_language(tag) == self._source

    def _set(self, language: Element) -> None:
        language.set(language.tag.removesuffix("lang") + self._attribute, self._tag)


def _attribute_for(language: str) -> str:
    """Word keeps one language for each of three families of scripts."""
    if language in _EAST_ASIAN:
        return "eastAsia"
    is_known = babel.localedata.exists(language)
    is_rtl = is_known and babel.Locale(language).text_direction == "rtl"
    return "bidi" if is_rtl or language in _COMPLEX else "val"


def _with_a_region(code: str) -> str:
    """Word finds its dictionary by a tag such as de-DE, so a bare language gets its main region."""
    language, (_, *others) = base_language(code), code.replace("_", "-").split("-")
    if any(len(each) != 4 for each in others):  # Only a script's name has four letters.
        return "-".join([language, *others])
    likely = get_global("likely_subtags")
    whole = likely.get("_".join([language, *others])) or likely.get(language)
    return f"{language}-{whole.rpartition('_')[2]}" if whole else language
