"""Translating a file into a file, or a folder into a folder of the same layout."""

import fnmatch
import functools
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keras_transformer.core import files
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.languages import is_one_language, is_same_written_language
from keras_transformer.formats import document_formats, prose, sites
from keras_transformer.formats.catalogues.catalogue import Catalogue
from keras_transformer.formats.document import Direction, Document
from keras_transformer.formats.document_formats import TEXT, Format

# Java and Symfony find a translation only by the language in its name.
_NAMED_BY_LANGUAGE = (".properties", ".yaml", ".yml")
# A file with one of these suffixes that is above the size limit holds data, and is copied.
_ALSO_FOR_DATA = (".xml", ".yaml", ".yml")
_PAGES = (".md", ".markdown", ".mdx", ".html", ".htm")


class FileJob:
    """The constructor reads and checks all files, which needs no model. It writes nothing.

    `output` may be None for a single file, whose translation the caller then writes. `references`
    are the job's glossaries and memories. `direction` is called only for a folder with catalogues
    that are named after their language, as `messages_de.properties` is.

    Attributes:
        documents: The files to translate, parsed.
        kinds: The format of each document.
        outputs: Where each document's translation goes.
        copies: The other files of a folder, such as images, and where each is copied to.
        written: The outputs and copies that are complete.
    """

    def __init__(
        self,
        given: Path,
        output: Path | None,
        format: str | None = None,
        overwrite: bool = False,
        exclude: Sequence[str] = (),
        references: Sequence[Path] = (),
        direction: Callable[[], Direction] = lambda: Direction(None, None),
    ) -> None:
        asked = document_formats.by_name(format) if format else None
        if not given.exists():
            raise InputError(f"{given} does not exist. Check the path.")
        if not given.is_dir():
            if exclude:
                raise InputError(f"--exclude is for a folder, but {given} is a file. Leave it out.")
            found: dict[Path, Document | None] = {given: _only_document(given, asked)}
            targets = {given: output} if output else {}
        elif output is None or output.is_file():
            raise InputError(f"{given} is a folder, so --output must name a folder too.")
        else:
            direction = functools.cache(direction)
            found = _documents_in(given, output, asked, exclude, direction)
            targets = {x: output / x.relative_to(given) for x in found}
            targets |= {x: _renamed(y, direction) for x, y in targets.items() if found[x]}
        self.documents = [document for document in found.values() if document]
        by_suffix = (document_formats.by_suffix(path) for path in found if found[path])
        self.kinds = [asked or kind or document_formats.FORMATS[TEXT] for kind in by_suffix]
        self.output, self.is_for_a_folder = output, given.is_dir()
        self.outputs = [targets.get(path) for path in found if found[path]]
        self.copies = {
            x: targets[x] for x in found if not found[x] and x.resolve() != targets[x].resolve()
        }
        self.written: list[Path] = []
        generator = sites.generator_of(given if self.is_for_a_folder else given.parent)
        copied = [x for x in found if not found[x] and x.suffix.lower() in _PAGES]
        for document in self.documents:
            document.site = sites.Site(generator, copied)
        _check_targets(found, targets, references, overwrite)

    def write(self, translations: Iterator[bytes]) -> None:
        """Write each translation as it arrives, and then copy the other files."""
        try:
            for path, data in zip(filter(None, self.outputs), translations, strict=True):
                with files.atomic_path(path) as scratch:
                    scratch.write_bytes(data)
                self.written.append(path)
            for source, path in self.copies.items():
                with files.atomic_path(path) as scratch:
                    shutil.copy(source, scratch)
                self.written.append(path)
        except BaseException:
            names = "".join(f"\n  {path}" for path in self.written) or " none"
            warn(f"The job has stopped. These files are complete, and no other was written:{names}")
            raise


def read_file(path: Path, kind: Format) -> bytes:
    """A file's bytes. One above its format's limit is refused before it is read."""
    with path.open("rb") as file:
        kind.check_size(os.fstat(file.fileno()).st_size, path)
        return file.read(kind.max_bytes + 1)


def parse_file(path: Path, kind: Format) -> Document:
    """The document in a file."""
    return kind.parse(read_file(path, kind), str(path))


def _only_document(path: Path, asked: Format | None) -> Document:
    document = parse_file(path, asked or document_formats.format_of(path))
    if not asked and not document.is_for_readers(is_named_by_user=True):
        raise document_formats.not_ours(path)
    return document


def _documents_in(
    folder: Path,
    output: Path,
    asked: Format | None,
    exclude: Sequence[str],
    direction: Callable[[], Direction],
) -> dict[Path, Document | None]:
    """The document in each file of the folder, or None for a file that is only copied.

    If `asked` is given, only files with its suffixes are translated. If no file has such a suffix,
    all files are read in that format.
    """
    found: dict[Path, Document | None] = dict.fromkeys(_files_in(folder, output, exclude))
    names = {path: path.relative_to(folder) for path in found}
    kinds = {x: document_formats.by_suffix(x) for x in found if not _matches(names[x], exclude)}
    kinds = {path: kind for path, kind in kinds.items() if path.name not in sites.HIDDEN_FILES}
    for pattern in (x for x in exclude if not any(_matches(y, [x]) for y in names.values())):
        warn(f"--exclude {pattern} matches no file in {folder}.")
    if asked:
        has_suffix = asked in kinds.values()
        kinds = {path: asked for path, kind in kinds.items() if kind == asked or not has_suffix}
    for path, kind in kinds.items():
        if not kind:
            continue
        is_no_prose = not asked and kind.name == TEXT and not prose.is_prose(path, False)
        is_data = (
            not asked
            and path.suffix.lower() in _ALSO_FOR_DATA
            and path.stat().st_size > kind.max_bytes
        )
        is_skipped = is_no_prose or is_data or prose.is_settings(path)
        document = None if is_skipped else parse_file(path, kind)
        if not (document and document.is_for_readers(is_named_by_user=bool(asked))):
            warn(f"{path} is neither a catalogue nor prose, so it is copied as it is.")
        elif language := _other_language(document, path, direction):
            warn(f"{path} is a catalogue of the language {language}, so it is copied as it is.")
        else:
            found[path] = document
    if not any(found.values()):
        raise InputError(f"{folder} has no file to translate. {document_formats.OURS}")
    return found


def _other_language(
    document: Document, path: Path, direction: Callable[[], Direction]
) -> str | None:
    """The language of a catalogue that is already a translation of the source."""
    language = document.language() if isinstance(document, Catalogue) else None
    # The last word of a name such as how_to.json may be a language's code by chance.
    if not language or (path.suffix.lower() == ".json" and not is_one_language(path.stem)):
        return None
    source = direction().source
    return language if source and not is_same_written_language(language, source) else None


def _files_in(folder: Path, output: Path, exclude: Sequence[str]) -> Iterator[Path]:
    """The folder's files, without an output folder within it, and without most hidden files."""

    def stop(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=stop):
        for link in (Path(parent, x) for x in folders if x[0] != "."):
            if link.is_symlink() and not _matches(link.relative_to(folder), exclude):
                raise InputError(f"{link} links to a folder. Leave it out with --exclude.")
        visible = (x for x in sorted(folders) if not x.startswith("."))
        folders[:] = [x for x in visible if Path(parent, x).resolve() != output.resolve()]
        wanted = (x for x in sorted(names) if x in sites.HIDDEN_FILES or x[0] != ".")
        yield from filter(Path.is_file, (Path(parent, x) for x in wanted if x[:2] != "~$"))


def _matches(path: Path, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches the name or the path of the file, or of a folder above it."""
    names = [*path.parts, *(each.as_posix() for each in (path, *path.parents[:-1]))]
    return any(fnmatch.filter(names, Path(pattern).as_posix().lstrip("/")) for pattern in patterns)


def _renamed(target: Path, direction: Callable[[], Direction]) -> Path:
    needs_language = target.suffix.lower() in _NAMED_BY_LANGUAGE
    languages = direction() if needs_language else None
    return target.with_name(document_formats.translated_name(target.name, languages))


def _check_targets(
    found: dict[Path, Document | None],
    targets: dict[Path, Path],
    references: Sequence[Path],
    overwrite: bool,
) -> None:
    """Refuse a job that would lose a file.

    A document that keeps its sources may replace its own file, or last release's translation that
    serves as its memory.
    """
    sources: dict[Path, Path] = {}
    replaced = []
    for source, target in targets.items():
        document, real = found[source], target.resolve()
        if (other := sources.setdefault(real, source)) != source:
            raise InputError(f"{other} and {source} would both become {target}. Move one away.")
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is a folder or a device. Give the path of a file.")
        own = [source] if not document or document.keeps_sources else []
        if document and document.keeps_sources:
            own += [
                x
                for x in references
                if document_formats.by_suffix(x) == document_formats.by_suffix(source)
            ]
        if real not in map(Path.resolve, own):
            replaced.append(target)
    files.refuse_to_replace_inputs(replaced, [*found, *references])
    for source, target in targets.items():
        if not overwrite and (found[source] or source.resolve() != target.resolve()):
            files.refuse_to_overwrite(
                target, "Pass --update to keep its translations, or --overwrite."
            )
