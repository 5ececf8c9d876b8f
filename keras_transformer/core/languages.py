"""What a language code means, and which column, key or file stands for which language."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import babel.core

from keras_transformer.core.errors import InputError

_FILLER_WORDS = "text|txt|sentence|sent|word|phrase|segment|string|line|utterance|translation"
_FILLERS = re.compile(rf"[\W_]*(?<![a-z])({_FILLER_WORDS})s?(?![a-z])[\W_]*")
_SPELLINGS = {
    "zh": "chinese mandarin cantonese cn chs cht zhs zht yue wuu nan hak gan hsn cjy lzh",
    "ja": "japanese jp jap",
    "ko": "korean kr",
}
_LONGEST_LABEL = 100
# The labels that published models use for a language or a variety, besides its own code.
_MODEL_LABELS = {"zh": ["cmn"], "no": ["nob", "nb"], "nb": ["no"], "fa": ["pes"], "ms": ["zsm"]}
_MODEL_LABELS |= {"tl": ["tgl"], "fil": ["tl", "tgl"]}
# Codes that differ from the usual code of their language, and that Babel does not map to it.
_SAME_LANGUAGES = {"no": "nb", "pob": "pt", "tl": "fil", "iw": "he", "in": "id", "ji": "yi"}
# These languages are commonly written in two scripts, so their bare code names neither.
_WITH_TWO_SCRIPTS = ("ku", "sr", "uz", "zh")
# gettext names a script after an @, and older programs have their own names for Chinese scripts.
_SCRIPTS = {
    **dict.fromkeys(("latin", "ijekavianlatin", "iqtelif", "roman"), "latn"),
    **dict.fromkeys(("cyrillic", "ijekavian"), "cyrl"),
    **{"arabic": "arab", "devanagari": "deva", "shaw": "shaw", "chs": "hans", "cht": "hant"},
}
_ROLES = ({"source", "src", "input"}, {"target", "tgt", "trg", "reference", "ref", "output"})


def check_code(name: str, code: str) -> None:
    """Raise an error that names the option `name` if `code` cannot be a language code."""
    if not isinstance(code, str) or not re.fullmatch(r"[\w-]+", code):
        raise InputError(f"{name} is {code!r}. Give a language code, such as en or pt-BR.")


def base_language(code: str) -> str:
    """Return the language without its region or script: `en` for `EN-us`, `eng` or `eng_Latn`."""
    language = _subtags(code)[0]
    alias = babel.core.get_global("language_aliases").get(language, language)
    return alias if len(language) == 3 and len(alias) == 2 else language


def is_same_written_language(first: str, second: str) -> bool:
    """Return whether two codes may name one language in one script, as `de` and `de_AT` do.

    `zh-Hans` and `zh_TW` differ, and so do `sr-Cyrl` and `sr@latin`. A bare `zh` or `sr` matches
    both scripts, because a model with that code writes whichever script it was trained on.
    """
    (language, script), (other, other_script) = _written_form(first), _written_form(second)
    return language == other and (script == other_script or not script or not other_script)


def _written_form(code: str) -> tuple[str, str]:
    """The language and the script of a code. The script is empty if the code leaves it open."""
    code, _, modifier = code.strip().lower().partition("@")
    language, *variety = _subtags(code.partition(".")[0])  # A locale may end in its encoding.
    language = base_language(language)
    language = _SAME_LANGUAGES.get(language, language)
    named = [_SCRIPTS[x] for x in (modifier, *variety) if x in _SCRIPTS]
    named += [x for x in (*variety, modifier) if x.title() in babel.Locale("en").scripts]
    if named:
        return language, named[0].replace("hang", "kore")  # NLLB calls Korean `kor_Hang`.
    if language in _WITH_TWO_SCRIPTS and not (language == "zh" and variety):
        return language, ""
    return language, _script_of("-".join([language, *(x for x in variety if len(x) == 2)]))


def scoring_language(code: str) -> str:
    """Map all spellings of Chinese, Japanese and Korean to the codes that pick BLEU tokenisers."""
    language = base_language(code)
    return next((own for own, others in _SPELLINGS.items() if language in others.split()), language)


def is_one_language(code: str) -> bool:
    """Return whether Babel knows the language. A group, such as `roa` or `mul`, does not count."""
    is_code = re.fullmatch(r"[a-z]{2,3}([-_][A-Za-z0-9]{2,4})?", code)
    return bool(is_code) and code != "mul" and babel.localedata.exists(base_language(code))


def names_a_language(label: str) -> bool:
    """Return whether the label is a two-letter code such as `pt-BR`, or a language's English name.

    Three-letter codes do not count, because many are ordinary words, as "cat" is.
    """
    is_code = len(_subtags(label)[0]) == 2 and is_one_language(label.lower())
    return is_code or label.title() in babel.Locale("en").languages.values()


def english_name(code: str) -> str:
    """Return the English name, such as `German` for `de-CH`, or the code if it is unknown."""
    return babel.Locale("en").languages.get(base_language(code), code)


def display_name(code: str) -> str:
    """Return the English name with any variety, such as `Portuguese (BR)` for `pt-BR`."""
    variety = code.replace("_", "-").partition("-")[2]
    return f"{english_name(code)} ({variety})" if variety else english_name(code)


@functools.lru_cache(maxsize=1024)
def ordinary_code(label: str) -> str:
    """Return the code that users and clients know, for a model's label of a language.

    That is `de` for `deu_Latn`, `zh-Hant` for `cmn_Hant` or `zh_TW`, and `pt-BR` for `pob`.
    """
    if not re.fullmatch(r"[a-z]{2,3}([-_][A-Za-z0-9]{2,4})*", label):
        return label
    language, (own, *variety) = base_language(label), _subtags(label)
    if language == "zh" and variety:
        return f"zh-{_script_of(label).title()}"
    usual = (_script_of(language), "hang")  # NLLB calls Korean `kor_Hang`.
    subtags = (x.title() if len(x) == 4 else x.upper() for x in variety if x not in usual)
    return "-".join([{"pob": "pt-BR", "tgl": "tl"}.get(own, language), *subtags])


def closest_label(code: str, labels: Sequence[str]) -> str | None:
    """Return the label that best matches `code`, such as `fra` for `fr`, or None if none does."""
    index = _best_match(code, tuple(labels), Languages(code, code))
    return None if index is None else labels[index]


def closest_code(label: str, codes: Sequence[str]) -> str | None:
    """Return the code that a label such as `German` names best, or None if it names none."""
    scores = [_match_score(label, code, Languages(code, code)) for code in codes]
    return codes[scores.index(max(scores))] if any(scores) else None


def target_label(code: str, labels: Sequence[str]) -> str | None:
    """Among a multilingual model's target labels, return the one for this language and variety.

    Models name Chinese by its script, as `cmn_Hant` for `zh-TW`, and Brazilian Portuguese `pob`.
    """
    if code in labels and code != code.upper():  # MADLAD's `RU` is a region, and `ru` a language.
        return code
    labels = [label for label in labels if label != label.upper()] or labels
    language, (_, *variety) = base_language(code), _subtags(code)
    if (language, variety) == ("pt", ["br"]) and "pob" in labels:
        return "pob"
    names, script = [language, *_MODEL_LABELS.get(language, [])], _script_of(code)
    usual_script = _script_of(language)
    own = [x for name in names for x in labels if name in (base_language(x), _subtags(x)[0])]
    # The right region is best, then the right script. A label with neither stands for the language
    # in its usual script.
    wanted = [variety, [script]] if variety else [[script]]
    if script == usual_script:
        wanted.append([])
    for subtags in wanted:
        for label in (each for each in own if _subtags(each)[1:] == subtags):
            return label
    in_script = [x for x in own if _subtags(x)[1:] and _script_of(x) == script]
    return (
        in_script[0] if len(in_script) == 1 and language == "zh" else closest_label(code, in_script)
    )


def _script_of(code: str) -> str:
    """The script that the code names or implies, in lower case: `hant` for `zh-TW`."""
    language, (_, *variety) = base_language(code), _subtags(code)
    likely = babel.core.get_global("likely_subtags")
    implied = likely.get(f"{language}_{variety[0].upper()}", "") if variety else ""
    subtags = [*variety, *_subtags(implied or likely.get(language, ""))[1:]]
    return next((each for each in subtags if len(each) == 4), "")


def model_to_try(source: str | None, target: str | None) -> str:
    """A sentence that names the OPUS-MT model for a pair, which exists for most common pairs."""
    if not source or not target:
        return ""
    pair = f"{base_language(source)}-{base_language(target)}"
    return f" A model to try is hf://Helsinki-NLP/opus-mt-{pair}."


def _subtags(code: str) -> list[str]:
    return re.split("[-_]", code.strip().lower())


class OtherLanguagesError(InputError):
    """A corpus names its languages, and they are not the two that were asked for."""


class Languages(NamedTuple):
    """The source and target language codes that a user asked for."""

    source: str
    target: str

    @property
    def name(self) -> str:
        """The direction as logs and results name it, such as `en-de`."""
        return f"{self.source}-{self.target}"

    def find(self, labels: Iterable[str], place: str) -> tuple[int | None, int | None]:
        """Return the indices of the source and target labels. Errors start with `place`."""
        try:
            return _find(self, tuple(labels))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    def side_of(self, label: str) -> int | None:
        """Return 0 if the label matches the source better, 1 if the target, and None for a tie."""
        scores = [_match_score(label, code, self) for code in self]
        return None if scores[0] == scores[1] else scores.index(max(scores))

    def not_found(self, place: object, labels: Iterable[str]) -> "OtherLanguagesError":
        """Build the error for a file whose labels do not name both languages."""
        found = ", ".join(label[:30] for label in list(dict.fromkeys(labels))[:12]) or "nothing"
        return OtherLanguagesError(
            f"{place} has no pair of {self.source} and {self.target}; it names: {found}. "
            "Pass two of those as --source and --target."
        )


# A task without languages, such as summarising, finds its columns and files by these labels.
NO_LANGUAGES = Languages("source", "target")


def _best_match(code: str, labels: tuple[str, ...], languages: Languages) -> int | None:
    scores = [_match_score(label, code, languages) for label in labels]
    if not any(scores):
        return None
    tied = {label for label, score in zip(labels, scores, strict=True) if score == max(scores)}
    if len({label.lower() for label in tied}) > 1:
        raise InputError(
            f"{code} could be any of {', '.join(sorted(tied))}. "
            "Pass the one you mean as --source or --target."
        )
    return scores.index(max(scores))


@functools.lru_cache(maxsize=256)
def _find(languages: Languages, labels: tuple[str, ...]) -> tuple[int | None, int | None]:
    source, target = (_best_match(code, labels, languages) for code in languages)
    if source is not None and target is not None and source != target:
        return source, target
    plain = [_without_fillers(label) or label.strip().lower() for label in labels]
    roles = [
        next((index for index, label in enumerate(plain) if label in names), None)
        for names in (_ROLES[0], _ROLES[1] | {"translation"})
    ]
    if None not in roles:
        return roles[0], roles[1]
    return source, None if source == target else target


def _without_fillers(label: str) -> str:
    """Drop words such as "text" from a label: `german_sent` and `GermanText` become `german`."""
    if len(label) > _LONGEST_LABEL:  # It is a sentence, on which the patterns would be slow.
        return ""
    return _FILLERS.sub("", re.sub("(?<=[a-z])(?=[A-Z][a-z])", "_", label.strip()).lower())


@functools.lru_cache(maxsize=1024)
def _match_score(label: str, code: str, languages: Languages) -> int:
    """Rate how well a label matches a code, from 0 (no match) to 3 (the same spelling).

    The same language with the same region and script scores 2. The language's name scores 1, and
    so does the same language if only one of the two codes has a region or script.
    """
    if label.strip().lower() == code.lower():
        return 3
    label = _without_fillers(label)
    if re.sub(r"\s*\(.*\)$", "", label) in _names(code, languages):
        return 1
    is_code = re.fullmatch(r"[a-z]{2,3}([-_][a-z0-9]{2,4})*", label)
    if not is_code or base_language(label) != base_language(code):
        return 0
    varieties = _subtags(label)[1:], _subtags(code)[1:]
    return 2 if varieties[0] == varieties[1] else 0 if all(varieties) else 1


@functools.lru_cache(maxsize=256)
def _names(code: str, languages: Languages) -> set[str]:
    """Return the language's names in English, in the source language and in the target one."""
    language, speakers = base_language(code), {"en", *map(base_language, languages)}
    locales = [babel.Locale(each) for each in speakers if babel.localedata.exists(each)]
    return {each.languages[language].lower() for each in locales if language in each.languages}
