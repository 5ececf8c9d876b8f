"""Translating a file into a file, or a folder into a folder of the same layout."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from keras_transformer import files
from keras_transformer.data import formats as corpus_formats
from keras_transformer.decoding.segments import SegmentTranslator
from keras_transformer.documents import formats
from keras_transformer.documents.formats import FORMATS, TEXT, Format
from keras_transformer.documents.translating import Job
from keras_transformer.errors import InputError


class FileJob:
    """The constructor reads and checks all files, which needs no model. It writes nothing.

    `output` may be None for a single file, whose translation the caller then writes.

    Attributes:
        outputs: Where each document's translation goes.
        copies: The other files of a folder, such as images, and where each is copied to.
    """

    def __init__(
        self, given: Path, output: Path | None, format: str | None, overwrite: bool
    ) -> None:
        asked = formats.by_name(format) if format else None
        if not given.exists():
            raise InputError(f"{given} does not exist. Check the path.")
        if given.is_dir():
            if output is None or output.is_file():
                raise InputError(f"{given} is a folder, so --output must name a folder too.")
            found = _formats_in(given, output, asked)
            targets = {path: _target(path, given, output, kind) for path, kind in found.items()}
        else:
            found, targets = {given: asked or _format_of(given)}, {given: output} if output else {}
        _check_targets(targets, overwrite)
        chosen = {path: kind for path, kind in found.items() if kind}
        self._documents = [
            kind.parse(_read(path, kind), str(path)) for path, kind in chosen.items()
        ]
        self._has_markup = any(kind.name != TEXT for kind in chosen.values())
        self.outputs = [targets.get(path) for path in chosen]
        self.copies = {path: targets[path] for path in found if path not in chosen}

    def start(self, translator: SegmentTranslator, fuzzy: bool) -> Job:
        """The job for these documents. Markup is kept, unless all of them are plain text."""
        keeps_markup = translator.keeps_markup or self._has_markup
        return Job(self._documents, replace(translator, keeps_markup=keeps_markup), fuzzy)

    def write(self, translations: Iterator[bytes]) -> None:
        """Write each translation as it arrives, and then copy the other files."""
        for path, data in zip(self.outputs, translations, strict=True):
            assert path is not None
            with files.atomic_path(path) as scratch:
                scratch.write_bytes(data)
        for source, path in self.copies.items():
            if source.resolve() != path.resolve():
                with files.atomic_path(path) as scratch:
                    shutil.copy(source, scratch)


def _read(path: Path, kind: Format) -> bytes:
    with path.open("rb") as file:
        kind.check_size(os.fstat(file.fileno()).st_size, path)
        return file.read() if path.is_file() else file.read(kind.max_bytes + 1)


def _format_of(path: Path) -> Format:
    if (
        not (kind := formats.by_suffix(path))
        and (found := corpus_formats.format_of(path)) != "text"
    ):
        raise InputError(f"{path} looks like {found} data. Name its format: {', '.join(FORMATS)}.")
    return kind or FORMATS[TEXT]


def _formats_in(folder: Path, output: Path, asked: Format | None) -> dict[Path, Format | None]:
    """The format of each file in the folder, or None for a file that is only copied.

    If `asked` is given, only files with its suffixes are translated. If no file has such a suffix,
    all files are read in that format.
    """
    paths = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        if links := [x for x in folders if Path(parent, x).is_symlink() and x[0] != "."]:
            raise InputError(f"{Path(parent, links[0])} links to a folder. Translate that apart.")
        visible = (x for x in sorted(folders) if not x.startswith("."))
        folders[:] = [x for x in visible if Path(parent, x).resolve() != output.resolve()]
        paths += [Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))]
    found = {path: formats.by_suffix(path) for path in paths if path.is_file()}
    if asked:
        has_suffix = asked in found.values()
        found = {path: asked if x == asked or not has_suffix else None for path, x in found.items()}
    if not any(found.values()):
        raise InputError(f"{folder} has no file with a known suffix. Pass --format.")
    return found


def _raise(error: OSError) -> None:
    raise error


def _target(path: Path, folder: Path, output: Path, kind: Format | None) -> Path:
    target = output / path.relative_to(folder)
    return target.with_name(formats.translated_name(path.name)) if kind else target


def _check_targets(targets: dict[Path, Path], overwrite: bool) -> None:
    sources: dict[Path, Path] = {}
    for source, target in targets.items():
        if (other := sources.setdefault(target, source)) != source:
            raise InputError(f"{other} and {source} would both become {target}. Move one away.")
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is a folder or a device. Give the path of a file.")
        if not overwrite:
            files.refuse_to_overwrite(target, "Choose another --output, or pass --overwrite.")
