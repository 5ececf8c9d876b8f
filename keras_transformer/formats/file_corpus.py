"""A user's files, in any mix of formats, as one corpus."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_transformer.core import files
from keras_transformer.core.errors import InputError
from keras_transformer.core.languages import Languages
from keras_transformer.formats import corpus_formats, document_pairs, sgml
from keras_transformer.formats.corpus import Corpus, Entry, Pair, Splits, digest
from keras_transformer.formats.file_pairs import pair_up
from keras_transformer.formats.limits import one_line
from keras_transformer.formats.lines import aligned_lines
from keras_transformer.text.segment import plain


class FileCorpus(Corpus):
    """A corpus read from files that hold either both languages or one language each.

    A file with one language is paired with the file that holds its translation. `columns` gives the
    names or numbers of the source and target columns in each table, JSON or Parquet file.
    """

    languages: Languages

    def __init__(
        self,
        paths: Sequence[files.PathLike],
        source: str,
        target: str,
        columns: Sequence[str | int] | None = None,
    ) -> None:
        self.languages = Languages(source, target)
        self.name = " + ".join(map(str, paths))
        if not paths:
            raise InputError("A list of files is empty. Give at least one.")
        if columns is not None and (
            isinstance(columns, str) or len(set(columns)) != 2 or len(columns) > 2
        ):
            raise InputError(f"--columns is {columns}. Give the source's, then the target's.")
        self._columns = (str(columns[0]), str(columns[1])) if columns else None
        check_exists(given := [Path(path) for path in paths])
        sides = {x: document_pairs.format_of_a_side(x, self.languages) for x in given}
        # A lone JSON file is a corpus of records, whatever its name.
        kinds = list(sides.values())
        self._documents = {x: y for x, y in sides.items() if y and kinds.count(y) > 1}
        self._formats = {
            path: "document"
            if path in self._documents
            else corpus_formats.format_of(path, self.languages)
            for path in given
        }
        halves = {
            i: x for i, x in enumerate(given) if self._formats[x] not in corpus_formats.READERS
        }
        wholes = [(index,) for index in range(len(given)) if index not in halves]
        self._places = sorted([*pair_up(halves, self.languages), *wholes], key=max)
        self._groups = [tuple(given[index] for index in group) for group in self._places]

    def parts(self) -> list["FileCorpus"]:
        """A separate corpus for each file or pair of aligned files, in the order given."""
        in_order = sorted(zip(map(min, self._places), self._groups, strict=True))
        return [FileCorpus(group, *self.languages, self._columns) for _, group in in_order]

    def _read(self) -> Iterator[Pair]:
        return self._rows(lambda x, y, *_: (one_line(plain(x)), one_line(plain(y))))

    def entries(self) -> Iterator[Entry]:
        """The pairs with the line breaks, inline codes and contexts of their files."""
        return itertools.starmap(Entry, self._rows(Entry))

    def _rows(self, convert: Callable[..., Any]) -> Iterator[Any]:
        """The pairs. `convert` is applied to those that may have codes or line breaks."""
        for group in self._groups:
            kinds = [self._formats[path] for path in group]
            if len(group) == 1:
                read = corpus_formats.READERS[kinds[0]]
                yield from itertools.starmap(convert, read(group[0], self.languages, self._columns))
            elif kinds == ["document", "document"]:
                first, second = group
                entries = document_pairs.read(first, second, self._documents[first], self.languages)
                yield from itertools.starmap(convert, entries)
            elif kinds == ["SGML", "SGML"]:
                yield from sgml.aligned_segments(*group)
            else:
                yield from aligned_lines(*group, read=corpus_formats.read_sentences)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash of the languages, of any columns and of the files' bytes."""
        checksums = [files.sha256(path) for each in self._groups for path in each]
        # Earlier releases paired two pages line by line, and may have cached that.
        return digest(
            self.languages, checksums, *self._columns or (), *["units"] * bool(self._documents)
        )


def check_exists(paths: Sequence[Path]) -> None:
    """Refuse any path that is not a regular file."""
    for path in (path for path in paths if not path.is_file()):
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the path of a text file.")


def folder_splits(
    folder: Path, source: str, target: str, stems: Sequence[str] = ("train", "valid", "test")
) -> Splits:
    """The splits in a folder of `train.en`, `train.de` and so on. Each file may end in `.gz`."""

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
