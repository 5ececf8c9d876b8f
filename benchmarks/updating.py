"""Time an update in which 10 of 10,000 segments have changed.

It is compared with the time to translate those ten, and to read the source and its old translation.
The first release is translated without the model, by changing a letter. The second release has ten
new sentences, and only those reach the model.
"""

import argparse
import functools
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import keras_transformer as kt
from benchmarks import harness
from benchmarks.documents import MAKERS, write_document
from keras_transformer.formats import document_formats
from keras_transformer.formats.document import Direction
from keras_transformer.formats.lines import read_lines
from keras_transformer.text.segment import MODEL, Segment, Translation
from keras_transformer.translation.assembly import pipeline_of
from keras_transformer.translation.file_job import FileJob
from keras_transformer.translation.options import TranslationOptions
from keras_transformer.translation.updating.job import Update

_CHANGES = 10


def _translate_first_release(translator: kt.Translator, source: Path, output: Path) -> None:
    def change(_: object, segments: list[Segment]) -> Iterator[Translation]:
        for segment in segments:
            parts = [x.replace("e ", "a ") if isinstance(x, str) else x for x in segment.parts]
            yield Translation(parts, origin=MODEL)

    direction = functools.partial(Direction, translator.source, translator.target)
    update = Update(FileJob(source, output), direction, keeps_markup=True)
    update.run(pipeline_of(translator, TranslationOptions()), schedule=change)


def _read(path: Path, direction: Direction) -> None:
    document_formats.format_of(path).parse(path.read_bytes(), path.name).segments(direction)


def _measure(
    translator: kt.Translator, lines: list[str], folder: Path, suffix: str
) -> dict[str, float]:
    source, output = folder / f"source{suffix}", folder / "first" / f"output{suffix}"
    _translate_first_release(translator, write_document(source, lines), output)
    step = len(lines) // _CHANGES
    changed = {index: f"Today: {lines[index]}" for index in range(0, len(lines), step)}
    write_document(source, [changed.get(index, line) for index, line in enumerate(lines)])

    direction = Direction(translator.source, translator.target)
    rounds = []
    for number in range(2):
        copy = shutil.copytree(output.parent, folder / str(number)) / output.name
        works = (
            functools.partial(translator.review, changed.values()),
            functools.partial(_read, source, direction),
            functools.partial(_read, copy, Direction(direction.target, direction.target)),
            functools.partial(translator.translate_file, source, copy, update=True),
        )
        rounds.append([harness.seconds(work) for work in works])
    translating, *reading, updating = map(min, zip(*rounds, strict=True))
    return {
        "translating the ten": translating,
        "reading": sum(reading),
        "updating": updating,
        "updating / both": updating / (translating + sum(reading)),
    }


def main() -> None:
    """Print a row of seconds for each format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path, help="the lines from which the documents are made")
    parser.add_argument("--source", default="en")
    parser.add_argument("--target", default="de")
    parser.add_argument("--size", type=int, default=10_000, help="the segments of each file")
    parser.add_argument("--only", nargs="+", choices=MAKERS, default=MAKERS, metavar="SUFFIX")
    options = parser.parse_args()
    warnings.simplefilter("ignore", kt.InputWarning)
    harness.print_machine()
    languages = {"source": options.source, "target": options.target}
    translator = kt.Translator.load(options.model, **languages, engine="auto")
    text = list(read_lines(options.text))
    lines = [f"{text[n % len(text)]} Number {n}." for n in range(options.size)]
    for suffix in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            harness.print_row(suffix, _measure(translator, lines, Path(scratch), suffix))


if __name__ == "__main__":
    main()
