"""Pairing each source-language file with its target-language file, by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages, closest_code, is_one_language
from keras_transformer.formats import corpus_formats, sgml

# In a file name these words describe the file's role, even where one is also a language code.
_ROLES = "src tgt trg ref hyp mt pe sys out tok bpe raw dev val lc tc new old".split()


class _Name(NamedTuple):
    side: int | None  # 0 for the source, 1 for the target.
    rest: tuple[str, ...]  # The name's words, without the word that names the language.
    is_certain: bool  # True if the name's last word or the file's SGML tag gives the language.


def pair_up(paths: dict[int, Path], languages: Languages) -> list[tuple[int, int]]:
    """Return the keys of each source file and its target file.

    Files are paired by name if the names match up all of them. Otherwise consecutive files are
    paired.
    """
    names = {key: _read_name(path, languages) for key, path in paths.items()}
    by_rest: dict[tuple[str, ...], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for key, name in names.items():
        if name.side is not None:
            by_rest[name.rest][name.side].append(key)
    pairs = [pair for sides in by_rest.values() for pair in zip(*sides, strict=False)]
    if 2 * len(pairs) == len(paths):
        return pairs
    keys = list(paths)
    if len(keys) % 2:
        raise InputError(
            f"{paths[keys[-1]]} holds one language, and such text comes in two files, "
            f"{languages.source} then {languages.target}. Give the other too; or, if it is a "
            "table, name it .csv or .tsv."
        )
    return [
        (b, a) if _is_reversed(paths[a], paths[b], names[a], names[b], languages) else (a, b)
        for a, b in zip(keys[::2], keys[1::2], strict=True)
    ]


def names_one_side(path: Path, languages: Languages) -> bool:
    """Whether the name of the file or of its folder gives one of the two languages."""
    return _read_name(path, languages).side is not None


def language_and_rest(path: Path, codes: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Which of several languages a file's name gives, and the rest of its path.

    The rest is the same for the files that translate each other.
    """
    words = _words(path)
    for index in reversed(range(len(words))):
        if code := closest_code(words[index], codes):
            rest = (x for i, x in enumerate(words) if i != index and x not in ("src", "ref"))
            return code, (str(path.absolute().parent.parent), *rest)
    raise InputError(
        f"{path} holds one language, but its name gives none of {', '.join(codes)}. Name it as in "
        f"train.{codes[0]}; or, if it is a table, name it .csv or .tsv."
    )


def _is_reversed(first: Path, second: Path, one: _Name, other: _Name, languages: Languages) -> bool:
    backwards = zip(_words(first)[::-1], _words(second)[::-1], strict=False)
    differing = next((words for words in backwards if words[0] != words[1]), ("", ""))
    if one.side is not None and one.side == other.side:
        # The "de" in "de_news.src" and "de_news.tgt" does not give the language of either file.
        if not (one.is_certain and other.is_certain) and not all(map(str.isdigit, differing)):
            return False
        raise InputError(
            f"{first} and {second} are both {languages[one.side]}. "
            "Give each file next to its translation."
        )
    words = (*differing, *map(str.lower, languages))
    if all(map(is_one_language, words)) and not set(differing) & set(_ROLES):
        for path, word in zip((first, second), differing, strict=True):
            if languages.find([word], str(path)) == (None, None):
                raise InputError(
                    f"The name of {path} says {word}, but --source and --target are "
                    f"{languages.source} and {languages.target}. Change those, or rename the file."
                )
    return one.side == 1 or other.side == 0


def _words(path: Path) -> list[str]:
    """The parent folder's name, then the words of the file's name without its format suffix."""
    name = re.sub(r"\.(txt|sgml?)$", "", corpus_formats.plain_name(path).name)
    stem, dot, suffix = name.rpartition(".")
    is_variety = dot and re.fullmatch(r"[a-z]{2,3}[-_][a-z]{2,4}", suffix)
    words = [*re.split(r"[\W_]", stem), suffix] if is_variety else re.split(r"[\W_]", name)
    return [path.parent.name.lower(), *words]


def _read_name(path: Path, languages: Languages) -> _Name:
    words = _words(path)
    named = {i: side for i, x in enumerate(words) if (side := _side(x, languages)) is not None}
    last = max(named, default=None)
    # In "news.de-en.en" the last code gives the language. A name such as "news.de-en" has both
    # codes, and so does not tell the file's language.
    is_both = (
        last is not None
        and last > 1
        and named.get(last - 1, named[last]) != named[last]
        and last - 2 not in named
    )
    side = None if last is None or is_both else named[last]
    is_certain = last == len(words) - 1
    if corpus_formats.format_of(path, languages) == "SGML" and (
        code := sgml.declared_language(path)
    ):
        if languages.find([code], str(path)) == (None, None):
            raise languages.not_found(path, [code])
        side, is_certain = languages.side_of(code), True
    return _Name(side, tuple(word for index, word in enumerate(words) if index != last), is_certain)


def _side(word: str, languages: Languages) -> int | None:
    names_both = {languages.side_of(part) for part in re.split("[-_]", word)} >= {0, 1}
    return None if names_both else languages.side_of(word)
