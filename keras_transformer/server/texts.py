"""Translating the texts and files of LibreTranslate's API. This runs in a request's thread."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from keras_transformer.core.errors import collecting_warnings
from keras_transformer.formats.document_formats import Format
from keras_transformer.formats.html.document import HtmlText
from keras_transformer.server.reading import Upload
from keras_transformer.text.segment import Problem, Segment, Translation
from keras_transformer.translation.document_job import Job, Translate
from keras_transformer.translation.pipeline import review_with_sentences, translate_lines
from keras_transformer.translation.results import Result
from keras_transformer.translation.runs import Pipeline

_TAG = re.compile(r"</?[A-Za-z][^<>]*+>?")
_CHARACTERS_TO_DETECT = 20_000
# A file's progress is shown in steps. Larger steps sort into fuller batches.
_STEPS, _FEWEST_IN_A_STEP, _MOST_IN_A_STEP = 10, 64, 512


class Translated(NamedTuple):
    """One text's translation."""

    text: str
    problems: Sequence[Problem]
    alternatives: Sequence[str] = ()
    sentences: Sequence[tuple[str, str]] = ()


def prose_of(text: str) -> str:
    """The start of a text without its tags, from which to detect its language."""
    return _TAG.sub(" ", text[:_CHARACTERS_TO_DETECT])


def translate_texts(pipeline: Pipeline, texts: list[str], alternatives: int) -> list[Translated]:
    """Translate plain texts, and find up to this many other translations of each."""
    best = review_with_sentences(pipeline, texts)
    others: list[list[Result]] = [[] for _ in texts]
    if alternatives:
        others = translate_lines(pipeline.for_whole_beams(), texts)
    translated = []
    for (result, sentences), own in zip(best, others, strict=True):
        distinct = dict.fromkeys(each.text for each in [result, *own])
        translated.append(
            Translated(result.text, result.problems, [*distinct][1 : 1 + alternatives], sentences)
        )
    return translated


def translate_html(pipeline: Pipeline, texts: list[str]) -> list[Translated]:
    """Translate pages or fragments of HTML."""
    documents = [HtmlText(text, f"Text {number}") for number, text in enumerate(texts, 1)]
    job = Job(documents, pipeline)
    outputs = list(job.outputs())
    problems: dict[str, list[Problem]] = {document.name: [] for document in documents}
    for flagged in job.summary.flagged:
        problems[flagged.file] += flagged.problems
    return [Translated(x.decode(), y) for x, y in zip(outputs, problems.values(), strict=True)]


def translate_file(
    pipeline: Pipeline, file: Upload, kind: Format, report: Callable[[int, int], object]
) -> tuple[bytes, dict[str, Any]]:
    """The translated file, and the `problems` and the `segments` of the reply.

    `report` is told the numbers of finished and of all segments, from time to time.
    """

    def in_steps(translate: Translate, segments: list[Segment]) -> Iterator[Translation]:
        size = min(max(_FEWEST_IN_A_STEP, len(segments) // _STEPS), _MOST_IN_A_STEP)
        for start in range(0, len(segments), size):
            report(start, len(segments))
            yield from translate(segments[start : start + size], start + 1)

    with collecting_warnings() as warnings:
        job = Job([kind.parse(file.data, file.name)], pipeline)
        (data,) = job.outputs(in_steps)
    summary = job.summary
    problems = [{"kind": "file", "message": message} for message in warnings]
    for flagged in summary.flagged:
        problems += [problem._asdict() | {"place": flagged.place} for problem in flagged.problems]
    counts = {"translated": summary.translated, "reused": summary.reused}
    counts |= {"leftAlone": summary.left_alone, "flagged": len(summary.flagged)}
    return data, {"problems": problems, "segments": counts}
