"""Which language a text is in. py3langid has its model in the package, and downloads nothing."""

import functools
import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import regex

from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import base_language, english_name

AUTO = "auto"  # What a user gives as the source, to have it detected.
_LONGEST_SAMPLE = 2_000  # In characters. More text would only take longer.
# A language is certain above the first probability, and ruled out below the second.
CERTAIN, _RULED_OUT = 0.8, 0.01
_NO_EVIDENCE = 0.05  # If no language is likelier than this, the first expected one is the guess.
# A shorter text is never certain. A character of an East Asian script counts as three letters.
_FEWEST_LETTERS = 15
_DENSE_SCRIPTS = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_NO_LANGUAGE = "zxx"
# The detector often takes a standard language for one of these relatives, so each counts as it.
_COUNTS_AS = {
    **dict.fromkeys(("yue", "wuu"), "zh"),
    **dict.fromkeys(("ary", "arz"), "ar"),
    **dict.fromkeys(("gcf", "gcr"), "fr"),
    **{"pcm": "en", "hbo": "he", "grc": "el", "ext": "es", "nb": "no", "fil": "tl"},
}
# One sentence cannot tell the languages of such a group apart.
_ALIKE = [{"bs", "hr", "sr"}, {"da", "nn", "no"}, {"id", "ms"}]
_LOADING = threading.Lock()
_CANNOT_UNPACK = (
    "Languages cannot be detected or checked, because the detector could not unpack its model "
    "({}). Free some space in the temporary folder, or name another one in TMPDIR."
)


class Detection(NamedTuple):
    """A language's code, and the probability that it is right. That is 0 for a mere guess."""

    language: str
    confidence: float


def detect(text: str, expected: Sequence[str] = ()) -> Detection:
    """The language of a text. It is one of the `expected` codes, unless they are all ruled out.

    The result for a text that is too short to tell is a guess.
    """
    probabilities = _probabilities(text)
    best = probabilities.most_common(1)[0][0]
    is_long = _letters(text) >= _FEWEST_LETTERS and best != _NO_LANGUAGE
    if not expected:
        return Detection(best, probabilities[best] if is_long else 0.0)
    own = _likeliest(probabilities, expected)
    # The detector would mistake a language that it does not know for another. So it overrules
    # `expected` only if it knows them all.
    knows_all = all(_class_of(code) in probabilities for code in expected)
    if is_long and knows_all and _share(probabilities, own) < _RULED_OUT:
        return Detection(best, probabilities[best])
    return Detection(own, _share(probabilities, own) if is_long else 0.0)


def guess(text: str, codes: Sequence[str]) -> str:
    """The likeliest of these languages, however unlikely it is."""
    return _likeliest(_probabilities(text), codes)


def other_language(text: str, language: str | None, beside: str = "") -> str | None:
    """The English name of the text's language, if that is certainly not `language`.

    Words that also occur in the text `beside` do not count, because a translation keeps the names
    and quotations of its source.
    """
    if not language:
        return None
    shared = set(_WORD.findall(beside.casefold()))
    own = _WORD.sub(lambda word: "" if word[0].casefold() in shared else word[0], text)
    if _letters(own) < _FEWEST_LETTERS:
        return None
    if isinstance(_identifier(), OSError):
        return None  # The user has had a warning, and the translation itself can go on.
    for sample in (text, own):
        found, confidence = detect(sample, [language])
        if found == language or confidence < CERTAIN:
            return None
    return english_name(found)


def _likeliest(probabilities: Counter[str], codes: Sequence[str]) -> str:
    def rank(code: str) -> tuple[float, float, bool]:
        is_standard = base_language(code) not in _COUNTS_AS
        return _share(probabilities, code), probabilities[_class_of(code)], is_standard

    return max(codes, key=rank) if max(probabilities.values()) > _NO_EVIDENCE else codes[0]


def _letters(text: str) -> int:
    sample = text[:_LONGEST_SAMPLE]
    return sum(map(len, _WORD.findall(sample))) + 2 * len(_DENSE_SCRIPTS.findall(sample))


@functools.lru_cache(maxsize=1024)
def _class_of(code: str) -> str:
    """The detector's name for a language."""
    language = base_language(code)
    return _COUNTS_AS.get(language, language)


def _share(probabilities: Counter[str], code: str) -> float:
    """The probability of a language, together with those that cannot be told from it."""
    own = _class_of(code)
    return sum(probabilities[x] for x in next((group for group in _ALIKE if own in group), {own}))


def _probabilities(text: str) -> Counter[str]:
    identifier = _identifier()
    if isinstance(identifier, OSError):
        raise InputError(_CANNOT_UNPACK.format(identifier))
    probabilities: Counter[str] = Counter()
    for language, probability in identifier.rank(text[:_LONGEST_SAMPLE]):
        probabilities[_COUNTS_AS.get(language, language)] += probability
    return probabilities


def _identifier() -> Any:
    with _LOADING:
        return _load()


@functools.cache
def _load() -> Any:
    """The detector, or the error that kept it from unpacking its model into a temporary file."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    try:
        return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    except OSError as error:
        warn(_CANNOT_UNPACK.format(error))
        return error
