"""The update of a file or a folder: finding what is stale, and then writing only that."""

import contextlib
import itertools
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from keras_transformer.core import files
from keras_transformer.core.errors import warn
from keras_transformer.formats import document_formats
from keras_transformer.formats.document import Direction, Document
from keras_transformer.formats.document_formats import Format
from keras_transformer.formats.document_pairs import read_translation
from keras_transformer.formats.units import UnitDocument
from keras_transformer.text.segment import Segment, Translation, has_words
from keras_transformer.translation.document_job import Job, Schedule, Summary, Translate, in_chunks
from keras_transformer.translation.file_job import FileJob, read_file
from keras_transformer.translation.runs import Pipeline
from keras_transformer.translation.updating import reading
from keras_transformer.translation.updating.merge import Old
from keras_transformer.translation.updating.record import Line
from keras_transformer.translation.updating.records import Records
from keras_transformer.translation.updating.revision import (
    BilingualRevision,
    Revision,
    SpareKey,
    UnitRevision,
    spare_key,
)

_COPY = "copy"  # The kind of the record's one line for a file that is copied.


class Update:
    """The update of one job's outputs. Making it finds what is stale, and `run` writes that.

    Finding needs no model. `direction_of_the_model` is called only if the languages are in no
    record.

    Attributes:
        direction: The languages of the translations.
        summary: What became of the segments. It is complete after `run`.
    """

    def __init__(
        self, job: FileJob, direction_of_the_model: Callable[[], Direction], keeps_markup: bool
    ) -> None:
        assert job.output, "An update has an output."
        self._records = Records(job.output, job.is_for_a_folder, direction_of_the_model)
        self.direction, self.summary = self._records.direction, Summary()
        self._revisions: dict[Path, Revision] = {}
        for document in job.documents:
            document.keeps_markup, document.neighbours = keeps_markup, job.documents
        for document, kind, output in zip(job.documents, job.kinds, job.outputs, strict=True):
            assert output, "An update has an output."
            self._revisions[output] = self._revision(document, kind, output)
        self._orphans = self._records.outputs_other_than([*self._revisions, *job.copies.values()])
        self._donors = self._share_spares()
        self._copies = dict(self._stale_copies(job.copies))
        for orphan in self._orphans:
            warn(f"{orphan} has no source any more. It stays until you delete it.")

    def _revision(self, document: Document, kind: Format, output: Path) -> Revision:
        old = (read_file(output, kind), str(output)) if output.exists() else None
        old = old if old and old[0].strip() else None
        if not isinstance(document, UnitDocument):
            return BilingualRevision(document, kind, old, self.direction)
        lines = self._records.lines_of(output)
        lines = None if lines and lines[0].kind == _COPY else lines
        return UnitRevision(document, kind, old, lines, self.direction)

    def _share_spares(self) -> set[Path]:
        """Let each translation follow a source that has moved, even to another file.

        Returns the outputs that hand a translation to a new place.
        """
        revisions = {x: y for x, y in self._revisions.items() if isinstance(y, UnitRevision)}
        spares = defaultdict[SpareKey, list[Old]](list)
        owned = [(each.kind, old) for each in revisions.values() for old in each.spare]
        for kind, old in [*owned, *itertools.chain(*map(self._spares_in, self._orphans))]:
            spares[spare_key(kind, old.line, old.unit)].append(old)
        for rivals in spares.values():
            rivals.sort(key=lambda old: not old.is_by_a_person)
        for revision in revisions.values():
            revision.take_spares(spares)
        unused = {old.unit for rivals in spares.values() for old in rivals}
        for revision in revisions.values():
            revision.settle(unused)
        return {x for x, y in revisions.items() if any(old.unit not in unused for old in y.spare)}

    def _spares_in(self, orphan: Path) -> Iterator[tuple[Format, Old]]:
        """The translations in an output whose source has been renamed or removed."""
        kind, lines = document_formats.by_suffix(orphan), self._records.lines_of(orphan)
        if kind and lines and lines[0].kind != _COPY:
            data = read_file(orphan, kind)
            document = read_translation(kind, data, str(orphan), self.direction.target)
            for line, unit in reading.find_lines(lines, document).items():
                yield kind, Old(lines[line], document, document.units[unit])

    def _stale_copies(self, copies: dict[Path, Path]) -> Iterator[tuple[Path, Path]]:
        """The files to copy. One that a person has replaced, such as a screenshot, stays."""
        for source, output in copies.items():
            line, lines = _line_of_a_copy(source), self._records.lines_of(output)
            if lines == [line] and output.exists():
                continue
            present = [_line_of_a_copy(output)] if output.exists() else None
            if present is None or present == lines:
                yield source, output
                continue
            if present != [line]:
                warn(f"{output} is not a copy of {source}, so it stays. Delete it to get a copy.")
            self._records.set(output, [line])

    def stale(self) -> list[str]:
        """A line for each source that needs a translation, and for each other output to write."""
        found = []
        for output, revision in self._revisions.items():
            texts = [x for x in revision.stale if _needs_a_model(x)]
            found += [f"{revision.name}, {x.place}: {' '.join(x.text.split())}" for x in texts]
            if not texts and not revision.is_current:
                found.append(f"{output}: out of date, but nothing needs translating")
        return found + [f"{source}: to be copied" for source in self._copies]

    @property
    def needs_a_model(self) -> bool:
        """Whether any source needs a translation."""
        return any(_needs_a_model(x) for each in self._revisions.values() for x in each.stale)

    def run(
        self, pipeline: Pipeline | None, fuzzy: bool = True, schedule: Schedule = in_chunks
    ) -> None:
        """Write the stale outputs. `pipeline` may be None unless the update `needs_a_model`."""
        stale = {x: y for x, y in self._revisions.items() if not y.is_current}
        outputs: Iterator[bytes] = (
            each.write({x: Translation(x.parts) for x in each.stale}) for each in stale.values()
        )
        if pipeline:
            model = pipeline.model
            Direction(model.source_language, model.target_language).check(
                str(self._records.path), *self.direction
            )
            job = Job(list(stale.values()), pipeline, fuzzy)
            self.summary, outputs = job.summary, job.outputs(self._resuming(schedule))
        for output, revision in self._revisions.items():
            self.summary.left_alone += revision.left_alone * (revision.is_current or not pipeline)
            if revision.is_current and isinstance(revision, UnitRevision) and revision.lines:
                self._records.set(output, revision.lines)
        with contextlib.closing(self._records):
            held = []  # These files are replaced last, when their translations are safe elsewhere.
            for output, data in zip(stale, outputs, strict=True):
                if output in self._donors:
                    held.append((output, data))
                else:
                    self._write(output, data)
            for output, data in held:
                self._write(output, data)
            for source, output in self._copies.items():
                with files.atomic_path(output) as scratch:
                    shutil.copy(source, scratch)
                self._records.set(output, [_line_of_a_copy(source)])
        self._records.journal.remove()

    def _write(self, output: Path, data: bytes) -> None:
        revision = self._revisions[output]
        for place, text in revision.dropped:  # Show them before they are gone from the disk.
            self.summary.dropped.append((str(output), place, text))
            warn(
                f"{output}, {place}: this could not be kept, so copy it back if you need it: {text}"
            )
        for note in revision.notes:
            warn(f"{output}: {note}")
        lines = revision.lines if isinstance(revision, UnitRevision) else None
        if not output.exists() or output.read_bytes() != data:
            if lines:
                self._records.announce(output, lines)
            with files.atomic_path(output) as scratch:
                scratch.write_bytes(data)
        if lines:
            self._records.set(output, lines)

    def _resuming(self, schedule: Schedule) -> Schedule:
        """The schedule, but skipping what a stopped job had finished, and noting what it does."""
        journal = self._records.journal

        def run(translate: Translate, segments: list[Segment]) -> Iterator[Translation]:
            def noting(chunk: Sequence[Segment], first: int) -> list[Translation]:
                found = translate(chunk, first)
                journal.add_translations(zip(chunk, found, strict=True))
                return found

            known = list(map(journal.translation_of, segments))
            pending = iter(
                schedule(noting, [x for x, y in zip(segments, known, strict=True) if not y])
            )
            for each in known:
                yield each or next(pending)
            next(pending, None)

        return run


def _needs_a_model(segment: Segment) -> bool:
    return has_words(segment.parts) or bool(segment.branches)


def _line_of_a_copy(path: Path) -> Line:
    return Line(_COPY, words=files.sha256(path)[:16])
