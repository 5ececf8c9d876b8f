"""`translate` for a document or a folder: its progress, its output and its summary."""

import argparse
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from keras_transformer.cli import background, common, line_job
from keras_transformer.core.errors import InputError, warn
from keras_transformer.core.progress import say
from keras_transformer.formats import document_formats
from keras_transformer.formats.document import Direction
from keras_transformer.storage.loading import any_direction_into, open_description
from keras_transformer.text.detection import AUTO
from keras_transformer.text.segment import Segment, Translation
from keras_transformer.translation.document_job import Job, Translate
from keras_transformer.translation.file_job import FileJob
from keras_transformer.translation.runs import Pipeline
from keras_transformer.translation.updating.job import Update
from keras_transformer.translation.updating.record import NAME, Record


def is_wanted(options: argparse.Namespace) -> bool:
    """Whether the input is a document or a folder, and not lines."""
    path, lists_lines = options.input, options.json or options.n_best
    is_folder = path is not None and path.is_dir()
    if options.dry_run and not options.update:
        raise InputError("--dry-run lists what an update would do. Pass --update too.")
    has_output = options.output and (is_folder or not common.is_device(options.output))
    if options.update and not (path and has_output):
        raise InputError("--update compares two files or folders. Pass --input and --output.")
    if (
        is_folder
        or options.update
        or options.exclude
        or options.format not in (None, document_formats.TEXT)
    ):
        if path is None:
            raise InputError("Standard input is always read as lines. Pass --input FILE.")
        if lists_lines:
            raise InputError("--json and --n-best describe lines. Give one file as --format text.")
        return True
    kind = (
        document_formats.by_suffix(path) if path and not (options.format or lists_lines) else None
    )
    return kind is not None and kind.name != document_formats.TEXT


def read(options: argparse.Namespace, references: list[Path]) -> FileJob:
    """Read and check the input, which is much quicker than loading a model."""
    output = options.output
    if output and not options.input.is_dir() and common.is_device(output):
        common.check_output(options)
        output = None
    kind = document_formats.FORMATS.get(options.format) or document_formats.by_suffix(options.input)
    if options.output is None and kind and kind.name == "docx" and sys.stdout.isatty():
        raise InputError("A Word document cannot be shown on a terminal. Pass --output FILE.")
    how = options.format, options.overwrite or options.update, options.exclude
    return FileJob(options.input, output, *how, references, functools.partial(_direction, options))


def _asked(options: argparse.Namespace) -> Direction:
    return Direction(None if options.source == AUTO else options.source, options.target)


def _direction(options: argparse.Namespace) -> Direction:
    """The languages of the flags, of an updated folder's record, or else of the model."""
    if all(asked := _asked(options)):
        return asked
    if options.update and (recorded := Record(options.output / NAME).direction):
        return recorded
    how = options.prefix, options.zero_shot
    if options.source == AUTO:
        return Direction(None, any_direction_into(options.model, options.target, *how)[1])
    model, _ = open_description(options.model, *asked, *how)
    return Direction(model.source, model.target)


def run(files: FileJob, pipeline: Pipeline, options: argparse.Namespace) -> None:
    """Translate and write the files, and then say what was done and what needs a look."""
    job = Job(files.documents, pipeline, options.fuzzy)
    outputs = job.outputs(functools.partial(_with_progress, pipeline.model.batch_size))
    try:
        if files.outputs == [None]:
            _write_to_a_stream(b"".join(outputs), options.output)
        else:
            files.write(outputs)
    finally:
        for flagged in job.summary.flagged:
            warn(str(flagged))
    copied = f". Other files copied: {len(files.copies):,}" if files.copies else ""
    say(f"{job.summary}{copied}")


def update(files: FileJob, load: Callable[[], Pipeline], options: argparse.Namespace) -> None:
    """Update the output, or only list what is stale. The model is loaded only if it is needed."""
    keeps_markup = options.prefix is None if options.keep_markup is None else options.keep_markup
    job = Update(files, functools.partial(_direction, options), keeps_markup)
    _asked(options).check(str(options.output), *job.direction)
    if options.dry_run:
        stale = job.stale()
        print(*stale, sep="\n", end="\n" * bool(stale))
        say(f"{options.output} is {'out of date' if stale else 'up to date'}")
        sys.exit(1 if stale else 0)
    pipeline = load() if job.needs_a_model else None
    schedule = functools.partial(_with_progress, pipeline.model.batch_size if pipeline else 1)
    try:
        job.run(pipeline, options.fuzzy, schedule)
    finally:
        for flagged in job.summary.flagged:
            warn(str(flagged))
    say(str(job.summary))


def _with_progress(
    batch_size: int, translate: Translate, segments: list[Segment]
) -> Iterator[Translation]:
    def work(chunk: line_job.Chunk) -> list[Translation]:
        return translate(chunk.lines, chunk.first_line)

    chunks = line_job.chunks(iter([segments]), 1, batch_size)
    with contextlib.closing(line_job.Progress(0, len(segments), "segments")) as progress:
        for _, results in background.in_order(work, chunks, progress.show):
            progress.add(len(results))
            yield from results


def _write_to_a_stream(data: bytes, device: Path | None) -> None:
    with common.open_output(device) as file:
        file.write("")  # This raises the usual error if standard output is closed.
        file.buffer.write(data)
