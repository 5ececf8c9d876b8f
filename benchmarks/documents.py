"""Each format of document beside its segments as lines, and its growth at ten times the size.

The documents are made from the lines of a text, with one word of each line in bold type where the
format has that. Growth is measured without the model, whose time would hide that of a parser.
"""

import argparse
import functools
import html
import io
import json
import tempfile
import tracemalloc
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import polib

import keras_transformer as kt
from benchmarks import harness
from keras_transformer.formats import document_formats
from keras_transformer.formats.lines import read_lines
from keras_transformer.text.segment import MODEL, Segment, Translation
from keras_transformer.translation.assembly import pipeline_of
from keras_transformer.translation.document_job import Job
from keras_transformer.translation.options import TranslationOptions

_WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"


def _each(lines: list[str], form: str, escape: Callable[[str], str] = html.escape) -> str:
    """Fill in `form` for each line: its number, its first word, its second word and the rest."""
    words = ([*escape(line).split(" ", 2), "", ""] for line in lines)
    return "".join(form.format(number, *each) for number, each in enumerate(words, 1))


def _docx(lines: list[str]) -> bytes:
    runs = '<r><t xml:space="preserve">{1} </t></r><r><rPr><b/></rPr><t>{2}</t></r>'
    body = _each(lines, f'<p>{runs}<r><t xml:space="preserve"> {{3}}</t></r></p>')
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        types = f'<Types><Override PartName="/word/document.xml" ContentType="{_WORD}"/></Types>'
        archive.writestr("[Content_Types].xml", types)
        archive.writestr("word/document.xml", f'<document xmlns="w"><body>{body}</body></document>')
    return data.getvalue()


def _xliff(lines: list[str]) -> str:
    units = _each(lines, '<trans-unit><source>{1} <g id="1">{2}</g> {3}</source></trans-unit>\n')
    return f'<xliff version="1.2"><file><body>{units}</body></file></xliff>'


MAKERS: dict[str, Callable[[list[str]], str | bytes]] = {
    ".po": lambda x: _each(x, 'msgid "{1} {2} {3}"\nmsgstr ""\n\n', polib.escape),
    ".xlf": _xliff,
    ".json": lambda x: json.dumps(dict(enumerate(x)), indent=2),
    ".md": lambda x: _each(x, "{1} **{2}** {3}\n\n"),
    ".html": lambda x: _each(x, "<p>{1} <b>{2}</b> {3}</p>\n"),
    ".srt": lambda x: _each(
        x, "{0}\n{0}:00:00,000 --> {0}:00:01,000\n{1} <b>{2}</b>\n{3}\n\n", str
    ),
    ".docx": _docx,
}


def write_document(path: Path, lines: list[str]) -> Path:
    """Write the lines as a document of the format that the suffix names."""
    content = MAKERS[path.suffix](lines)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def _without_the_model(translator: kt.Translator, path: Path) -> list[str]:
    """Read and write the file with a changed letter in each segment. Return it as tagged lines."""
    found: list[str] = []
    tags = {"open": "<b>", "close": "</b>"}

    def change(_: object, segments: list[Segment]) -> Iterator[Translation]:
        for segment in segments:
            texts = (x if isinstance(x, str) else tags.get(x.kind, x.text) for x in segment.parts)
            found.append("".join(texts))
            parts = [x.replace("e ", "a ") if isinstance(x, str) else x for x in segment.parts]
            yield Translation(parts, origin=MODEL)

    pipeline = pipeline_of(translator, TranslationOptions())
    # A file job reads into a buffer as large as the format's limit, which would hide the growth.
    document = document_formats.format_of(path).parse(path.read_bytes(), path.name)
    list(Job([document], pipeline).outputs(change))
    return found


def _cost(translator: kt.Translator, path: Path) -> tuple[float, int]:
    """The seconds, and the peak bytes of Python's objects, to read and write the file."""
    work = functools.partial(_without_the_model, translator, path)
    seconds = min(harness.seconds(work) for _ in range(2))
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main() -> None:
    """Print a row for each format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path, help="the lines from which the documents are made")
    parser.add_argument("--source", default="en")
    parser.add_argument("--target", default="de")
    parser.add_argument("--lines", type=int, default=96, help="the segments that are translated")
    parser.add_argument("--size", type=int, default=1_000, help="the segments of the smaller file")
    options = parser.parse_args()
    warnings.simplefilter("ignore", kt.InputWarning)
    harness.print_machine()
    languages = {"source": options.source, "target": options.target}
    translator = kt.Translator.load(options.model, **languages, engine="auto")
    lines = list(read_lines(options.text))
    translator.review(lines[: options.lines])  # This loads what the first timing would wait for.
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in MAKERS:
            path = write_document(Path(scratch, f"in{suffix}"), lines[: options.lines])
            segments, output = _without_the_model(translator, path), Path(scratch, "out")
            works: tuple[Callable[[], object], ...] = (
                functools.partial(translator.translate_file, path, output, overwrite=True),
                functools.partial(translator.review, segments),
            )
            rounds = [list(map(harness.seconds, works)) for _ in range(2)]
            as_file, as_lines = map(min, zip(*rounds, strict=True))
            sizes = (options.size, 10 * options.size)
            many = [f"{lines[n % len(lines)]} Number {n}." for n in range(sizes[1])]
            small, large = (_cost(translator, write_document(path, many[:size])) for size in sizes)
            figures = {
                "file / lines": as_file / as_lines,
                "ms a segment without the model": 1_000 * large[0] / sizes[1],
                "time at 10 times": large[0] / small[0],
                "memory at 10 times": large[1] / small[1],
            }
            harness.print_row(suffix, figures)


if __name__ == "__main__":
    main()
