"""What the path of a catalogue says about its language and its purpose."""

from pathlib import PurePath

import regex

from keras_transformer.core.languages import is_one_language, is_same_written_language
from keras_transformer.formats.document import Direction

_CODE = r"(?P<language>[a-z]{2,3})(?P<variety>(?:[-_](?:[A-Z][a-z]{3}|[A-Z]{2}|\d{3}))*)"
_AT_THE_END = regex.compile(rf"(?<=^|[._]){_CODE}$")
_FOLDER = regex.compile(
    r"values-(?:b\+)?(?P<language>[a-z]{2,3})(?P<variety>-r[A-Z]{2}|(?:\+\w+)*)(?:-.*)?"
    rf"|{_CODE}\.lproj"
)
_ABOUT_TEXTS = regex.compile(
    r"(?i)message|string|label|text|bundle|translation|locale|i18n|l10n|(?<![a-z])lang"
)
_NAMED_BY_LANGUAGE = (".arb", ".json", ".properties", ".yaml", ".yml")


def language_in(name: str) -> str | None:
    """The language in a path such as `messages_fr.properties` or `values-fr/strings.xml`."""
    path = PurePath(name)
    is_in_name = path.suffix.lower() in _NAMED_BY_LANGUAGE
    found = _AT_THE_END.search(path.stem) if is_in_name else _FOLDER.fullmatch(path.parent.name)
    if not found or not is_one_language(found["language"]):
        return None
    return found["language"] + regex.sub(r"-r|[_+]", "-", found["variety"])


def suggests_texts(name: str) -> bool:
    """Whether the file or its folder is named as catalogues are."""
    path = PurePath(name)
    return bool(language_in(name) or _ABOUT_TEXTS.search(f"{path.parent.name}/{path.stem}"))


def in_target_language(name: str, direction: Direction) -> str:
    """The name by which a library finds the translation, such as `de.yml` for `en.yml`."""
    path, own = PurePath(name), language_in(name)
    if not direction.target or path.suffix.lower() not in _NAMED_BY_LANGUAGE:
        return name
    # Java, Symfony and Flutter need an underscore in a locale. Rails and JavaScript have a hyphen.
    target = direction.target.replace("-", "_")
    if own and is_same_written_language(own, direction.source or "en"):
        stem = _AT_THE_END.sub("", path.stem)
        has_hyphen = path.suffix == ".json" or (not stem and path.suffix in (".yaml", ".yml"))
        return stem + (target.replace("_", "-") if has_hyphen else target) + path.suffix
    return f"{path.stem}_{target}{path.suffix}" if path.suffix == ".properties" else name
