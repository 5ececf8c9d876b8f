"""The plural forms that a translation needs, by CLDR's rules, and what each is translated from."""

import functools
from collections.abc import Collection, Mapping
from typing import NamedTuple

import babel
import regex

from keras_transformer.core.languages import base_language

FORMS = ("zero", "one", "two", "few", "many", "other")
# Each form is translated with the first number in this list that selects that form. Models copy
# larger numbers more reliably than small ones, which they like to spell out.
COUNTS = (23, 25, 21, *range(13, 20), *range(12, -1, -1), 20, 22, 80, *range(100, 104))
_PLACEHOLDER = regex.compile(r"[%#{]")


class Origin(NamedTuple):
    """The source's form from which a form is translated, and the number that the model reads."""

    form: str
    number: int


@functools.cache
def numbers_by_form(language: str | None, is_ordinal: bool = False) -> dict[str, list[int]]:
    """The language's forms in their usual order, each with those `COUNTS` that select it.

    A form for fractions or for millions has no numbers. An unknown language has no forms.
    """
    codes = (language.replace("-", "_"), base_language(language)) if language else ()
    for locale in map(babel.Locale.parse, filter(babel.localedata.exists, codes)):
        rule = locale.ordinal_form if is_ordinal else locale.plural_form
        forms = (form for form in FORMS if form in rule.tags or form == "other")
        return {form: [count for count in COUNTS if rule(count) == form] for form in forms}
    return {}


class Plurals(NamedTuple):
    """The languages between which plurals are translated. Either may be unknown."""

    source: str | None
    target: str | None

    def origins(
        self,
        texts: Mapping[str, str],
        *,
        is_ordinal: bool = False,
        has_rare_forms: bool = False,
        kept: Collection[str] = ("zero",),
    ) -> dict[str, Origin]:
        """The forms of the translation, in their usual order.

        Args:
            texts: The source's text for each of its forms, among which is "other".
            is_ordinal: Whether the forms are those of "1st" and "2nd".
            has_rare_forms: Whether to give forms that only fractions or millions select. Most
                libraries take "other" in their place.
            kept: Forms that the library uses in any language, if the message has them.
        """
        own = numbers_by_form(self.source or "en", is_ordinal)
        form_of = {count: form for form in own if form in texts for count in own[form]}
        as_given = {x: Origin(x, {"zero": 0, "one": 1, "two": 2}.get(x, COUNTS[0])) for x in texts}
        if not (wanted := numbers_by_form(self.target, is_ordinal)):
            return as_given
        singular = form_of.get(1, "other")
        singular = "one" if singular == "other" and "one" in texts else singular
        found = {form: as_given[form] for form in kept if form in texts}
        for form, counts in wanted.items():
            # In Russian, the form for 1 also serves 21, so it needs a number, unlike "One file".
            is_narrow = max(counts, default=0) <= 1
            if form == "one" and 1 in counts and (is_narrow or _has_number(texts, singular)):
                found[form] = Origin(singular, 1)
            elif counts == [0] and "zero" in texts:
                found[form] = as_given["zero"]
            elif counts or has_rare_forms or form == "other":
                usual = [count for count in counts if form_of.get(count, "other") == "other"]
                count = (usual or counts or COUNTS)[0]
                found[form] = Origin(form_of.get(count, "other"), count)
        return {form: found[form] for form in FORMS if form in found}


def _has_number(texts: Mapping[str, str], form: str) -> bool:
    """Whether a form has as many placeholders as the plural."""
    return len(_PLACEHOLDER.findall(texts[form])) >= len(_PLACEHOLDER.findall(texts["other"]))
