"""Translating the texts and files of LibreTranslate's API. This runs in a request's thread."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from xml.sax import saxutils

from keras_transformer.core.errors import collecting_warnings
from keras_transformer.formats.document_formats import Format
from keras_transformer.formats.html.document import HtmlText
from keras_transformer.server.reading import Upload
from keras_transformer.text.problems import Problem, Result
from keras_transformer.translation import pipeline
from keras_transformer.translation.document_job import Job
from keras_transformer.translation.segments import ESCAPED_SIGN, SegmentTranslator


class Translated(NamedTuple):
    """One text's translation."""

    text: str
    problems: Sequence[Problem]
    alternatives: Sequence[str] = ()


def translate_texts(
    translator: SegmentTranslator, texts: list[str], alternatives: int
) -> list[Translated]:
    """Translate plain texts, and find up to this many other translations of each."""
    best = [_as_plain_text(found[0]) for found in pipeline.translate_lines(translator, texts)]
    others: list[list[Result]] = [[] for _ in texts]
    if alternatives:
        options = replace(translator.options, count=translator.options.beam_size)
        others = pipeline.translate_lines(
            replace(translator, options=options, repairs=False), texts
        )
    translated = []
    for result, own in zip(best, others, strict=True):
        distinct = dict.fromkeys(_as_plain_text(each).text for each in [result, *own])
        translated.append(
            Translated(result.text, result.problems, [*distinct][1 : 1 + alternatives])
        )
    return translated


def _as_plain_text(result: Result) -> Result:
    """Undo the entities that the pipeline writes when it cannot know that a text is not HTML."""
    if ESCAPED_SIGN not in result.problems:
        return result
    problems = tuple(problem for problem in result.problems if problem != ESCAPED_SIGN)
    return replace(result, text=saxutils.unescape(result.text), problems=problems)


def translate_html(translator: SegmentTranslator, texts: list[str]) -> list[Translated]:
    """Translate pages or fragments of HTML."""
    documents = [HtmlText(text, f"Text {number}") for number, text in enumerate(texts, 1)]
    job = Job(documents, translator)
    outputs = list(job.outputs())
    problems: dict[str, list[Problem]] = {document.name: [] for document in documents}
    for flagged in job.summary.flagged:
        problems[flagged.file] += flagged.problems
    return [Translated(x.decode(), y) for x, y in zip(outputs, problems.values(), strict=True)]


def translate_file(
    translator: SegmentTranslator, file: Upload, kind: Format, check: Callable[[], None]
) -> tuple[bytes, dict[str, Any]]:
    """The translated file, and the `problems` and the `segments` of the reply.

    `check` raises if the client has gone.
    """
    with collecting_warnings() as warnings:
        document = kind.parse(file.data, file.name)
        check()
        job = Job([document], translator)
        (data,) = job.outputs()
    summary = job.summary
    problems = [{"kind": "file", "message": message} for message in warnings]
    for flagged in summary.flagged:
        where = {"place": flagged.place, "source": flagged.source}
        problems += [problem._asdict() | where for problem in flagged.problems]
    counts = {"translated": summary.translated, "reused": summary.reused}
    counts |= {"leftAlone": summary.left_alone, "flagged": len(summary.flagged)}
    return data, {"problems": problems, "segments": counts}
