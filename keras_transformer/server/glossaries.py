"""Giving each direction the glossaries and memories that are in its languages."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from keras_transformer.core import progress
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages, base_language
from keras_transformer.formats import corpus_formats, glossary_files
from keras_transformer.formats.file_corpus import FileCorpus
from keras_transformer.translation.glossary import Glossary
from keras_transformer.translation.memory import Memory

Pairs = list[Any]  # A glossary's pairs, or a memory's entries.


def glossaries(
    paths: Sequence[Path], wanted: Sequence[Languages], defaults: Sequence[Languages]
) -> dict[Languages, Glossary]:
    """The glossaries of the `wanted` pairs of languages. `defaults` are the models' own pairs."""
    found = _read(
        [[path] for path in paths],
        wanted,
        defaults,
        lambda group, languages: glossary_files.read(group[0], languages),
    )
    return {languages: Glossary(pairs) for languages, pairs in found.items()}


def memories(
    paths: Sequence[Path], wanted: Sequence[Languages], defaults: Sequence[Languages]
) -> dict[Languages, Memory]:
    """The memories of the `wanted` pairs of languages. `defaults` are the models' own pairs."""

    def read(group: list[Path], languages: Languages) -> Pairs:
        return [x for x in FileCorpus(group, *languages).entries() if x.source and x.target]

    # A file of plain text holds one language, so such files are read together.
    texts = [
        x for x in paths if corpus_formats.format_of(x, wanted[0]) not in corpus_formats.READERS
    ]
    groups = [*([path] for path in paths if path not in texts), *([texts] if texts else [])]
    found = _read(groups, wanted, defaults, read)
    return {languages: Memory(pairs) for languages, pairs in found.items()}


def _read(
    groups: list[list[Path]],
    wanted: Sequence[Languages],
    defaults: Sequence[Languages],
    read: Callable[[list[Path], Languages], Pairs],
) -> dict[Languages, Pairs]:
    """Read each group of files in every direction. A group must suit at least one of them."""
    found: dict[Languages, Pairs] = {languages: [] for languages in wanted if groups}
    for group in groups:
        name, own, errors = " + ".join(map(str, group)), dict[Languages, Pairs](), []
        for languages in found:
            try:
                own[languages] = read(group, languages)
            except InputError as error:
                errors.append(error)
        if not (own := {languages: pairs for languages, pairs in own.items() if pairs}):
            raise errors[0] if errors else InputError(f"{name} has no pair with both texts.")
        # A file that names no languages is for the direction that its model was fine-tuned in.
        if _ambiguous_direction(own) and own.keys() & defaults:
            own = {languages: own[languages] for languages in defaults if languages in own}
        if twin := _ambiguous_direction(own):
            raise InputError(
                f"{name} does not say whether it is for {' to '.join(next(iter(own)))} or for "
                f"{' to '.join(twin)}. Name its languages, as in a table's header row."
            )
        if len(own) < len(found):  # A fault in one language's part would look the same.
            progress.announce(f"{name} is used only for {', '.join(map(' to '.join, own))}")
        for languages, pairs in own.items():
            found[languages] += pairs
    return found


def _ambiguous_direction(own: dict[Languages, Pairs]) -> Languages | None:
    """A second direction for which the file gives the same pairs as for the first, or None.

    That happens if the file names no languages, as in a table without a header.
    """
    (first, pairs), *others = own.items()
    for languages, other_pairs in others:
        is_other = list(map(base_language, first)) != list(map(base_language, languages))
        if is_other and other_pairs == pairs and any(x != y for x, y, *_ in pairs):
            return languages
    return None
