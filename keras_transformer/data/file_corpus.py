"""A user's files, in any mix of formats, as one corpus."""

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from keras_transformer import files
from keras_transformer.data import formats
from keras_transformer.data.corpus import Corpus, Pair, Splits, digest
from keras_transformer.data.formats import sgml
from keras_transformer.data.lines import aligned_lines
from keras_transformer.errors import InputError
from keras_transformer.languages import Languages


class FileCorpus(Corpus):
    """Each file holds both languages, or one, and then the next such file holds the other."""

    def __init__(self, paths: Sequence[files.PathLike], source: str, target: str) -> None:
        self.languages = Languages(source, target)
        self.name = " + ".join(map(str, paths))
        if not paths:
            raise InputError("A list of files is empty. Give at least one.")
        self._formats: dict[Path, str] = {}
        self._groups: list[tuple[Path, ...]] = []
        waiting: list[Path] = []
        for path in map(Path, paths):
            if not path.is_file():
                problem = "is not a regular file" if path.exists() else "does not exist"
                raise InputError(f"{path} {problem}. Give the path of a text file.")
            self._formats[path] = formats.format_of(path, self.languages)
            if self._formats[path] in formats.READERS:
                self._groups.append((path,))
            elif waiting:
                self._groups.append(self._in_order(waiting.pop(), path))
            else:
                waiting.append(path)
        if waiting:
            raise InputError(
                f"{waiting[0]} holds one language, and such text comes in two files, {source} "
                f"then {target}. Give the other too; or, if it is a table, name it .csv or .tsv."
            )

    def parts(self) -> list["FileCorpus"]:
        """Each file, or each pair of aligned files, as a corpus of its own, in the given order."""
        place = list(self._formats).index
        groups = sorted(self._groups, key=lambda group: min(map(place, group)))
        return [FileCorpus(group, *self.languages) for group in groups]

    def _read(self) -> Iterator[Pair]:
        for group in self._groups:
            kinds = [self._formats[path] for path in group]
            if len(group) == 1:
                yield from formats.READERS[kinds[0]](group[0], self.languages)
            elif kinds == ["SGML", "SGML"]:
                yield from sgml.aligned_segments(*group)
            else:
                yield from aligned_lines(*group, read=formats.read_sentences)

    def _in_order(self, first: Path, second: Path) -> tuple[Path, Path]:
        """What the files say of their languages outranks the order in which they were given."""
        sides = [self._declared_side(path) for path in (first, second)]
        if sides[0] is not None and sides[0] == sides[1]:
            raise InputError(
                f"{first} and {second} are both {self.languages[sides[0]]}. "
                "Give each file next to its translation."
            )
        if sides == [None, None]:  # Names such as news_de.txt and news_en.txt.
            words = [re.split(r"[\W_]", path.name.lower()) for path in (first, second)]
            differing = [pair for pair in zip(*words, strict=False) if pair[0] != pair[1]]
            if len(differing) == 1:
                sides = [self.languages.side_of(word) for word in differing[0]]
        return (second, first) if sides[0] == 1 or sides[1] == 0 else (first, second)

    def _declared_side(self, path: Path) -> int | None:
        if self._formats[path] == "SGML" and (code := sgml.declared_language(path)):
            if self.languages.find([code], str(path)) == (None, None):
                raise self.languages.not_found(path, [code])
            return self.languages.side_of(code)
        name = re.sub(r"\.(txt|sgml?)$", "", formats.plain_name(path).name)
        suffix = name.rpartition(".")[2]
        names_both = len({self.languages.side_of(part) for part in suffix.split("-")} - {None}) > 1
        return None if names_both else self.languages.side_of(suffix)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the languages and of the files' bytes."""
        return digest(
            self.languages, [files.sha256(path) for each in self._groups for path in each]
        )


def folder_splits(
    folder: Path, source: str, target: str, stems: Sequence[str] = ("train", "valid", "test")
) -> Splits:
    """The corpora of a folder that holds `train.en`, `train.de` and so on, each maybe `.gz`."""

    def find(name: str) -> Path:
        for path in (folder / name, folder / f"{name}.gz"):
            if path.exists():
                return path
        raise InputError(
            f"{folder} holds neither {name} nor {name}.gz. --data-dir needs "
            f"{', '.join(stems)}, each as .{source} and .{target}."
        )

    pairs = ([find(f"{stem}.{source}"), find(f"{stem}.{target}")] for stem in stems)
    return Splits(*(FileCorpus(paths, source, target) for paths in pairs))
