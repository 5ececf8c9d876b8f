"""Finding the directions that a user's corpora have pairs for."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_transformer.core.errors import InputError, collecting_warnings
from keras_transformer.core.languages import (
    Languages,
    OtherLanguagesError,
    base_language,
    closest_code,
)
from keras_transformer.formats import corpus_formats, document_pairs, file_pairs, python_corpus
from keras_transformer.formats.corpus import Corpus, Pair, ReversedCorpus
from keras_transformer.formats.file_corpus import FileCorpus, check_exists

# One file, one group of aligned files or one dataset, as a corpus for each direction that it has.
ByDirection = dict[Languages, Corpus]
_PAIRS_TO_COMPARE = 20


def by_direction(data: Any, name: str, directions: Sequence[Languages]) -> list[ByDirection]:
    """The corpora of a field of `TrainingSettings`, in the order given. Errors call it `name`."""
    if isinstance(data, Corpus):
        return [_of_a_dataset(data, directions)]
    items = python_corpus.items_of(data, name)
    if python_corpus.are_paths(items):
        return _of_files(list(map(Path, items)), directions)
    if any(map(python_corpus.is_a_corpus, items)):
        found = (by_direction(x, f"{name}[{i}]", directions) for i, x in enumerate(items))
        return list(itertools.chain.from_iterable(found))
    return [_probed(name, directions, lambda x: python_corpus.as_corpus(items, name, x, None))]


def _of_a_dataset(corpus: Corpus, directions: Sequence[Languages]) -> ByDirection:
    """A split from `kt.datasets` has two languages, and serves both directions between them."""
    if not corpus.languages:
        raise _unnamed_error(corpus.name, *directions[:2])
    own = tuple(map(base_language, corpus.languages))
    forms = {own: corpus, own[::-1]: ReversedCorpus(corpus)}
    found = {x: forms[key] for x in directions if (key := tuple(map(base_language, x))) in forms}
    if not found:
        raise _none_error(corpus.name, directions)
    return found


def _of_files(paths: list[Path], directions: Sequence[Languages]) -> list[ByDirection]:
    check_exists(paths)
    codes = list(dict.fromkeys(code for each in directions for code in each))
    # The files with one language each are grouped by the rest of their names.
    groups: dict[object, dict[str | None, Path]] = {}
    for index, path in enumerate(paths):
        if not _has_one_language(path, codes, directions):
            groups[index] = {None: path}
            continue
        code, rest = file_pairs.language_and_rest(path, codes)
        if (other := groups.setdefault(rest, {}).setdefault(code, path)) != path:
            raise InputError(
                f"{other} and {path} are both the {code} side of one corpus. Rename one of them."
            )
    return [
        _of_one_file(group[None], codes, directions)
        if None in group
        else _of_aligned_files(group, directions)
        for group in groups.values()
    ]


def _has_one_language(path: Path, codes: list[str], directions: Sequence[Languages]) -> bool:
    if closest_code(corpus_formats.plain_name(path).suffix[1:], codes):
        return True
    is_a_side = any(document_pairs.format_of_a_side(path, each) for each in directions)
    return is_a_side or corpus_formats.format_of(path, directions[0]) not in corpus_formats.READERS


def _of_aligned_files(
    group: dict[str | None, Path], directions: Sequence[Languages]
) -> ByDirection:
    own = [each for each in directions if each.source in group and each.target in group]
    for path in (path for code, path in group.items() if not any(code in each for each in own)):
        raise InputError(
            f"{path} holds one language, and no file holds its translation in a direction of "
            "--source and --target. Give that file too, named like this one except for its code."
        )
    return {each: FileCorpus([group[code] for code in each], *each) for each in own}


def _of_one_file(path: Path, codes: list[str], directions: Sequence[Languages]) -> ByDirection:
    # A PO file names only the language of its translations. Its sources are English by convention.
    if corpus_formats.format_of(path) == "PO" and "en" in map(base_language, codes):
        directions = [each for each in directions if "en" in map(base_language, each)]
    return _probed(str(path), directions, lambda languages: FileCorpus([path], *languages))


def _probed(
    name: str, directions: Sequence[Languages], read: Callable[[Languages], Corpus]
) -> ByDirection:
    """The corpus in each direction in which it has a pair. It must name its languages."""
    found, samples = ByDirection(), dict[Languages, set[Pair]]()
    for languages in directions:
        try:
            with collecting_warnings():  # The run reads the corpus again, and warns then.
                corpus = read(languages)
                sample = set(itertools.islice(_translated(corpus), _PAIRS_TO_COMPARE))
        except OtherLanguagesError:
            continue
        for other in (x for x, pairs in samples.items() if 2 * len(pairs & sample) > len(sample)):
            raise _unnamed_error(name, other, languages)
        if sample:
            found[languages], samples[languages] = corpus, sample
    if not found:
        raise _none_error(name, directions)
    return found


def _translated(corpus: Corpus) -> Iterator[Pair]:
    return (pair for pair in corpus if all(pair) and pair[0] != pair[1])


def _unnamed_error(name: str, first: Languages, second: Languages) -> InputError:
    return InputError(
        f"{name} does not say whether it is {' to '.join(first)} or {' to '.join(second)}. Name "
        f'its languages, as in a header row, or in records like {{"{first.source}": "...", '
        f'"{first.target}": "..."}}.'
    )


def _none_error(name: str, directions: Sequence[Languages]) -> InputError:
    sources, targets = (" ".join(dict.fromkeys(side)) for side in zip(*directions, strict=True))
    return InputError(
        f"{name} has no pair from --source {sources} to --target {targets}. Leave it out, or add "
        "its languages."
    )
